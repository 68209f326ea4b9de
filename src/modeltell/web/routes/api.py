"""The routes of the JSON API.

FastAPI publishes each handler's docstring in the OpenAPI specification, and derives the operation
ID from the route's `name`. Generated clients depend on those IDs.
"""

import asyncio
import tempfile
from pathlib import Path
from typing import Any

import orjson
from fastapi import APIRouter, HTTPException, Request, Response

from modeltell.attribution.fitting import fit
from modeltell.errors import ModeltellError
from modeltell.report.attributions.statements import build_statement
from modeltell.web import schemas
from modeltell.web.error_messages import format_fit_note
from modeltell.web.identify_service import (
    SampleRequest,
    identify_request_samples,
    read_body_samples,
    receive_body,
)
from modeltell.web.jobs import BackgroundJob
from modeltell.web.report_jobs import ReportTask, prepare_mixture, prepare_verification
from modeltell.web.responses import make_attachment_response
from modeltell.web.saved_attributors import suggest_attributor_name
from modeltell.web.uploads.drafts import receive_form
from modeltell.web.uploads.references import read_uploaded_references
from modeltell.web.uploads.upload import Upload
from modeltell.web.workspace import (
    ActiveAttributor,
    Workspace,
    WorkspaceDependency,
    load_active_builtin,
)

router = APIRouter(prefix="/api", responses={"4XX": {"model": schemas.Problem}})


@router.post(
    "/identify",
    name="identify",
    response_model=list[schemas.Record],
    openapi_extra=schemas.build_request_body_spec(schemas.IdentifyFiles, schemas.IdentifyTexts),
)
async def identify_samples(request: Request) -> Response:
    """Attribute each sample to a source. The records are in the order of the samples, and an
    unreadable sample gets the verdict "error"."""
    # This is also registered as a plain Starlette route, so it cannot declare dependencies.
    workspace: Workspace = request.app.state.workspace
    active = workspace.active_attributor
    body = await receive_body(request, workspace.drafts, schemas.IdentifyTexts)
    return await _make_records_response(
        active, await read_body_samples(body, active.attributor.kind)
    )


@router.post(
    "/scan",
    name="scan",
    response_model=list[schemas.Record],
    openapi_extra=schemas.build_request_body_spec(schemas.Files, schemas.Texts),
)
async def scan_samples(request: Request, workspace: WorkspaceDependency) -> Response:
    """Tell whether a model wrote each text, in whole or in part, and what origin each image
    declares. This always uses the built-in attributor."""
    sample_request = await read_body_samples(await receive_body(request, workspace.drafts), None)
    return await _make_records_response(load_active_builtin(), sample_request)


@router.post(
    "/verify",
    name="verify",
    response_model=schemas.Verification,
    openapi_extra=schemas.build_request_body_spec(schemas.ClaimFiles, schemas.Claim),
)
async def verify_claim(request: Request, workspace: WorkspaceDependency) -> Response:
    """Test the claim that one source made all the samples, against the active attributor or
    against uploaded references. The status is 200 for every outcome."""
    body = await receive_body(request, workspace.drafts, schemas.Claim)
    return await _run_report_task(await prepare_verification(workspace, body))


@router.post(
    "/mixture",
    name="mixture",
    response_model=schemas.Mixture,
    openapi_extra=schemas.build_request_body_spec(schemas.Files, schemas.Texts),
)
async def estimate_mixture(request: Request, workspace: WorkspaceDependency) -> Response:
    """Estimate each source's share of a batch, and find clusters from unenrolled sources."""
    body = await receive_body(request, workspace.drafts)
    return await _run_report_task(await prepare_mixture(workspace, body))


@router.get("/attributor", name="describe", response_model=schemas.Description)
def describe_attributor(workspace: WorkspaceDependency) -> dict[str, Any]:
    """Describe the active attributor."""
    active = workspace.active_attributor
    return {
        "name": active.name,
        "kind": active.attributor.kind,
        "method": active.attributor.method,
        "references": active.attributor.references,
        "notes": [format_fit_note(note) for note in active.attributor.notes],
    }


