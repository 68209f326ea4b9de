"""Builders for small images with EXIF, XMP or PNG text metadata."""

import io
import json

from PIL import ExifTags, Image, PngImagePlugin

IPTC_SOURCE_TYPE_PREFIX = "http://cv.iptc.org/newscodes/digitalsourcetype/"
EXAMPLE_UUID = "12345678-1234-1234-1234-123456789abc"
WEBUI_PARAMETERS = (
    "a secret duck\nSteps: 15, Sampler: UniPC, Seed: 2, Model hash: c0d1, Model: sd_xl_base"
)
COMFYUI_GRAPH = json.dumps(
    {"4": {"class_type": "Loader", "inputs": {"unet_name": "C:\\me\\flux1.sft"}}}
)


def encode_gradient_image(image_format="JPEG", **save_options):
    buffer = io.BytesIO()
    image = Image.linear_gradient("L").resize((32, 32)).convert("RGB")
    image.save(buffer, image_format, **save_options)
    return buffer.getvalue()


def encode_png_with_text(**text_chunks):
    png_info = PngImagePlugin.PngInfo()
    for keyword, text in text_chunks.items():
        png_info.add_text(keyword, text)
    return encode_gradient_image("PNG", pnginfo=png_info)


def encode_exif(user_comment=None, **values_by_tag_name):
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in values_by_tag_name.items()})
    if user_comment:
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.UserComment: user_comment}
    return exif.tobytes()


def encode_xmp(attributes="", children=""):
    """Return an XMP packet with one description, in which `e` is a namespace prefix."""
    return (
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="e">'
        f"<rdf:Description {attributes}>{children}</rdf:Description></rdf:RDF>"
    ).encode()
