"""The Build pages, which activate a new fit, a .tell file, the demo or the built-in attributor."""

import asyncio
from dataclasses import replace

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from modeltell.attribution.fitting import fit
from modeltell.attribution.methods.registry import METHODS
from modeltell.corpus.loader import read_corpus
from modeltell.demo.runner import DEMO_CORPUS_PATH
from modeltell.errors import ModeltellError
from modeltell.studies.train_test_split import plan_splits
from modeltell.web.reference_preview import render_reference_preview
from modeltell.web.saved_attributors import MAX_NAME_LENGTH
from modeltell.web.templating import render_page, render_progress_page
from modeltell.web.uploads.drafts import receive_form
from modeltell.web.uploads.multipart import receive_upload
from modeltell.web.workspace import (
    ActiveAttributor,
    Workspace,
    WorkspaceDependency,
    load_active_builtin,
)

router = APIRouter(prefix="/build")


@router.get("")
def show_build_form(request: Request, workspace: WorkspaceDependency) -> Response:
    return _render_build_form(request, workspace)


@router.post("/preview")
async def show_preview(request: Request, workspace: WorkspaceDependency) -> Response:
    upload = await receive_form(request, workspace.drafts)
    return await asyncio.to_thread(render_reference_preview, request, upload, is_for_claim=False)


@router.get("/progress")
def show_build_progress(request: Request, workspace: WorkspaceDependency) -> Response:
    """Show the progress of the build, and then its error or a page of the new attributor."""
    job = workspace.build_job
    if job is None:
        return RedirectResponse("/build", 303)
    progress_page = render_progress_page(
        request, job, "Building the attributor", stop_url="/build/stop"
    )
    if progress_page:
        return progress_page
    if job.error:
        return _render_build_form(request, workspace, job.error)
    is_demo = bool(workspace.active_attributor.holdout_corpus)
    return RedirectResponse("/" if is_demo else "/sources", 303)


@router.post("/stop")
def stop_build(workspace: WorkspaceDependency) -> Response:
    workspace.cancel_build()
    return RedirectResponse("/build/progress", 303)


@router.post("/demo")
def start_demo_build(workspace: WorkspaceDependency) -> Response:
    workspace.start_build(_build_demo_attributor, should_save=False)
    return RedirectResponse("/build/progress", 303)


@router.post("/builtin")
def activate_builtin_attributor(workspace: WorkspaceDependency) -> Response:
    workspace.activate_attributor(load_active_builtin())
    return RedirectResponse("/", 303)


@router.post("/open")
async def open_uploaded_attributor(
    request: Request, workspace: WorkspaceDependency
) -> dict[str, str]:
    """Activate an uploaded .tell file, and return the URL that the page opens next."""
    upload = await receive_upload(request)
    if len(upload.files) != 1:
        raise ModeltellError("choose one .tell file")
    (path,) = upload.files
    with upload.translate_errors():
        attributor = await asyncio.to_thread(workspace.load_attributor, path)
    workspace.activate_attributor(ActiveAttributor(attributor, path.name))
    return {"next": "/sources"}


def _render_build_form(
    request: Request, workspace: Workspace, error: str | None = None
) -> Response:
    return render_page(
        request,
        "build",
        methods_by_kind=METHODS,
        saved_attributors=workspace.store.list_attributors(),
        max_name_length=MAX_NAME_LENGTH,
        error=error,
    )


def _build_demo_attributor() -> ActiveAttributor:
    corpus = replace(read_corpus(DEMO_CORPUS_PATH, encoding="utf-8"), name="the demo's sample")
    split = plan_splits(corpus, None, "prompt", 1).splits[0]
    return ActiveAttributor(
        attributor=fit(split.train), name="Demo", references=split.train, holdout_corpus=split.test
    )
