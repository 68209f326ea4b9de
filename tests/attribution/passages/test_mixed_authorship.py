"""Partly model-written texts, through `fit` and `identify`."""

import numpy as np
import pytest

import modeltell
from tests.helpers.synthetic_corpora import make_text


@pytest.fixture(scope="module")
def attributor():
    samples = [
        modeltell.Sample("", make_text(source, prompt, word_count=300), source, str(prompt))
        for source in ("human", "alpha", "beta")
        for prompt in range(100)
    ]
    return modeltell.fit(modeltell.Corpus("text", tuple(samples)))


def make_passage(source, prompt, word_count):
    return make_text(source, prompt, word_count=word_count).rstrip(".,") + ". "


def test_spliced_passage_is_located_and_never_matches_human(attributor):
    parts = [
        [
            make_passage(*arguments)
            for arguments in [("human", n, 200), ("alpha", n, 120), ("human", -n, 150)]
        ]
        for n in range(1000, 1030)
    ]
    results = attributor.identify(["".join(passages) for passages in parts])
    overlaps = []
    for (before, inserted, after), result in zip(parts, results, strict=True):
        assert result.verdict != "match"
        assert result.authorship in ("mixed", "unsure")
        if result.authorship == "unsure":
            continue
        assert (result.reason_code, result.false_positive_rate) == ("mixed_authorship", 0.01)
        first, middle, last = result.to_dict()["segments"]
        assert [item["authorship"] for item in (first, middle, last)] == ["human", "model", "human"]
        assert (first["start"], last["end"]) == (0, len(before + inserted + after))
        assert middle.get("source", "alpha") == "alpha"
        shared_length = min(middle["end"], len(before + inserted)) - max(
            middle["start"], len(before)
        )
        overlaps.append(shared_length / max(len(inserted), middle["end"] - middle["start"]))
    assert len(overlaps) >= 18
    assert np.mean(overlaps) > 0.8


@pytest.mark.parametrize(("source", "expected"), [("human", "human"), ("alpha", "model")])
def test_long_text_by_one_author_is_not_mixed(attributor, source, expected):
    texts = [
        "".join(make_passage(source, f"{index}/{part}", 300) for part in range(10))
        for index in range(30)
    ]
    authorships = {result.authorship for result in attributor.identify(texts)}
    assert authorships <= {expected, "unsure"}
