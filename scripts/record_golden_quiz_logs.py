"""Record the quiz logs of tests/compatibility. Existing cases are never overwritten.

Run from the repository root: python -m scripts.record_golden_quiz_logs
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from scripts.golden_samples import make_image, make_text, save_image, write_csv
from scripts.record_golden_attributors import decode_png, make_face
from tests.compatibility.test_quiz_logs import (
    DATA_DIRECTORY,
    FINISHED_PARTICIPANT,
    RESUMING_PARTICIPANT,
    QuizClient,
    resume_quiz,
    serve_quiz,
)


def make_text_rows(directory):
    """Return a text corpus that has more held-out samples than the quiz has questions.

    The last 40 texts of each source have no prompt and form pairs of near-duplicates, so that the
    split also depends on duplicate detection.
    """
    rows = []
    for source in ("alpha", "beta", "gamma"):
        for index in range(180):
            if index < 140:
                prompt, text = f"prompt {index}", make_text(source, index, word_count=20)
            else:
                prompt, text = "", make_text(source, 1000 + index // 2) + " again" * (index % 2)
            rows.append(
                {"id": f"{source}-{index}", "source": source, "prompt": prompt, "text": text}
            )
    return rows


def make_image_rows(directory):
    """Write an image corpus without prompts, with one near-duplicate image per source."""
    rows = []
    for source in ("alpha", "beta"):
        for index in range(16):
            image = make_image(source, index % 15)
            if index == 15:
                image = image.point(lambda value: value + 6)
            path = save_image(image, directory, f"{source}-{index}")
            rows.append({"id": f"{source}-{index}", "source": source, "path": path})
    return rows


def make_face_rows(directory):
    """Write an image corpus in which every third image has no face. The quiz includes those."""
    rows = []
    for source, first_prompt in (("alpha", 0), ("beta", 50)):
        for index in range(15):
            if index % 3:
                image = decode_png(make_face(source, first_prompt + index))
            else:
                image = make_image(source, first_prompt + index)
            path = save_image(image, directory, f"{source}-{index}")
            rows.append({"id": f"{source}-{index}", "source": source, "path": path})
    return rows


def record_case(case_name, make_rows, answer_count):
    directory = DATA_DIRECTORY / case_name
    if directory.exists():
        return
    write_csv(directory / "corpus.csv", make_rows(directory))
    with TemporaryDirectory() as temporary_directory:
        log_directory = Path(temporary_directory)
        with serve_quiz(case_name, log_directory) as http_client:
            client = QuizClient(case_name, http_client)
            client.answer_questions(FINISHED_PARTICIPANT, answer_count)
            http_client.post(
                "/quiz/finish", params={"name": FINISHED_PARTICIPANT}
            ).raise_for_status()
            client.answer_questions(RESUMING_PARTICIPANT, answer_count)
        (log_path,) = log_directory.glob("quiz-*.jsonl")
        shutil.copy(log_path, directory)
        expected = resume_quiz(case_name, log_directory)
    (directory / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    record_case("texts", make_text_rows, answer_count=70)
    record_case("images", make_image_rows, answer_count=3)
    record_case("faces", make_face_rows, answer_count=3)
