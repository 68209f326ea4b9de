"""The computations behind the Verify and Mixture pages and their API routes.

Both work only on what a request contains. Unlike `modeltell verify --model`, they never call a
model, so a request cannot make the server run a program or contact an endpoint.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from modeltell.attribution.corpus_verification import fit_for_claim
from modeltell.attribution.mixture.results import Mixture
from modeltell.attribution.verification.results import Verification
from modeltell.corpus.loader import read_corpus
from modeltell.corpus.sample import Corpus
from modeltell.errors import ModeltellError
from modeltell.utils.formatting import format_count
from modeltell.web import schemas
from modeltell.web.identify_service import RequestBody, SampleRequest, read_body_samples
from modeltell.web.uploads.references import read_uploaded_references
from modeltell.web.uploads.samples import read_uploaded_samples
from modeltell.web.uploads.upload import Upload
from modeltell.web.workspace import Workspace

SampleReport = Verification | Mixture


@dataclass(frozen=True)
class ReportTask:
    """A report whose inputs have been read.

    Attributes:
        request: The samples and their files.
        basis: What the samples are compared with, as a noun phrase.
        compute_report: Computes the report, which may take long.
    """

    request: SampleRequest
    basis: str
    compute_report: Callable[[], SampleReport]


async def prepare_mixture(workspace: Workspace, body: RequestBody) -> ReportTask:
    active = workspace.active_attributor
    request = await read_body_samples(body, active.attributor.kind)
    return ReportTask(
        request, active.description, partial(active.attributor.estimate_mixture, request.samples)
    )


async def prepare_verification(workspace: Workspace, body: RequestBody) -> ReportTask:
    """Read the claim and the samples, and the references if the request has its own."""
    claim = body.claim if isinstance(body, schemas.Claim) else ""
    if isinstance(body, Upload):
        claim = body.get_field("claim")
    if not claim:
        raise ModeltellError("the claimed source is not named", hint="fill in the claim")
    if isinstance(body, Upload) and body.references:
        return await _prepare_corpus_verification(workspace, body, body.references, claim)
    active = workspace.active_attributor
    request = await read_body_samples(body, active.attributor.kind)
    return ReportTask(
        request, active.description, partial(active.attributor.verify, request.samples, claim)
    )


async def _prepare_corpus_verification(
    workspace: Workspace, body: Upload, reference_upload: Upload, claim: str
) -> ReportTask:
    corpus = await asyncio.to_thread(_read_claim_references, reference_upload, claim)
    request = await read_body_samples(body, corpus.kind)

    def fit_and_verify() -> Verification:
        with reference_upload.translate_errors():
            attributor = fit_for_claim(
                corpus, claim, encoder=workspace.get_encoder_name(corpus), device=workspace.device
            )
        return attributor.verify(request.samples, claim)

    sources = format_count(len(corpus.source_counts), "source")
    return ReportTask(
        replace(request, uploads=(*request.uploads, reference_upload)),
        f"{format_count(len(corpus), 'uploaded reference')} from {sources}",
        fit_and_verify,
    )


def _read_claim_references(upload: Upload, claim: str) -> Corpus:
    """Read references as for a build. If they have no labels, they are all from `claim`."""
    references = read_uploaded_references(upload)
    if not references.is_unlabeled:
        corpus = references.require_corpus()
        corpus.select_sources([claim])  # Rejects an unknown claim while the form is still shown.
        return corpus
    upload.warnings.clear()
    samples = read_uploaded_samples(upload, kind=None)
    return read_corpus([replace(sample, source=claim) for sample in samples])
