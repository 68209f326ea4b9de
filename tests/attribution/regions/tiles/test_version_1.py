"""Format-1 tile files, whose probabilities the compatibility tests check."""

import numpy as np

import modeltell
from modeltell import Attribution, Sample
from modeltell.attribution.reasons import Reason
from tests.compatibility.test_stored_attributors import DATA_DIRECTORY, read_content, read_jsonl

CASE_DIRECTORY = DATA_DIRECTORY / "cases" / "image-tiles"


def test_localized_edit_is_faint_and_never_matched_alone():
    attributor = modeltell.load(CASE_DIRECTORY / "attributor.tell")
    rows = read_jsonl(CASE_DIRECTORY / "queries.jsonl")
    row = next(row for row in rows if row["source"] == "alpha")
    sample, state = Sample(row["id"], read_content(row)), attributor.state
    match = Attribution(id=sample.id, verdict="match", source="alpha", candidates=("alpha",))
    (result,) = state.region_strategy.annotate_results(
        [match], state.encoder.encode([sample]), state.head, attributor.sources
    )
    assert (result.verdict, result.reason) == ("unsure", Reason.ERROR_RATE_UNSUPPORTED)
    assert result.region.kind == "faint"

    baseline, occluded = attributor.predict_occluded(sample, [[(0, 0)]], grid_size=1).scores
    assert not np.allclose(baseline, occluded)
