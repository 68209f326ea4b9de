"""The server's state: the active attributor, its references, background jobs and recent results."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import Depends, HTTPException, Request

from modeltell.attribution.attributor import Attributor, load
from modeltell.attribution.scanning import load_builtin
from modeltell.attribution.serialization.locations import BUILTIN_NAME
from modeltell.corpus.sample import Corpus
from modeltell.web.batching import RequestBatcher
from modeltell.web.jobs import STOPPED_MESSAGE, BackgroundJob
from modeltell.web.recent_items import RecentItems
from modeltell.web.result_history import ResultHistory
from modeltell.web.saved_attributors import AttributorStore
from modeltell.web.uploads.drafts import Drafts
from modeltell.web.uploads.upload import Upload

MAX_DRAFT_COUNT = 50


@dataclass
class ActiveAttributor:
    """An attributor that the server uses, with the data that belongs to it.

    Attributes:
        attributor: The fitted attributor.
        name: The name that the pages show.
        references: The labeled references, which a .tell file does not contain.
        file: The .tell file in which the attributor is saved, if any.
        save_error: Why a newly fitted attributor could not be saved.
        upload: The upload that contains the references' files, which this keeps from deletion.
        holdout_corpus: The demo's held-out samples, for trying the attributor.
        is_builtin: Whether it is the built-in attributor.
        study_jobs: The studies of the references that have been started, by name.
    """

    attributor: Attributor
    name: str
    references: Corpus | None = None
    file: Path | None = None
    save_error: str | None = None
    upload: Upload | None = None
    holdout_corpus: Corpus | None = None
    is_builtin: bool = False
    study_jobs: dict[str, BackgroundJob[Any]] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def description(self) -> str:
        """A noun phrase that refers to the attributor in a sentence."""
        return "the built-in attributor" if self.is_builtin else f"the attributor “{self.name}”"

    @cached_property
    def batcher(self) -> RequestBatcher:
        return RequestBatcher(self.attributor)

    def get_or_start_study(
        self, name: str, run_study: Callable[[Corpus], Any]
    ) -> BackgroundJob[Any] | None:
        """Return the job `name`, starting it on first use. Return None without references."""
        references = self.references
        if references is None:
            return None
        with self._lock:
            if name not in self.study_jobs:
                self.study_jobs[name] = BackgroundJob(lambda: run_study(references))
            return self.study_jobs[name]

    def stop_studies(self) -> None:
        """Stop the studies that are running. They start again if they are needed later."""
        with self._lock:
            for name, job in list(self.study_jobs.items()):
                if job.is_running:
                    job.request_stop()
                    del self.study_jobs[name]


@cache
def load_active_builtin() -> ActiveAttributor:
    """Return the built-in attributor, which serves `scan` whichever attributor is active."""
    return ActiveAttributor(load_builtin(), BUILTIN_NAME, is_builtin=True)


@dataclass
class Workspace:
    """The state that all users of a server share.

    Attributes:
        data_directory: Where fitted attributors and quiz logs are stored across restarts.
        active_attributor: The attributor that serves requests.
        build_job: The latest build, which may have ended.
        is_quiz_only: Whether only the quiz is served.
        encoder_name: A directory or hub name for the image encoder's pretrained weights.
        device: Where encoders run: "auto", "cpu" or "cuda".
        results: The latest results of the pages.
        drafts: The files that are selected in forms, by draft ID.
        polled_jobs: The jobs for which a progress page has been sent, by ID.
        replaced_attributor: The attributor that the latest build replaced.
    """

    data_directory: Path
    active_attributor: ActiveAttributor = field(default_factory=load_active_builtin)
    build_job: BackgroundJob[ActiveAttributor] | None = None
    is_quiz_only: bool = False
    encoder_name: str | None = None
    device: str = "auto"
    results: ResultHistory = field(default_factory=ResultHistory)
    drafts: Drafts = field(default_factory=partial(RecentItems, MAX_DRAFT_COUNT))
    polled_jobs: WeakValueDictionary[str, BackgroundJob[Any]] = field(
        default_factory=WeakValueDictionary
    )
    replaced_attributor: ActiveAttributor | None = None

    @property
    def store(self) -> AttributorStore:
        return AttributorStore(self.data_directory)

    def check_idle(self) -> None:
        """Raise an `HTTPException` with status 409 if a build is running."""
        if self.build_job and self.build_job.is_running:
            raise HTTPException(409, "an attributor is being built; wait for it, or stop it")

    def start_build(
        self, build_attributor: Callable[[], ActiveAttributor], should_save: bool = True
    ) -> BackgroundJob[ActiveAttributor]:
        """Run `build_attributor` in the background, and then save and activate its result."""

        def commit_build(active: ActiveAttributor) -> None:
            if should_save:
                self._save_attributor(active)
            self.replaced_attributor = self.active_attributor
            self.activate_attributor(active)

        self.check_idle()
        self.build_job = BackgroundJob(build_attributor, commit_build)
        return self.build_job

    def cancel_build(self) -> None:
        """Stop the latest build. If it has just been activated, restore the previous attributor."""
        job = self.build_job
        if job is None:
            return
        job.request_stop()
        if self.replaced_attributor and job.result is self.active_attributor:
            self.activate_attributor(self.replaced_attributor)
            job.error = STOPPED_MESSAGE
            if job.result.file:
                job.error += f"; it had just been saved as '{job.result.name}', but is not in use"

    def activate_attributor(self, active: ActiveAttributor) -> None:
        """Replace the active attributor, and stop the studies of the previous one."""
        previous, self.active_attributor = self.active_attributor, active
        previous.stop_studies()

    def get_encoder_name(self, corpus: Corpus) -> str | None:
        """Return the `encoder` argument for fitting on `corpus`. It applies only to images."""
        return self.encoder_name if corpus.kind == "image" else None

    def load_attributor(self, path: Path) -> Attributor:
        """Load a .tell file with the server's encoder and device."""
        return load(path, encoder=self.encoder_name, device=self.device)

    def _save_attributor(self, active: ActiveAttributor) -> None:
        """Save a new fit. A failure is recorded, so that the fit can still be downloaded."""
        try:
            active.file = self.store.save_attributor(active.attributor, active.name)
            active.name = active.file.stem
        except OSError as error:
            active.save_error = f"{self.data_directory}: {error.strerror}"


async def _get_workspace(request: Request) -> Workspace:
    # FastAPI would run a synchronous dependency on a thread.
    workspace: Workspace = request.app.state.workspace
    return workspace


WorkspaceDependency = Annotated[Workspace, Depends(_get_workspace)]
