"""Synthetic prose with sentences, paragraphs, apostrophes and optional Markdown."""

import random

from modeltell import Corpus, Sample

WORDS = """analysis baseline careful claim dataset evidence figure final flawed general isn't
limited method metric model's novel proof result sample section study supports table theory
well-known"""
MARKER_WORDS = {
    "alpha": ["notably", "overall", "moreover"],
    "beta": ["indeed", "crucially", "arguably"],
    "human": ["honestly", "anyway", "frankly"],
}


def make_prose(source, index, marker_rate=0.6, style="plain"):
    """Return four paragraphs. `style` is "plain", "bold" or "headings"."""
    rng = random.Random(f"{source}{index}")

    def make_sentence():
        words = rng.choices(WORDS.split(), k=rng.randint(6, 12))
        if rng.random() < marker_rate:
            words.insert(0, f"{rng.choice(MARKER_WORDS[source])},")
        return f"{' '.join(words).capitalize()}."

    templates = {"plain": "{} {}", "bold": "**{}** {}", "headings": "## {}\n{}"}
    return "\n\n".join(
        templates[style].format(make_sentence(), f"{make_sentence()} {make_sentence()}")
        for _ in range(4)
    )


def make_prose_corpus(make_text=make_prose, prompt_count=60):
    """Return a corpus with `make_text(source, index)` for each source and prompt."""
    samples = (
        Sample(f"{source}/{index}", make_text(source, index), source=source, prompt=str(index))
        for index in range(prompt_count)
        for source in MARKER_WORDS
    )
    return Corpus("text", tuple(samples))
