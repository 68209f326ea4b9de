"""Attributor files written by earlier releases load, and give the results that they gave then.

Never regenerate the data. scripts/record_golden_attributors.py adds missing cases.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

import modeltell
from modeltell import Corpus, ModeltellError, Sample

DATA_DIRECTORY = Path(__file__).parent / "data" / "attributors"
CASE_DIRECTORIES = sorted((DATA_DIRECTORY / "cases").iterdir())
# Output keys that the results of format-1 files were recorded without.
FORMAT_2_KEYS = {"family", "authorship", "false_positive_rate", "reason_code"}
# The only reasons for which a format-1 file may withdraw a recorded verdict.
CAUTIOUS_REASON_CODES = {"mixed_sources", "typography_decides"}
MORE_CAUTIOUS_VERDICTS = {("match", "unsure"), ("match", "unknown"), ("unsure", "unknown")}
# Regular expressions, each of which must match a recorded reason.
EXPECTED_REASONS = [
    "the text is empty",
    "the picture is blank",
    "too short to judge",
    "too small to judge",
    "its language or vocabulary is unlike all references",
    "this kind of picture is unlike all references",
    "unlike every known source",
    "a source that is not enrolled cannot be ruled out",
    "a source that is not enrolled cannot be ruled out; .+",
    "human work cannot be ruled out",
    "the references cannot support a match at this error rate",
    "only one source is enrolled, .+",
    "another source or a narrow topic could explain the samples; .+",
    r"about \d+ samples would probably settle it",
    "more samples are unlikely to settle it; .+",
    "not an image in a known format",
    "not a readable image: .+",
    "no face was found",
    r"the largest face is under \d+ pixels wide",
    "the largest face is too blurred to judge",
    "no picture has a usable face",
    "no edit was found, .+",
    "a part is more like another source, .+",
    "the samples match alpha",
    "the samples are unlike alpha's references",
    "the samples are unlike alpha's references, and match beta",
    r"alpha needs at least \d+ references",
    ".+; give samples like the references",
    "the samples are like the references; .+",
    "the samples are unlike the claimed source's references",
    r"the claimed source needs \d+ references or more",
    r"enrol \d+ references, or a rival source",
    r"about \d+ samples may settle it",
]


def requires_torch(directory):
    """Return whether the case's method has a PyTorch encoder. First-release cases have none."""
    if not (directory / "case.json").exists():
        return False
    return read_manifest(directory)["options"].get("method", "default") not in ("default", "words")


def parametrize_directories(directories):
    cases = [
        pytest.param(path, id=path.name, marks=[pytest.mark.torch] if requires_torch(path) else [])
        for path in directories
    ]
    return pytest.mark.parametrize("directory", cases)


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_manifest(directory):
    return json.loads((directory / "case.json").read_text())


def read_content(row):
    return row["text"] if "text" in row else (DATA_DIRECTORY / "images" / row["image"]).read_bytes()


def read_attributor_file(path):
    """Return the metadata and the tensors of a .tell file."""
    with safe_open(path, "numpy") as file:
        keys = file.keys()
        return file.metadata(), {key: file.get_tensor(key) for key in keys}


def load_attributor(directory):
    backbone = read_manifest(directory)["backbone"]
    encoder = backbone and str(DATA_DIRECTORY / "backbones" / backbone)
    return modeltell.load(directory / "attributor.tell", encoder=encoder, device="cpu")


def find_changed_keys(actual, expected):
    """Return the keys in which a format-1 file's result may differ from the recorded one."""
    keys = set(FORMAT_2_KEYS)
    if "outcome" in expected:  # The tests behind an outcome were replaced.
        keys |= {"reason"} | actual.keys() - expected.keys()
        if actual["outcome"] == "inconclusive":
            keys.add("outcome")
    if actual.get("reason_code") in CAUTIOUS_REASON_CODES:
        keys |= {"reason", "candidates", "disagreement"}
        if (expected["verdict"], actual["verdict"]) in MORE_CAUTIOUS_VERDICTS:
            keys.add("verdict")
    if (expected.get("kind"), actual.get("kind")) == ("edit", "faint"):
        keys.add("kind")
    if actual.get("verdict") != "match" and actual.get("any_model") is None:
        keys.add("any_model")
    return keys


def assert_json_close(actual, expected, tolerance, location, is_format_1):
    """Compare floats within the absolute `tolerance`, and all other values exactly."""
    if isinstance(expected, dict):
        skipped_keys = find_changed_keys(actual, expected) if is_format_1 else set()
        assert actual.keys() - skipped_keys == expected.keys() - skipped_keys, location
        for key in expected.keys() - skipped_keys:
            key_location = f"{location}.{key}"
            assert_json_close(actual[key], expected[key], tolerance, key_location, is_format_1)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_json_close(actual[index], value, tolerance, f"{location}[{index}]", is_format_1)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=tolerance), location
    else:
        assert actual == expected, location


