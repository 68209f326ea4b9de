"""Run the demo and a quick subset of the tests on the lowest versions that pyproject.toml allows.

The environment has the default install only. It is temporary, unless a directory is given:

    python -m scripts.check_lowest_versions [DIRECTORY]
"""

import argparse
import os
import subprocess
import venv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

REPOSITORY_DIRECTORY = Path(__file__).parents[1]
TEST_PACKAGES = ("cryptography", "httpx2", "hypothesis", "pandas", "psutil", "pytest", "xlsxwriter")
# Together, these use every dependency of the default install.
TEST_PATHS = (
    "tests/attribution/mixture",
    "tests/attribution/serialization",
    "tests/attribution/test_estimator.py",
    "tests/attribution/test_result_frames.py",
    "tests/cli/test_info_and_fit.py",
    "tests/cli/test_parameter_flags.py",
    "tests/corpus",
    "tests/encoders/test_hub_files.py",
    "tests/generation/test_output_store.py",
    "tests/provenance/test_c2pa_reader.py",
    "tests/providers/test_openai_endpoint.py",
    "tests/report/renderers",
    "tests/web/routes/test_api.py",
    "tests/web/test_server.py",
)
EXCLUDED_MARKERS = "not (slow or torch or ray or browser)"


def check_lowest_versions(directory: Path) -> None:
    """Install into a new environment in `directory`, and exit at the first command that fails."""
    venv.create(directory, with_pip=True)
    python = directory / ("Scripts" if os.name == "nt" else "bin") / "python"
    constraints_path = directory / "constraints.txt"

    def run_module(*arguments: str | Path, stdout: TextIO | None = None) -> None:
        command = [python, "-m", *arguments]
        if status := subprocess.run(command, cwd=REPOSITORY_DIRECTORY, stdout=stdout).returncode:
            raise SystemExit(status)

    install = ("uv", "pip", "install", "--python", python)
    run_module("pip", "install", "--quiet", "uv")
    run_module(*install, "--resolution", "lowest-direct", "--editable", ".")
    run_module("modeltell", "demo")
    # Without constraints, the test packages would upgrade the versions under test.
    with constraints_path.open("w") as file:
        run_module("uv", "pip", "freeze", "--python", python, "--exclude-editable", stdout=file)
    run_module(*install, "--constraints", constraints_path, *TEST_PACKAGES)
    run_module("pytest", "-m", EXCLUDED_MARKERS, *TEST_PATHS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, help="where to keep the environment")
    if directory := parser.parse_args().directory:
        check_lowest_versions(directory.absolute())
    else:
        with TemporaryDirectory() as temporary_directory:
            check_lowest_versions(Path(temporary_directory))


if __name__ == "__main__":
    main()
