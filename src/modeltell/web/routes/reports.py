"""The Verify and Mixture pages. Each runs a background job, and then shows its HTML report."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

import orjson
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from modeltell.attribution.mixture.results import Mixture
from modeltell.errors import ModeltellError
from modeltell.report.registry import build_document
from modeltell.report.renderers.html import render_html
from modeltell.web.identify_results import describe_samples
from modeltell.web.identify_service import receive_body
from modeltell.web.jobs import BackgroundJob
from modeltell.web.reference_preview import render_reference_preview
from modeltell.web.report_jobs import (
    ReportTask,
    SampleReport,
    prepare_mixture,
    prepare_verification,
)
from modeltell.web.responses import make_attachment_response
from modeltell.web.templating import render_page, render_progress_page
from modeltell.web.uploads.drafts import receive_form
from modeltell.web.workspace import Workspace, WorkspaceDependency

router = APIRouter()


@dataclass(frozen=True)
class ReportResult:
    """A submission of either page. `section` is "verify" or "mixture"."""

    section: str
    task: ReportTask
    job: BackgroundJob[SampleReport]

    @property
    def title(self) -> str:
        return describe_samples(self.task.request.samples)

    @property
    def summary(self) -> str:
        if self.job.result is None:
            return self.job.error or "still running"
        return build_document(self.job.result).findings[0]

    def require_report(self) -> SampleReport:
        if self.job.result is None:
            raise HTTPException(409, "this report is not finished")
        return self.job.result


@router.get("/verify")
def show_verify_form(request: Request, workspace: WorkspaceDependency) -> Response:
    return render_page(request, "verify", history=workspace.results.list_entries(request, "verify"))


@router.post("/verify")
async def submit_verification(request: Request, workspace: WorkspaceDependency) -> Response:
    """Start a verification. The form sends the controls of both bases, and `basis` selects one."""
    upload = await receive_form(request, workspace.drafts)
    if upload.get_field("basis") != "references":
        upload.references = None
    elif upload.references is None:
        raise ModeltellError("no references are selected")
    else:
        upload.fields["claim"] = [upload.get_field("references_claim")]
    return _start_job(request, workspace, "verify", await prepare_verification(workspace, upload))


@router.post("/verify/preview")
async def show_preview(request: Request, workspace: WorkspaceDependency) -> Response:
    references = (await receive_form(request, workspace.drafts)).references
    if references is None:
        return HTMLResponse("")
    return await asyncio.to_thread(render_reference_preview, request, references, is_for_claim=True)


@router.get("/mixture")
def show_mixture_form(request: Request, workspace: WorkspaceDependency) -> Response:
    history = workspace.results.list_entries(request, "mixture")
    return render_page(request, "mixture", history=history)


@router.post("/mixture")
async def submit_batch(request: Request, workspace: WorkspaceDependency) -> Response:
    task = await prepare_mixture(workspace, await receive_body(request, workspace.drafts))
    return _start_job(request, workspace, "mixture", task)


@router.get("/verify/{result_id}")
@router.get("/mixture/{result_id}")
def show_report(request: Request, workspace: WorkspaceDependency, result_id: str) -> Response:
    result = workspace.results.get_result(result_id, ReportResult)
    stop_url = f"/reports/{result_id}/stop"
    if progress_page := render_progress_page(
        request, result.job, "Comparing the samples", stop_url
    ):
        return progress_page
    report = result.job.result
    return render_page(
        request,
        "report",
        result_id=result_id,
        result=result,
        report_html=report and render_html(report),
        has_clusters=isinstance(report, Mixture) and bool(report.clusters),
    )


@router.post("/reports/{result_id}/stop")
def stop_job(workspace: WorkspaceDependency, result_id: str) -> Response:
    result = workspace.results.get_result(result_id, ReportResult)
    result.job.request_stop()
    return RedirectResponse(f"/{result.section}/{result_id}", 303)


@router.get("/reports/{result_id}/report.html")
def download_html(workspace: WorkspaceDependency, result_id: str) -> Response:
    result = workspace.results.get_result(result_id, ReportResult)
    html = render_html(result.require_report())
    return make_attachment_response(html.encode(), f"{result.section}.html")


@router.get("/reports/{result_id}/report.json")
def download_json(workspace: WorkspaceDependency, result_id: str) -> Response:
    result = workspace.results.get_result(result_id, ReportResult)
    content = orjson.dumps(result.require_report().to_dict(), option=orjson.OPT_INDENT_2)
    return make_attachment_response(content, f"{result.section}.json")


@router.get("/reports/{result_id}/clusters.jsonl")
def download_clusters(workspace: WorkspaceDependency, result_id: str) -> Response:
    """Return a mixture's clusters as a table of references, in which each cluster is a source."""
    result = workspace.results.get_result(result_id, ReportResult)
    mixture = result.require_report()
    if not isinstance(mixture, Mixture):
        raise HTTPException(404, "only a mixture has clusters")
    request = result.task.request
    samples_by_id = {sample.id: sample for sample in request.samples}
    lines = []
    for number, cluster in enumerate(mixture.clusters, start=1):
        for sample in (samples_by_id[sample_id] for sample_id in cluster.ids):
            row = {"id": sample.id, "source": f"cluster {number}", "prompt": sample.prompt}
            if isinstance(sample.content, str):
                row["text"] = sample.content
            elif isinstance(sample.content, Path):
                row["path"] = request.uploads[0].get_file_name(sample.content)
            lines.append(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
    return make_attachment_response(b"".join(lines), "clusters.jsonl")


def _start_job(request: Request, workspace: Workspace, section: str, task: ReportTask) -> Response:
    result = ReportResult(section, task, BackgroundJob(task.compute_report))
    return workspace.results.store_result(request, section, result)
