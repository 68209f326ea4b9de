"""The results that the pages have computed, which stay in memory until the server stops.

Anyone who has a result's URL can open it, but only the browser that submitted it lists it.
"""

import secrets
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from modeltell.web.recent_items import RecentItems
from modeltell.web.templating import accepts_html

ResultT = TypeVar("ResultT")

MAX_RESULT_COUNT = 50
RANDOM_ID_BYTES = 12
CLIENT_COOKIE_NAME = "modeltell-client"
CLIENT_COOKIE_SECONDS = 365 * 24 * 60 * 60


class ListedResult(Protocol):
    """What the list of earlier results shows."""

    @property
    def title(self) -> str:
        """What was submitted."""

    @property
    def summary(self) -> str:
        """What was found."""


@dataclass(frozen=True)
class HistoryEntry:
    """A stored result.

    Attributes:
        result: The object from which the result's pages are rendered.
        section: The first component of the URL of its page, such as "results".
        client_id: The ID of the browser that submitted it.
        id: The last component of that URL.
    """

    result: ListedResult
    section: str
    client_id: str
    id: str = field(default_factory=lambda: secrets.token_hex(RANDOM_ID_BYTES))
    created_time: datetime = field(default_factory=datetime.now)

    @property
    def url(self) -> str:
        return f"/{self.section}/{self.id}"


class ResultHistory:
    """The latest results of all pages."""

    def __init__(self) -> None:
        self._entries = RecentItems[HistoryEntry](MAX_RESULT_COUNT)

    def store_result(self, request: Request, section: str, result: ListedResult) -> Response:
        """Store `result`, and return the response that leads to its page.

        That is a redirect for a plain form, and `{"next": URL}` for a script.
        """
        client_id = request.cookies.get(CLIENT_COOKIE_NAME) or secrets.token_hex(RANDOM_ID_BYTES)
        entry = HistoryEntry(result, section, client_id)
        self._entries.store_item(entry.id, entry)
        response = (
            RedirectResponse(entry.url, 303)
            if accepts_html(request)
            else JSONResponse({"next": entry.url})
        )
        response.set_cookie(CLIENT_COOKIE_NAME, client_id, CLIENT_COOKIE_SECONDS, httponly=True)
        return response

    def list_entries(self, request: Request, section: str) -> list[HistoryEntry]:
        """Return the entries that the browser of `request` has submitted, newest first."""
        client_id = request.cookies.get(CLIENT_COOKIE_NAME)
        return [
            entry
            for entry in self._entries.list_items()
            if (entry.client_id, entry.section) == (client_id, section)
        ]

    def get_result(self, entry_id: str, result_type: type[ResultT]) -> ResultT:
        """Return a stored result, or raise an `HTTPException` with status 404."""
        entry = self._entries.get_item(entry_id)
        if entry is None or not isinstance(entry.result, result_type):
            raise HTTPException(404, "these results are no longer stored; send the samples again")
        return entry.result

    def delete_entry(self, entry_id: str) -> None:
        self._entries.delete_item(entry_id)
