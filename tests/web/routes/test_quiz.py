"""Tests of the Quiz pages, through a real server."""

import io
import json
import re

from PIL import Image, PngImagePlugin

from modeltell import Corpus, Sample
from modeltell.web.original_images import resolve_original_paths
from modeltell.web.quiz.log import QuizLog, QuizSession
from modeltell.web.workspace import ActiveAttributor
from tests.helpers.synthetic_corpora import make_image
from tests.helpers.web_server import run_test_server, wait_for_page


def answer_questions(client, quiz, positions, is_correct):
    """Answer as the participant "one". Return the pages' markup without the texts and numbers."""
    source_by_text = {trial.sample.text.strip(): trial.sample.source for trial in quiz.trials}
    page_skeletons = set()
    for position in positions:
        html = wait_for_page(client, "/quiz/ask?name=one").text
        assert f"Question {position + 1} of" in html
        (text,) = (text for text in source_by_text if text in html)
        page_skeletons.add(re.sub(r"\d+", "", html.replace(text, "").partition("</form>")[0]))
        source_index = quiz.sources.index(source_by_text[text])
        if not is_correct:
            source_index += 1
        for choice in (source_index, source_index + 1):  # The second answer must not count.
            form = {"quiz": quiz.id, "place": position, "choice": choice % len(quiz.sources)}
            assert client.post("/quiz/answer?name=one", data=form).status_code == 303
    return page_skeletons


def write_images_with_originals(directory):
    """Return a corpus whose file names, sizes and metadata all reveal the source."""
    samples = []
    for prompt in range(5):
        Image.new("RGB", (40, 20), "red").save(directory / f"{prompt}.png")
        for source, image_size in (("alpha", 96), ("beta", 128)):
            metadata = PngImagePlugin.PngInfo()
            metadata.add_text("comment", source)
            path = directory / f"{source}-{prompt}.png"
            make_image(source, prompt, image_size=image_size).save(path, pnginfo=metadata)
            columns = {"original": f"{prompt}.png"}
            samples.append(Sample(path.name, path, source, str(prompt), columns))
    return resolve_original_paths(Corpus("image", tuple(samples)), directory)


def test_answers_survive_restart_and_are_scored(quiz, quiz_corpus, text_attributor, tmp_path):
    half_count = len(quiz.trials) // 2
    first_half, second_half = range(half_count), range(half_count, 2 * half_count)

    with run_test_server(
        tmp_path, ActiveAttributor(text_attributor, "texts", quiz_corpus)
    ) as client:
        page_skeletons = answer_questions(client, quiz, first_half, is_correct=True)
        assert "By participant" not in client.get("/quiz?name=one").text
    with run_test_server(
        tmp_path, ActiveAttributor(text_attributor, "texts", quiz_corpus)
    ) as client:
        resume_url = wait_for_page(client, "/quiz/start?name=one").headers["location"]
        resumed_page = client.get(resume_url).text
        assert f"<bdi>one</bdi></b> has given {half_count} answers before" in resumed_page
        page_skeletons |= answer_questions(client, quiz, second_half, is_correct=False)
        results_page = client.get("/quiz/ask?name=one", follow_redirects=True).text
        assert (
            "has finished the quiz before"
            in client.get("/quiz/start?name=one", follow_redirects=True).text
        )
        stale_form = {"quiz": "other", "place": 0, "choice": 0}
        assert client.post("/quiz/answer?name=two", data=stale_form).status_code == 409

    assert len(page_skeletons) == 1, "question pages must differ only in their text"
    events = [json.loads(line) for line in QuizLog(quiz, tmp_path).path.read_text().splitlines()]
    is_correct = [event["answer"] == event["source"] for event in events]
    assert is_correct == [True] * half_count + [False] * half_count
    accuracy = sum(event["attributor"] == event["source"] for event in events) / len(events)
    assert "By participant" in results_page
    assert f"<b>50%</b> of your {2 * half_count} answers" in results_page
    assert f"<b>{accuracy:.0%}</b> of the attributor" in results_page


def test_answer_is_recorded_while_quiz_is_being_built(
    quiz, quiz_corpus, text_attributor, tmp_path, monkeypatch
):
    monkeypatch.setattr("modeltell.web.templating.JOB_WAIT_TIMEOUT_SECONDS", 0)
    with run_test_server(
        tmp_path, ActiveAttributor(text_attributor, "texts", quiz_corpus)
    ) as client:
        client.post("/quiz/answer?name=one", data={"quiz": quiz.id, "place": 3, "choice": 0})
    trial_index = quiz.get_trial_order("one")[3]
    assert QuizLog(quiz, tmp_path).load_sessions() == {"one": QuizSession({trial_index: "alpha"})}


def test_quiz_only_server_shows_originals_without_revealing_sources(image_attributor, tmp_path):
    active = ActiveAttributor(image_attributor, "images", write_images_with_originals(tmp_path))
    with run_test_server(tmp_path, active, is_quiz_only=True) as client:
        html = wait_for_page(client, "/quiz/ask?name=one").text
        image_urls = re.findall(r'<img src="(/quiz[^"]*)"', html)
        assert image_urls == ["/quiz/ask/0?name=one&original=1", "/quiz/ask/0?name=one"]
        assert Image.open(io.BytesIO(client.get(image_urls[0]).content)).size == (640, 320)
        for position in (0, 1):
            response = client.get(f"/quiz/ask/{position}?name=one")
            assert not re.search(b"alpha|beta", repr(response.headers).encode() + response.content)
            assert Image.open(io.BytesIO(response.content)).size == (640, 640)
        assert "The original image" in client.get("/quiz/study?name=one").text
        for path in ("/sources/0", "/api/attributor.tell", "/build", "/quiz/ask/2?name=one"):
            assert client.get(path).status_code == 404
        assert client.post("/api/identify", json={"texts": []}).status_code == 404