def assert_recorded_results(attributor, directory):
    manifest = read_manifest(directory)
    is_format_1 = read_attributor_file(directory / "attributor.tell")[0]["modeltell"] == "1"
    queries = {
        row["id"]: Sample(row["id"], read_content(row), columns={"group": row["source"]})
        for row in read_jsonl(directory / "queries.jsonl")
    }
    for index, request in enumerate(read_jsonl(directory / "requests.jsonl")):
        method = request["method"]
        corpus = Corpus(manifest["kind"], tuple(queries[key] for key in request["ids"]))
        result = getattr(attributor, method)(corpus, **request["arguments"])
        actual = result.to_dict() if method == "verify" else [item.to_dict() for item in result]
        location = f"line {index + 1}: {method}"
        assert_json_close(actual, request["expected"], manifest["tolerance"], location, is_format_1)


def collect_records():
    """Return the recorded attributions and the recorded verifications of all cases."""
    attributions, verifications = [], []
    for directory in CASE_DIRECTORIES:
        for request in read_jsonl(directory / "requests.jsonl"):
            if request["method"] == "verify":
                verifications.append(request["expected"])
                attributions.append(request["expected"]["attribution"])
            else:
                attributions += request["expected"]
    return attributions, verifications


@parametrize_directories(CASE_DIRECTORIES)
def test_stored_attributor_gives_recorded_results(directory):
    attributor = load_attributor(directory)
    assert list(attributor.notes) == read_manifest(directory)["notes"]
    assert_recorded_results(attributor, directory)


@parametrize_directories(CASE_DIRECTORIES)
def test_load_then_save_preserves_tensors_and_metadata(directory, tmp_path):
    load_attributor(directory).save(tmp_path / "saved.tell")
    metadata, tensors = read_attributor_file(tmp_path / "saved.tell")
    expected_metadata, expected_tensors = read_attributor_file(directory / "attributor.tell")
    # No test uses the one-class statistics of format 1.
    assert tensors.keys() == {key for key in expected_tensors if not key.startswith("lone.")}
    for key, tensor in tensors.items():
        np.testing.assert_array_equal(tensor, expected_tensors[key], err_msg=key, strict=True)
    expected_settings = json.loads(expected_metadata["settings"])
    assert json.loads(metadata["settings"]).items() >= expected_settings.items()


@parametrize_directories(sorted((DATA_DIRECTORY / "first-release").iterdir()))
def test_first_release_attributor_gives_recorded_results(directory):
    attributions = modeltell.load(directory / "models.tell").identify(directory / "samples.csv")
    for actual, expected in zip(attributions, read_jsonl(directory / "answers.jsonl"), strict=True):
        assert (actual.id, actual.verdict) == (expected["id"], expected["verdict"])
        assert actual.probabilities == pytest.approx(expected["probabilities"], abs=0.02)


def test_recorded_results_cover_all_verdicts_outcomes_and_regions():
    attributions, verifications = collect_records()
    verdicts = {record["verdict"] for record in attributions}
    outcomes = {record["outcome"] for record in verifications}
    region_kinds = {record["region"]["kind"] for record in attributions if "region" in record}
    assert verdicts == {"match", "unsure", "unknown", "error"}
    assert outcomes == {"consistent", "refuted", "inconclusive"}
    assert region_kinds == {"face", "edit", "faint", "whole"}
    assert {"any_model", "samples", "declared", "disagreement"} <= set().union(*attributions)


def test_recorded_results_cover_all_reasons():
    attributions, verifications = collect_records()
    reasons = {record.get("reason", "") for record in attributions + verifications}
    missing_patterns = [
        pattern
        for pattern in EXPECTED_REASONS
        if not any(re.fullmatch(pattern, reason) for reason in reasons)
    ]
    assert missing_patterns == []


@pytest.mark.parametrize(
    ("kind", "option"), [("text", "method"), ("image", "method"), ("image", "region")]
)
def test_cases_cover_all_methods_and_regions(kind, option):
    """The error for an invalid `method` or `region` lists the valid values."""
    corpus = Corpus(kind, (Sample("1", "text" if kind == "text" else b"", "alpha"),))
    with pytest.raises(ModeltellError, match="choose from ") as error:
        modeltell.fit(corpus, **{option: "invalid"})
    valid_values = set(str(error.value).partition("choose from ")[2].split(", "))
    manifests = [read_manifest(directory) for directory in CASE_DIRECTORIES]
    recorded_values = {
        manifest["options"].get(option, "default")
        for manifest in manifests
        if manifest["kind"] == kind
    }
    assert valid_values <= recorded_values
