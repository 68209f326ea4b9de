"""Studies must stay compatible with the results that a released version computed.

The studies of vote logs must reproduce their values. Their JSON documents are compared by position,
so undocumented keys may be renamed and keys may be appended, but not reordered. The other studies
fit the default method, whose scores change between versions, so they must keep only their
documented keys, table titles and chart names.
`scripts/record_golden_studies.py` records the cases.
"""

import dataclasses
import json
import math
import re
import shlex
import sys
from contextlib import chdir
from functools import cache
from pathlib import Path

import pytest

import modeltell

DATA_DIRECTORY = Path(__file__).parent / "data" / "studies"
INPUT_DIRECTORY = DATA_DIRECTORY / "inputs"
# A model that replies with its prompt.
ECHO_MODEL = "echo=command:" + shlex.join([sys.executable, "-S", "-c", "print(input())"])

TOLERANCE = {"rel_tol": 1e-4, "abs_tol": 1e-6}
VOTE_LOG_CASES = ["rank", "simulate", "simulate-budget", "screen"]

# The following keys have their names in the recorded files, whatever the code calls them.
SKIPPED_KEYS = {"modeltell", "report"}
FREE_TEXT_KEYS = {"notes"}
# The first cells of the table rows that hold timings.
TIMING_ROWS = ["Fit", "Identify"]

# Dotted paths of the keys that the documentation names, without list indices. Keys that only some
# verdicts have, such as `reason`, are omitted.
DOCUMENTED_KEYS = {
    "audit": "attacks confusion attacks.pairs attacks.one_vs_rest curve separability "
    "separability.prompts separability.controlled separability.distribution "
    "separability.correlation maps one_vs_rest target_only retired",
    "rank": "ratings ratings.model ratings.rating ratings.low ratings.high ratings.place "
    "ratings.group ratings.wins ratings.ties ratings.losses",
    "simulate": "attacks attacks.curve attacks.curve.visits attacks.curve.votes "
    "attacks.curve.places attacks.curve.rating",
    "screen": "flagged shifts power ratings ratings_before",
    "evidence": "source passages passages.start passages.end passages.weight heat similar "
    "similar_sources",
    "probe": "outcome attribution.id attribution.verdict attribution.source attribution.candidates "
    "attribution.probabilities attribution.samples",
}


@cache
def fit_attributor(table_name):
    return modeltell.fit(INPUT_DIRECTORY / table_name)


def explain_first_sample(table_name):
    corpus = modeltell.read_corpus(table_name)
    return modeltell.explain_sample(fit_attributor(table_name), next(iter(corpus)), corpus)


def probe_claim(claim):
    attributor = fit_attributor("texts.csv")
    return modeltell.probe(attributor, claim, ECHO_MODEL, prompts="probe.txt").verification


REPORT_CASES = {
    "evaluate": lambda: modeltell.evaluate(
        "texts.csv",
        by="topic",
        under=["strip-markdown", "shuffle-words"],
        unseen="unseen.csv",
        leave_out=True,
        together=5,
        folds=2,
        human="model-d",
    ),
    "explain-texts": lambda: modeltell.explain("texts.csv"),
    "explain-images": lambda: modeltell.explain("images.csv"),
    "transfer-images": lambda: modeltell.transfer(
        "rendered.csv", control="images.csv", method="default", quick=True, folds=2
    ),
    "audit": lambda: modeltell.audit(
        "texts.csv",
        methods=["default", "centroid"],
        defences=["rotate", "retire", "limit", "strip", "cap", "screen"],
    ),
    "rank": lambda: modeltell.rank("votes.csv"),
    "simulate": lambda: modeltell.simulate("votes.csv", "model-e", places=2, accuracy=0.9, runs=3),
    "simulate-budget": lambda: modeltell.simulate(
        "votes.csv", "model-b", down=True, budget=100, honest=1, pairs="logged", runs=3
    ),
    "screen": lambda: modeltell.screen("votes.csv"),
}
# These results have no `save_json`; they are compared in the form that the CLI prints.
RECORD_CASES = {
    "evidence-texts": lambda: explain_first_sample("texts.csv"),
    "evidence-images": lambda: explain_first_sample("images.csv"),
    "probe-true-claim": lambda: probe_claim("model-a"),
    "probe-false-claim": lambda: probe_claim("model-b"),
}
CASES = REPORT_CASES | RECORD_CASES


