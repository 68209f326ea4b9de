"""Comparison of approximate numerical results."""

import numpy as np


def compute_relative_error(actual, expected):
    """Return the Frobenius norm of the difference, relative to that of `expected`."""
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
