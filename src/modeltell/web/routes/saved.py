"""The actions on saved attributors, which the Build page lists."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response
from fastapi.responses import FileResponse, RedirectResponse

from modeltell.web.workspace import ActiveAttributor, WorkspaceDependency

SAVED_LIST_URL = "/build#saved"

router = APIRouter(prefix="/build")


def _find_saved_file(workspace: WorkspaceDependency, name: Annotated[str, Form()]) -> Path:
    return workspace.store.find_file(name)


SavedFileDependency = Annotated[Path, Depends(_find_saved_file)]


@router.post("/reopen")
def open_saved_attributor(workspace: WorkspaceDependency, path: SavedFileDependency) -> Response:
    attributor = workspace.load_attributor(path)
    workspace.activate_attributor(ActiveAttributor(attributor, path.stem, file=path))
    return RedirectResponse("/sources", 303)


@router.post("/download")
def download_saved_attributor(path: SavedFileDependency) -> Response:
    return FileResponse(path, filename=path.name, media_type="application/octet-stream")


@router.post("/rename")
def rename_saved_attributor(
    workspace: WorkspaceDependency, path: SavedFileDependency, new_name: Annotated[str, Form()] = ""
) -> Response:
    new_path = workspace.store.rename_file(path, new_name)
    if (active := workspace.active_attributor) and active.file == path:
        active.file, active.name = new_path, new_path.stem
    return RedirectResponse(SAVED_LIST_URL, 303)


@router.post("/delete")
def delete_saved_attributor(workspace: WorkspaceDependency, path: SavedFileDependency) -> Response:
    """Delete the file. If its attributor is active, that stays so until it is replaced."""
    path.unlink()
    if (active := workspace.active_attributor) and active.file == path:
        active.file = None
    return RedirectResponse(SAVED_LIST_URL, 303)
