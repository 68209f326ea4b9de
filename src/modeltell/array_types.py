"""Type aliases for NumPy arrays and image coordinates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

IndexArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.floating[Any]]

# (left, top, right, bottom), as fractions of the image's width and height.
RelativeBox = tuple[float, float, float, float]
