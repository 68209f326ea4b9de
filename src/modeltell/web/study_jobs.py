"""Lets a page depend on a study of the references that runs in the background."""

from collections.abc import Callable
from typing import TypeVar, cast

from fastapi import Request, Response

from modeltell.corpus.sample import Corpus
from modeltell.errors import ModeltellError
from modeltell.web.templating import render_page, render_progress_page
from modeltell.web.workspace import Workspace

ResultT = TypeVar("ResultT")


class StudyNotReadyError(Exception):
    """Aborts a route whose study has no result. `response` is sent instead of its page."""

    def __init__(self, response: Response) -> None:
        self.response = response


def get_study_result(
    request: Request, title: str, run_study: Callable[[Corpus, str, str | None, str], ResultT]
) -> ResultT:
    """Return the result of a study, which runs once per active attributor.

    Args:
        request: The request of the page that needs the result.
        title: The heading of the progress page, and the key under which the job is cached.
        run_study: Receives the references, the attributor's method, the encoder's name and the
            device.

    Raises:
        StudyNotReadyError: If there are no references, or the study is still running.
        ModeltellError: If the study failed.
    """
    workspace: Workspace = request.app.state.workspace
    active = workspace.active_attributor

    def run_study_with_server_options(references: Corpus) -> ResultT:
        encoder_name = workspace.get_encoder_name(references)
        return run_study(references, active.attributor.method, encoder_name, workspace.device)

    job = active.get_or_start_study(title, run_study_with_server_options)
    if job is None:
        raise StudyNotReadyError(render_page(request, "no_references"))
    if request.method == "POST":  # A progress page would lose the submitted form.
        job.thread.join()
    if progress_page := render_progress_page(request, job, title):
        raise StudyNotReadyError(progress_page)
    if job.error:
        active.study_jobs.pop(title, None)  # A reload then retries the study.
        raise ModeltellError(job.error)
    return cast(ResultT, job.result)
