"""Image transforms that simulate sharing: recompression, resampling, filtering and framing.

Transformed images are cached by the transform's name, so increment `TRANSFORM_REVISION` in
`registry.py` when the output of any of these functions changes.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from modeltell.encoders.image.preprocessing import recompress_image

MAX_WEBP_SIDE_PIXELS = 16383

SCREENSHOT_SCALE = 0.7
SCREENSHOT_PADDING_PIXELS = (13, 19)  # The total in width and in height.
SCREENSHOT_OFFSET_PIXELS = (5, 11)
SCREENSHOT_JPEG_QUALITY = 85

THUMBNAIL_JPEG_QUALITY = 40
SHARPEN_RADIUS_PIXELS = 2

CAPTION_TEXT = "When the caption says more than the picture"
CAPTION_TEXT_HEIGHT_FRACTION = 0.35  # of the bar's height


def compress_jpeg(image: Image.Image, quality: float) -> Image.Image:
    """Encode an RGB image as JPEG with `quality` from 1 to 100, and decode it again."""
    return recompress_image(image, "JPEG", quality)


def compress_webp(image: Image.Image, quality: float) -> Image.Image:
    """Encode an RGB image as WebP and decode it again, downscaling it if the format requires."""
    scale = min(1, MAX_WEBP_SIDE_PIXELS / max(image.size))
    return recompress_image(resize_image(image, scale), "WEBP", quality)


def resize_image(
    image: Image.Image, scale: float, resampling: Image.Resampling = Image.Resampling.BICUBIC
) -> Image.Image:
    """Multiply both sides by `scale`, keeping at least one pixel."""
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), resampling)


def crop_center(image: Image.Image, fraction: float) -> Image.Image:
    """Keep the central `fraction` of each side."""
    left, top = (int(side * (1 - fraction) / 2) for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top))


def blur_image(image: Image.Image, radius: float) -> Image.Image:
    """Apply a Gaussian blur with a standard deviation of `radius` pixels."""
    return image.filter(ImageFilter.GaussianBlur(radius))


def simulate_screenshot(image: Image.Image) -> Image.Image:
    """Downscale the image, add a narrow white border and compress the result as JPEG."""
    downscaled = resize_image(image, SCREENSHOT_SCALE, Image.Resampling.BILINEAR)
    x_padding, y_padding = SCREENSHOT_PADDING_PIXELS
    page = Image.new("RGB", (downscaled.width + x_padding, downscaled.height + y_padding), "white")
    page.paste(downscaled, SCREENSHOT_OFFSET_PIXELS)
    return compress_jpeg(page, SCREENSHOT_JPEG_QUALITY)


def enlarge_image(image: Image.Image, scale: float) -> Image.Image:
    """Multiply both sides by `scale`, with the Lanczos filter."""
    return resize_image(image, scale, Image.Resampling.LANCZOS)


def create_thumbnail(image: Image.Image, max_side: float) -> Image.Image:
    """Downscale the longer side to at most `max_side` pixels, and compress the result heavily."""
    downscaled = resize_image(image, min(1, max_side / max(image.size)))
    return compress_jpeg(downscaled, THUMBNAIL_JPEG_QUALITY)


def crop_corner(image: Image.Image, fraction: float) -> Image.Image:
    """Keep `fraction` of each side, at the bottom right."""
    left, top = (int(side * (1 - fraction)) for side in image.size)
    return image.crop((left, top, image.width, image.height))


def rotate_image(image: Image.Image, degrees: float) -> Image.Image:
    """Rotate counterclockwise on a canvas of the same size, which leaves black corners."""
    return image.rotate(degrees, Image.Resampling.BICUBIC)


def sharpen_image(image: Image.Image, percent: float) -> Image.Image:
    """Apply an unsharp mask with a strength of `percent`."""
    return image.filter(ImageFilter.UnsharpMask(SHARPEN_RADIUS_PIXELS, round(percent)))


def convert_to_grayscale(image: Image.Image) -> Image.Image:
    """Replace each color channel with the luma."""
    return image.convert("L").convert("RGB")


def add_noise(image: Image.Image, std: float) -> Image.Image:
    """Add seeded Gaussian noise with a standard deviation of `std` gray levels to the luma."""
    noise = np.random.default_rng(0).standard_normal((image.height, image.width, 1), np.float32)
    pixels = np.asarray(image) + np.rint(std * noise).astype(np.int16)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def add_frame(image: Image.Image, fraction: float) -> Image.Image:
    """Add a white border whose width is `fraction` of the shorter side."""
    return ImageOps.expand(image, round(fraction * min(image.size)), "white")


def add_letterbox(image: Image.Image, fraction: float) -> Image.Image:
    """Add a black bar of `fraction` of the height above the image, and another below it."""
    return ImageOps.expand(image, (0, round(fraction * image.height)), "black")


def add_caption_bar(image: Image.Image, fraction: float) -> Image.Image:
    """Add a white bar of `fraction` of the height, with a line of black text, below the image."""
    bar_height = round(fraction * image.height)
    captioned = ImageOps.expand(image, (0, 0, 0, bar_height), "white")
    ImageDraw.Draw(captioned).text(
        (image.width / 2, image.height + bar_height / 2),
        CAPTION_TEXT,
        fill="black",
        anchor="mm",
        font_size=max(1, CAPTION_TEXT_HEIGHT_FRACTION * bar_height),
    )
    return captioned
