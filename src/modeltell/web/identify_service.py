"""Reads and attributes the samples of a request, for both the pages and the JSON API."""

import asyncio
import json
from dataclasses import dataclass, replace

import orjson
from pydantic import ValidationError
from starlette.requests import Request

from modeltell.attribution.results import Attribution
from modeltell.attribution.scanning import scan_samples
from modeltell.corpus.sample import Sample, SampleKind
from modeltell.corpus.sample_loading import load_sample
from modeltell.corpus.text_normalization import escape_surrogates
from modeltell.errors import ModeltellError
from modeltell.web import schemas
from modeltell.web.security import is_multipart_request
from modeltell.web.uploads.drafts import Drafts, receive_form
from modeltell.web.uploads.samples import check_accepts_texts, read_uploaded_samples
from modeltell.web.uploads.upload import Upload
from modeltell.web.workspace import ActiveAttributor

MAX_SAMPLE_COUNT = 100_000

RequestBody = Upload | schemas.Texts


@dataclass(frozen=True)
class SampleRequest:
    """The samples that a client has sent.

    Attributes:
        samples: The samples, in the order of the request.
        is_group: Whether they are to be attributed together, as from one source.
        uploads: The uploads that contain the samples' files, which this keeps from deletion.
    """

    samples: list[Sample]
    is_group: bool = False
    uploads: tuple[Upload, ...] = ()

    @property
    def warnings(self) -> list[str]:
        return [warning for upload in self.uploads for warning in upload.warnings]

    def delete_files(self) -> None:
        for upload in self.uploads:
            upload.delete_files()

    def append_samples(self, other: "SampleRequest") -> "SampleRequest":
        """Return a copy with the samples of `other` too. A repeated ID gets its position."""
        used_ids = {sample.id for sample in self.samples}
        samples = list(self.samples)
        for position, sample in enumerate(other.samples, start=len(samples) + 1):
            if sample.id in used_ids:
                is_position = sample.id.isdecimal()
                sample = replace(
                    sample, id=str(position) if is_position else f"{sample.id} ({position})"
                )
            samples.append(sample)
        _check_sample_count(len(samples))
        return SampleRequest(samples, self.is_group, self.uploads + other.uploads)


async def receive_body(
    request: Request, drafts: Drafts, json_model: type[schemas.Texts] = schemas.Texts
) -> RequestBody:
    """Receive a body that is multipart/form-data, or else JSON of the type `json_model`."""
    if is_multipart_request(request):
        return await receive_form(request, drafts)
    return _parse_json_body(await request.body(), json_model)


async def read_body_samples(body: RequestBody, kind: SampleKind | None) -> SampleRequest:
    """Read the samples of a request. If `kind` is None, texts and images are both accepted.

    Raises:
        ModeltellError: If the body is unusable or has more than `MAX_SAMPLE_COUNT` samples.
    """
    uploads: tuple[Upload, ...] = ()
    prompt: str | None
    if isinstance(body, Upload):
        uploads, texts = (body,), body.fields.get("texts", [])
        samples = await asyncio.to_thread(read_uploaded_samples, body, kind, texts)
        prompt, is_group = body.get_field("prompt"), body.get_boolean_field("together")
    else:
        samples = _build_text_samples(body, kind)
        prompt, is_group = body.prompt, isinstance(body, schemas.IdentifyTexts) and body.together
    _check_sample_count(len(samples))
    if prompt:
        samples = [replace(sample, prompt=escape_surrogates(prompt)) for sample in samples]
    return SampleRequest(samples, is_group, uploads)


async def identify_request_samples(
    active: ActiveAttributor, request: SampleRequest
) -> list[Attribution]:
    """Return one attribution per sample, or the group's and then each unreadable sample's.

    With the built-in attributor, a separately judged image gets its declared origin, as in `scan`.
    """
    if request.is_group:
        return await asyncio.to_thread(active.attributor.identify_together, request.samples)
    if active.is_builtin and any(sample.kind == "image" for sample in request.samples):
        return await asyncio.to_thread(list, scan_samples(request.samples))
    return await active.batcher.identify(request.samples)


def _parse_json_body(body: bytes, model: type[schemas.Texts]) -> schemas.Texts:
    try:
        return model.model_validate(_decode_json(body))
    except (ValueError, RecursionError) as error:
        cause = "the body is not JSON"
        if isinstance(error, ValidationError):
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"])) or "the body"
            cause = f"{location}: {first_error['msg']}"
        raise ModeltellError(cause, hint='send {"texts": ["..."]}, or upload files') from error


def _decode_json(body: bytes) -> object:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:  # orjson rejects a lone surrogate, which truncation can leave.
        return json.loads(body)


def _build_text_samples(body: schemas.Texts, kind: SampleKind | None) -> list[Sample]:
    check_accepts_texts(kind)
    _check_sample_count(len(body.texts))
    # `read_samples` gives the same, but its dispatch on the input's type is slow for one text.
    samples = [
        load_sample(Sample(str(position), escape_surrogates(text)), "text")
        for position, text in enumerate(body.texts, start=1)
    ]
    if body.prompts is None:
        return samples
    if len(body.prompts) != len(samples) or body.prompt:
        raise ModeltellError("give one 'prompt' for all texts, or as many 'prompts' as texts")
    return [
        replace(sample, prompt=prompt and escape_surrogates(prompt))
        for sample, prompt in zip(samples, body.prompts, strict=True)
    ]


def _check_sample_count(sample_count: int) -> None:
    if sample_count > MAX_SAMPLE_COUNT:
        raise ModeltellError(
            f"the request has {sample_count:,} samples, and the limit is {MAX_SAMPLE_COUNT:,}",
            hint="send fewer at a time",
        )
