"""Formatting of the image region that an attribution refers to."""

from collections.abc import Iterator

from modeltell.attribution.results import ImageRegion

# From an edit score of 0 to a score of 1.
INTENSITY_CHARACTERS = "..:+#"


def describe_region(region: ImageRegion) -> str:
    """Describe the region's kind and location in a lowercase clause."""
    if region.kind == "whole":
        return "no edit was localized, so the whole image was judged"
    left, top, right, bottom = region.box
    location = f"{left:.0%} to {right:.0%} across and {top:.0%} to {bottom:.0%} down"
    if region.kind == "face":
        subject = "the face" if region.faces == 1 else f"the largest of {region.faces} faces,"
        return f"{subject} at {location}"
    description = f"looks edited at {location}"
    if region.kind == "faint":
        description = f"may be unedited; the strongest signs of an edit are at {location}"
    if region.closest:
        description += f"; that part is closest to {region.closest}"
    return description


def format_region_lines(region: ImageRegion) -> Iterator[str]:
    """Yield the region's description, and then its edit map drawn with characters."""
    yield describe_region(region)
    max_level = len(INTENSITY_CHARACTERS) - 1
    # A character is twice as tall as it is wide, so each line averages two rows of the map.
    for upper_row, lower_row in zip(region.map[::2], region.map[1::2], strict=True):
        means = ((upper + lower) / 2 for upper, lower in zip(upper_row, lower_row, strict=True))
        yield "".join(INTENSITY_CHARACTERS[round(mean * max_level)] for mean in means)
