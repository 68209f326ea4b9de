"""Tests of Content Credentials, on images that are signed with temporary certificates."""

import io
import socket
import time
from datetime import UTC, datetime, timedelta

import c2pa
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from modeltell import ModeltellError
from modeltell.provenance.c2pa_reader import OFFLINE_SETTINGS, read_content_credentials
from modeltell.provenance.declaration import Declaration
from modeltell.provenance.reader import read_declarations
from modeltell.provenance.trust_list import read_trust_list
from modeltell.utils.parallel import parallel_map
from tests.helpers.files import write_file
from tests.helpers.image_metadata import IPTC_SOURCE_TYPE_PREFIX, encode_gradient_image

# In COSE, a null payload and the header of a 64-byte string precede the signature.
COSE_SIGNATURE_PREFIX = b"\xf6\x58\x40"


def make_action(name, digital_source_type):
    return {
        "action": name,
        "digitalSourceType": IPTC_SOURCE_TYPE_PREFIX + digital_source_type,
        "softwareAgent": "Painter 2",
    }


GENERATION_ACTION = make_action("c2pa.created", "trainedAlgorithmicMedia")
CAPTURE_ACTION = make_action("c2pa.created", "digitalCapture")


AUTHORITY_KEY = ec.generate_private_key(ec.SECP256R1())
AUTHORITY_NAME = x509.Name.from_rfc4514_string("CN=Test authority,O=Example")


def encode_authority_certificate(key):
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(AUTHORITY_NAME)
        .issuer_name(AUTHORITY_NAME)
        .public_key(key.public_key())
        .serial_number(2)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(*[False] * 5, True, True, False, False), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM)


def make_signer(validity_seconds):
    """Return a signer with a new key, certified by `AUTHORITY_KEY`."""
    signing_key = ec.generate_private_key(ec.SECP256R1())
    authority_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(AUTHORITY_KEY.public_key())
    digital_signature_only = x509.KeyUsage(True, *[False] * 8)
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string("CN=Test signer,O=Example"))
        .issuer_name(AUTHORITY_NAME)
        .public_key(signing_key.public_key())
        .serial_number(1)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(seconds=validity_seconds))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(digital_signature_only, critical=True)
        .add_extension(
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.EMAIL_PROTECTION]), critical=False
        )
        .add_extension(authority_id, critical=False)
        .sign(AUTHORITY_KEY, hashes.SHA256())
    )
    return c2pa.Signer.from_callback(
        lambda data: signing_key.sign(data, ec.ECDSA(hashes.SHA256())),
        c2pa.C2paSigningAlg.ES256,
        certificate.public_bytes(serialization.Encoding.PEM).decode(),
    )


def encode_signed_image(
    actions,
    image_format="JPEG",
    parent=None,
    component=None,
    manifest_url=None,
    validity_seconds=3600,
    **assertion_fields,
):
    """Return a signed image. `parent` and `component` are the bytes of its ingredients."""
    assertion = {"label": "c2pa.actions", "data": {"actions": actions, **assertion_fields}}
    manifest = {
        "claim_generator_info": [{"name": "Studio"}],
        "assertions": [assertion] if actions else [],
    }
    media_type = f"image/{image_format.lower()}"
    unsigned_stream = io.BytesIO(parent or encode_gradient_image(image_format))
    signed_stream = io.BytesIO()
    with c2pa.Builder(manifest, context=c2pa.Context.from_dict(OFFLINE_SETTINGS)) as builder:
        if parent:
            builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
        if component:
            ingredient = {"relationship": "componentOf"}
            builder.add_ingredient(ingredient, media_type, io.BytesIO(component))
        if manifest_url:
            builder.set_remote_url(manifest_url)
            builder.set_no_embed()
        builder.sign(make_signer(validity_seconds), media_type, unsigned_stream, signed_stream)
    return signed_stream.getvalue()


def flip_bit(content, offset):
    modified = bytearray(content)
    modified[offset] ^= 1
    return bytes(modified)


def modify_pixel_data(jpeg):
    return flip_bit(jpeg, offset=-8)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "GIF"])
def test_valid_signature_is_reported_as_untrusted(image_format):
    expected = Declaration(
        where="Content Credentials",
        says="ai",
        generator="Painter 2",
        tool="Studio",
        signer="Example",
        validation="untrusted",
    )
    assert read_declarations(encode_signed_image([GENERATION_ACTION], image_format)) == (expected,)


def test_modified_pixels_or_manifest_are_invalid():
    content = encode_signed_image([GENERATION_ACTION])
    for modified in (modify_pixel_data(content), content.replace(b"Painter 2", b"Painter 3")):
        (declaration,) = read_declarations(modified)
        assert declaration.validation == "invalid"
        assert "INVALID" in str(declaration)
        assert "intact" not in str(declaration)


