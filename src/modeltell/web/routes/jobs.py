"""The status of a background job, which its progress page polls."""

from typing import Any

from fastapi import APIRouter, HTTPException

from modeltell.web.workspace import WorkspaceDependency

# The response is delayed by up to this time, so that the end of the job is reported at once.
LONG_POLL_TIMEOUT_SECONDS = 0.5

router = APIRouter(prefix="/jobs")


@router.get("/{job_id}")
def get_job_status(workspace: WorkspaceDependency, job_id: str) -> dict[str, Any]:
    job = workspace.polled_jobs.get(job_id)
    if job is None:
        raise HTTPException(404, "there is no such job")
    job.thread.join(LONG_POLL_TIMEOUT_SECONDS)
    return job.to_dict()
