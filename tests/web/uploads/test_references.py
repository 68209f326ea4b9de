"""Tests of how an upload is read as references, through the API's preview."""

import pytest

import modeltell
from tests.helpers.synthetic_corpora import encode_png, make_image
from tests.helpers.web_server import make_upload_files, wait_for_build

PNG = encode_png(make_image("alpha", 0))
UNUSUAL_SOURCE_TABLE = b"text,Penned by\none,a\ntwo,b\nthree,b\n"


def preview_upload(client, contents_by_name, **fields):
    files = make_upload_files(contents_by_name.items())
    return client.post("/api/fit/preview", files=files, data=fields).json()


def make_text_files(names):
    return {name: f"The text of {name}".encode() for name in names.split()}


@pytest.mark.parametrize(
    ("names", "expected_counts"),
    [
        pytest.param("a/1.txt a/2.txt b/1.txt", {"a": 2, "b": 1}, id="sources"),
        pytest.param("top/a/1.txt top/b/1.txt", {"a": 1, "b": 1}, id="parent"),
        pytest.param(
            "top/a/1.txt top/b/1.txt c/1.txt", {"a": 1, "b": 1, "c": 1}, id="parent-and-source"
        ),
        pytest.param(
            "x/a/1.txt x/b/1.txt y/a/1.txt y/c/1.txt", {"a": 2, "b": 1, "c": 1}, id="two-parents"
        ),
        pytest.param("a/x/1.txt a/y/1.txt b/x/1.txt b/y/1.txt", {"a": 2, "b": 2}, id="topics"),
        pytest.param("a/train/1.txt a/test/1.txt b/1.txt", {"a": 2, "b": 1}, id="splits"),
        pytest.param("a/texts/1.txt b/1.txt README.md", {"a": 1, "b": 1}, id="one-subdirectory"),
    ],
)
def test_directories_give_sources(text_client, names, expected_counts):
    assert preview_upload(text_client, make_text_files(names))["references"] == expected_counts


def test_layout_field_overrides_inference(text_client):
    files = make_text_files("top/a/1.txt top/b/1.txt c/1.txt")
    preview = preview_upload(text_client, files, **{"layout:top": "one-source"})
    assert preview["references"] == {"c": 1, "top": 2}
    assert "must be subdirectories or" in preview_upload(text_client, files, layout="x")["error"]


def test_single_source_must_be_chosen(text_client):
    files = make_text_files("a/1.txt a/2.txt")
    assert preview_upload(text_client, files)["error"].startswith("a: would be the only source")
    assert preview_upload(text_client, files, layout="one-source")["references"] == {"a": 2}


@pytest.mark.parametrize("name", ["train.csv", "data/train.csv"])
def test_unrecognized_source_column_is_refused_until_chosen(text_client, name):
    files = {name: UNUSUAL_SOURCE_TABLE}
    text_client.post("/api/fit", files=make_upload_files(files.items()))
    assert wait_for_build(text_client)["error"].startswith(f"{name}: no column is recognized")
    assert text_client.get("/api/attributor").json()["name"] == "texts"

    preview = preview_upload(text_client, files, columns="source=Penned by")
    assert preview["references"] == {"a": 1, "b": 2}
    assert preview["columns"] == {name: {"content": "text", "source": "penned_by"}}


def test_table_is_read_as_by_the_library(text_client, tmp_path):
    table = b"instruction,output,generator\nq,one,a\nq,two,b\n\nr,three,b\n"
    (tmp_path / "t.csv").write_bytes(table)
    preview = preview_upload(text_client, {"t.csv": table})
    assert preview["references"] == modeltell.read_corpus(tmp_path / "t.csv").source_counts
    assert preview["columns"]["t.csv"]["prompt"] == "instruction"


def test_each_table_has_its_own_columns_or_is_one_source(text_client):
    files = {"x.csv": UNUSUAL_SOURCE_TABLE, "c.csv": b"text\nfour\n", "d/1.txt": b"five"}
    preview = preview_upload(text_client, files, **{"columns:x.csv": "source=penned by"})
    assert preview["references"] == {"a": 1, "b": 2, "c": 1, "d": 1}