def test_invalid_takes_precedence_over_expired():
    content = encode_signed_image([GENERATION_ACTION], validity_seconds=2)
    bad_signature_content = flip_bit(content, offset=content.rindex(COSE_SIGNATURE_PREFIX) + 10)
    time.sleep(3.1)
    images = [content, modify_pixel_data(content), bad_signature_content]
    statuses = [read_declarations(image)[0].validation for image in images]
    assert statuses == ["expired", "invalid", "invalid"]


def test_corrupt_manifest_is_reported_as_unreadable():
    content = encode_signed_image([GENERATION_ACTION]).replace(b"cbor", b"xxxx")
    (declaration,) = read_declarations(content)
    assert (declaration.says, declaration.validation) == ("neither", "unreadable")


def test_claim_accounts_for_ingredient_history():
    photo = encode_signed_image([CAPTURE_ACTION])
    generated_image = encode_signed_image([GENERATION_ACTION])
    images = [
        photo,
        encode_signed_image([], parent=generated_image),
        encode_signed_image([make_action("c2pa.edited", "trainedAlgorithmicMedia")], parent=photo),
        encode_signed_image([CAPTURE_ACTION], component=generated_image),
        encode_signed_image([make_action("c2pa.created", "digitalCreation")], component=photo),
    ]
    claims = [declaration.says for (declaration,) in parallel_map(read_declarations, images)]
    assert claims == ["camera", "ai", "ai-edited", "ai-edited", "neither"]


def test_remote_manifest_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        manifest_url = f"http://127.0.0.1:{server.getsockname()[1]}/manifest"
        content = encode_signed_image([GENERATION_ACTION], manifest_url=manifest_url)
        assert [declaration.validation for declaration in read_declarations(content)] == ["remote"]
        assert read_content_credentials(io.BytesIO(content)).validation == "unreadable"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):  # No connection is pending.
            server.accept()


AI_EDIT = {"digitalSourceType": IPTC_SOURCE_TYPE_PREFIX + "trainedAlgorithmicMedia"}
HUMAN_EDIT = {"digitalSourceType": IPTC_SOURCE_TYPE_PREFIX + "humanEdits"}
EDIT_ACTION = {"action": "c2pa.edited"}


@pytest.mark.parametrize(
    ("action", "templates", "expected"),
    [
        (EDIT_ACTION | AI_EDIT | {"softwareAgentIndex": 1}, [], ("ai-edited", "Filler")),
        (EDIT_ACTION | AI_EDIT | {"softwareAgentIndex": 9}, [], ("ai-edited", None)),
        (EDIT_ACTION, [EDIT_ACTION | AI_EDIT | {"softwareAgentIndex": 1}], ("ai-edited", "Filler")),
        (
            EDIT_ACTION | {"softwareAgentIndex": 1},
            [{"action": "*", "softwareAgent": {"name": "Default"}} | AI_EDIT],
            ("ai-edited", "Filler"),
        ),
        (EDIT_ACTION, [EDIT_ACTION | HUMAN_EDIT, {"action": "*"} | AI_EDIT], ("camera", None)),
        (EDIT_ACTION | HUMAN_EDIT, [EDIT_ACTION | AI_EDIT], ("camera", None)),
        (EDIT_ACTION, [{"action": "c2pa.filtered"} | AI_EDIT], ("camera", None)),
        (EDIT_ACTION | {"related": [EDIT_ACTION | AI_EDIT]}, [], ("ai-edited", None)),
    ],
)
def test_actions_inherit_from_templates_and_software_agents(action, templates, expected):
    content = encode_signed_image(
        [CAPTURE_ACTION, action],
        templates=templates,
        softwareAgents=[{"name": "Camera"}, {"name": "Filler"}],
    )
    (declaration,) = read_declarations(content)
    assert (declaration.says, declaration.generator) == expected


def test_only_intact_file_from_listed_authority_is_trusted(tmp_path):
    other_pem = encode_authority_certificate(ec.generate_private_key(ec.SECP256R1()))
    pem = "# Müller\n".encode() + encode_authority_certificate(AUTHORITY_KEY)
    trust_list = read_trust_list(write_file(tmp_path, "list.pem", pem.replace(b"\n", b"\r\n")))
    other_list = read_trust_list(write_file(tmp_path, "other.pem", other_pem))
    content = encode_signed_image([GENERATION_ACTION])
    cases = [
        (content, trust_list),
        (content, None),
        (content, other_list),
        (modify_pixel_data(content), trust_list),
    ]
    statuses = [read_declarations(*case)[0].validation for case in cases]
    assert statuses == ["trusted", "untrusted", "untrusted", "invalid"]


@pytest.mark.parametrize(
    "content", [b"", b"<html>", b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"]
)
def test_read_trust_list_rejects_file_without_valid_certificates(tmp_path, content):
    with pytest.raises(ModeltellError, match="not a valid trust list"):
        read_trust_list(write_file(tmp_path, "list.pem", content))
