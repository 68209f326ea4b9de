"""The Scan and Identify pages, and the submissions that create results."""

import random
from dataclasses import replace
from urllib.parse import urlsplit

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from modeltell.corpus.sample import SampleKind
from modeltell.web import schemas
from modeltell.web.identify_results import IdentifyResult, compute_identify_result
from modeltell.web.identify_service import SampleRequest, read_body_samples, receive_body
from modeltell.web.templating import render_page
from modeltell.web.workspace import (
    ActiveAttributor,
    Workspace,
    WorkspaceDependency,
    load_active_builtin,
)

router = APIRouter()


@router.get("/")
def show_home_page(request: Request, workspace: WorkspaceDependency) -> Response:
    if workspace.active_attributor.is_builtin:
        return show_scan_page(request, workspace)
    return render_page(
        request, "identify", history=workspace.results.list_entries(request, "results")
    )


@router.post("/results")
async def submit_samples(request: Request, workspace: WorkspaceDependency) -> Response:
    """Attribute the samples of the form, and return the URL that the page opens next."""
    active = workspace.active_attributor
    sample_request = await _read_request(request, active.attributor.kind)
    return await _identify_and_store(request, active, sample_request)


@router.get("/scan")
def show_scan_page(request: Request, workspace: WorkspaceDependency) -> Response:
    return render_page(
        request,
        "scan",
        builtin_notes=load_active_builtin().attributor.notes,
        history=workspace.results.list_entries(request, "results"),
    )


@router.post("/scan")
async def submit_scan(request: Request, workspace: WorkspaceDependency) -> Response:
    sample_request = await _read_request(request, kind=None)
    return await _identify_and_store(request, load_active_builtin(), sample_request)


@router.post("/results/{result_id}/add")
async def add_samples(request: Request, workspace: WorkspaceDependency, result_id: str) -> Response:
    """Judge a set again with more samples. The earlier result stays available."""
    result = workspace.results.get_result(result_id, IdentifyResult)
    added_request = await _read_request(request, result.active.attributor.kind)
    sample_request = result.request.append_samples(added_request)
    return await _identify_and_store(request, result.active, sample_request)


@router.post("/results/example")
async def submit_demo_samples(request: Request, workspace: WorkspaceDependency) -> Response:
    """Attribute one random held-out sample of each of the demo's sources."""
    active = workspace.active_attributor
    if active.holdout_corpus is None:
        raise HTTPException(404, "only the demo comes with examples")
    shuffled_samples = random.sample(active.holdout_corpus.samples, len(active.holdout_corpus))
    sample_by_source = {sample.source: sample for sample in shuffled_samples}
    samples = [
        replace(sample, id=f"A held-out answer by {source}")
        for source, sample in sample_by_source.items()
    ]
    return await _identify_and_store(request, active, SampleRequest(samples))


@router.post("/history/{entry_id}/delete")
def delete_result(request: Request, workspace: WorkspaceDependency, entry_id: str) -> Response:
    """Delete a result of any page, and return to the page that listed it."""
    workspace.results.delete_entry(entry_id)
    referrer_path = urlsplit(request.headers.get("referer", "")).path
    return RedirectResponse(f"/{referrer_path.lstrip('/')}", 303)


async def _read_request(request: Request, kind: SampleKind | None) -> SampleRequest:
    body = await receive_body(request, request.app.state.workspace.drafts, schemas.IdentifyTexts)
    return await read_body_samples(body, kind)


async def _identify_and_store(
    request: Request, active: ActiveAttributor, sample_request: SampleRequest
) -> Response:
    workspace: Workspace = request.app.state.workspace
    result = await compute_identify_result(active, sample_request)
    return workspace.results.store_result(request, "results", result)
