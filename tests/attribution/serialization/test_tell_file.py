"""Round trips through a .tell file, and loading of files that are corrupt or invalid."""

import json
import pickle
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeltell
from modeltell import ModeltellError
from modeltell.attribution.serialization import container
from modeltell.attribution.serialization.container import read_container, write_container
from tests.helpers.synthetic_corpora import make_image_corpus, make_text, make_text_corpus

HEADER_LENGTH_BYTES = 8  # A safetensors file starts with the length of its JSON header.
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=5), children, max_size=3)
    ),
    max_leaves=5,
)


def assert_rejected_or_usable(path):
    """Assert that loading fails with an error that names `path`, or gives a working attributor."""
    try:
        attributor = modeltell.load(path)
    except ModeltellError as error:
        assert str(path) in str(error)
        return
    texts = [make_text("alpha", prompt) for prompt in range(3)]
    assert len(attributor.identify(texts)) == 3
    assert len(attributor.identify_together(texts)) == 1


def test_round_trip_preserves_results(
    text_attributor, text_tell_path, image_attributor, image_tell_path
):
    texts, images = make_text_corpus(prompts=[100, 101]), make_image_corpus(prompts=[100])
    assert modeltell.load(text_tell_path).identify(texts) == text_attributor.identify(texts)
    assert modeltell.load(image_tell_path).identify(images) == image_attributor.identify(images)


def test_save_stores_no_reference_text(text_tell_path):
    content = text_tell_path.read_bytes()
    words = {word for sample in make_text_corpus() for word in re.findall("[a-z]{6}", sample.text)}
    assert len(words) > 50
    assert not [text for text in [*words, "prompt 1", "alpha-1-0"] if text.encode() in content]


@given(st.data())
def test_load_detects_corruption_and_truncation(text_tell_path, tmp_path, data):
    content = bytearray(text_tell_path.read_bytes())
    data_offset = HEADER_LENGTH_BYTES + int.from_bytes(content[:HEADER_LENGTH_BYTES], "little")
    if data.draw(st.booleans()):
        offset = data.draw(st.integers(data_offset, len(content) - 1))
        content[offset] ^= data.draw(st.integers(1, 255))
    else:
        del content[data.draw(st.integers(0, len(content) - 1)) :]
    (tmp_path / "a.tell").write_bytes(content)
    with pytest.raises(ModeltellError, match="damaged"):
        modeltell.load(tmp_path / "a.tell")


@given(st.data())
def test_load_rejects_or_tolerates_arbitrary_setting(text_tell_path, tmp_path, data):
    settings_json, tensors = read_container(text_tell_path)
    settings = json.loads(settings_json)
    settings[data.draw(st.sampled_from(sorted(settings)))] = data.draw(JSON_VALUES)
    write_container(tmp_path / "a.tell", json.dumps(settings), tensors)
    assert_rejected_or_usable(tmp_path / "a.tell")


@given(st.data())
def test_load_rejects_or_tolerates_modified_tensor(text_tell_path, tmp_path, data):
    settings_json, tensors = read_container(text_tell_path)
    key = data.draw(st.sampled_from(sorted(tensors)))
    tensor = tensors[key]
    replacements = [
        tensor[None],
        tensor.ravel()[:0],
        tensor * 0,
        -tensor,
        tensor * np.nan,
        tensor * 0 + (127 if tensor.itemsize == 1 else 30000),
        tensor != 0,
    ]
    replacement = np.array(data.draw(st.sampled_from(replacements)))
    write_container(tmp_path / "a.tell", settings_json, {**tensors, key: replacement})
    assert_rejected_or_usable(tmp_path / "a.tell")


@pytest.mark.parametrize(("key", "value"), [("method", "os:system"), ("encoder", "someone/model")])
def test_load_rejects_setting_that_names_code_or_weights(image_tell_path, tmp_path, key, value):
    settings_json, tensors = read_container(image_tell_path)
    settings = json.loads(settings_json) | {key: value}
    write_container(tmp_path / "a.tell", json.dumps(settings), tensors)
    with pytest.raises(ModeltellError):
        modeltell.load(tmp_path / "a.tell")


@pytest.mark.parametrize(
    "content",
    [b"", pickle.dumps(print), (2**60).to_bytes(HEADER_LENGTH_BYTES, "little") + b"{}"],
    ids=["empty", "pickle", "oversized-header"],
)
def test_load_rejects_other_file_types(tmp_path, content):
    (tmp_path / "a.tell").write_bytes(content)
    with pytest.raises(ModeltellError, match=r"not a \.tell file"):
        modeltell.load(tmp_path / "a.tell")


def test_load_rejects_newer_format_version(text_attributor, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        text_attributor.save(tmp_path / "a.tell")
    with pytest.raises(ModeltellError, match="upgrade modeltell"):
        modeltell.load(tmp_path / "a.tell")


@pytest.mark.parametrize(
    ("key", "tensor", "expected"),
    [
        ("new.rule.error_rate", np.array(0.75), "0.75, expected a value above 0 and at most 0.5"),
        ("new.rule.cue_weights", np.ones(5), "length 5 on axis 0, expected 4"),
        ("new.profiles.counts", np.ones(7), "length 7 on axis 0, expected class_count = 4"),
        ("new.profiles.own_spreads", np.zeros(4), "expected positive values"),
        ("new.calibration.warmth", np.full(3, 21.0), "expected values from -20 to 20"),
        ("new.rule.smallest", np.array(np.nan), "expected finite values"),
        ("new.rule.extra", np.array(1.0), "unexpected tensor"),
    ],
)
def test_invalid_tensor_error_names_key_and_values(text_tell_path, tmp_path, key, tensor, expected):
    settings_json, tensors = read_container(text_tell_path)
    write_container(tmp_path / "a.tell", settings_json, {**tensors, key: tensor})
    with pytest.raises(ModeltellError, match=re.escape(expected)) as error_info:
        modeltell.load(tmp_path / "a.tell")
    assert key in str(error_info.value)
