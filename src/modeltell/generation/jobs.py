"""The generation jobs: the input kind, output kind and default instruction of each.

Instructions are stored in corpora or hashed into call IDs. Rewording one, even its spelling,
keeps existing corpora from resuming or mixes two wordings in them.
"""

from dataclasses import dataclass
from typing import Literal

from modeltell.corpus.sample import SampleKind


@dataclass(frozen=True)
class GenerationJob:
    """A kind of task that a model can be given.

    Attributes:
        instruction: The default prompt template, or None to send each input's prompt unchanged.
        keeps_source: Whether an output is labeled with its input's source instead of the model.
    """

    input_kind: Literal["prompt", "text", "image"]
    output_kind: SampleKind
    instruction: str | None = None
    keeps_source: bool = False


REVIEW_INSTRUCTION = """You are refereeing a research paper. Write your report in four parts:

1. What the paper does: its aim, method, results and conclusions, in brief.
2. Strong and weak points: weigh how much the question matters, how sound the method is and \
what the findings add.
3. How clear, how careful and how new the work is, and whether others could reproduce it.
4. Your overall judgement, in a few sentences.

This report on a different paper shows the depth expected:

{example}

The paper to referee:

{text}"""
TEXT_ONLY_INSTRUCTION = "Reply with the new text only."

JOBS = {
    "chat": GenerationJob("prompt", "text"),
    "image": GenerationJob("prompt", "image"),
    "caption": GenerationJob("image", "text", "Describe this image."),
    "render": GenerationJob("text", "image", "{text}", keeps_source=True),
    "edit": GenerationJob("image", "image"),
    "review": GenerationJob("text", "text", REVIEW_INSTRUCTION),
    "rewrite": GenerationJob(
        "text",
        "text",
        f"Say the following in other words, keeping its meaning. {TEXT_ONLY_INSTRUCTION}",
        keeps_source=True,
    ),
}
