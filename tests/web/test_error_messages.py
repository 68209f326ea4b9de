"""Tests that the library's messages reach a browser user without options that it cannot pass."""

import logging
from dataclasses import replace

import pytest

from modeltell.errors import ModeltellError, require_extra
from modeltell.messages import Message, Parameter
from modeltell.web.error_messages import format_for_web, format_log_record
from modeltell.web.jobs import BackgroundJob
from modeltell.web.workspace import ActiveAttributor
from tests.helpers.synthetic_corpora import make_text_corpus
from tests.helpers.web_server import (
    make_upload_files,
    run_test_server,
    wait_for_build,
    wait_for_page,
)


def get_build_error(client, files, **form_fields):
    client.post("/api/fit", files=files, data=form_fields)
    return wait_for_build(client)["error"]


@pytest.mark.parametrize(
    ("table", "expected_hint"),
    [
        pytest.param(b"a,b\n1,2\n", "; give it the heading 'text'", id="missing"),
        pytest.param(
            b"answer,response\none,two\n", "; remove the column that is not meant", id="ambiguous"
        ),
    ],
)
def test_column_hint_is_replaced_in_error_and_record(text_client, table, expected_hint):
    response = text_client.post("/api/identify", files=make_upload_files([("t.csv", table)]))
    assert response.json()["error"].endswith(expected_hint)
    # Among several files, an unreadable table gets an error record and does not fail the request.
    files = make_upload_files([("t.csv", table), ("a.txt", b"a")])
    records = text_client.post("/api/identify", files=files).json()
    assert records[0]["reason"].endswith(expected_hint)


def test_source_column_hint_is_replaced(text_client):
    files = make_upload_files([("t.csv", b"text,source\none,a\ntwo,\n")])
    error = get_build_error(text_client, files)
    assert error.endswith("; fill a 'source' column or use one subdirectory per source")


def test_error_rate_flag_is_replaced_in_fit_notes(text_attributor, tmp_path):
    state = replace(text_attributor.state, notes=("Add references, or raise --error-rate.",))
    active = ActiveAttributor(replace(text_attributor, state=state), "texts")
    with run_test_server(tmp_path, active) as client:
        notes = " ".join(client.get("/api/attributor").json()["notes"])
        sources_page = client.get("/sources").text
    assert "build again with a higher error rate" in notes
    assert "build again with a higher error rate" in sources_page


def test_sources_hint_is_replaced(text_attributor, tmp_path):
    corpus = make_text_corpus(("alpha", "beta"), range(10))
    corpus = corpus.with_samples(
        replace(sample, prompt="one prompt") if sample.source == "beta" else sample
        for sample in corpus
    )
    with run_test_server(tmp_path, ActiveAttributor(text_attributor, "texts", corpus)) as client:
        error = wait_for_page(client, "/quiz").json()["error"]
    assert "source 'beta'" in error
    assert error.endswith("; add samples, or leave it out")


def test_method_is_spelled_in_words(text_client):
    files = make_upload_files([("t.csv", b"text,source\none,a\ntwo,a\n")])
    assert get_build_error(text_client, files, method="bert").startswith("the method 'bert' needs")


@pytest.mark.parametrize(
    ("feature", "expected_subject"),
    [
        (Parameter("method", "thorough"), "the method 'thorough'"),
        (Parameter("device", "cuda"), "server option --device cuda"),
    ],
)
def test_missing_extra_names_feature(feature, expected_subject):
    with pytest.raises(ModeltellError) as error_info:
        require_extra("torch", "module_that_is_not_installed", feature)
    message = format_for_web(str(error_info.value))
    assert message.startswith(f"{expected_subject} needs the 'torch' extra; run pip install")


def test_train_hint_is_replaced():
    def fail_training():
        hint = ("lower ", Parameter("train", "X", key="rate"))
        raise ModeltellError("the training diverged", hint=hint)

    job = BackgroundJob(fail_training)
    job.thread.join()
    assert job.error == (
        "the training diverged; build it on the command line, which has settings for training"
    )


def test_encoder_is_named_as_server_option(text_tell_path, tmp_path):
    files = make_upload_files([("texts.tell", text_tell_path.read_bytes())])
    with run_test_server(tmp_path, encoder_name=str(tmp_path / "weights")) as client:
        error = client.post("/build/open", files=files).json()["error"]
    assert error.endswith(" server option --encoder")


def test_hint_is_replaced_in_log_record():
    warning = Message("no prompts", ("name it with ", Parameter("columns", "NAME", key="prompt")))
    for fields in [{"msg": warning}, {"msg": "%s", "args": (warning,)}]:
        message = format_log_record(logging.makeLogRecord(fields))
        assert message == "no prompts; give it the heading 'prompt'"


def test_plain_string_is_not_rewritten():
    text = "raise --error-rate.txt: name it with --column text=NAME"
    assert format_for_web(text) == text
