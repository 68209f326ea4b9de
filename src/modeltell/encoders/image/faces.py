"""Face detection with a local binary pattern (LBP) cascade, and encoding of the largest face."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from modeltell.array_types import FloatArray, RelativeBox
from modeltell.corpus.sample import LazyTransformedImage, Sample, SampleKind
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.image.base import ImageEncoder
from modeltell.encoders.image.preprocessing import align_to_block_grid
from modeltell.errors import require_extra
from modeltell.messages import Parameter

DETECTION_SIDE_PIXELS = 640  # Larger images are downscaled to this side for detection.
MIN_DETECTION_SIZE_PIXELS = 32  # In the downscaled image.
MIN_FACE_WIDTH_PIXELS = 48  # In the original image.
WINDOW_SCALE_FACTOR = 1.1
MIN_NEIGHBOR_COUNT = 8
BLUR_THUMBNAIL_SIDE_PIXELS = 96
MAX_BLUR_SCORE = 0.6
# Of the face's width. The margin includes the jaw and the hairline, where a face swap has its seam.
FACE_MARGIN_FRACTION = 0.15
BOX_QUANTIZATION_STEPS = 2048  # float16 represents every integer up to this value exactly.

NO_FACE_REASON = "no face was found"
SMALL_FACE_REASON = f"the largest face is under {MIN_FACE_WIDTH_PIXELS} pixels wide"
BLURRED_FACE_REASON = "the largest face is too blurred to judge"
# The vector cache stores indices into this tuple, so its order must not change.
REJECTION_REASONS = (None, NO_FACE_REASON, SMALL_FACE_REASON, BLURRED_FACE_REASON)


@dataclass(frozen=True)
class FaceDetection:
    """The largest face in an image.

    Attributes:
        box: Its left, top, right and bottom edges with a margin, as fractions of the image's sides.
        face_count: The number of faces that were detected in the image.
        rejection_reason: The reason why the image has no usable face, or None if it has one.
    """

    box: RelativeBox
    face_count: int
    rejection_reason: str | None

    def crop_image(self, image: Image.Image) -> Image.Image:
        """Crop the face without resampling, extending its top left corner to the block grid."""
        pixel_box = np.multiply(self.box, image.size * 2).round().astype(int)
        left, top, right, bottom = pixel_box.tolist()
        return image.crop((align_to_block_grid(left), align_to_block_grid(top), right, bottom))


@dataclass(frozen=True)
class EncodedFaceBatch(EncodedBatch):
    """The encoded face crops of a batch, with each sample's detection in `faces`."""

    faces: list[FaceDetection]


class FaceDetector(ImageEncoder):
    """Detects the largest face. It is an encoder so that the vector cache stores its detections.

    A vector holds the four quantized box edges, the face count and the rejection reason's index.
    """

    identity = "face-lbp-1"
    output_shape = (1, 6)

    def __init__(self) -> None:
        require_extra("faces", "skimage", Parameter("region", "faces"))

    def encode_image(self, image: Image.Image) -> FloatArray:
        face = detect_largest_face(image)
        quantized_box = np.multiply(face.box, BOX_QUANTIZATION_STEPS)
        reason_index = REJECTION_REASONS.index(face.rejection_reason)
        return np.array([[*quantized_box, face.face_count, reason_index]])

    def detect_faces(
        self, samples: Sequence[Sample]
    ) -> tuple[list[FaceDetection], list[str | None]]:
        """Return each sample's detection, and each sample's read error or None."""
        encoded = self.encode(samples)
        vectors = encoded.vectors[:, 0].astype(int).tolist()
        return [_decode_detection(vector) for vector in vectors], encoded.errors

    def crop_faces(self, samples: Sequence[Sample]) -> list[Sample]:
        """Replace each sample's image with its face, or set `problem` if it has no usable one."""
        faces, errors = self.detect_faces(samples)
        return list(map(_crop_sample, samples, faces, errors))


class FaceCropEncoder:
    """Applies `base_encoder` to the largest face. An image with no usable face counts as blank."""

    kind: SampleKind = "image"

    def __init__(self, base_encoder: ImageEncoder) -> None:
        self.base_encoder = base_encoder
        self.detector = FaceDetector()
        self.thread_count = base_encoder.thread_count

    @property
    def identity(self) -> str:
        return f"{self.detector.identity}-{self.base_encoder.identity}"

    def encode(self, samples: Sequence[Sample]) -> EncodedFaceBatch:
        faces, errors = self.detector.detect_faces(samples)
        encoded = self.base_encoder.encode(list(map(_crop_sample, samples, faces, errors)))
        return EncodedFaceBatch(
            vectors=encoded.vectors,
            input_sizes=encoded.input_sizes,
            errors=errors,
            faces=faces,
            differences=encoded.differences,
        )


