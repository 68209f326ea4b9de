"""The pretrained encoders of the ablations, loaded first so that missing weights fail early."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.array_types import FloatArray
from modeltell.corpus.sample import Corpus
from modeltell.encoders.base import encode_batches
from modeltell.encoders.image.clip import DEFAULT_IMAGE_MODEL_NAME, CLIPImageEncoder
from modeltell.encoders.text.sentence import SentenceEncoder
from modeltell.errors import ModeltellError, require_extra
from modeltell.utils.progress import track_progress

T5_MODEL_ID = "google-t5/t5-small"


@dataclass(frozen=True)
class TransferEncoders:
    """The encoders of the ablations.

    Attributes:
        clip_image_encoder: The image tower of a CLIP-family model, or None to skip its ablations.
        clip_text_encoder: The text tower of the same model, or None likewise.
        probe_text_encoders: The encoders whose caption embeddings get a linear probe.
        notes: Remarks for the report about skipped ablations.
    """

    clip_image_encoder: CLIPImageEncoder | None
    clip_text_encoder: SentenceEncoder | None
    probe_text_encoders: list[SentenceEncoder]
    notes: list[str]

    def embed_images(self, images: Corpus) -> FloatArray:
        """Return the CLIP embeddings of `images`, shape (images, features)."""
        assert self.clip_image_encoder is not None
        batch_vectors = encode_batches(
            self.clip_image_encoder,
            track_progress(images, "Encoding"),
            lambda _, batch: batch.vectors,
        )
        return np.concatenate(list(batch_vectors))[:, 0].astype(np.float32)


def load_transfer_encoders(
    clip: str | None, text_encoders: Sequence[str], has_images: bool, quick: bool, device: str
) -> TransferEncoders:
    """Load the encoders. `clip`, `text_encoders`, `quick` and `device` are as in `transfer`.

    Without PyTorch, the encoders that were not requested by name are skipped, and a note says so.
    """
    notes = []
    if not quick and not clip:
        try:
            require_extra("torch", "transformers", "Running them")
        except ModeltellError as error:
            notes.append(f"The probes and matching were skipped. {error}.")
            quick = True
    clip_name = clip or DEFAULT_IMAGE_MODEL_NAME
    default_probe_names = [] if quick else [T5_MODEL_ID, clip_name]
    probe_encoders = {
        name: SentenceEncoder(name, device=device) for name in text_encoders or default_probe_names
    }
    clip_image_encoder = clip_text_encoder = None
    if has_images and not quick:
        clip_text_encoder = probe_encoders.get(clip_name) or SentenceEncoder(
            clip_name, device=device
        )
        clip_image_encoder = CLIPImageEncoder(clip_name, device=device)
    return TransferEncoders(
        clip_image_encoder=clip_image_encoder,
        clip_text_encoder=clip_text_encoder,
        probe_text_encoders=list(probe_encoders.values()),
        notes=notes,
    )
