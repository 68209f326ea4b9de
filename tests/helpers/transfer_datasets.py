"""Synthetic datasets for `transfer`: scenes, scripted captioners, and renderers of captions.

A scene is a list of (color, shape, row, column) objects on a 4 x 4 grid. All captioners mention the
same number of objects, whose colors are random. `sky` prefers objects in the upper half, `ground`
those in the lower half, and `rounds` circles. Each also has its own sentence template.
"""

import random
import re

import polars as pl
from PIL import Image, ImageDraw

COLORS = ("red", "green", "blue", "orange", "purple", "black")
POLYGON_SIDE_COUNTS = {"circle": 40, "square": 4, "triangle": 3}
SHAPES = tuple(POLYGON_SIDE_COUNTS)
GRID_ROWS = ("top", "high", "low", "bottom")
GRID_COLUMNS = ("left", "inner", "outer", "right")
OBJECT_MENTION_PATTERN = re.compile(rf"(\w+) ({'|'.join(SHAPES)})\W+({'|'.join(GRID_ROWS)}) (\w+)")
# For each captioner, a predicate for the objects that it prefers, and its sentence template.
CAPTIONER_STYLES = {
    "sky": (lambda color, shape, row, column: row in GRID_ROWS[:2], "The image shows {}."),
    "ground": (
        lambda color, shape, row, column: row in GRID_ROWS[2:],
        "Here we have {}, as it seems.",
    ),
    "rounds": (lambda color, shape, row, column: shape == "circle", "A picture of {}!"),
}
SCENE_IMAGE_SIZE = 96
SCENE_OBJECT_COUNT = 14
CAPTION_OBJECT_COUNT = 4


def make_scene(seed):
    """Return objects of random colors and shapes in distinct grid cells."""
    rng = random.Random(f"scene {seed}")
    objects = [
        (rng.choice(COLORS), rng.choice(SHAPES), row, column)
        for row in GRID_ROWS
        for column in GRID_COLUMNS
    ]
    return rng.sample(objects, SCENE_OBJECT_COUNT)


def make_caption(source, seed, same_content=False):
    """Describe `make_scene(seed)`. With `same_content`, captioners differ only in wording."""
    is_preferred, template = CAPTIONER_STYLES[source]
    objects = random.Random(f"{source} {seed}").sample(make_scene(seed), SCENE_OBJECT_COUNT)
    if not same_content:
        objects.sort(key=lambda attributes: not is_preferred(*attributes))
    mentions = (
        f"a {color} {shape} ({row} {column})"
        for color, shape, row, column in objects[:CAPTION_OBJECT_COUNT]
    )
    return template.format(" and ".join(mentions))


def draw_scene(objects, seed):
    """Draw `objects` with random jitter on a random light background."""
    rng = random.Random(f"draw {seed}")
    background = tuple(rng.randint(200, 255) for _ in range(3))
    image = Image.new("RGB", (SCENE_IMAGE_SIZE, SCENE_IMAGE_SIZE), background)
    cell_size = SCENE_IMAGE_SIZE / len(GRID_ROWS)
    for color, shape, row, column in objects:
        center_x = (GRID_COLUMNS.index(column) + 0.5) * cell_size + rng.uniform(-3, 3)
        center_y = (GRID_ROWS.index(row) + 0.5) * cell_size + rng.uniform(-3, 3)
        radius = rng.uniform(9, 12)
        ImageDraw.Draw(image).regular_polygon(
            (center_x, center_y, radius), POLYGON_SIDE_COUNTS[shape], fill=color
        )
    return image


def render_from_caption(caption, seed):
    """Draw the objects that `caption` mentions."""
    return draw_scene(OBJECT_MENTION_PATTERN.findall(caption), seed)


def render_unrelated_scene(caption, seed):
    """Draw random objects, ignoring `caption`."""
    return draw_scene(make_scene(f"other {seed}")[:CAPTION_OBJECT_COUNT], seed)


def render_caption_or_unrelated(caption, seed):
    """Follow `caption` with a probability of 0.5."""
    render = random.Random(seed).choice([render_from_caption, render_unrelated_scene])
    return render(caption, seed)


GENERATOR_NAMES = {
    render_from_caption: "obeys",
    render_unrelated_scene: "ignores",
    render_caption_or_unrelated: "wavers",
}


def write_transfer_dataset(
    directory,
    original_count=30,
    renderers=(render_from_caption, render_unrelated_scene),
    same_content=False,
    caption_transform=str,
):
    """Write the originals, one image per caption and renderer, and a table; return its path."""
    directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for index in range(original_count):
        original_name = f"{index}.png"
        draw_scene(make_scene(index), index).save(directory / original_name)
        for source in CAPTIONER_STYLES:
            caption = caption_transform(make_caption(source, index, same_content))
            for render in renderers:
                generator = GENERATOR_NAMES[render]
                image_name = f"{index}-{source}-{generator}.png"
                render(caption, image_name).save(directory / image_name)
                rows.append((image_name, caption, source, generator, original_name))
    columns = ["path", "caption", "source", "generator", "original"]
    pl.DataFrame(rows, columns, orient="row").write_csv(directory / "table.csv")
    return directory / "table.csv"


def write_modified_table(table_path, modify):
    """Write `modify(data frame)` beside a table, so that relative paths hold; return its path."""
    modified_path = table_path.with_name("modified.csv")
    modify(pl.read_csv(table_path)).write_csv(modified_path)
    return modified_path
