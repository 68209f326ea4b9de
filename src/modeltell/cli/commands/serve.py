"""The `serve` command."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import modeltell
from modeltell.cli.console import print_stderr
from modeltell.cli.options import ColumnsOption, DeviceOption, EncoderOption, parse_column_options
from modeltell.errors import ModeltellError

if TYPE_CHECKING:
    from modeltell.web.workspace import ActiveAttributor

BYTES_PER_MEGABYTE = 10**6


def run_serve(
    file: Annotated[
        str | None,
        Argument(metavar="[FILE.tell]", help="An attributor made by fit. The default is builtin."),
    ] = None,
    references: Annotated[
        Path | None,
        Option(metavar="CORPUS", help="Examples for fingerprints, similar samples and the quiz."),
    ] = None,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="0 selects a free port.")
    ] = 8355,
    host: Annotated[
        str,
        Option(
            metavar="ADDRESS", help="A non-loopback address requires a token, which is printed."
        ),
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Also accept this host name, with a token. Repeatable."),
    ] = None,
    keep: Annotated[
        Path | None,
        Option(metavar="DIRECTORY", help="Save built attributors and the quiz's answers here."),
    ] = None,
    max_upload: Annotated[
        int, Option(metavar="MB", min=1, help="The maximum request size.")
    ] = 1000,
    quiz_only: Annotated[
        bool, Option("--quiz-only", help="Serve only the quiz, so that its answers stay hidden.")
    ] = False,
    browser: Annotated[bool, Option(help="Open the page, when run from a desktop.")] = True,
    columns: ColumnsOption = None,
    encoder: EncoderOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Scan, identify, verify and build in a browser; also a JSON API."""
    from platformdirs import user_data_path

    from modeltell.web.server import (
        create_access_policy,
        create_server,
        format_server_url,
        open_listening_socket,
    )
    from modeltell.web.uploads.temporary_directory import delete_orphaned_uploads
    from modeltell.web.workspace import Workspace

    if quiz_only and not references:
        raise ModeltellError("--quiz-only needs --references CORPUS")
    if keep and keep.exists() and not keep.is_dir():
        raise ModeltellError(f"{keep}: not a directory", hint="name one with --keep")
    delete_orphaned_uploads()
    listener = open_listening_socket(host, port)
    access_policy = create_access_policy(
        listener.getsockname()[0], allow_host or (), max_upload * BYTES_PER_MEGABYTE
    )
    data_directory = (keep or user_data_path("modeltell")).absolute()
    workspace = Workspace(
        data_directory,
        _load_initial_attributor(file, references, columns, encoder, device),
        is_quiz_only=quiz_only,
        encoder_name=encoder,
        device=device,
    )

    server = create_server(workspace, access_policy)
    url = format_server_url(listener, access_policy)
    print(url, flush=True)
    print_stderr(f"Open that address; Ctrl+C stops. Attributors and answers go to {data_directory}")
    if browser and not access_policy.token:
        _open_browser_if_interactive(url)
    try:
        server.run([listener])
    except KeyboardInterrupt:
        if workspace.build_job and workspace.build_job.is_running:
            print_stderr("Stopped before the attributor that was being built was done.")


def _load_initial_attributor(
    location: str | None,
    references_path: Path | None,
    columns: list[str] | None,
    encoder: str | None,
    device: str,
) -> "ActiveAttributor":
    """Load `location`, or else fit on `references_path`, or else load the built-in attributor."""
    from modeltell.attribution.serialization.locations import BUILTIN_NAME
    from modeltell.web.original_images import resolve_original_paths
    from modeltell.web.workspace import ActiveAttributor, load_active_builtin

    if location == BUILTIN_NAME and references_path:
        raise ModeltellError(
            "--references needs the attributor that was fitted on them",
            hint=f"leave out '{BUILTIN_NAME}' to fit one",
        )
    if location == BUILTIN_NAME:
        return load_active_builtin()
    attributor = modeltell.load(location, encoder=encoder, device=device) if location else None
    corpus = None
    if references_path:
        kind = attributor.kind if attributor else None
        corpus = modeltell.read_corpus(references_path, kind, columns=parse_column_options(columns))
        corpus = replace(corpus, name=references_path.resolve().name)
        base_directory = references_path if references_path.is_dir() else references_path.parent
        corpus = resolve_original_paths(corpus, base_directory)
    if location and attributor:
        tell_path = Path(location)
        corpus = corpus and corpus.select_sources(attributor.sources)
        return ActiveAttributor(attributor, tell_path.name, corpus, tell_path.absolute())
    if corpus:
        attributor = modeltell.fit(corpus, encoder=encoder, device=device)
        return ActiveAttributor(attributor, corpus.name, corpus)
    return load_active_builtin()


def _open_browser_if_interactive(url: str) -> None:
    """Open `url` if stdout is a terminal on a machine with a desktop."""
    has_desktop = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    if has_desktop and sys.stdout.isatty():
        import threading
        import webbrowser

        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