def detect_largest_face(image: Image.Image) -> FaceDetection:
    """Detect the widest frontal face, and reject it if it is too small or too blurred."""
    scale = min(1, DETECTION_SIDE_PIXELS / max(image.size))
    detection_size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    gray_pixels = np.asarray(image.resize(detection_size, reducing_gap=2).convert("L"))
    windows = _run_face_cascade(gray_pixels)
    if not windows:
        return FaceDetection(box=(0, 0, 0, 0), face_count=0, rejection_reason=NO_FACE_REASON)
    largest_window = max(windows, key=lambda window: window["width"])
    face = FaceDetection(
        box=_compute_face_box(largest_window, detection_size),
        face_count=len(windows),
        rejection_reason=None,
    )
    if largest_window["width"] / scale < MIN_FACE_WIDTH_PIXELS:
        return replace(face, rejection_reason=SMALL_FACE_REASON)
    if _compute_blur_score(face.crop_image(image)) > MAX_BLUR_SCORE:
        return replace(face, rejection_reason=BLURRED_FACE_REASON)
    return face


def _run_face_cascade(gray_pixels: NDArray[np.uint8]) -> list[dict[str, int]]:
    """Return the detected windows, with the keys "r" (top), "c" (left), "width" and "height"."""
    from skimage.data import lbp_frontal_face_cascade_filename
    from skimage.feature import Cascade

    shorter_side = min(gray_pixels.shape)
    if shorter_side <= MIN_DETECTION_SIZE_PIXELS:
        return []
    windows: list[dict[str, int]] = Cascade(lbp_frontal_face_cascade_filename()).detect_multi_scale(
        gray_pixels,
        scale_factor=WINDOW_SCALE_FACTOR,
        step_ratio=1,
        min_size=(MIN_DETECTION_SIZE_PIXELS, MIN_DETECTION_SIZE_PIXELS),
        max_size=(shorter_side, shorter_side),
        min_neighbor_number=MIN_NEIGHBOR_COUNT,
    )
    return windows


def _compute_face_box(window: dict[str, int], image_size: tuple[int, int]) -> RelativeBox:
    """Add the margin to a window, and quantize it so that the cache stores it exactly."""
    left, top = window["c"], window["r"]
    pixel_box = np.array([left, top, left + window["width"], top + window["height"]])
    margins = FACE_MARGIN_FRACTION * window["width"] * np.array([-1, -1, 1, 1])
    relative_box = ((pixel_box + margins) / (image_size * 2)).clip(0, 1)
    return _dequantize_box((relative_box * BOX_QUANTIZATION_STEPS).round().tolist())


def _dequantize_box(quantized_box: Sequence[float]) -> RelativeBox:
    left, top, right, bottom = (edge / BOX_QUANTIZATION_STEPS for edge in quantized_box)
    return left, top, right, bottom


def _compute_blur_score(crop: Image.Image) -> float:
    """Return scikit-image's no-reference blur metric, from 0 (sharp) to 1 (blurred)."""
    from skimage.measure import blur_effect

    thumbnail = crop.convert("L")
    thumbnail.thumbnail((BLUR_THUMBNAIL_SIDE_PIXELS, BLUR_THUMBNAIL_SIDE_PIXELS))
    return float(blur_effect(np.asarray(thumbnail)))


def _decode_detection(vector: list[int]) -> FaceDetection:
    *quantized_box, face_count, reason_index = vector
    return FaceDetection(
        box=_dequantize_box(quantized_box),
        face_count=face_count,
        rejection_reason=REJECTION_REASONS[reason_index],
    )


def _crop_sample(sample: Sample, face: FaceDetection, read_error: str | None) -> Sample:
    if problem := read_error or face.rejection_reason:
        return replace(sample, problem=problem)
    lazy_crop = LazyTransformedImage(
        original=sample.image, transform_name=f"face-{face.box}", transform=face.crop_image
    )
    return replace(sample, content=lazy_crop)
