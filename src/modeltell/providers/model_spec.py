"""`ModelSpec`, which describes a model and how to call it, and the parser for `KIND:NAME`."""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from modeltell.corpus.sample import SampleKind
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.providers.command_template import get_program_name, validate_command_template
from modeltell.providers.secrets import redact_secrets

# These names, including "folder", are stored in run.json and hashed into call IDs.
PROVIDER_KINDS = ("openai", "hf", "diffusers", "command", "folder")
MODEL_SPEC_PATTERN = re.compile(
    r"(?:(?P<source>[^=:]+)=)?(?P<kind>\w+):(?P<name>.*\S.*)", re.DOTALL
)
DEFAULT_CONCURRENCY = 8
OPENAI_DEFAULT_BASE_URL = "https://api.openai.com/v1"
MAX_QUOTED_SPEC_LENGTH = 40


@dataclass(frozen=True)
class ModelSpec:
    """A model, with its generation settings and connection options.

    Attributes:
        source: The class label of the model's samples.
        kind: One of `PROVIDER_KINDS`.
        name: The model ID, directory or command line, depending on `kind`.
        settings: Generation settings, such as `temperature`.
        concurrency: The maximum number of concurrent calls to this model.
        timeout: The timeout of each attempt, in seconds.
        base_url: The endpoint's URL, which overrides `OPENAI_BASE_URL`.
        key_env: The name of the environment variable that contains the API key.
        retries: The maximum number of retries per call to an endpoint.
        send_seed: Whether to send the seed to an endpoint.
        device: The PyTorch device of a local model.
        dtype: The floating-point type of a local model.
        processor: Options for the image processor of an `hf:` model.
        components: The models that a diffusers pipeline does not include, by component name.
    """

    source: str
    kind: str
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    concurrency: int | None = None
    timeout: float = 600
    base_url: str | None = field(default=None, repr=False)
    key_env: str | None = None
    retries: int = 4
    send_seed: bool = False
    device: str | None = None
    dtype: str | None = None
    processor: Mapping[str, Any] = field(default_factory=dict)
    components: Mapping[str, str] = field(default_factory=dict)

    @property
    def url(self) -> str:
        """The base URL that an `openai:` model is called at."""
        return self.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_DEFAULT_BASE_URL

    @property
    def host(self) -> str:
        """The host name of `url`. An invalid URL raises `ModeltellError`."""
        with suppress(ValueError):
            parts = urlsplit(self.url)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return parts.hostname
        setting = "base_url" if self.base_url else "OPENAI_BASE_URL"
        raise ModeltellError(f"{self.source}: set {setting} to a URL like http://localhost:8000/v1")

    @property
    def is_in_process(self) -> bool:
        """Whether the model's weights are loaded into this process."""
        return self.kind in ("hf", "diffusers")

    def get_max_concurrency(self, overall_limit: int) -> int:
        """Return the maximum number of concurrent calls to this model."""
        if self.is_in_process:
            return 1
        default_limit = 1 if self.kind == "command" else overall_limit
        return min(overall_limit, self.concurrency or default_limit)

    def get_identity(self) -> dict[str, Any]:
        """Return the fields that determine which model replies, without any secret.

        The result is stored in run.json and hashed into call IDs, so its keys must not change.
        """
        name = self.name
        if self.kind == "command":  # The arguments may contain an API key.
            name = f"{get_program_name(name)} #{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        identity = {
            "model": f"{self.kind}:{name}",
            "host": self.host if self.kind == "openai" else None,
            "dtype": self.dtype,
            "processor": dict(self.processor),
            "components": dict(self.components),
        }
        return {key: value for key, value in identity.items() if value}

    def check_capabilities(self, output_kind: SampleKind, image_count: int) -> None:
        """Raise `ModeltellError` if the spec rules out this output kind or input image count."""
        if self.kind == "hf" and output_kind == "image":
            raise ModeltellError(
                f"{self.source}: hf: models generate text", hint="for images, use diffusers:"
            )
        if self.kind == "diffusers" and output_kind == "text":
            raise ModeltellError(
                f"{self.source}: diffusers: models generate images",
                hint=("pass ", Parameter("job", "image")),
            )
        if self.kind == "command":
            try:
                validate_command_template(self.name, image_count)
            except ModeltellError as error:
                raise error.add_prefix(f"{self.source}: ") from error


def parse_model_spec(spec: str) -> ModelSpec:
    """Parse `KIND:NAME` or `SOURCE=KIND:NAME`.

    The source defaults to the program's name for `command:`, the directory's name for
    `folder:`, and otherwise NAME.
    """
    match = MODEL_SPEC_PATTERN.fullmatch(spec)
    if not match or match["kind"] not in PROVIDER_KINDS:
        raise ModeltellError(
            f"invalid model '{redact_secrets(spec)[:MAX_QUOTED_SPEC_LENGTH]}'",
            hint=f"write KIND:NAME, where KIND is one of {', '.join(PROVIDER_KINDS)}",
        )
    kind, name = match["kind"], match["name"].strip()
    source = (match["source"] or "").strip() or _get_default_source(kind, name)
    return ModelSpec(source=source, kind=kind, name=name)


def _get_default_source(kind: str, name: str) -> str:
    if kind == "command":
        return get_program_name(name)
    if kind == "folder":
        return Path(name).resolve().name
    return name
