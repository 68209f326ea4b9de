"""Tests of the result pages and their history."""

import re

import httpx2

from modeltell.report.attributions.html_cards import MAX_TEXT_LENGTH
from tests.helpers.synthetic_corpora import make_text
from tests.helpers.web_server import make_upload_files


def submit_files(client, route, contents_by_name, **fields):
    files = make_upload_files((name, text.encode()) for name, text in contents_by_name.items())
    return client.post(route, files=files, data=fields).json()["next"]


def test_ids_of_different_tables_stay_distinct(text_client):
    files = [(name, b"id,text\n1,one\n2,two\n") for name in ("a.csv", "b.csv")]
    files.append(("c.csv", b"id,text\nown,three\n"))
    records = text_client.post("/api/identify", files=make_upload_files(files)).json()
    assert [record["id"] for record in records] == ["1", "2", "b.csv:1", "b.csv:2", "own"]


def test_set_lists_its_samples_and_can_grow(text_client):
    files = {f"{prompt}.txt": make_text("beta", prompt) for prompt in (100, 101)}
    url = submit_files(text_client, "/results", files | {"broken.txt": "\0"}, together="on")
    page = text_client.get(url).text
    assert "<h1>2 texts, judged together</h1>" in page
    assert "1 other sample</a> could not be read" in page
    assert "They are closest to <bdi>beta</bdi> (2)." in page
    evidence_urls = re.findall(r'data-evidence-url="([^"]+)"', page)
    assert len(evidence_urls) == 2
    assert "<mark" in text_client.get(evidence_urls[1]).text

    larger_url = submit_files(text_client, f"{url}/add", {"100.txt": make_text("beta", 102)})
    larger_page = text_client.get(larger_url).text
    assert "<h1>3 texts, judged together</h1>" in larger_page
    assert "100.txt (4)" in larger_page
    assert text_client.get(url).text == page


def test_long_text_links_to_its_whole_content(text_client):
    text = make_text("alpha", 100)
    text = f"{text * (MAX_TEXT_LENGTH // len(text) + 1)} Finis"
    page = text_client.get(submit_files(text_client, "/results", {"long.txt": text})).text
    assert "Finis" not in page
    (url,) = re.findall(r'<a href="([^"]+)">Show the whole text', page)
    assert "Finis" in text_client.get(url).text


def test_history_is_listed_only_for_its_browser_and_can_be_deleted(text_client):
    url = submit_files(text_client, "/results", {"confidential.txt": make_text("alpha", 100)})
    assert f'<a href="{url}"><bdi>confidential.txt' in text_client.get("/").text
    with httpx2.Client(base_url=text_client.base_url, trust_env=False) as other_client:
        assert "confidential" not in other_client.get("/").text
    text_client.post(f"{url.replace('results', 'history')}/delete")
    assert "confidential" not in text_client.get("/").text
    assert text_client.get(url).status_code == 404


def test_expired_draft_is_refused_and_not_skipped(text_client):
    response = text_client.post("/results", files={"texts": (None, "a"), "draft": (None, "old")})
    assert response.status_code == 410


def test_result_keeps_its_files_when_the_draft_changes(text_client):
    files = make_upload_files([("in/a.txt", b"one"), ("b.txt", b"two")])
    text_client.post("/drafts/x", files=files)
    url = text_client.post("/results", files={"draft": (None, "x")}).json()["next"]
    remaining_list = text_client.delete("/drafts/x", params={"group": "in/a.txt"}).text
    assert re.findall(r"<bdi>(.*)</bdi>", remaining_list) == ["b.txt"]
    assert "in/a.txt" in text_client.get(url).text
