"""Checks that an endpoint read the whole prompt and completed its reply."""

import re
from collections.abc import Mapping
from typing import Any

from modeltell.providers.base import CallError
from modeltell.providers.endpoint_errors import TransientError
from modeltell.providers.reply_validation import ReplyStatus

# Only these reasons mark a complete reply. Some servers report none.
COMPLETE_FINISH_REASONS = {"", "stop", "stop_sequence", "eos", "eos_token", "end_turn", "complete"}
REJECTED_STATUS_BY_FINISH_REASON: dict[str, ReplyStatus] = {
    "length": "cut-off",
    "max_tokens": "cut-off",
    "model_length": "cut-off",
    "content_filter": "refused",
    "guardrail_intervened": "refused",
    "prohibited_content": "refused",
    "recitation": "refused",
    "refusal": "refused",
    "safety": "refused",
    "sensitive": "refused",
}
TRANSIENT_FINISH_REASONS = {"error", "abort", "insufficient_system_resource"}

# A word, or up to three characters of Thai, Japanese or Chinese, which have no spaces.
UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
WORD_PATTERN = re.compile(rf"[{UNSPACED_SCRIPTS}]{{1,3}}|[^\s{UNSPACED_SCRIPTS}]+")
# A word takes at least one token, except with the few tokenizers that merge common phrases.
MIN_TOKENS_PER_WORD = 0.8
# No context window is this small, so a lower count is a placeholder or omits a cached prefix.
MIN_CONTEXT_LENGTH = 256
OLLAMA_FINGERPRINT = "fp_ollama"
# Ollama truncates a prompt to its context length or to half of it, give or take a few tokens.
OLLAMA_TRUNCATED_TOKEN_COUNTS = {
    2**exponent + offset for exponent in range(11, 19) for offset in range(-1, 4)
}
CACHED_TOKEN_KEYS = ("cache_read_input_tokens", "cache_creation_input_tokens")


def classify_finish_reason(choice: Mapping[str, Any], host: str) -> ReplyStatus:
    """Return the status that a choice's finish reason implies.

    Raises:
        CallError: If the server aborted the reply, or the reason is unknown.
    """
    reason = _normalize_finish_reason(choice.get("finish_reason"))
    # OpenRouter passes on the reason of the upstream provider, which can be more specific.
    for candidate in (reason, _normalize_finish_reason(choice.get("native_finish_reason"))):
        if status := REJECTED_STATUS_BY_FINISH_REASON.get(candidate):
            return status
    if reason in COMPLETE_FINISH_REASONS:
        return "ok"
    error_type = TransientError if reason in TRANSIENT_FINISH_REASONS else CallError
    raise error_type(f"{host} did not complete the reply: finish_reason is '{reason}'")


def check_prompt_token_count(response: Mapping[str, Any], prompt: str, host: str) -> None:
    """Raise `CallError` if the response's token count shows that `prompt` was truncated."""
    usage = response.get("usage") or {}
    token_count = usage.get("prompt_tokens") or 0
    if token_count < MIN_CONTEXT_LENGTH:
        return
    word_count = len(WORD_PATTERN.findall(prompt))
    cached_count = sum(usage.get(key) or 0 for key in CACHED_TOKEN_KEYS)
    is_ollama = response.get("system_fingerprint") == OLLAMA_FINGERPRINT
    if token_count + cached_count < MIN_TOKENS_PER_WORD * word_count or (
        is_ollama and token_count in OLLAMA_TRUNCATED_TOKEN_COUNTS
    ):
        raise CallError(
            f"{host} truncated a prompt of {word_count:,} words to {token_count:,} tokens",
            hint="raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH)",
        )


def _normalize_finish_reason(reason: object) -> str:
    """Drop the case and any detail, as in Gemini's "content_filter: RECITATION"."""
    return str(reason or "").partition(":")[0].strip().lower()
