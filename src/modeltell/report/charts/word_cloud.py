"""Word clouds, laid out greedily along an Archimedean spiral and rendered as SVG text."""

from collections.abc import Sequence
from html import escape
from unicodedata import east_asian_width

import numpy as np
from numpy.typing import NDArray
from PIL import ImageFont

from modeltell.report.charts.svg import (
    FONT_FAMILY,
    MUTED_COLOR,
    SVG_NAMESPACE,
    TEXT_COLOR,
    sanitize_svg_text,
)

# Sizes are in pixels.
WIDTH, HEIGHT = 340, 200
MIN_FONT_SIZE, MAX_FONT_SIZE = 11, 32
MEASUREMENT_FONT_SIZE = 100
HORIZONTAL_PADDING = 4
MAX_WORD_WIDTH = 0.9 * WIDTH
MAX_WORD_COUNT = 40
# Text metrics, relative to the font size.
HALF_LINE_HEIGHT_EM = 0.56
BASELINE_OFFSET_EM = 0.32
NARROW_CHARACTER_WIDTH_EM = 0.6
# The words with the largest weights get the accent color, and the next ones the text color.
ACCENT_COLOR = "#0b63a8"
ACCENT_RANK_LIMIT = 4
TEXT_COLOR_RANK_LIMIT = 14

SPIRAL_ANGLES = np.linspace(0, 60 * np.pi, 3000)
UNIT_SPIRAL = SPIRAL_ANGLES / SPIRAL_ANGLES[-1] * [np.cos(SPIRAL_ANGLES), np.sin(SPIRAL_ANGLES)]
# Shape (3000, 2): offsets from the canvas center, from the inside out.
CANDIDATE_POSITIONS = UNIT_SPIRAL.T * [WIDTH, HEIGHT] * 0.6


def render_word_cloud(weighted_words: Sequence[tuple[str, float]]) -> str:
    """Render a nonempty list of (word, weight) pairs, with font sizes linear in the weights.

    In order of descending weight, each word takes the innermost free position. A word that fits
    nowhere is omitted.
    """
    ranked_words = sorted(weighted_words, key=lambda item: -item[1])[:MAX_WORD_COUNT]
    min_weight, max_weight = ranked_words[-1][1], ranked_words[0][1]
    font = ImageFont.load_default(MEASUREMENT_FONT_SIZE)
    occupied_boxes = np.zeros((0, 4))
    elements = []
    for rank, (word, weight) in enumerate(ranked_words):
        word = sanitize_svg_text(word)
        width_em = sum(_measure_character_width(character, font) for character in word)
        relative_weight = (weight - min_weight) / (max_weight - min_weight or 1)
        font_size = MIN_FONT_SIZE + (MAX_FONT_SIZE - MIN_FONT_SIZE) * relative_weight
        font_size = min(font_size, MAX_WORD_WIDTH / max(width_em, 1))
        half_size = np.array(
            [width_em * font_size / 2 + HORIZONTAL_PADDING, HALF_LINE_HEIGHT_EM * font_size]
        )
        center = _find_free_position(half_size, occupied_boxes)
        if center is None:
            continue
        occupied_boxes = np.vstack([occupied_boxes, [*center, *half_size]])
        x, y = center + np.array([WIDTH / 2, HEIGHT / 2 + BASELINE_OFFSET_EM * font_size])
        elements.append(
            f'<text x="{x:.0f}" y="{y:.0f}" font-size="{font_size:.1f}" '
            f'fill="{_get_word_color(rank)}">{escape(word)}</text>'
        )
    return (
        f'<svg xmlns="{SVG_NAMESPACE}" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="{FONT_FAMILY}" text-anchor="middle">'
        f'<rect width="100%" height="100%" rx="6" fill="#f5f6f8"/>{"".join(elements)}</svg>'
    )


def _measure_character_width(
    character: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont
) -> float:
    """Return the width in em. Outside ASCII, it is estimated from the East Asian width class."""
    if character.isascii():
        return font.getlength(character) / MEASUREMENT_FONT_SIZE
    return 1 if east_asian_width(character) in ("W", "F") else NARROW_CHARACTER_WIDTH_EM


def _find_free_position(
    half_size: NDArray[np.float64], occupied_boxes: NDArray[np.float64]
) -> NDArray[np.float64] | None:
    """Return the innermost center at which a box is on the canvas and overlaps no other.

    Args:
        half_size: Shape (2,): half of the box's width and height.
        occupied_boxes: Shape (box_count, 4): the center and the half size of each placed box.
    """
    is_on_canvas = (abs(CANDIDATE_POSITIONS) + half_size <= [WIDTH / 2, HEIGHT / 2]).all(axis=1)
    distances = abs(CANDIDATE_POSITIONS[:, None] - occupied_boxes[:, :2])
    is_free = (distances >= half_size + occupied_boxes[:, 2:]).any(axis=2).all(axis=1)
    positions = CANDIDATE_POSITIONS[is_on_canvas & is_free]
    return positions[0] if len(positions) else None


def _get_word_color(rank: int) -> str:
    if rank < ACCENT_RANK_LIMIT:
        return ACCENT_COLOR
    return TEXT_COLOR if rank < TEXT_COLOR_RANK_LIMIT else MUTED_COLOR
