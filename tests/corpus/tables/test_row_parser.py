"""Tests of converting the rows of common dataset layouts to samples, and of column overrides."""

import json

import pandas as pd
import polars as pl
import pytest

from modeltell import ModeltellError, read_corpus
from modeltell.corpus.loader import read_samples
from modeltell.messages import format_with_flags
from tests.helpers.chat_records import ASSISTANT_MESSAGE, CHAT_COMPLETION, USER_MESSAGE
from tests.helpers.files import write_file, write_file_tree
from tests.helpers.sample_fields import get_labeled_contents, get_labeled_paths
from tests.helpers.synthetic_corpora import encode_png, make_image

# Each record is the answer "Because." of the model "m" to the prompt "Why?".
RECORDS_BY_LAYOUT = {
    "alpaca": {"dataset": "d", "instruction": "Why?", "output": "Because.", "generator": "m"},
    "raid": {"id": "7", "title": "t", "prompt": "Why?", "generation": "Because.", "model": "m"},
    "chat": {
        "model": "m",
        "messages": [{"role": "system", "content": "Hi"}, USER_MESSAGE, ASSISTANT_MESSAGE],
    },
    "content-parts": {
        "model": "m",
        "messages": [
            {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "Why?"}]},
            {
                "role": "assistant",
                "content": [{"type": "thinking"}, {"type": "text", "text": "Because."}],
            },
        ],
    },
    "arena-hard-2": {
        "uid": "u",
        "model": "m",
        "messages": [
            USER_MESSAGE,
            {"role": "assistant", "content": {"thought": "Hm", "answer": "Because."}},
        ],
    },
    "arena-hard-0.1": {
        "question_id": "Why?",
        "model_id": "m",
        "choices": [{"index": 0, "turns": [{"content": "Because.", "token_len": 2}]}],
    },
    "chat-completion": CHAT_COMPLETION | {"messages": [USER_MESSAGE]},
    "batch-api": {"prompt": "Why?", "response": {"status_code": 200, "body": CHAT_COMPLETION}},
    "responses-api": {
        "model": "m",
        "prompt": "Why?",
        "text": {"format": {"type": "text"}},
        "output": [{"type": "reasoning"}, {"role": "assistant", "content": [{"text": "Because."}]}],
    },
    "responses-batch": {
        "prompt": "Why?",
        "response": {
            "status_code": 200,
            "body": {
                "model": "m",
                "error": None,
                "text": {"format": {"type": "text"}},
                "output": [
                    {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm"}]},
                    {"type": "web_search_call", "status": "completed"},
                    {"role": "assistant", "content": [{"type": "output_text", "text": "Because."}]},
                ],
            },
        },
    },
    "anthropic-batch": {
        "prompt": "Why?",
        "result": {"type": "succeeded", "message": ASSISTANT_MESSAGE | {"model": "m"}},
    },
    "gemini-batch": {
        "prompt": "Why?",
        "response": {
            "modelVersion": "m",
            "candidates": [
                {
                    "content": {
                        "role": "model",
                        "parts": [
                            {"text": "Hm", "thought": True},
                            {"functionCall": {"name": "f"}},
                            {"text": "Because.", "thoughtSignature": "x"},
                        ],
                    }
                }
            ],
        },
    },
    "inline-reasoning": {"model": "m", "prompt": "Why?", "text": "Hm\n</think>\n\nBecause."},
    "sharegpt": {
        "model": "m",
        "conversations": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "Because."}],
    },
    "json-cell": {"model": "m", "conversation": json.dumps([USER_MESSAGE, ASSISTANT_MESSAGE])},
}


def read_record_as_corpus(directory, record, columns=None):
    return read_corpus(write_file(directory, "a.jsonl", [record]), columns=columns)


@pytest.mark.parametrize("layout", RECORDS_BY_LAYOUT)
def test_text_layout_gives_text_source_and_prompt(tmp_path, layout):
    record = RECORDS_BY_LAYOUT[layout]
    expected = [("Because.", "m", "Why?")]
    assert get_labeled_contents(read_record_as_corpus(tmp_path, record)) == expected
    assert get_labeled_contents(read_corpus(pd.DataFrame([record]))) == expected


def test_chat_record_is_read_from_parquet(tmp_path):
    path = tmp_path / "a.parquet"
    pl.DataFrame([RECORDS_BY_LAYOUT["chat-completion"]]).write_parquet(path)
    assert get_labeled_contents(read_corpus(path)) == [("Because.", "m", "Why?")]


