"""Drafts: the files that a user has selected in a form, which is not necessarily submitted.

A page uploads files as soon as they are selected, under a random draft ID that it keeps in the
browser's history. The form then submits only that ID. The selection therefore survives a reload,
and a preview or a second attempt does not upload the files again.
"""

import asyncio
from collections import Counter, defaultdict
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request

from modeltell.web.recent_items import RecentItems
from modeltell.web.uploads.multipart import MAX_PART_COUNT, receive_upload
from modeltell.web.uploads.upload import Upload

Drafts = RecentItems[Upload]


async def receive_form(request: Request, drafts: Drafts) -> Upload:
    """Receive a multipart form, with the files of its fields `draft` and `references_draft`."""
    upload = await receive_upload(request)
    if draft_id := upload.get_field("draft"):
        await asyncio.to_thread(upload.link_files, _get_draft(drafts, draft_id))
    if draft_id := upload.get_field("references_draft"):
        references = upload.get_or_create_references()
        await asyncio.to_thread(references.link_files, _get_draft(drafts, draft_id))
    return upload


def add_to_draft(drafts: Drafts, draft_id: str, upload: Upload) -> None:
    """Move the files of `upload` to a draft, which is created if it does not exist."""
    draft = drafts.get_item(draft_id) or Upload()
    if len(draft.files) + len(upload.files) > MAX_PART_COUNT:
        raise HTTPException(413, f"more than {MAX_PART_COUNT:,} files; select fewer")
    draft.link_files(upload)
    upload.delete_files()
    drafts.store_item(draft_id, draft)


def group_draft_files(draft: Upload) -> dict[str, list[Path]]:
    """Return the files by group: a directory, whose name ends in a slash, or a single file."""
    file_counts = Counter(path.parent for path in draft.files)
    paths_by_group = defaultdict(list)
    for path in draft.files:
        if path.parent == draft.directory or file_counts[path.parent] == 1:
            paths_by_group[draft.get_file_name(path)].append(path)
        else:
            paths_by_group[f"{draft.get_file_name(path.parent)}/"].append(path)
    return paths_by_group


def _get_draft(drafts: Drafts, draft_id: str) -> Upload:
    draft = drafts.get_item(draft_id)
    if draft is None:
        raise HTTPException(
            410, "the selected files are no longer on the server; select them again"
        )
    return draft
