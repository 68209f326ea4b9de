"""The routes through which a form lists, adds and removes its selected files.

Each returns the list of files as an HTML fragment.
"""

import asyncio
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from modeltell.corpus.directories import infer_sample_kind
from modeltell.report.charts.thumbnails import make_thumbnail_url
from modeltell.web.templating import render_page
from modeltell.web.uploads.drafts import add_to_draft, group_draft_files
from modeltell.web.uploads.multipart import receive_upload
from modeltell.web.workspace import WorkspaceDependency

MAX_LISTED_GROUP_COUNT = 24
THUMBNAIL_SIZE = 96

router = APIRouter(prefix="/drafts/{draft_id}")


@router.get("")
def show_draft_files(request: Request, workspace: WorkspaceDependency, draft_id: str) -> Response:
    draft = workspace.drafts.get_item(draft_id)
    groups = list(group_draft_files(draft).items()) if draft else []
    return render_page(
        request,
        "selected_files",
        groups=[
            (name, len(paths), _make_group_thumbnail_url(paths))
            for name, paths in groups[:MAX_LISTED_GROUP_COUNT]
        ],
        unlisted_count=sum(len(paths) for _, paths in groups[MAX_LISTED_GROUP_COUNT:]),
    )


@router.post("")
async def add_draft_files(
    request: Request, workspace: WorkspaceDependency, draft_id: str
) -> Response:
    upload = await receive_upload(request)
    await asyncio.to_thread(add_to_draft, workspace.drafts, draft_id, upload)
    return await asyncio.to_thread(show_draft_files, request, workspace, draft_id)


@router.delete("")
def remove_draft_files(
    request: Request,
    workspace: WorkspaceDependency,
    draft_id: str,
    group_name: Annotated[str | None, Query(alias="group")] = None,
) -> Response:
    """Remove one group of files, or all files if no group is named."""
    if group_name is None:
        workspace.drafts.delete_item(draft_id)
    elif draft := workspace.drafts.get_item(draft_id):
        draft.remove_files(group_draft_files(draft).get(group_name, []))
    return show_draft_files(request, workspace, draft_id)


def _make_group_thumbnail_url(paths: list[Path]) -> str:
    is_image = infer_sample_kind(paths[0]) == "image"
    return make_thumbnail_url(paths[0], THUMBNAIL_SIZE) if is_image else ""
