"""English lexicons for color, texture and composition, as Polars patterns for lowercase text."""

import re
from typing import NamedTuple

from PIL.ImageColor import colormap


class CompositionCriterion(NamedTuple):
    """One aspect of composition that a text may describe.

    Attributes:
        judge_question: Completes "whether it ..." in the instruction to an LLM judge.
        pattern: Matches the terms that indicate the aspect when there is no judge.
    """

    judge_question: str
    pattern: str


def _build_alternation(terms: str) -> str:
    """Match any of the space-separated `terms`, longest first. "_" matches a space or a hyphen."""
    sorted_terms = sorted(set(terms.split()), key=lambda term: (-len(term), term))
    return f"(?:{'|'.join(sorted_terms).replace('_', '[ -]')})"


def _add_word_boundaries(*patterns: str) -> str:
    """Match any of `patterns` between ASCII word boundaries."""
    return rf"(?-u:\b)(?:{'|'.join(patterns)})(?-u:\b)"


def _build_color_pattern() -> str:
    """Match one color term, such as "red", "pale olive green", "sky blue" or "blue-green"."""
    basic_color, shade = _build_alternation(BASIC_COLORS), _build_alternation(COLOR_SHADES)
    hue = _build_alternation(f"{BASIC_COLORS} {COLOR_SHADES}")
    modifier, noun = _build_alternation(COLOR_MODIFIERS), _build_alternation(AMBIGUOUS_COLOR_NOUNS)
    # CSS writes its compound names as one word, such as "dodgerblue".
    css_matches = [re.fullmatch(f"(.{{3,}}?)({basic_color})", name) for name in colormap]
    css_compound = _build_alternation(
        " ".join(f"{match[1]}_?{match[2]}" for match in css_matches if match)
    )
    return _add_word_boundaries(
        f"(?:{modifier}[ -])*(?:{noun}[ -](?:colou?red|{hue})|{css_compound}"
        f"|{shade} {basic_color}|{hue}(?:-{hue})*)"
    )


BASIC_COLORS = "red orange yellow green blue purple pink brown black white gray grey"
COLOR_SHADES = """
    aqua aquamarine auburn azure beige bronze burgundy cerulean chartreuse cobalt crimson cyan
    emerald fuchsia gold golden indigo ivory khaki lavender lilac magenta maroon mauve navy ochre
    russet scarlet sepia sienna silver silvery tan taupe teal terracotta turquoise umber vermilion
    violet amber reddish orangish yellowish greenish bluish purplish pinkish brownish blackish
    whitish grayish greyish
"""
# These often name objects, so they count only in forms such as "olive green" or "rust-colored".
AMBIGUOUS_COLOR_NOUNS = """
    apricot baby blood brick caramel charcoal cherry chestnut chocolate coffee copper coral cream
    forest grass honey jet lemon lime midnight mint mustard olive orchid peach pearl plum rose
    royal ruby rust sage salmon sand sea slate snow steel tomato wheat wine
"""
COLOR_MODIFIERS = """
    light lighter dark darker pale deep bright vivid vibrant muted dull soft rich pastel neon warm
    cool faded dusty medium off hot electric
"""
COLOR_PATTERN = _build_color_pattern()

BASIC_TEXTURES = """
    rough smooth soft hard bumpy fuzzy furry fluffy shiny wet dry sticky slippery coarse textured
    hairy spiky prickly lumpy
"""
NUANCED_TEXTURES = """
    matte glossy polished brushed metallic velvety velvet silky silk satin leathery leather suede
    woolen woollen woolly knitted woven braided quilted embroidered ribbed grooved corrugated
    pleated wrinkled crinkled crumpled creased weathered rusty rusted cracked peeling chipped
    scuffed scratched pitted porous grainy gritty granular powdery flaky crumbly crispy crusty
    creamy glazed frosted lacquered varnished marbled mottled speckled veined scaly feathery
    shaggy plush sleek lustrous iridescent translucent glistening reflective embossed etched
    hammered rugged jagged gnarled mossy fibrous waxy rubbery spongy wooden wood_grain wicker
    ridged denim lace ceramic porcelain stucco
"""
TEXTURE_PATTERN = _add_word_boundaries(_build_alternation(f"{BASIC_TEXTURES} {NUANCED_TEXTURES}"))

COMPOSITION_CRITERIA = {
    "spatial layers": CompositionCriterion(
        "says what lies near, midway or far from the viewer",
        _add_word_boundaries(
            _build_alternation(
                "foreground background backdrop middle_?ground mid_?ground in_the_distance"
            )
        ),
    ),
    "subject focus": CompositionCriterion(
        "singles out a main subject and says how it is focused",
        _add_word_boundaries(
            "(?:main|central|primary) (?:subject|focus|figure)",
            "(?:in|out[ -]of|sharp|soft)[ -]focus",
            _build_alternation(
                "focal_point focus(?:es|ed)?_(?:is_)?on depth_of_field bokeh blurred blurry"
            ),
        ),
    ),
    "guiding elements": CompositionCriterion(
        "names lines, frames or the like that steer the eye",
        _add_word_boundaries(
            "(?:lead|draw|guid|direct)[a-z]* (?:the )?(?:viewer's )?(?:eye|gaze|attention)",
            _build_alternation(
                "leading_lines? vanishing_point converging framed_by framing frames_the diagonal"
            ),
        ),
    ),
    "balance and symmetry": CompositionCriterion(
        "remarks on balance, symmetry or where the subject sits in the frame",
        _add_word_boundaries(
            "a?symmetr[a-z]+|(?:center|centre|middle|side) of the (?:frame|image|composition)",
            _build_alternation(
                "balanced visual_balance rule_of_thirds centered centred off_center off_centre"
            ),
        ),
    ),
}
