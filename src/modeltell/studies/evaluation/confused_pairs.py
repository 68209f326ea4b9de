"""Pairwise confusion rates between models, within and across model families."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

MAX_CROSS_FAMILY_PAIR_COUNT = 5
LETTERS_PATTERN = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class ConfusedPair:
    """Two models and how often they are confused.

    Attributes:
        models: The names of the two models.
        confusion_rate: The fraction of both models' samples that are attributed to the other one.
        is_same_family: Whether both names start with the same word, ignoring any `owner/` prefix.
    """

    models: tuple[str, str]
    confusion_rate: float
    is_same_family: bool


def find_confused_pairs(confusion: Mapping[str, Mapping[str, int]]) -> tuple[ConfusedPair, ...]:
    """Return all same-family pairs and the most confused cross-family pairs, by descending rate.

    Args:
        confusion: Sample counts by true model and then by predicted model.
    """
    pairs = []
    for first, second in combinations(confusion, 2):
        rate = compute_pair_confusion_rate(confusion, first, second)
        if rate is not None:
            pairs.append(
                ConfusedPair(
                    models=(first, second),
                    confusion_rate=rate,
                    is_same_family=_parse_family_name(first) == _parse_family_name(second),
                )
            )
    pairs.sort(key=lambda pair: -pair.confusion_rate)
    cross_family_pairs = [pair for pair in pairs if pair.confusion_rate and not pair.is_same_family]
    top_pairs = cross_family_pairs[:MAX_CROSS_FAMILY_PAIR_COUNT]
    return tuple(pair for pair in pairs if pair.is_same_family or pair in top_pairs)


def compute_pair_confusion_rate(
    confusion: Mapping[str, Mapping[str, int]], first: str, second: str
) -> float | None:
    """Return the fraction of two models' samples attributed to the other, or None without any."""
    sample_count = sum(confusion[first].values()) + sum(confusion[second].values())
    if sample_count == 0:
        return None
    return (confusion[first][second] + confusion[second][first]) / sample_count


def _parse_family_name(model: str) -> str:
    """Return the first run of letters after any owner prefix: 'flux' for 'bfl/FLUX.1-dev'."""
    match = LETTERS_PATTERN.search(model.rpartition("/")[2].lower())
    return match[0] if match else model
