"""`Declaration`, a claim about an image's origin that was read from its metadata."""

from dataclasses import asdict, dataclass
from typing import Literal

OriginClaim = Literal["ai", "ai-edited", "camera", "neither"]
ValidationStatus = Literal["trusted", "untrusted", "expired", "invalid", "unreadable", "remote"]

AI_CLAIMS = ("ai", "ai-edited")
CONTENT_CREDENTIALS_LABEL = "Content Credentials"
MAX_NAME_LENGTH = 120
# Up to this strength, image-to-image diffusion retains the content of its input.
MAX_EDIT_DENOISING_STRENGTH = 0.5
CLAIMS_BY_DIGITAL_SOURCE_TYPE: dict[str, OriginClaim] = {
    "trainedalgorithmicmedia": "ai",
    "compositewithtrainedalgorithmicmedia": "ai-edited",
    "compositesynthetic": "ai-edited",
    "digitalcapture": "camera",
    "computationalcapture": "camera",
    "negativefilm": "camera",
    "positivefilm": "camera",
}
CLAIM_DESCRIPTIONS = {
    "ai": "made by AI",
    "ai-edited": "partly made by AI",
    "camera": "taken with a camera",
    "neither": "origin not stated",
}
VALIDATION_DESCRIPTIONS = {
    "trusted": "signature intact, signer trusted",
    "untrusted": "signature intact, signer not verified",
    "expired": "signature intact, certificate expired, signer not verified",
    "invalid": "INVALID: the file or its credentials fail validation",
    "unreadable": "damaged, could not be checked",
    "remote": "kept online, not fetched",
}


@dataclass(frozen=True, slots=True)
class Declaration:
    """What one block of metadata claims about an image's origin.

    Anyone can write or remove metadata, so a declaration never affects a verdict. The field names
    are the keys of `declared` in the JSON output, and `str` gives a one-line summary.

    Attributes:
        where: The metadata block, such as `EXIF`, `XMP` or `ComfyUI parameters`.
        says: The claimed origin.
        generator: The name of the declared model.
        tool: The name of the declared program or camera.
        signer: The organization in the signing certificate. Only Content Credentials have one.
        validation: The result of offline validation. Only Content Credentials have one.
    """

    where: str
    says: OriginClaim = "neither"
    generator: str | None = None
    tool: str | None = None
    signer: str | None = None
    validation: ValidationStatus | None = None

    def to_dict(self) -> dict[str, str | None]:
        return asdict(self)

    def __str__(self) -> str:
        summary = f"{self.where}: {CLAIM_DESCRIPTIONS[self.says]}"
        names = [self.generator] if self.generator else []
        # The tool is omitted if the block's or the generator's name already contains it.
        if self.tool and self.tool not in f"{self.where} {self.generator}":
            names.append(self.tool)
        if names:
            summary += f" ({', '.join(names)})"
        if self.signer:
            summary += f'; signed as "{self.signer}"'
        if self.validation:
            summary += f"; {VALIDATION_DESCRIPTIONS[self.validation]}"
        return summary


def sanitize_name(value: object) -> str | None:
    """Reduce a metadata value to one printable line of at most `MAX_NAME_LENGTH` characters.

    Returns:
        The line, or None if the value is blank or not a string.
    """
    if not isinstance(value, str):
        return None
    printable = "".join(char if char.isprintable() else " " for char in value[:MAX_NAME_LENGTH])
    return " ".join(printable.split()) or None


def is_input_regenerated(denoising_strength: object) -> bool:
    """Return whether image-to-image diffusion is known to have replaced its input's content."""
    return (
        isinstance(denoising_strength, int | float)
        and denoising_strength > MAX_EDIT_DENOISING_STRENGTH
    )


def parse_digital_source_type(uri: object) -> OriginClaim:
    """Map a term of IPTC's Digital Source Type vocabulary, or its URI, to an origin claim."""
    term = str(uri).strip().rpartition("/")[2].lower()
    return CLAIMS_BY_DIGITAL_SOURCE_TYPE.get(term, "neither")
