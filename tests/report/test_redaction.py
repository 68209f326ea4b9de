"""Tests of the redaction of local paths and secrets."""

from pathlib import Path

import pytest

from modeltell.report.redaction import format_redacted_command, redact_paths


@pytest.fixture
def data_directory(tmp_path):
    directory = tmp_path / "A Name" / "data"
    directory.mkdir(parents=True)
    return directory


def test_redact_paths_retains_only_last_directory(data_directory):
    text = f"{data_directory}/a.csv, tested on {data_directory}/b.csv"

    assert redact_paths(text) == "…/data/a.csv, tested on …/data/b.csv"


def test_redact_paths_ignores_other_slashes():
    assert redact_paths("a / b and/or org/model") == "a / b and/or org/model"


def test_redact_paths_removes_home_directory(data_directory, monkeypatch):
    home = data_directory.parent
    monkeypatch.setattr(Path, "home", lambda: home)

    assert redact_paths(f"{home}/a.csv") == "…/a.csv"
    assert redact_paths(str(home)) == "~"


def test_format_redacted_command_removes_paths_and_secrets(data_directory, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: data_directory.parent)
    monkeypatch.setenv("SOME_API_KEY", "hidden-environment-value")

    command = format_redacted_command(
        [
            *("explain", f"--test={data_directory}/b.csv", "--api-key", "hidden1", "--judge"),
            "command:ask --token hidden2 -H 'Authorization: Bearer hidden3' "
            "hidden-environment-value",
            "openai:m@https://me:hidden4@example.org/v1?key=hidden5",
        ]
    )

    assert command.startswith("modeltell explain --test=…/data/b.csv --api-key")
    assert "hidden" not in command
    assert "example.org/v1" in command
