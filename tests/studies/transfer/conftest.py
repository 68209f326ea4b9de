"""The synthetic dataset that the tests of `transfer` share."""

import pytest

from tests.helpers.transfer_datasets import write_transfer_dataset


@pytest.fixture(scope="package")
def table_path(tmp_path_factory):
    """The table of 24 originals, three captioners, and the generators `obeys` and `ignores`."""
    return write_transfer_dataset(tmp_path_factory.mktemp("transfer"), 24)