@router.get("/attributor.tell", name="download", response_class=Response)
def download_attributor(workspace: WorkspaceDependency) -> Response:
    """Download the active attributor as a file for the command line and the library."""
    attributor = workspace.active_attributor.attributor
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "attributor.tell")
        attributor.save(path)
        return make_attachment_response(path.read_bytes(), path.name)


@router.post(
    "/fit/preview",
    name="preview",
    response_model=schemas.Preview,
    openapi_extra=schemas.build_request_body_spec(schemas.Examples),
)
async def preview_build(request: Request, workspace: WorkspaceDependency) -> dict[str, Any]:
    """Report how a fit would read the labeled examples, without fitting."""
    upload = await receive_form(request, workspace.drafts)
    references = await asyncio.to_thread(read_uploaded_references, upload)
    upload.delete_files()
    corpus = references.require_corpus()
    return {
        "kind": corpus.kind,
        "references": corpus.filter_by_mask(not sample.problem for sample in corpus).source_counts,
        "columns": {
            upload.get_file_name(table.path): table.columns_by_role
            for reference_input in references.inputs
            if (table := reference_input.table) and reference_input.samples
        },
        "unreadable": {sample.id: sample.problem for sample in corpus if sample.problem},
        "warnings": upload.warnings,
    }


@router.post(
    "/fit",
    name="fit",
    status_code=202,
    response_model=schemas.Progress,
    openapi_extra=schemas.build_request_body_spec(schemas.Examples),
)
async def start_build(request: Request, workspace: WorkspaceDependency) -> dict[str, Any]:
    """Start building an attributor from labeled examples. On success, it is saved on the server
    and replaces the active attributor."""
    workspace.check_idle()
    upload = await receive_form(request, workspace.drafts)
    error_rate = _parse_error_rate(upload)

    def build_attributor() -> ActiveAttributor:
        references = read_uploaded_references(upload)
        corpus = references.require_corpus()
        with upload.translate_errors():
            attributor = fit(
                corpus,
                method=upload.get_field("method") or "default",
                error_rate=error_rate,
                human=references.get_human_sources(),
                encoder=workspace.get_encoder_name(corpus),
                device=workspace.device,
            )
        name = upload.get_field("name") or suggest_attributor_name(corpus)
        return ActiveAttributor(attributor, name, references=corpus, upload=upload)

    return workspace.start_build(build_attributor).to_dict()


@router.get("/fit", name="progress", response_model=schemas.Progress)
def get_build_progress(workspace: WorkspaceDependency) -> dict[str, Any]:
    """Report the progress of the latest build."""
    return _get_latest_build_job(workspace).to_dict()


@router.delete("/fit", name="stop", response_model=schemas.Progress)
def stop_build(workspace: WorkspaceDependency) -> dict[str, Any]:
    """Stop the build, so that it does not replace the active attributor. If the state in the
    response is "done", it had already done so."""
    job = _get_latest_build_job(workspace)
    job.request_stop()
    if job.result is not None:
        job.thread.join()
    return job.to_dict()


async def _make_records_response(active: ActiveAttributor, request: SampleRequest) -> Response:
    try:
        attributions = await identify_request_samples(active, request)
    finally:
        request.delete_files()
    records = [
        {"statement": build_statement(attribution).headline, **attribution.to_dict()}
        for attribution in attributions
    ]
    return Response(orjson.dumps(records), media_type="application/json")


async def _run_report_task(task: ReportTask) -> Response:
    try:
        report = await asyncio.to_thread(task.compute_report)
    finally:
        task.request.delete_files()
    return Response(orjson.dumps(report.to_dict()), media_type="application/json")


def _parse_error_rate(upload: Upload) -> float:
    try:
        return float(upload.get_field("error_rate") or schemas.DEFAULT_ERROR_RATE)
    except ValueError as error:
        raise ModeltellError("the field 'error_rate' must be a number, such as 0.05") from error


def _get_latest_build_job(workspace: Workspace) -> BackgroundJob[ActiveAttributor]:
    if workspace.build_job is None:
        raise HTTPException(404, "no build has been started")
    return workspace.build_job
