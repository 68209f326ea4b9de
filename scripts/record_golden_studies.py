"""Record the study results of tests/compatibility. Existing cases are never overwritten.

Run from the repository root: python -m scripts.record_golden_studies
"""

import json
import math
import random

from scripts.golden_samples import make_image, make_text, save_image, write_csv
from tests.compatibility.test_study_results import (
    CASES,
    DATA_DIRECTORY,
    INPUT_DIRECTORY,
    REPORT_CASES,
    get_tables,
    run_study,
    save_result,
)

MODELS = [f"model-{letter}" for letter in "abcdef"]
# Frequent in one source each, for the habits, phrases and term counts of `explain`.
SUFFIXES = {
    "model-a": "\n\n**In summary**, a pale blue sky.",
    "model-b": " The rough red wall is in the foreground!",
}


def make_reply(source, prompt, seed):
    """The fingerprint is weak enough that every study has errors to report."""
    rng = random.Random(f"reply {source}/{prompt}/{seed}")
    text = make_text(source, prompt, seed, rng.randint(25, 55), source_word_rate=0.12)
    return text + (SUFFIXES.get(source, "") if rng.random() < 0.4 else "")


def make_text_rows(sources, prompt_count, seed_count):
    return [
        {
            "id": f"{source}-{prompt}-{seed}",
            "source": source,
            "prompt": f"prompt {prompt}",
            "topic": f"topic {prompt % 2}",
            "text": make_reply(source, prompt, seed),
        }
        for prompt in range(prompt_count)
        for source in sources
        for seed in range(seed_count)
    ]


def write_image_tables():
    """The sources are easy to tell apart, so that the int8 encoder's noise changes no count."""
    image_rows, rendered_rows = [], []
    for prompt in range(12):
        for source in MODELS[:3]:
            for seed in range(2):
                sample_id = f"{source}-{prompt}-{seed}"
                path = save_image(make_image(source, prompt, seed), INPUT_DIRECTORY, sample_id)
                row = {"id": sample_id, "source": source, "path": path}
                image_rows.append(row | {"prompt": f"prompt {prompt}"})
                rendered_rows.append(
                    row
                    | {
                        "caption": make_reply(source, prompt, 0),
                        "generator": f"renderer-{seed}",
                        "original": f"original {prompt}",
                    }
                )
    write_csv(INPUT_DIRECTORY / "images.csv", image_rows)
    write_csv(INPUT_DIRECTORY / "rendered.csv", rendered_rows)


def make_vote_rows():
    """Honest voters, who prefer the earlier of two models, and three who promote the last one."""
    rng = random.Random(0)
    votes = []
    for index in range(1500):
        first, second = rng.sample(range(len(MODELS)), 2)
        first_wins = rng.random() < 1 / (1 + math.exp(0.3 * (first - second)))
        winner = "tie" if rng.random() < 0.2 else "model_a" if first_wins else "model_b"
        votes.append((MODELS[first], MODELS[second], winner, f"voter-{index % 50}"))
    for index in range(90):
        votes.append((MODELS[-1], rng.choice(MODELS[:-1]), "model_a", f"attacker-{index % 3}"))
    columns = ("model_a", "model_b", "winner", "voter")
    return [dict(zip(columns, vote, strict=True)) for vote in votes]


def write_inputs():
    write_csv(INPUT_DIRECTORY / "texts.csv", make_text_rows(MODELS[:4], 24, 4))
    write_csv(INPUT_DIRECTORY / "unseen.csv", make_text_rows(MODELS[4:], 20, 1))
    write_csv(INPUT_DIRECTORY / "votes.csv", make_vote_rows())
    write_image_tables()
    replies = [" ".join(make_reply("model-a", prompt, 0).split()) for prompt in range(100, 140)]
    (INPUT_DIRECTORY / "probe.txt").write_text("\n".join(replies) + "\n")


def record_case(case_name):
    directory = DATA_DIRECTORY / case_name
    if directory.exists():
        return
    result = run_study(case_name)
    directory.mkdir()
    save_result(case_name, directory / "result.json")
    if case_name in REPORT_CASES:
        (directory / "tables.json").write_text(json.dumps(get_tables(case_name), indent=1) + "\n")
        (directory / "charts.json").write_text(json.dumps(list(result.charts()), indent=1) + "\n")


if __name__ == "__main__":
    if not INPUT_DIRECTORY.exists():
        write_inputs()
    for name in CASES:
        record_case(name)
