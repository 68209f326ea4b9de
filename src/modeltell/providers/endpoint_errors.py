"""Classification of an endpoint's errors into refusals and transient, fatal and other failures."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

import openai

from modeltell.messages import MessageText, Parameter
from modeltell.providers.base import CallError

REFUSAL_ERROR_CODES = {
    "content_policy_violation",
    "moderation_blocked",
    "content_filter",
    "refusal",
}
# OpenRouter reports the decision of its moderation model with these metadata keys.
MODERATION_METADATA_KEYS = {"reasons", "flagged_input"}
MODERATION_MESSAGE_PATTERN = re.compile("requires moderation|input was flagged", re.IGNORECASE)
QUOTA_ERROR_CODES = {"insufficient_quota", "billing_hard_limit_reached"}
# The status of an error that has only a symbolic code, in a response with HTTP status 200.
HTTP_STATUS_BY_ERROR_CODE = {"rate_limit_exceeded": 429, "server_error": 500}
TRANSIENT_CLIENT_STATUSES = (408, 409, 429)
# Once the retries are exhausted, any other prompt would get the same HTTP status.
FATAL_HTTP_STATUS_HINTS: dict[int, MessageText] = {
    401: "check the key",
    402: "add credit",
    404: "check the model's name and the base URL",
    429: ("rerun later, or lower ", Parameter("concurrency")),
}


class RefusalError(CallError):
    """The endpoint's content policy rejected the request. The message is its explanation."""


class TransientError(CallError):
    """A failure that a retry may avoid.

    Attributes:
        is_rate_limit: Whether the endpoint asked for fewer requests.
        retry_after: The delay that the endpoint asked for, in seconds.
    """

    is_rate_limit: bool = False
    retry_after: float | None = None


def convert_sdk_error(error: openai.APIError, host: str) -> CallError:
    """Return the `CallError` for an exception of the openai SDK."""
    if isinstance(error, openai.APIStatusError):
        return _classify_error(error.body, error.status_code, error.response.headers, host)
    # The server may have completed, and billed, a request that timed out after connecting.
    is_connect_timeout = type(error.__cause__).__name__ == "ConnectTimeout"
    if isinstance(error, openai.APITimeoutError) and not is_connect_timeout:
        return CallError(
            f"the request to {host} timed out", hint="raise timeout in the models file"
        )
    return TransientError(f"no connection to {host}", hint="check the base URL")


def convert_embedded_error(body: object, host: str) -> CallError:
    """Return the `CallError` for the `error` field of a response with HTTP status 200."""
    code = str(_as_mapping(body).get("code"))
    is_http_status = re.fullmatch(r"[45]\d\d", code)
    status = int(code) if is_http_status else HTTP_STATUS_BY_ERROR_CODE.get(code, HTTPStatus.OK)
    return _classify_error(body, status, {}, host)


def extract_error_message(body: object) -> str:
    """Return the innermost "error" or "message" value of a response body."""
    if isinstance(body, dict) and (nested_body := body.get("error") or body.get("message")):
        return extract_error_message(nested_body)
    return str(body)


def _classify_error(body: object, status: int, headers: Mapping[str, str], host: str) -> CallError:
    fields = _as_mapping(body)
    metadata = _as_mapping(fields.get("metadata"))
    codes = {str(fields.get("code")), str(fields.get("type")), str(metadata.get("error_type"))}
    detail = extract_error_message(body)
    is_moderated = status == HTTPStatus.FORBIDDEN and (
        MODERATION_METADATA_KEYS & metadata.keys() or MODERATION_MESSAGE_PATTERN.search(detail)
    )
    if is_moderated or codes & REFUSAL_ERROR_CODES:
        return RefusalError(detail)
    cause = f"{host} returned HTTP {status:d}: {detail}"
    if codes & QUOTA_ERROR_CODES:
        return CallError(cause, fatal=True, hint="add credit, or raise the spending limit")
    is_fatal, hint = status in FATAL_HTTP_STATUS_HINTS, FATAL_HTTP_STATUS_HINTS.get(status, ())
    is_transient = status in TRANSIENT_CLIENT_STATUSES or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    if not is_transient or headers.get("x-should-retry") == "false":
        return CallError(cause, is_fatal, hint=hint)
    error = TransientError(cause, is_fatal, hint=hint)
    error.is_rate_limit = status == HTTPStatus.TOO_MANY_REQUESTS
    error.retry_after = _parse_retry_after(headers)
    return error


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the delay in seconds from a header with milliseconds, seconds or an HTTP date."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, TypeError, ValueError):
        return (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds()
    return None


def _as_mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}