def test_assistant_turns_are_concatenated(tmp_path):
    record = {"model": "m", "messages": [USER_MESSAGE, ASSISTANT_MESSAGE] * 2}
    (sample,) = read_record_as_corpus(tmp_path, record)
    assert sample.text == "Because.\n\nBecause."


def test_reasoning_is_removed_from_each_turn(tmp_path):
    reply = ASSISTANT_MESSAGE | {"content": "<think>Hm</think>Because."}
    record = {"model": "m", "messages": [USER_MESSAGE, reply] * 2}
    (sample,) = read_record_as_corpus(tmp_path, record)
    assert (sample.text, sample.columns["inline_reasoning"]) == ("Because.\n\nBecause.", "true")


@pytest.mark.parametrize(
    ("record", "expected_cause"),
    [
        ({"text": "$ERROR$"}, "$ERROR$"),
        ({"choices": [{"index": 0, "turns": [{"content": "$ERROR$"}]}]}, "$ERROR$"),
        (
            {"response": {"status_code": 400, "body": {"error": {"message": "Too long"}}}},
            "Too long",
        ),
        ({"result": {"type": "errored", "error": {"error": {"message": "Busy"}}}}, "Busy"),
    ],
)
def test_failed_call_becomes_a_problem(record, expected_cause):
    (sample,) = read_samples([record], "text")
    assert sample.problem.endswith(f"the record of a failed call ({expected_cause})")


def test_batch_row_is_identified_by_its_custom_id(tmp_path):
    record = RECORDS_BY_LAYOUT["batch-api"] | {"id": "batch_req_1", "custom_id": "paper-7"}
    assert [sample.id for sample in read_record_as_corpus(tmp_path, record)] == ["paper-7"]


@pytest.mark.parametrize(
    ("record", "columns", "expected_alternative"),
    [
        ({"review": "Sound", "output": "accept"}, None, "review"),
        ({"essay": "A longer text", "output": "accept"}, None, "essay"),
        ({"review": "Sound", "output": "accept"}, {"text": "output"}, None),
        ({"review": "Sound", "text": "accept"}, None, None),
        ({"instruction": "A longer text", "output": "accept"}, None, None),
    ],
)
def test_guessed_text_column_is_reported(caplog, record, columns, expected_alternative):
    list(read_samples([record], "text", columns))
    expected_message = (
        "records: read the texts from the column 'output'; "
        f"to read another, use columns={{'text': '{expected_alternative}'}}"
    )
    assert caplog.messages == ([expected_message] if expected_alternative else [])


def test_each_choice_gives_one_sample(tmp_path):
    record = CHAT_COMPLETION | {"choices": CHAT_COMPLETION["choices"] * 2}
    assert [sample.id for sample in read_record_as_corpus(tmp_path, record)] == ["c1:1", "c1:2"]


@pytest.mark.parametrize(
    "content_fields",
    [
        {"prompt": "Why?", "response_a": "Because.", "response_b": "No."},
        {"prompt": '["Why?"]', "response_a": '["Because."]', "response_b": '["No."]'},
        {
            "question_id": "q",
            "conversation_a": [USER_MESSAGE, ASSISTANT_MESSAGE],
            "conversation_b": [USER_MESSAGE, ASSISTANT_MESSAGE | {"content": "No."}],
        },
    ],
    ids=["strings", "json-lists", "conversations"],
)
def test_battle_row_gives_two_samples(tmp_path, content_fields):
    record = {"model_a": "m", "model_b": "n", "winner": "tie"} | content_fields
    corpus = read_record_as_corpus(tmp_path, record)
    assert get_labeled_contents(corpus) == [("Because.", "m", "Why?"), ("No.", "n", "Why?")]
    assert [sample.id for sample in corpus] == ["1:a", "1:b"]
    assert [sample.get_column_value("winner") for sample in corpus] == ["tie", "tie"]


def test_image_battle_is_read_with_column_overrides(tmp_path):
    record = {"l": "1.png", "r": "2.png", "left": "m", "right": "n"}
    columns = {"path_a": "l", "path_b": "r", "source_a": "left", "source_b": "right"}
    corpus = read_record_as_corpus(tmp_path, record, columns)
    assert corpus.kind == "image"
    assert get_labeled_paths(corpus, tmp_path) == [("1.png", "m"), ("2.png", "n")]


