"""Tests of what importing the top-level package does."""

import os
import subprocess
import sys

import pytest

import modeltell


@pytest.mark.parametrize("name", modeltell.__all__)
def test_lazy_export_resolves(name):
    assert getattr(modeltell, name).__name__ == name


def test_call_error_is_exported():
    assert issubclass(modeltell.CallError, modeltell.ModeltellError)


def test_import_disables_onnx_runtime_telemetry():
    environment = {key: value for key, value in os.environ.items() if not key.startswith("ORT_")}
    program = "import modeltell, os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.strip() == "1"
