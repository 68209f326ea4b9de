"""Seeded, synthetic samples for the recorders of tests/compatibility."""

import csv
import random

import numpy as np
from PIL import Image, ImageFilter

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
WORDS = ["".join(random.Random(n).choices(SYLLABLES, k=1 + n % 3)) for n in range(600)]


def make_text(source, prompt, seed=0, word_count=40, source_word_rate=0.25):
    """Common words, the prompt's topic words, and words that are typical of the source."""
    rng = random.Random(f"{source}/{prompt}/{seed}")
    source_words = random.Random(source).sample(WORDS, 15)
    topic_words = random.Random(f"topic {prompt}").sample(WORDS, 10)
    weights = [source_word_rate, 0.2, 0.8 - source_word_rate]
    pools = rng.choices([source_words, topic_words, WORDS[:200]], weights, k=word_count)
    return " ".join(rng.choice(pool) + rng.choices(["", ",", "."], [10, 1, 1])[0] for pool in pools)


def make_rng(seed_text):
    return np.random.default_rng(random.Random(seed_text).getrandbits(32))


def make_image(source, prompt, seed=0, size=64):
    """Smooth colors that depend on the prompt, plus noise whose spectrum depends on the source."""
    rng = make_rng(f"{source}/{prompt}/{seed}")
    colors = make_rng(f"scene {prompt}").uniform(60, 195, (4, 4, 3)) + rng.normal(0, 20, (4, 4, 3))
    scene = Image.fromarray(colors.clip(0, 255).astype("u1")).resize((size, size))
    kernel = make_rng(source).normal(size=9)
    kernel = (kernel - kernel.mean()) / np.linalg.norm(kernel - kernel.mean())
    noise = Image.fromarray(rng.normal(128, 20, (size, size)).clip(0, 255).astype("u1"))
    noise = noise.filter(ImageFilter.Kernel((3, 3), kernel.tolist(), scale=1, offset=128))
    pixels = np.asarray(scene, float) + np.asarray(noise, float)[..., None] - 128
    # Coarse quantization keeps the PNG files small.
    return Image.fromarray(pixels.clip(0, 255).astype("u1") & 0xF0)


def save_image(image, directory, sample_id):
    """Return the path of the file relative to `directory`."""
    (directory / "images").mkdir(parents=True, exist_ok=True)
    image.save(directory / "images" / f"{sample_id}.png", optimize=True)
    return f"images/{sample_id}.png"


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
