"""Tests of verify and mixture, through the API and the pages."""

import html
import json

import pytest

from modeltell.web import schemas
from tests.helpers.synthetic_corpora import make_text, make_text_corpus
from tests.helpers.web_server import make_upload_files, wait_for_page

PROMPTS = range(100, 130)


def make_table(source_prompts, has_sources=False):
    """Return a JSON Lines table with one text for each (source, prompt) pair."""
    rows = [
        {"text": make_text(source, prompt), "prompt": f"prompt {prompt}"}
        | ({"source": source} if has_sources else {})
        for source, prompt in source_prompts
    ]
    return "\n".join(map(json.dumps, rows)).encode()


def make_source_table(source, has_sources=False):
    return make_table([(source, prompt) for prompt in PROMPTS], has_sources)


@pytest.mark.parametrize(("claim", "expected"), [("alpha", "consistent"), ("beta", "refuted")])
def test_verify_matches_library(text_client, text_attributor, claim, expected):
    texts = [sample.text for sample in make_text_corpus(("alpha",), range(100, 160))]
    record = text_client.post("/api/verify", json={"texts": texts, "claim": claim}).json()
    assert record["outcome"] == expected
    assert record["reason"] == text_attributor.verify(texts, claim).reason
    assert record.keys() == schemas.Verification.model_fields.keys()
    schemas.Verification.model_validate(record)


@pytest.mark.parametrize(
    "reference_files",
    [
        pytest.param([("old.jsonl", make_source_table("alpha"))], id="unlabeled"),
        pytest.param([("old/a.jsonl", make_source_table("alpha"))], id="unlabeled-directory"),
        pytest.param(
            [
                ("1.jsonl", make_source_table("alpha", True)),
                ("gamma.jsonl", make_source_table("gamma")),
            ],
            id="labeled",
        ),
    ],
)
def test_verify_pairs_samples_with_uploaded_references(text_client, reference_files):
    files = make_upload_files([("new.jsonl", make_source_table("beta"))])
    files += [("references", file) for file in reference_files]
    record = text_client.post("/api/verify", files=files, data={"claim": "alpha"}).json()
    assert record["outcome"] == "refuted"
    assert record["paired_test"]["prompt_count"] == len(PROMPTS)
    assert text_client.get("/api/attributor").json()["name"] == "texts"


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ({"texts": ["a"]}, "claim: "),
        ({"texts": ["a"], "claim": "other"}, "no source 'other'"),
        ({"texts": ["a"], "claim": "alpha", "model": "mock"}, "model: Extra inputs"),
    ],
)
def test_verify_rejects_invalid_body(text_client, body, expected_message):
    response = text_client.post("/api/verify", json=body)
    assert response.status_code == 400
    assert expected_message in response.json()["error"]


def test_verify_preview_offers_the_source_column(text_client):
    files = [("references", ("old.csv", b"text,Penned by\none,a\ntwo,b\n"))]
    preview = text_client.post("/verify/preview", files=files).text
    assert "No labels were found" in preview
    assert 'value="source=penned_by"' in preview
    fields = {"columns:old.csv": "source=penned_by"}
    preview = text_client.post("/verify/preview", files=files, data=fields).text
    assert "2 texts from 2 sources" in preview


def test_verify_page_shows_and_lists_the_report(text_client):
    files = make_upload_files([("new.jsonl", make_source_table("beta"))])
    files.append(("references", ("ignored.csv", b"\0")))
    fields = {"basis": "attributor", "claim": "alpha", "references_claim": "ignored"}
    url = text_client.post("/verify", files=files, data=fields).json()["next"]
    page = html.unescape(wait_for_page(text_client, url).text)
    download_url = url.replace("verify", "reports")
    assert "The claim of alpha is refuted." in page
    assert text_client.get(f"{download_url}/report.html").text in page
    assert text_client.get(f"{download_url}/report.json").json()["outcome"] == "refuted"
    assert "The claim of alpha is refuted." in text_client.get("/verify").text


def test_mixture_estimates_shares(text_client):
    batch = [("alpha" if prompt % 4 else "beta", prompt) for prompt in range(100, 180)]
    files = make_upload_files([("batch.jsonl", make_table(batch))])
    record = text_client.post("/api/mixture", files=files).json()
    shares = {share["source"]: share["share"] for share in record["shares"][:2]}
    assert shares == pytest.approx({"alpha": 0.75, "beta": 0.25}, abs=0.1)
    assert record.keys() == schemas.Mixture.model_fields.keys()
    schemas.Mixture.model_validate(record)


def test_mixture_page_gives_clusters_as_references(text_client):
    batch = [("alpha" if prompt % 2 else "epsilon", prompt) for prompt in range(100, 220)]
    files = make_upload_files([("batch.jsonl", make_table(batch))])
    url = text_client.post("/mixture", files=files).json()["next"]
    clusters_url = f"{url.replace('mixture', 'reports')}/clusters.jsonl"
    assert clusters_url in wait_for_page(text_client, url).text
    files = make_upload_files([("clusters.jsonl", text_client.get(clusters_url).content)])
    references = text_client.post("/api/fit/preview", files=files).json()["references"]
    assert references == {"cluster 1": pytest.approx(60, abs=10)}
