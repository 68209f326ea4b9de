"""Recipes: jobs with the settings of the papers' experiments and paraphrases of their prompts.

Instructions, settings and columns are stored in corpora, and the first two are hashed into call
IDs. Rewording an instruction, even "picture" or "colour", keeps existing corpora from resuming.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from modeltell.errors import ModeltellError
from modeltell.generation.jobs import JOBS, REVIEW_INSTRUCTION, TEXT_ONLY_INSTRUCTION
from modeltell.messages import Parameter
from modeltell.utils.validation import check_choice


@dataclass(frozen=True)
class RecipeVariant:
    """An instruction with its settings. Every variant of a recipe is sent for every input.

    Attributes:
        instruction: The prompt template, or None for the job's default.
        settings: Default generation settings.
        columns: Constant cells that identify the variant in the output rows.
    """

    instruction: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class GenerationRecipe:
    """A job with one or more variants.

    Attributes:
        job_name: A key of `JOBS`.
        models_filename: The models file in `models/` that lists the default models, if any.
        superseded_models_filename: The models file with earlier definitions of those models.
        image_count: The required number of images per input, if the recipe fixes it.
    """

    job_name: str
    variants: tuple[RecipeVariant, ...] = (RecipeVariant(),)
    models_filename: str | None = None
    superseded_models_filename: str | None = None
    image_count: int | None = None


# The instruction and the token limit of each level.
CAPTION_DETAIL_LEVELS = {
    "coarse": ("Write a short caption that says what this image shows.", 1024),
    "detailed": ("Describe this image in detail: its subjects, their look and the setting.", 1024),
    "very-detailed": (
        "Describe this image so fully that someone could recreate it without seeing it: every "
        "object, its position, colour and texture, the lighting, the viewpoint and the mood.",
        4096,
    ),
}
PARAPHRASE_INSTRUCTIONS = {
    "reword": "Reword the text below without changing what it says.",
    "restructure": "Retell the text below with new sentence structures and in a new order. "
    "Keep every fact and add none.",
    "neutral": "Put the text below into plain, neutral prose with no personal style. "
    "Keep all of its information.",
}
KEYWORDS_INSTRUCTION = (
    "List the keywords of the caption below: its objects, their attributes and the setting. "
    "Reply with one comma-separated line and nothing else."
)
PARAGRAPH_INSTRUCTION = (
    "Turn the review below into a single paragraph of running prose. Keep every point that it "
    f"makes. Use no headings, lists, numbering, labels or other markup. {TEXT_ONLY_INSTRUCTION}"
)
IMAGE_INSTRUCTION = "Make a picture of {title}. It should show: {prompt}"
FACE_SWAP_INSTRUCTION = (
    "Give the person in the first picture the face from the second. Change nothing else."
)

RECIPES = {
    "signatures": GenerationRecipe(
        job_name="image",
        variants=(RecipeVariant(settings={"size": "1024x1024"}),),
        models_filename="signatures.toml",
        superseded_models_filename="signatures-superseded.toml",
    ),
    "faker-images": GenerationRecipe(
        job_name="image",
        variants=(RecipeVariant(IMAGE_INSTRUCTION),),
        models_filename="faker-images.toml",
    ),
    "faker-faces": GenerationRecipe(
        job_name="edit", variants=(RecipeVariant(FACE_SWAP_INSTRUCTION),), image_count=2
    ),
    "faker-texts": GenerationRecipe(job_name="chat"),
    "faker-reviews": GenerationRecipe(
        job_name="review",
        variants=(RecipeVariant(REVIEW_INSTRUCTION, settings={"max_tokens": 4096}),),
    ),
    "faker-paragraph": GenerationRecipe(
        job_name="rewrite",
        variants=(
            RecipeVariant(
                PARAGRAPH_INSTRUCTION,
                settings={"max_tokens": 4096},
                columns={"rewrite": "paragraph"},
            ),
        ),
    ),
    "captions": GenerationRecipe(
        job_name="caption",
        variants=tuple(
            RecipeVariant(instruction, settings={"max_tokens": limit}, columns={"detail": level})
            for level, (instruction, limit) in CAPTION_DETAIL_LEVELS.items()
        ),
    ),
    "paraphrases": GenerationRecipe(
        job_name="rewrite",
        variants=tuple(
            RecipeVariant(
                f"{instruction} {TEXT_ONLY_INSTRUCTION}",
                settings={"max_tokens": 4096},
                columns={"rewrite": name},
            )
            for name, instruction in PARAPHRASE_INSTRUCTIONS.items()
        ),
    ),
    "keywords": GenerationRecipe(
        job_name="rewrite",
        variants=(RecipeVariant(KEYWORDS_INSTRUCTION, columns={"rewrite": "keywords"}),),
    ),
}


def resolve_recipe(
    job: str | None, recipe: str | None, instruction: str | None
) -> GenerationRecipe:
    """Return the recipe with this name or, without one, a recipe of `job` and `instruction`."""
    if job:
        check_choice("job", job, JOBS)
    if recipe is None:
        return GenerationRecipe(job_name=job or "chat", variants=(RecipeVariant(instruction),))
    check_choice("recipe", recipe, RECIPES)
    if instruction or job not in (None, RECIPES[recipe].job_name):
        raise ModeltellError(
            (Parameter("recipe", recipe), " sets the job and the instruction"),
            hint=("omit ", Parameter("job"), " and ", Parameter("instruction")),
        )
    return RECIPES[recipe]
