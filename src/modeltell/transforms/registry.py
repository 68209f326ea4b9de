"""The table of named transforms, and the parser for chains such as `resize:0.5+jpeg:70`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from modeltell.corpus.sample import Corpus, LazyTransformedImage, Sample, SampleKind
from modeltell.corpus.text_normalization import normalize_text
from modeltell.errors import ModeltellError
from modeltell.transforms import images, text_forms, texts
from modeltell.transforms.image_pipelines import apply_random_pipeline, resize_and_resave
from modeltell.transforms.keywords import extract_keywords

# Part of a transformed image's cache key. Increment it when the output of a transform changes.
TRANSFORM_REVISION = 3
MAX_AMOUNT = 1e9


@dataclass(frozen=True)
class TransformSpec:
    """A named transform's implementation and its optional numeric argument, the amount.

    Attributes:
        function: Takes a text or an image, followed by the amount if the transform has one.
        default_amount: The amount to use if the chain gives none. None if the transform has none.
        amount_range: The inclusive range of valid amounts.
    """

    function: Callable[..., Any]
    default_amount: float | None = None
    amount_range: tuple[float, float] = (0, MAX_AMOUNT)


TRANSFORMS: dict[SampleKind, dict[str, TransformSpec]] = {
    "image": {
        "jpeg": TransformSpec(images.compress_jpeg, default_amount=70, amount_range=(1, 100)),
        "webp": TransformSpec(images.compress_webp, default_amount=75, amount_range=(1, 100)),
        "resize": TransformSpec(images.resize_image, default_amount=0.5, amount_range=(0.01, 2)),
        "crop": TransformSpec(images.crop_center, default_amount=0.7, amount_range=(0.01, 1)),
        "blur": TransformSpec(images.blur_image, default_amount=1, amount_range=(0, 50)),
        "screenshot": TransformSpec(images.simulate_screenshot),
        "enlarge": TransformSpec(images.enlarge_image, default_amount=1.5, amount_range=(1, 4)),
        "thumbnail": TransformSpec(
            images.create_thumbnail, default_amount=512, amount_range=(1, MAX_AMOUNT)
        ),
        "resave": TransformSpec(resize_and_resave, default_amount=0.5, amount_range=(0.01, 4)),
        "corner": TransformSpec(images.crop_corner, default_amount=0.7, amount_range=(0.01, 1)),
        "rotate": TransformSpec(images.rotate_image, default_amount=3, amount_range=(0, 360)),
        "sharpen": TransformSpec(images.sharpen_image, default_amount=100, amount_range=(0, 500)),
        "grayscale": TransformSpec(images.convert_to_grayscale),
        "noise": TransformSpec(images.add_noise, default_amount=5, amount_range=(0, 100)),
        "frame": TransformSpec(images.add_frame, default_amount=0.1, amount_range=(0, 1)),
        "letterbox": TransformSpec(images.add_letterbox, default_amount=0.2, amount_range=(0, 1)),
        "caption": TransformSpec(images.add_caption_bar, default_amount=0.15, amount_range=(0, 1)),
        "circulated": TransformSpec(apply_random_pipeline, default_amount=0),
    },
    "text": {
        "pasted": TransformSpec(text_forms.paste_as_plain_text),
        "docx": TransformSpec(text_forms.round_trip_docx),
        "pdf": TransformSpec(text_forms.round_trip_pdf),
        "wrapped": TransformSpec(text_forms.wrap_lines, default_amount=72, amount_range=(1, 1000)),
        "hyphenated": TransformSpec(
            text_forms.hyphenate_lines, default_amount=72, amount_range=(1, 1000)
        ),
        "curly-quotes": TransformSpec(text_forms.curl_quotes),
        "two-spaces": TransformSpec(text_forms.double_sentence_spaces),
        "zero-width": TransformSpec(text_forms.insert_zero_width_spaces),
        "homoglyphs": TransformSpec(text_forms.substitute_homoglyphs),
        "lowercase": TransformSpec(str.lower),
        "footer": TransformSpec(text_forms.append_footer),
        "excerpt": TransformSpec(
            texts.extract_excerpt, default_amount=50, amount_range=(1, MAX_AMOUNT)
        ),
        "strip-markdown": TransformSpec(texts.strip_markdown),
        "strip-special": TransformSpec(texts.strip_special_characters),
        "shuffle-words": TransformSpec(texts.shuffle_words),
        "shuffle-letters": TransformSpec(texts.shuffle_letters),
        "flatten": TransformSpec(texts.collapse_whitespace),
        "truncate": TransformSpec(
            texts.truncate_text, default_amount=300, amount_range=(1, MAX_AMOUNT)
        ),
        "keywords": TransformSpec(
            extract_keywords, default_amount=20, amount_range=(1, MAX_AMOUNT)
        ),
        "circulated": TransformSpec(texts.apply_random_edit, default_amount=0),
    },
}


def apply_transform_chain(corpus: Corpus, chain: str) -> Corpus:
    """Apply a chain of transforms to every sample of a corpus.

    Args:
        corpus: The corpus to transform.
        chain: Steps of the form `NAME` or `NAME:AMOUNT`, joined by `+` and applied from left to
            right. The names are the keys of `TRANSFORMS[corpus.kind]`.

    Returns:
        A new corpus. Texts are transformed immediately, and images when they are loaded.

    Raises:
        ModeltellError: A step names an unknown transform or has an invalid amount.
    """
    steps = [_parse_step(step.strip(), corpus.kind) for step in chain.split("+")]
    versioned_name = f"{chain}@{TRANSFORM_REVISION}"

    def transform_content(content: Any) -> Any:
        for function, arguments in steps:
            content = function(content, *arguments)
        return content

    def transform_sample(sample: Sample) -> Sample:
        if isinstance(sample.content, str):
            return replace(sample, content=transform_content(normalize_text(sample.content)))
        lazy_image = LazyTransformedImage(
            original=sample.content, transform_name=versioned_name, transform=transform_content
        )
        return replace(sample, content=lazy_image)

    return corpus.with_samples(map(transform_sample, corpus))


def _parse_step(step: str, kind: SampleKind) -> tuple[Callable[..., Any], list[float]]:
    """Parse `NAME[:AMOUNT]` into the transform's function and its arguments after the content."""
    name, _, amount_text = step.partition(":")
    spec = TRANSFORMS[kind].get(name)
    if spec is None:
        raise ModeltellError(
            f"no {kind} transform '{name}'", hint=f"choose from {', '.join(TRANSFORMS[kind])}"
        )
    if spec.default_amount is None:
        if amount_text:
            raise ModeltellError(f"transform '{name}' takes no amount, got '{amount_text}'")
        return spec.function, []
    if not amount_text:
        return spec.function, [float(spec.default_amount)]
    min_amount, max_amount = spec.amount_range
    is_decimal = amount_text.replace(".", "", 1).isdecimal()
    if not (is_decimal and min_amount <= float(amount_text) <= max_amount):
        raise ModeltellError(
            f"transform '{name}': the amount is a number from {min_amount:g} to {max_amount:g}, "
            f"got '{amount_text}'"
        )
    return spec.function, [float(amount_text)]
