"""Tests of the generation jobs and recipes, through `generate`."""

import json
import ntpath
import shlex
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

import modeltell
from modeltell import ModeltellError
from modeltell.generation.generate import generate
from modeltell.generation.recipe_models import read_recipe_models
from modeltell.model_selection.folds import compute_group_ids
from tests.helpers.files import read_jsonl_rows, write_prompts
from tests.helpers.mock_endpoint import make_chat_response, make_error_response, make_image_response
from tests.helpers.pdf_files import encode_pdf
from tests.helpers.synthetic_corpora import encode_png, make_image

pytestmark = pytest.mark.usefixtures("endpoint")

BLEND_SCRIPT = (
    "import sys; from PIL import Image; "
    "Image.blend(*map(Image.open, sys.argv[1:3]), 0.5).save(sys.argv[3])"
)


@pytest.fixture
def image_directory(tmp_path):
    (tmp_path / "photos").mkdir()
    for index in range(3):
        make_image("real", index, image_size=32).save(tmp_path / "photos" / f"{index}.png")
    return tmp_path / "photos"


def test_chained_jobs_trace_rows_to_original_image(endpoint, tmp_path, image_directory):
    def build_response(request):
        if "images" in request.path:
            return make_image_response(
                encode_png(make_image("painter", request.prompt, image_size=16))
            )
        return make_chat_response(f"{request.body['model']} says {zlib.crc32(request.raw)}")

    endpoint.script = build_response
    captions, keywords, images = (tmp_path / name for name in ("captions", "keywords", "a/images"))
    generate(image_directory, ["openai:a", "openai:b"], captions, recipe="captions")
    token_limits = {
        (row["detail"], json.loads(row["settings"])["max_tokens"])
        for row in read_jsonl_rows(captions)
    }
    assert token_limits == {("coarse", 1024), ("detailed", 1024), ("very-detailed", 4096)}
    generate(captions, ["openai:extractor"], keywords, recipe="keywords")
    generate(keywords, ["openai:p1", "openai:p2"], images, job="render")

    keyword_rows_by_id = {row["id"]: row for row in read_jsonl_rows(keywords)}
    for row in read_jsonl_rows(images):
        caption = keyword_rows_by_id[row["input"]]
        assert (row["source_caption"], row["source"]) == (caption["text"], caption["source"])
        assert (images / row["original"]).resolve() == image_directory / row["parent"]
        assert row["generator"] in ("p1", "p2") and row["rewrite"] == "keywords"
    for directory, kind, count_per_source in (
        (captions, "text", 9),
        (keywords, "text", 9),
        (images, "image", 18),
    ):
        corpus = modeltell.read_corpus(directory)
        assert (corpus.kind, corpus.source_counts) == (
            kind,
            {"a": count_per_source, "b": count_per_source},
        )
        group_ids = compute_group_ids(corpus.samples, np.arange(len(corpus)))
        assert len(set(group_ids)) == 3
        assert (
            len(set(zip(group_ids, (sample.columns["parent"] for sample in corpus), strict=True)))
            == 3
        )


def test_review_sends_full_paper_and_rewrite_retains_source(endpoint, tmp_path):
    papers, reviews, paragraphs = (tmp_path / name for name in ("papers", "reviews", "unified"))
    papers.mkdir()
    (papers / "one.pdf").write_bytes(encode_pdf("Findings from a PDF"))
    long_text = "word " * 50_000 + "the set {example} ends here"
    (papers / "two.txt").write_text(long_text)
    (tmp_path / "example.txt").write_text("A fair review.")
    generate(
        papers, ["openai:a"], reviews, recipe="faker-reviews", example=tmp_path / "example.txt"
    )
    short_prompt, long_prompt = sorted((request.prompt for request in endpoint.requests), key=len)
    assert (
        "Findings from a PDF" in short_prompt
        and "A fair review." in short_prompt
        and long_prompt.endswith(long_text)
    )

    generate(reviews, ["openai:editor"], paragraphs, recipe="faker-paragraph")
    lineages = {
        (row["source"], row["generator"], row["parent"]) for row in read_jsonl_rows(paragraphs)
    }
    assert lineages == {("a", "editor", "one.pdf"), ("a", "editor", "two.txt")}


def test_paraphrases_recipe_sends_three_variants_and_retains_columns(endpoint, tmp_path):
    (tmp_path / "t.csv").write_text("id,source,prompt,text,topic\nt1,human,why,Because.,life")
    generate(tmp_path / "t.csv", ["openai:p"], tmp_path / "out", recipe="paraphrases")
    assert (
        len(
            {request.prompt for request in endpoint.requests if request.prompt.endswith("Because.")}
        )
        == 3
    )
    lineages = {
        (row["source"], row["prompt"], row["parent"], row["topic"])
        for row in read_jsonl_rows(tmp_path / "out")
    }
    assert lineages == {("human", "why", "t1", "life")}


def test_caption_job_sends_image_prompt_or_default_instruction(endpoint, tmp_path, image_directory):
    (image_directory / "q.csv").write_text("path,prompt\n0.png,How many?\n1.png,")
    generate(image_directory / "q.csv", ["openai:a"], tmp_path / "out", job="caption")
    sent_prompts = {request.prompt[0]["text"] for request in endpoint.requests}
    assert sent_prompts == {"How many?", "Describe this image."}


