"""Deterministic synthetic corpora, in which each source has a known fingerprint."""

import io
import random
from functools import partial

import numpy as np
import polars as pl
from PIL import Image, ImageFilter

from modeltell import Corpus, Sample

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
WORDS = ["".join(random.Random(n).choices(SYLLABLES, k=1 + n % 3)) for n in range(600)]
SOURCES = ("alpha", "beta", "gamma", "delta")


def make_text(source, prompt, seed=0, strength=0.25, word_count=70):
    """Mix common words, the prompt's topic words and, with probability `strength`, the source's."""
    rng = random.Random(f"{source}/{prompt}/{seed}")
    source_words = random.Random(source).sample(WORDS, 25)
    topic_words = random.Random(f"topic {prompt}").sample(WORDS, 10)
    common_words = WORDS[:200]
    word_lists = rng.choices(
        [source_words, topic_words, common_words], [strength, 0.2, 0.8 - strength], k=word_count
    )
    suffixes = rng.choices(["", ",", "."], [10, 1, 1], k=word_count)
    return " ".join(
        rng.choice(words) + suffix for words, suffix in zip(word_lists, suffixes, strict=True)
    )


def make_image(source, prompt, seed=0, image_size=96):
    """Return a smooth background that depends on the prompt, plus noise filtered per source."""
    rng = _make_rng(f"{source}/{prompt}/{seed}")
    coarse_pixels = _make_rng(f"scene {prompt}").uniform(40, 215, (6, 6, 3))
    coarse_pixels += rng.normal(0, 25, (6, 6, 3))
    background = _to_image(coarse_pixels).resize((image_size, image_size))

    kernel = _make_rng(source).normal(size=9)
    kernel = (kernel - kernel.mean()) / np.linalg.norm(kernel - kernel.mean())
    noise = _to_image(rng.normal(128, 14, (image_size, image_size, 3)))
    noise = noise.filter(ImageFilter.Kernel((3, 3), kernel.tolist(), scale=1, offset=128))
    return _to_image(np.asarray(background, float) + np.asarray(noise, float) - 128)


def _make_rng(key):
    return np.random.default_rng(random.Random(key).getrandbits(32))


def _to_image(pixels):
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encode_png(image):
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


def make_text_corpus(sources=SOURCES, prompts=range(60), seeds=(0,), **options):
    """Return one text per prompt, source and seed. `options` are passed to `make_text`."""
    return _build_corpus("text", partial(make_text, **options), sources, prompts, seeds)


def make_image_corpus(sources=SOURCES[:3], prompts=range(24), seeds=(0,), **options):
    """Return one PNG per prompt, source and seed. `options` are passed to `make_image`."""

    def make_png(source, prompt, seed):
        return encode_png(make_image(source, prompt, seed, **options))

    return _build_corpus("image", make_png, sources, prompts, seeds)


def _build_corpus(kind, make_content, sources, prompts, seeds):
    samples = [
        Sample(
            f"{source}-{prompt}-{seed}",
            make_content(source, prompt, seed),
            source,
            f"prompt {prompt}",
        )
        for prompt in prompts
        for source in sources
        for seed in seeds
    ]
    return Corpus(kind, tuple(samples))


def write_corpus_csv(corpus, path):
    """Write `corpus` to `path` and return it. Images go in one sibling directory per source."""
    rows = []
    for sample in corpus:
        row = {"id": sample.id, "source": sample.source, "prompt": sample.prompt}
        if corpus.kind == "text":
            row["text"] = sample.content
        else:
            row["path"] = f"{sample.source}/{sample.id}.png"
            (path.parent / sample.source).mkdir(parents=True, exist_ok=True)
            (path.parent / row["path"]).write_bytes(sample.content)
        rows.append(row)
    pl.DataFrame(rows).write_csv(path)
    return path