@cache
def run_study(case_name):
    with chdir(INPUT_DIRECTORY):
        return CASES[case_name]()


def save_result(case_name, path):
    if case_name in REPORT_CASES:
        run_study(case_name).save_json(path)
    else:
        record = run_study(case_name).to_dict()
        path.write_text(json.dumps(record, indent=2, default=dataclasses.asdict) + "\n")


def get_tables(case_name):
    return {
        title: table.filter(~table.to_series().is_in(TIMING_ROWS)).to_dict(as_series=False)
        for title, table in run_study(case_name).tables().items()
    }


def read_expected(case_name, file_name):
    return json.loads((DATA_DIRECTORY / case_name / file_name).read_bytes())


def get_documented_keys(case_name):
    return DOCUMENTED_KEYS.get(case_name.partition("-")[0], "").split()


def iter_key_paths(value, prefix=""):
    """Yield the dotted path of every key in a JSON value, without list indices."""
    if isinstance(value, list):
        for item in value:
            yield from iter_key_paths(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            yield from iter_key_paths(item, f"{prefix}{key}.")


def find_differences(actual, expected, case_name, path=()):
    """Yield a message for each difference. `path` holds the recorded keys and list indices."""
    keys = [key for key in path if isinstance(key, str)]
    if SKIPPED_KEYS.intersection(keys):
        return
    if isinstance(expected, dict | list):
        is_extended = isinstance(actual, dict) and len(actual) > len(expected)
        if type(actual) is not type(expected) or not (is_extended or len(actual) == len(expected)):
            yield f"{path}: expected {expected!r:.200}, got {actual!r:.200}"
        elif isinstance(expected, list):
            for index, items in enumerate(zip(actual, expected, strict=True)):
                yield from find_differences(*items, case_name, (*path, index))
        else:
            documented_keys = get_documented_keys(case_name)
            for actual_key, key in zip(actual, expected, strict=False):
                # The inputs' labels all contain a hyphen or a space, unlike field names.
                is_fixed = not key.isidentifier() or ".".join([*keys, key]) in documented_keys
                if is_fixed and actual_key != key:
                    yield f"{path}: expected key {key!r}, got {actual_key!r}"
                yield from find_differences(
                    actual[actual_key], expected[key], case_name, (*path, key)
                )
        return
    if isinstance(expected, str) and FREE_TEXT_KEYS.intersection(keys):
        is_equal = isinstance(actual, str)
    elif isinstance(expected, float) and isinstance(actual, float):
        is_equal = math.isclose(actual, expected, **TOLERANCE)
    else:
        is_equal = type(actual) is type(expected) and actual == expected
    if not is_equal:
        yield f"{path}: expected {expected!r}, got {actual!r}"


def remove_prose(cell):
    """Reduce a table cell that holds a sentence to its numbers."""
    if isinstance(cell, str) and len(re.findall(r"[A-Za-z]+ ", cell)) >= 4:
        return re.findall(r"\d[\d,.]*\d|\d", cell)
    return cell


@pytest.mark.parametrize("case_name", VOTE_LOG_CASES)
def test_json_matches_recorded_result(case_name, tmp_path):
    save_result(case_name, tmp_path / "result.json")

    actual = json.loads((tmp_path / "result.json").read_bytes())
    expected = read_expected(case_name, "result.json")
    assert list(find_differences(actual, expected, case_name)) == []


@pytest.mark.parametrize("case_name", [name for name in CASES if get_documented_keys(name)])
def test_json_has_documented_keys(case_name, tmp_path):
    save_result(case_name, tmp_path / "result.json")

    actual = json.loads((tmp_path / "result.json").read_bytes())
    recorded_keys = set(iter_key_paths(read_expected(case_name, "result.json")))
    assert recorded_keys & set(get_documented_keys(case_name)) <= set(iter_key_paths(actual))


@pytest.mark.parametrize("case_name", REPORT_CASES)
def test_tables_keep_recorded_titles(case_name):
    assert set(read_expected(case_name, "tables.json")) <= set(run_study(case_name).tables())


@pytest.mark.parametrize("case_name", VOTE_LOG_CASES)
def test_tables_match_recorded_tables(case_name):
    actual, expected = get_tables(case_name), read_expected(case_name, "tables.json")

    assert [(title, list(table)) for title, table in actual.items()] == [
        (title, list(table)) for title, table in expected.items()
    ]
    for title, table in expected.items():
        for column in table:
            actual_cells = list(map(remove_prose, actual[title][column]))
            expected_cells = list(map(remove_prose, table[column]))
            path = (title, column)
            assert list(find_differences(actual_cells, expected_cells, case_name, path)) == []


@pytest.mark.parametrize("case_name", REPORT_CASES)
def test_charts_keep_recorded_names(case_name):
    def remove_scores(names):
        return {re.sub(r"\d+\.\d+", "", name) for name in names}

    expected = remove_scores(read_expected(case_name, "charts.json"))
    assert expected <= remove_scores(run_study(case_name).charts())


@pytest.mark.parametrize(
    ("actual", "difference_count"),
    [
        ({"renamed": {"model-a": 0.50001}, "remarks": ["Reworded."], "ratings": [None]}, 0),
        ({"shares": {"model-a": 0.5}, "notes": ["A note."], "ratings": [None], "appended": 1}, 0),
        ({"shares": {"model-a": 0.5}, "notes": ["A note."]}, 1),
        ({"shares": {"model-a": 0.501}, "notes": ["A note."], "ratings": [None]}, 1),
        ({"shares": {"model-b": 0.5}, "notes": ["A note."], "ratings": [None]}, 1),
        ({"shares": {"model-a": 0.5}, "notes": [], "renamed": [False]}, 3),
    ],
)
def test_comparison_allows_only_renames_additions_and_rewording(actual, difference_count):
    expected = {"shares": {"model-a": 0.5}, "notes": ["A note."], "ratings": [None]}

    assert len(list(find_differences(actual, expected, "rank"))) == difference_count


def test_results_have_documented_attributes():
    """Belongs with test_documented_api.py, but shares this module's cached results."""
    estimate = run_study("evaluate").methods[0].scores.top[0]
    assert estimate.low <= estimate.value <= estimate.high
    assert 0 < run_study("audit").attacks[0].top[0].value <= 1
    assert run_study("audit").retired[0].startswith("prompt ")
    assert run_study("rank").ratings[0].model == "model-a"
    assert run_study("simulate").attacks[0].costs[-1].votes > 0
    assert run_study("screen").flagged[0].voter.startswith("attacker-")
    generator = run_study("transfer-images").generators[0]
    assert generator.generator.startswith("renderer-")
    assert generator.crossing.gap.low <= generator.crossing.gap.high
    assert list(generator.crossing.images.per_source) == ["model-a", "model-b", "model-c"]
    assert run_study("probe-false-claim").outcome == "refuted"


def test_report_has_documented_methods(tmp_path):
    run_study("evaluate").charts()["Confusion"].save(tmp_path / "confusion.svg")
    run_study("rank").save_charts(tmp_path / "charts")
    run_study("rank").save_html(tmp_path / "rank.html")

    assert "<svg" in (tmp_path / "confusion.svg").read_text(encoding="utf-8")
    assert len(list(tmp_path.glob("charts/*.svg"))) == len(run_study("rank").charts())
    assert "model-a" in (tmp_path / "rank.html").read_text(encoding="utf-8")
    assert "model-a" in run_study("rank")._repr_html_()