def test_edit_job_passes_two_images_to_command(tmp_path, image_directory):
    command = shlex.join([sys.executable, "-c", BLEND_SCRIPT, "{image}", "{image2}", "{output}"])
    models, output_directory = [f"blend=command:{command}"], tmp_path / "out"
    (tmp_path / "pairs.csv").write_text("id,path,path2\n0,photos/0.png,photos/1.png")
    generate(
        tmp_path / "pairs.csv",
        [*models, f"real=folder:{tmp_path}/photos"],
        output_directory,
        recipe="faker-faces",
    )
    rows_by_source = {row["source"]: row for row in read_jsonl_rows(output_directory)}
    expected = Image.blend(
        Image.open(image_directory / "0.png"), Image.open(image_directory / "1.png"), 0.5
    )
    assert (
        Image.open(output_directory / rows_by_source["blend"]["path"]).tobytes()
        == expected.tobytes()
    )
    assert (output_directory / rows_by_source["real"]["path"]).read_bytes() == (
        image_directory / "0.png"
    ).read_bytes()
    assert rows_by_source["blend"]["parent"] == rows_by_source["real"]["parent"] == "0"
    with pytest.raises(ModeltellError, match="needs a second image"):
        generate(image_directory, ["openai:a"], tmp_path / "other", recipe="faker-faces")


def test_imported_samples_are_matched_to_inputs_by_file_name(tmp_path):
    import_directory, output_directory = tmp_path / "saved", tmp_path / "out"
    (import_directory / "2").mkdir(parents=True)
    for name in ("1.jpg", "1_2.png", "2/x.png", "12.png"):
        make_image("mj", name, image_size=16).save(import_directory / name)
    prompts = write_prompts(tmp_path, ["cat", "dog", "owl"])
    models = [f"midjourney-v6=folder:{import_directory}"]
    (summary,) = generate(prompts, models, output_directory, recipe="signatures", max_calls=0)
    assert (summary.call_count, summary.status_counts) == (0, {"ok": 3, "failed": 1})
    prompts_by_image = {
        (output_directory / row["path"]).read_bytes(): row["prompt"]
        for row in read_jsonl_rows(output_directory)
    }
    expected = {"1.jpg": "cat", "1_2.png": "cat", "2/x.png": "dog"}
    assert prompts_by_image == {
        (import_directory / name).read_bytes(): prompt for name, prompt in expected.items()
    }

    make_image("mj", "late", image_size=16).save(import_directory / "1.gif")
    generate(prompts, models, output_directory, recipe="signatures")
    images = [
        (output_directory / row["path"]).read_bytes() for row in read_jsonl_rows(output_directory)
    ]
    assert sorted(images) == sorted([*prompts_by_image, (import_directory / "1.gif").read_bytes()])


def test_rows_are_sorted_into_input_order(endpoint, tmp_path):
    (tmp_path / "p.csv").write_text("key,ask\nx,first\ny,second\nz,third")
    options = {"output": tmp_path / "out", "columns": {"prompt": "ask", "id": "key"}}
    endpoint.script = lambda request: (
        make_error_response(400) if request.prompt == "first" else make_chat_response("fine")
    )
    generate(tmp_path / "p.csv", ["openai:a"], **options)
    endpoint.script = lambda _: make_chat_response("fine")
    generate(tmp_path / "p.csv", ["openai:a"], **options)
    assert [row["input"] for row in read_jsonl_rows(tmp_path / "out")] == ["x", "y", "z"]


def test_signatures_recipe_lists_nineteen_models(tmp_path):
    models = read_recipe_models("signatures.toml").values()
    steps = sorted(model.settings.get("steps", 0) for model in models)
    assert steps == [0] * 4 + [4] * 3 + [28, 28, 30, 30, 35, 40] + [50] * 6
    assert [model.source for model in models if model.settings["size"] != "1024x1024"] == ["sd-1.5"]
    summaries = generate(None, [], tmp_path, recipe="signatures", n=30, dry_run=True)
    assert (len(summaries), sum(summary.call_count for summary in summaries)) == (19, 16 * 100 * 30)


def test_faker_images_recipe_builds_prompt_from_title_and_caption(endpoint, tmp_path):
    endpoint.script = lambda request: make_image_response(encode_png(make_image("a", 1)))
    (tmp_path / "p.csv").write_text("title,prompt\ntench,a man holds a fish")
    options = {"output": tmp_path / "out", "recipe": "faker-images"}
    assert len(generate(tmp_path / "p.csv", [], dry_run=True, **options)) == 5
    generate(tmp_path / "p.csv", ["openai:m"], **options)
    (request,) = endpoint.requests
    assert "tench" in request.prompt and request.prompt.endswith("a man holds a fish")


def test_signatures_recipe_enables_guidance_only_in_new_corpora(endpoint, tmp_path, caplog):
    endpoint.script = lambda _: make_image_response(encode_png(make_image("a", 1)))
    prompts, models = write_prompts(tmp_path, 1), ["qwen-image=openai:m"]
    old_settings = {"size": "1024x1024", "steps": 50}
    generate(prompts, models, tmp_path / "old", job="image", settings=old_settings)
    generate(prompts, models, tmp_path / "old", recipe="signatures", n=2)
    generate(prompts, models, tmp_path / "new", recipe="signatures")
    assert [request.body.get("negative_prompt") for request in endpoint.requests] == [
        None,
        None,
        " ",
    ]
    assert caplog.text.count("outdated configuration") == 1


def test_input_on_another_drive_is_recorded_with_absolute_path(endpoint, tmp_path, monkeypatch):
    make_image("a", 1).save(tmp_path / "a.png")
    monkeypatch.setattr("os.path.relpath", lambda *_: ntpath.relpath("D:\\a.png", "C:\\out"))
    generate(tmp_path / "a.png", ["openai:a"], tmp_path / "out", job="caption")
    (row,) = read_jsonl_rows(tmp_path / "out")
    assert row["original"] == (tmp_path / "a.png").resolve().as_posix()
