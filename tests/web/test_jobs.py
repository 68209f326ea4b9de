"""Tests of background jobs and their progress page."""

import threading

import pytest

from modeltell.utils.progress import track_progress
from modeltell.web.jobs import BackgroundJob
from modeltell.web.workspace import ActiveAttributor, Workspace
from tests.helpers.web_server import TIMEOUT_SECONDS, run_test_server


def test_job_reports_progress_and_stops_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr("modeltell.web.templating.JOB_WAIT_TIMEOUT_SECONDS", 0)
    pause_event, resume_event = threading.Event(), threading.Event()

    def count_to_ten():
        for index in track_progress(range(10), "Counting"):
            if index == 3:
                pause_event.set()
                resume_event.wait(TIMEOUT_SECONDS)

    job = BackgroundJob(count_to_ten)
    pause_event.wait(TIMEOUT_SECONDS)
    progress = {"step": "Counting", "done": 3, "total": 10}
    assert job.to_dict() == {"state": "running", **progress, "error": None}
    with run_test_server(tmp_path, build_job=job) as client:
        response = client.get("/build/progress", headers={"accept": "text/html"})
        assert 'value="0.3"' in response.text
        assert "refresh" not in response.headers
        assert client.get(f"/jobs/{job.id}").json() == job.to_dict()
        client.post("/build/stop")
    resume_event.set()
    job.thread.join()
    assert job.to_dict() == {"state": "failed", **progress, "error": "stopped at your request"}


@pytest.mark.parametrize("is_finished", [False, True])
def test_late_stop_keeps_previous_attributor(text_attributor, tmp_path, is_finished):
    previous = ActiveAttributor(text_attributor, "previous")
    workspace = Workspace(tmp_path, previous)
    resume_event = threading.Event()

    def build_without_progress_reports():
        resume_event.wait(TIMEOUT_SECONDS)
        return ActiveAttributor(text_attributor, "new")

    job = workspace.start_build(build_without_progress_reports)
    if not is_finished:
        workspace.cancel_build()
    resume_event.set()
    job.thread.join()
    if is_finished:
        workspace.cancel_build()

    assert workspace.active_attributor is previous
    assert job.to_dict()["error"].startswith("stopped at your request")
    assert [path.name for path in tmp_path.iterdir()] == (["new.tell"] if is_finished else [])
