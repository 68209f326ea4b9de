"""A quiz log that a released version wrote must be found and resumed.

The quiz ID hashes the held-out samples, so it changes with the split and the question sampling.
`scripts/record_golden_quiz_logs.py` records the cases.
"""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import numpy as np
import pytest
from PIL import Image

DATA_DIRECTORY = Path(__file__).parent / "data" / "quiz_logs"
CASE_NAMES = ["texts", "images", "faces"]
# The other cases use the default attributor, which `serve` fits on their references.
ATTRIBUTOR_PATHS = {
    "faces": DATA_DIRECTORY.parent / "attributors" / "cases" / "image-faces" / "attributor.tell"
}
FINISHED_PARTICIPANT, RESUMING_PARTICIPANT = "Ada", "Zoë"
TIMEOUT_SECONDS = 300


@contextmanager
def serve_quiz(case_name, log_directory):
    """Yield an HTTP client for `modeltell serve`, once the quiz is ready."""
    command = [sys.executable, "-m", "modeltell", "serve", "--quiz-only", "--no-browser"]
    command += ["--references", DATA_DIRECTORY / case_name / "corpus.csv"]
    command += ["--keep", log_directory, "--port", "0"]
    if case_name in ATTRIBUTOR_PATHS:
        command.append(ATTRIBUTOR_PATHS[case_name])
    environment = {name: value for name, value in os.environ.items() if name != "MODELTELL_TOKEN"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            base_url = process.stdout.readline().strip()
            assert base_url, "modeltell serve exited without printing its address"
            with httpx2.Client(
                base_url=base_url, trust_env=False, follow_redirects=True, timeout=TIMEOUT_SECONDS
            ) as client:
                deadline = time.monotonic() + TIMEOUT_SECONDS
                while "refresh" in client.get("/quiz").headers:
                    assert time.monotonic() < deadline, "timeout while the quiz was prepared"
                    time.sleep(0.05)
                yield client
        finally:
            process.terminate()


def make_thumbnail(file):
    with Image.open(file) as image:
        return np.asarray(image.convert("RGB").resize((8, 8), Image.Resampling.BOX), float)


class QuizClient:
    """Reads the quiz pages as a browser shows them, and maps their samples to corpus IDs."""

    def __init__(self, case_name, http_client):
        self.http_client = http_client
        directory = DATA_DIRECTORY / case_name
        with (directory / "corpus.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        self.texts = {row["id"]: row["text"] for row in rows if "text" in row}
        self.thumbnails = {
            row["id"]: make_thumbnail(directory / row["path"]) for row in rows if "path" in row
        }

    def get_page(self, path, participant, **parameters):
        response = self.http_client.get(path, params={"name": participant, **parameters})
        return response.raise_for_status().text

    def find_sample_ids(self, page):
        sample_ids = [sample_id for sample_id, text in self.texts.items() if f">{text}<" in page]
        for url in re.findall(r'<img src="(/quiz/[^"]+)"', page):
            thumbnail = make_thumbnail(io.BytesIO(self.http_client.get(url).content))
            distances = {
                sample_id: abs(thumbnail - candidate).sum()
                for sample_id, candidate in self.thumbnails.items()
            }
            sample_ids.append(min(distances, key=distances.get))
        return sample_ids

    def get_example_ids(self, participant):
        """Return the sample IDs of the first three study pages."""
        pages = [self.get_page("/quiz/study", participant, number=n) for n in (1, 2, 3)]
        return [self.find_sample_ids(page) for page in pages]

    def answer_questions(self, participant, max_count=None):
        """Answer until the quiz ends or `max_count` is reached. Return the sample IDs."""
        sample_ids = []
        page = self.get_page("/quiz/start", participant)
        if "/quiz/answer" not in page:  # A new participant starts on the study page.
            page = self.get_page("/quiz/ask", participant)
        while "/quiz/answer" in page and len(sample_ids) != max_count:
            form = dict(re.findall(r'<input type="hidden" name="(\w+)" value="(\w+)"', page))
            buttons = re.findall(r'<button name="(\w+)" value="(\w+)"', page)
            form.update([buttons[len(sample_ids) % len(buttons)]])
            sample_ids += self.find_sample_ids(page)
            response = self.http_client.post(
                "/quiz/answer", params={"name": participant}, data=form
            )
            page = response.raise_for_status().text
        return sample_ids

    def get_scores(self, participant):
        """Return the numbers in each row of the score tables."""
        rows = re.findall(r"<tr><td>.*?</tr>", self.get_page("/quiz", participant), re.DOTALL)
        return [list(map(float, re.findall(r"[\d.]+", re.sub("<.*?>", " ", row)))) for row in rows]


def resume_quiz(case_name, log_directory):
    """Complete the resuming participant's quiz, and return everything that was observed."""
    (log_path,) = log_directory.glob("quiz-*.jsonl")
    recorded_log = log_path.read_bytes()
    with serve_quiz(case_name, log_directory) as http_client:
        client = QuizClient(case_name, http_client)
        observed = {
            "scores_before": client.get_scores(FINISHED_PARTICIPANT),
            "example_ids": client.get_example_ids(RESUMING_PARTICIPANT),
            "question_ids": client.answer_questions(RESUMING_PARTICIPANT),
            "scores_after": client.get_scores(RESUMING_PARTICIPANT),
        }
    log = log_path.read_bytes()
    assert log.startswith(recorded_log)
    events = [json.loads(line) for line in log.removeprefix(recorded_log).splitlines()]
    return observed | {
        "log_names": sorted(path.name for path in log_directory.glob("quiz-*.jsonl")),
        "appended_events": [event | {"time": bool(event["time"])} for event in events],
    }


@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_recorded_quiz_resumes_with_same_questions_and_scores(case_name, tmp_path):
    expected = json.loads((DATA_DIRECTORY / case_name / "expected.json").read_bytes())
    shutil.copy(DATA_DIRECTORY / case_name / expected["log_names"][0], tmp_path)

    observed = resume_quiz(case_name, tmp_path)

    assert observed["log_names"] == expected["log_names"], "the quiz ID changed"
    assert observed == expected
