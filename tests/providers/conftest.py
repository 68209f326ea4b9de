"""Fixtures for the provider tests."""

import pytest


@pytest.fixture(scope="module")
def single_torch_thread():
    import torch

    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(original_thread_count)


@pytest.fixture
def sleep_durations(monkeypatch):
    """Replace `time.sleep`, and return the list of the durations that were passed to it."""
    durations = []
    monkeypatch.setattr("time.sleep", durations.append)
    return durations
