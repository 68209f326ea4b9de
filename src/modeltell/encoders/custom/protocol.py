"""The interface of an encoder that the user supplies."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeGuard

from numpy.typing import ArrayLike


class CustomEncoder(Protocol):
    r"""Your own feature extractor, which `fit` and `load` accept as `encoder`.

    Any object with this one method qualifies, such as a `SentenceTransformer`, and so does a plain
    function with the same signature. It is called from one thread at a time. It must be
    deterministic, and accept any text or image: it is also given degraded copies of the references,
    parts of samples, and a few fixed probe inputs by which `load` recognizes it.

    Example:
        >>> class CharacterFrequencies:
        ...     def encode(self, texts):
        ...         return [[text.count(c) / len(text) for c in ",.;:-*#\n"] for text in texts]
        >>> attributor = modeltell.fit("answers.csv", encoder=CharacterFrequencies())
    """

    def encode(self, inputs: list[Any], /) -> ArrayLike:
        """Map a batch of samples to feature vectors.

        Args:
            inputs: Texts as non-blank `str` objects, or upright RGB images as PIL images.

        Returns:
            Finite numbers of shape (len(inputs), feature_count): a NumPy array, nested lists, a
            PyTorch tensor or a SciPy sparse matrix.

        Example:
            >>> vectors = encoder.encode(["First text.", "Second text."])
        """


EncodeFunction: TypeAlias = Callable[[list[Any]], ArrayLike]
"""A function with the signature of `CustomEncoder.encode`."""
EncoderArgument: TypeAlias = str | os.PathLike[str] | CustomEncoder | EncodeFunction | None
"""The directory or hub name of a method's pretrained weights, or your own encoder."""


def is_custom_encoder(encoder: EncoderArgument) -> TypeGuard[CustomEncoder | EncodeFunction]:
    """Return whether `encoder` is an object of the user's, and not the name of weights."""
    return not isinstance(encoder, str | os.PathLike | None)


def get_model_name(encoder: EncoderArgument) -> str | None:
    """Return the directory or hub name that `encoder` is, or None if it is neither."""
    return os.fspath(encoder) if isinstance(encoder, str | os.PathLike) else None