@pytest.mark.parametrize(
    ("record", "role", "column"),
    [
        ({"output": "a", "answer": "b", "source": "m"}, "text", "answer"),
        ({"text": "b", "source": "reddit", "model": "m"}, "source", "model"),
        ({"text": "b", "path": "a.png", "source": "m"}, "text", "text"),
    ],
)
def test_ambiguous_role_error_suggests_working_override(tmp_path, record, role, column):
    with pytest.raises(ModeltellError) as exc_info:
        read_record_as_corpus(tmp_path, record)
    assert f"columns={{'{role}': '{column}'}}" in str(exc_info.value)
    assert f"--column {role}={column}" in format_with_flags(str(exc_info.value))

    corpus = read_record_as_corpus(tmp_path, record, columns={role: column.upper()})
    assert get_labeled_contents(corpus) == [("b", "m", None)]


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        ({"text": "reply"}, "no column 'reply' among text"),
        ({"body": "text"}, "no column role 'body'"),
    ],
)
def test_invalid_column_override_is_rejected(tmp_path, columns, expected_message):
    with pytest.raises(ModeltellError, match=expected_message):
        read_record_as_corpus(tmp_path, {"text": "a"}, columns)


def test_extra_columns_are_retained(tmp_path):
    record = {"text": "a", "model": "m", "source_id": 4, "Top P": 0.9}
    labels = {"family": "f", "collection": "c", "group": "g", "genre": "essay"}
    record |= labels
    (sample,) = read_record_as_corpus(tmp_path, record)
    values = [sample.get_column_value(name) for name in ("model", "parent", "Top P")]
    assert values == ["m", "4", "0.9"]
    assert labels.items() <= sample.columns.items()


def test_parquet_gives_embedded_images_and_class_names(tmp_path):
    png_bytes = encode_png(make_image("alpha", 0, image_size=16))
    dataset_metadata = {"info": {"features": {"Label": {"names": ["real", "sd"]}}}}
    record = {"image": {"bytes": png_bytes, "path": "x"}, "text": "A cat", "Label": 1}
    path = tmp_path / "a.parquet"
    pl.DataFrame([record]).write_parquet(
        path, metadata={"huggingface": json.dumps(dataset_metadata)}
    )
    assert get_labeled_contents(read_corpus(path)) == [(png_bytes, "sd", "A cat")]


@pytest.mark.parametrize("row_ending", ["\n", ",\n"], ids=["omitted", "empty"])
def test_row_shifted_by_unquoted_comma_becomes_a_problem(tmp_path, row_ending):
    rows = ["Well, it works,p1", "Yes,p2", '"No, not",p3', ""]
    path = write_file(tmp_path, "a.csv", "text,prompt,notes\n" + row_ending.join(rows))
    shifted_sample, *valid_samples = read_samples(path, "text")
    assert "line 2: the unquoted comma in 'Well, it works'" in shifted_sample.problem
    assert [sample.text for sample in valid_samples] == ["Yes", "No, not"]


@pytest.mark.parametrize(
    "table",
    [
        "text, prompt, notes\nYes, p1, x\nNo, p2\n",
        "prompt,text\np1, Yes\np2,No\n",
        "```csv\ntext,prompt\nYes,p1\nNo,p2\n```\n",
        "text,prompt,notes\nYes,p1,x\nNo,p2\n",
    ],
)
def test_padded_or_short_rows_are_not_taken_as_shifted(tmp_path, table):
    samples = read_samples(write_file(tmp_path, "a.csv", table), "text")
    assert get_labeled_contents(samples) == [("Yes", None, "p1"), ("No", None, "p2")]


def test_mask_is_resolved_relative_to_the_table(tmp_path):
    path = write_file(tmp_path, "a.csv", "path,source,mask\n1.png,m,masks/1.png\n2.png,real,\n")
    assert [sample.mask for sample in read_corpus(path)] == [tmp_path / "masks/1.png", None]


def test_invalid_path_cells_become_problems(tmp_path):
    path_cells = [" a.txt ", "", "missing.txt", "https://example.com/a", "x" * 300]
    table = "path,source\n" + "".join(f"{cell},m\n" for cell in path_cells)
    write_file_tree(tmp_path, {"a.txt": "Hello", "table.csv": table})

    valid_sample, *invalid_samples = read_samples(tmp_path / "table.csv", "text")

    assert (valid_sample.id, valid_sample.text) == ("a.txt", "Hello")
    expected_problems = ["line 3: 'path' is empty", "No such file", "is a URL", "too long"]
    for sample, expected_problem in zip(invalid_samples, expected_problems, strict=True):
        assert expected_problem in sample.problem
