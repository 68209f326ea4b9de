"""A photograph of a face, for the tests of face detection and attribution."""

import numpy as np
from PIL import Image
from skimage import data

PORTRAIT = Image.fromarray(data.astronaut()).crop((145, 35, 305, 195))
NOSE_POSITION = np.array([80, 90])  # (x, y) in `PORTRAIT`


def load_faceless_photo():
    return Image.fromarray(data.coffee()).reduce(2)


def contains_point(box, point):
    (left, top, right, bottom), (x, y) = box, point
    return left < x < right and top < y < bottom
