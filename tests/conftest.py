"""Fixtures and settings that the whole suite shares."""

import logging
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

import modeltell
from tests.helpers.synthetic_corpora import make_image_corpus, make_text_corpus

pytest_plugins = ["tests.helpers.mock_endpoint"]

# Each of these markers has the name of the optional package that its tests import.
OPTIONAL_PACKAGE_MARKERS = ("ray", "torch")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    missing_packages = [name for name in OPTIONAL_PACKAGE_MARKERS if find_spec(name) is None]
    for item in items:
        for name in missing_packages:
            if item.get_closest_marker(name):
                item.add_marker(pytest.mark.skip(reason=f"needs the {name} extra"))


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    os.environ["MODELTELL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def restore_logger(monkeypatch):
    """Undo the logging setup of a command that a test runs in this process."""
    logger = logging.getLogger("modeltell")
    monkeypatch.setattr(logger, "handlers", list(logger.handlers))
    monkeypatch.setattr(logger, "propagate", logger.propagate)


@pytest.fixture(scope="session")
def run_cli():
    """Return a function that runs `modeltell` with the given arguments in a subprocess."""

    def run_command(*arguments, **options):
        options = {"capture_output": True, "text": True, "timeout": 300} | options
        return subprocess.run([sys.executable, "-m", "modeltell", *map(str, arguments)], **options)

    return run_command


@pytest.fixture(scope="session")
def text_attributor():
    return modeltell.fit(make_text_corpus())


@pytest.fixture(scope="session")
def image_attributor():
    return modeltell.fit(make_image_corpus())


@pytest.fixture(scope="session")
def text_tell_path(text_attributor, tmp_path_factory):
    path = tmp_path_factory.mktemp("tell") / "texts.tell"
    text_attributor.save(path)
    return path


@pytest.fixture(scope="session")
def image_tell_path(image_attributor, tmp_path_factory):
    path = tmp_path_factory.mktemp("tell") / "images.tell"
    image_attributor.save(path)
    return path


@pytest.fixture(scope="module")
def browser():
    """Launch headless Chromium from PATH, with its background network requests disabled.

    Playwright keeps an event loop running in this thread. With a wider scope, `asyncio.run` would
    fail in the test modules that run later.
    """
    from playwright.sync_api import sync_playwright

    executable_names = ("chromium", "chromium-browser", "google-chrome")
    executable_path = next(filter(None, map(shutil.which, executable_names)), None)
    if executable_path is None:
        pytest.fail("The browser tests need Chromium on PATH. On Debian: apt-get install chromium")
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable_path, args=flags)
        yield chromium
        chromium.close()
