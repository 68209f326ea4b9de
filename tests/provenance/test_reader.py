"""Tests of reading declarations from generator parameters, EXIF, XMP and IPTC."""

import io
import json
import random
import subprocess
import sys
import zlib

import pillow_heif
import pytest
from PIL import Image

from modeltell.corpus.sample import LazyTransformedImage
from modeltell.provenance.declaration import Declaration
from modeltell.provenance.reader import read_declarations
from tests.helpers.files import write_file
from tests.helpers.image_metadata import (
    COMFYUI_GRAPH,
    EXAMPLE_UUID,
    IPTC_SOURCE_TYPE_PREFIX,
    WEBUI_PARAMETERS,
    encode_exif,
    encode_gradient_image,
    encode_png_with_text,
    encode_xmp,
)

AI_SOURCE_TYPE = f"{IPTC_SOURCE_TYPE_PREFIX}trainedAlgorithmicMedia"
CAMERA_SOURCE_TYPE = f"{IPTC_SOURCE_TYPE_PREFIX}digitalCapture"
COMPOSITE_SOURCE_TYPE = f"{IPTC_SOURCE_TYPE_PREFIX}compositeSynthetic"
NON_AI_SOURCE_TYPE = f"{IPTC_SOURCE_TYPE_PREFIX}algorithmicMedia"
PNG_END_CHUNK_BYTES = 12


def read_claims(image):
    return [(item.says, item.generator, item.tool) for item in read_declarations(image)]


@pytest.mark.parametrize(
    ("text_chunks", "generator", "tool"),
    [
        ({"parameters": WEBUI_PARAMETERS}, "sd_xl_base", "AUTOMATIC1111"),
        ({"parameters": f"{WEBUI_PARAMETERS}, Version: Fooocus v2"}, "sd_xl_base", "Fooocus"),
        ({"parameters": '{"base_model": "jug", "version": "Fooocus v2"}'}, "jug", "Fooocus"),
        ({"prompt": COMFYUI_GRAPH}, "flux1.sft", "ComfyUI"),
        ({"invokeai_metadata": '{"model": {"name": "jug"}}'}, "jug", "InvokeAI"),
        ({"sd-metadata": '{"model_weights": "sd-1.5"}'}, "sd-1.5", "InvokeAI"),
        ({"Software": "NovelAI", "Source": "Diffusion V4"}, "Diffusion V4", "NovelAI"),
        ({"Description": f"a duck --v 6.1 Job ID: {EXAMPLE_UUID}"}, "Midjourney 6.1", "Midjourney"),
    ],
)
def test_png_parameters_declare_generator_and_tool(text_chunks, generator, tool):
    assert read_claims(encode_png_with_text(**text_chunks)) == [("ai", generator, tool)]


def test_png_text_chunk_after_pixel_data_is_read():
    chunk_data = b"parameters\0" + WEBUI_PARAMETERS.encode()
    checksum = zlib.crc32(b"tEXt" + chunk_data)
    chunk = len(chunk_data).to_bytes(4) + b"tEXt" + chunk_data + checksum.to_bytes(4)
    content = encode_gradient_image("PNG")
    content = content[:-PNG_END_CHUNK_BYTES] + chunk + content[-PNG_END_CHUNK_BYTES:]
    assert read_claims(content) == [("ai", "sd_xl_base", "AUTOMATIC1111")]


def test_comfyui_graph_without_model_or_sampler_does_not_claim_ai():
    content = encode_png_with_text(prompt='{"1": {"class_type": "ImageScale", "inputs": {}}}')
    assert read_claims(content) == [("neither", None, "ComfyUI")]


@pytest.mark.parametrize("image_format", ["JPEG", "WEBP", "PNG"])
@pytest.mark.parametrize(
    ("exif", "expected_claim"),
    [
        (
            encode_exif(user_comment=b"UNICODE\0" + WEBUI_PARAMETERS.encode("utf-16-be")),
            ("ai", "sd_xl_base", "AUTOMATIC1111"),
        ),
        (
            encode_exif(Make="workflow:{}", Model=f"prompt:{COMFYUI_GRAPH}"),
            ("ai", "flux1.sft", "ComfyUI"),
        ),
        (encode_exif(Make="Canon", Model="Canon SD1000"), ("camera", None, "Canon SD1000")),
        (encode_exif(Make="Ideogram AI"), ("ai", "Ideogram AI", None)),
        (encode_exif(Software="GIMP"), ("neither", None, "GIMP")),
        (
            encode_exif(ImageDescription="Signature: " + "A" * 99, Artist=EXAMPLE_UUID),
            ("ai", "Grok", None),
        ),
    ],
    ids=["webui", "comfyui", "camera", "generator-as-make", "editor", "grok"],
)
def test_exif_tags_give_claim(image_format, exif, expected_claim):
    assert read_claims(encode_gradient_image(image_format, exif=exif)) == [expected_claim]


def test_exif_tags_are_read_from_heic():
    buffer = io.BytesIO()
    heif_file = pillow_heif.from_pillow(Image.new("RGB", (64, 64)))
    heif_file.save(buffer, exif=encode_exif(Make="Apple", Model="iPhone"))
    assert read_claims(buffer.getvalue()) == [("camera", None, "Apple iPhone")]


