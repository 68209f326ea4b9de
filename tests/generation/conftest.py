"""Fixtures for the generation tests."""

import pytest


@pytest.fixture
def output_directory(tmp_path):
    """A path for a generated corpus. The directory does not exist yet."""
    return tmp_path / "out"
