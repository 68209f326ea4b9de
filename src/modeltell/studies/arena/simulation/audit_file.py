"""The reader for the confusion matrix in an audit's JSON report."""

from contextlib import suppress
from math import isfinite
from pathlib import Path

import orjson

from modeltell.errors import ModeltellError
from modeltell.studies.arena.simulation.adversary import ConfusionCounts

# The only key that is read. Saved reports have it, so it must not change with `Audit`'s fields.
CONFUSION_KEY = "confusion"


def read_audit_confusion(path: Path) -> ConfusionCounts:
    """Return the counts by true and predicted model.

    Raises:
        ModeltellError: The file is not JSON with a confusion matrix of finite, nonnegative counts.
    """
    with suppress(orjson.JSONDecodeError, KeyError, TypeError, AttributeError):
        confusion: ConfusionCounts = orjson.loads(path.read_bytes())[CONFUSION_KEY]
        counts = [count for row in confusion.values() for count in row.values()]
        if all(isfinite(count) and count >= 0 for count in counts):
            return confusion
    raise ModeltellError(
        f"{path}: no confusion matrix with counts by true and predicted model",
        hint="use the JSON report of an arena audit",
    )