@pytest.mark.parametrize("root", ["", "data/"])
@pytest.mark.parametrize("image_directory", ["", "images/"])
def test_table_labels_the_images_beside_it(text_client, root, image_directory):
    rows = [f"{image_directory}{name}" for name in ("1.png,a", "2.png,b", "missing.png,b")]
    files = {f"{root}{image_directory}{name}.png": PNG for name in ("1", "2", "unlisted")}
    files[f"{root}labels.csv"] = "\n".join(["path,model", *rows]).encode()
    preview = preview_upload(text_client, files)
    assert (preview["kind"], preview["references"]) == ("image", {"a": 1, "b": 1})
    assert [problem[:17] for problem in preview["unreadable"].values()] == ["not in the upload"]
    (warning,) = preview["warnings"]
    assert "skipped 1 file" in warning
    assert "unlisted.png" in warning


@pytest.mark.parametrize("root", ["", "data/"])
def test_preview_offers_file_paths_only_as_files(text_client, root):
    files = {f"{root}t.csv": b"Shot,source\n1.png,a\n2.png,b\n"}
    files |= {f"{root}1.png": PNG, f"{root}2.png": PNG}
    html = text_client.post("/build/preview", files=make_upload_files(files.items())).text
    assert 'value="path=shot"' in html
    assert "text=shot" not in html
    assert "heading" not in html
    assert preview_upload(text_client, files, columns="path=shot")["kind"] == "image"


def test_unlabeled_table_beside_source_directories_is_skipped(text_client):
    files = {"a/1.png": PNG, "b/1.png": PNG, "sizes.csv": b"path,size\na/1.png,1\n"}
    preview = preview_upload(text_client, files)
    assert preview["references"] == {"a": 1, "b": 1}
    assert preview["warnings"] == ["skipped sizes.csv: lists files, but has no source column"]


def test_original_images_beside_a_table_of_captions_are_not_a_source(text_client):
    files = {f"images/{number}.png": PNG for number in range(3)}
    files["t.csv"] = b"text,source,original\none,a,images/0.png\ntwo,b,images/0.png\n"
    preview = preview_upload(text_client, files)
    assert (preview["references"], preview["unreadable"]) == ({"a": 1, "b": 1}, {})
    assert preview["warnings"] == ["skipped images: does not contain texts"]


def test_source_without_readable_samples_can_be_left_out(text_client):
    files = make_upload_files([("a/1.txt", b"one"), ("b/1.txt", b"\xe9")])
    html = text_client.post("/build/preview", files=files).text
    assert "<span>0 texts</span>" in html
    assert 'name="exclude" value="b"' in html


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_field_decodes_references_and_samples(text_client, encoding):
    files = {"t.csv": "id,text,source\ncafé,one,café\nx,two,b\n".encode(encoding)}
    error = preview_upload(text_client, files)["error"]
    assert error.startswith("t.csv: not UTF-8 text; choose its encoding")
    assert preview_upload(text_client, files, encoding=encoding)["references"] == {
        "b": 1,
        "café": 1,
    }
    response = text_client.post(
        "/api/identify", files=make_upload_files(files.items()), data={"encoding": encoding}
    )
    assert [record["id"] for record in response.json()] == ["café", "x"]


@pytest.mark.parametrize("name", ["t.csv", "data/t.csv", "data/a/t.csv"])
def test_options_cannot_reach_a_file_outside_the_upload(text_client, tmp_path, name):
    (tmp_path / "private.txt").write_text("private")
    table = f"Document,source\n{tmp_path / 'private.txt'},a\n".encode("utf-16")
    options = {"encoding": "utf-16", "columns": "path=document"}
    for route in ("/api/fit/preview", "/api/identify"):
        response = text_client.post(route, files=make_upload_files([(name, table)]), data=options)
        assert "names a file outside the upload" in response.json()["error"]
