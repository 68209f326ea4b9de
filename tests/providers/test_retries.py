"""Tests of which failures of an endpoint are retried, and after what delay."""

import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from modeltell.providers.base import CallError
from modeltell.providers.factory import connect
from modeltell.providers.model_spec import parse_model_spec
from tests.helpers.mock_endpoint import make_chat_response, make_error_response

pytestmark = pytest.mark.usefixtures("endpoint", "sleep_durations")

RATE_LIMIT_RESPONSE = (429, {"error": {"message": "slow down"}}, {})


def test_rate_limit_without_retry_after_is_retried_for_over_a_minute(endpoint, sleep_durations):
    endpoint.script = lambda _: RATE_LIMIT_RESPONSE
    with pytest.raises(CallError, match="HTTP 429"):
        connect("openai:m").ask("a")
    assert len(endpoint.requests) == 5 and 60 < sum(sleep_durations) < 120


def test_retry_after_accepts_http_date(endpoint, sleep_durations):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    responses = iter([make_error_response(429, retry_after=date), make_chat_response("fine")])
    endpoint.script = lambda _: next(responses)
    assert connect("openai:m").ask("a").text == "fine"
    assert sleep_durations == [pytest.approx(100, abs=30)]


def test_rate_limit_uses_no_retry_while_other_calls_succeed(endpoint):
    provider = connect("openai:m")

    def build_response(request):
        if request.prompt == "other" or len(endpoint.requests) > 20:
            return make_chat_response("fine")
        provider.ask("other")
        return RATE_LIMIT_RESPONSE

    endpoint.script = build_response
    assert provider.ask("a").text == "fine"


@pytest.mark.parametrize(
    "response",
    [
        (200, {"error": {"code": 502, "message": "upstream down"}}, {}),
        (200, {"choices": [{"error": {"code": 429}, "message": {"content": "Half"}}]}, {}),
        make_chat_response("Half", "error"),
        make_chat_response("Half", "abort"),
        make_chat_response("Half", "insufficient_system_resource"),
    ],
)
def test_failure_in_successful_response_is_retried(endpoint, response):
    responses = iter([response, make_chat_response("Whole.")])
    endpoint.script = lambda _: next(responses)
    assert connect("openai:m").ask("a").text == "Whole."


def test_unknown_finish_reason_fails_without_retry(endpoint):
    endpoint.script = lambda _: make_chat_response("Half", "tool_calls")
    with pytest.raises(CallError, match="finish_reason is 'tool_calls'"):
        connect("openai:m").ask("a")
    assert len(endpoint.requests) == 1


def test_timed_out_request_is_not_resent(endpoint, sleep_durations):
    test_finished = threading.Event()
    endpoint.script = lambda _: test_finished.wait(60) and make_chat_response("late")
    with pytest.raises(CallError, match="timed out"):
        connect(replace(parse_model_spec("openai:m"), timeout=0.3)).ask("a")
    test_finished.set()
    assert not sleep_durations and len(endpoint.requests) <= 1