@pytest.mark.parametrize(
    ("packet", "expected_claims"),
    [
        (encode_xmp(f'e:DigitalSourceType="{AI_SOURCE_TYPE}"'), ["ai"]),
        (
            encode_xmp(children=f"<e:DigitalSourceType>{CAMERA_SOURCE_TYPE}</e:DigitalSourceType>"),
            ["camera"],
        ),
        (
            encode_xmp(children=f'<e:DigitalSourceType rdf:resource="{COMPOSITE_SOURCE_TYPE}"/>'),
            ["ai-edited"],
        ),
        (encode_xmp('e:Credit="Made with Google AI"'), ["ai"]),
        (encode_xmp(f'e:DigitalSourceType="{NON_AI_SOURCE_TYPE}"'), []),
        (encode_xmp(children=f"<e:description>{AI_SOURCE_TYPE}</e:description>"), []),
        (b'<!DOCTYPE a [<!ENTITY b "Midjourney">]>' + encode_xmp('e:CreatorTool="&b;"'), []),
    ],
    ids=["attribute", "element", "resource", "credit", "non-ai-type", "other-property", "doctype"],
)
def test_xmp_packet_gives_claims(packet, expected_claims):
    declarations = read_declarations(encode_gradient_image(xmp=packet))
    assert [declaration.says for declaration in declarations] == expected_claims


def test_iptc_program_declares_generator():
    iptc_record = b"\x1c\x02\x41\x00\x0aMidjourney"
    resource_header = b"Photoshop 3.0\08BIM\x04\x04\0\0" + len(iptc_record).to_bytes(4)
    payload = resource_header + iptc_record + b"\0"
    app13_segment = b"\xff\xed" + (len(payload) + 2).to_bytes(2) + payload
    declarations = read_declarations(encode_gradient_image(extra=app13_segment))
    assert declarations == (Declaration(where="IPTC", says="ai", generator="Midjourney"),)


def test_read_declarations_accepts_each_image_input_type(tmp_path):
    path = write_file(tmp_path, "image.png", encode_png_with_text(parameters=WEBUI_PARAMETERS))
    declarations = read_declarations(path)
    assert list(map(str, declarations)) == ["AUTOMATIC1111 parameters: made by AI (sd_xl_base)"]
    assert read_declarations(path.read_bytes()) == declarations
    with Image.open(path) as image:
        assert read_declarations(image) == declarations
    assert read_declarations(LazyTransformedImage(path, "copy", Image.Image.copy)) == ()


def test_read_declarations_is_empty_without_recognized_metadata(tmp_path):
    unrelated_text_png = encode_png_with_text(prompt="a duck", Comment="{")
    for image in (encode_gradient_image(), b"", tmp_path / "missing.png", unrelated_text_png):
        assert read_declarations(image) == ()


def test_corrupt_block_does_not_affect_other_blocks():
    exif = encode_exif(Make="Apple", Model="iPhone")
    jpeg = encode_gradient_image(xmp=b"<not xml", exif=exif)
    assert read_claims(jpeg) == [("camera", None, "Apple iPhone")]
    png = encode_png_with_text(parameters='{"a":' * 50_000, prompt=COMFYUI_GRAPH)
    assert read_declarations(png)[0].tool == "ComfyUI"


def test_declared_names_are_truncated_and_printable():
    metadata = json.dumps({"model": "\x1b[2J\ud800\u202e\n" + "x" * 9999})
    (declaration,) = read_declarations(encode_png_with_text(invokeai_metadata=metadata))
    assert declaration.generator.isprintable()
    assert len(declaration.generator) <= 120


@pytest.mark.filterwarnings("ignore")
def test_read_declarations_tolerates_random_corruption():
    rng = random.Random(0)
    metadata = {
        "exif": encode_exif(user_comment=WEBUI_PARAMETERS.encode(), Make="a", Model="b"),
        "xmp": encode_xmp('e:CreatorTool="c"'),
    }
    originals = [
        encode_gradient_image("JPEG", **metadata),
        encode_gradient_image("WEBP", **metadata),
        encode_png_with_text(prompt=COMFYUI_GRAPH),
    ]
    nonempty_result_count = 0
    for original in originals:
        for _ in range(200):
            corrupted = bytearray(original)
            corrupted[rng.randrange(len(corrupted))] = rng.randrange(256)
            if read_declarations(bytes(corrupted)):
                nonempty_result_count += 1
    assert nonempty_result_count > 300


def test_c2pa_is_not_imported_without_embedded_manifest():
    script = (
        "import sys; from modeltell.provenance.reader import read_declarations;"
        "print(read_declarations(sys.stdin.buffer.read())[0].validation, 'c2pa' in sys.modules)"
    )
    packet = encode_xmp('e:provenance="https://example.invalid/manifest"')
    content = encode_gradient_image(xmp=packet)
    process = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True)
    assert process.stdout.split() == [b"remote", b"False"]
