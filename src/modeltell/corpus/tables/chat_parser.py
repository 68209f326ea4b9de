"""Extraction of replies, prompts and model names from chat records.

The supported formats are OpenAI-style messages, responses and batch output, the batch output of
Anthropic and Gemini, Arena-Hard answers, and ShareGPT conversations.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from modeltell.corpus.reasoning import TURN_SEPARATOR
from modeltell.corpus.tables.column_names import CHAT_COLUMNS
from modeltell.corpus.text_normalization import escape_surrogates
from modeltell.errors import ModeltellError

USER_ROLES = {"user", "human", "prompter"}
ASSISTANT_ROLES = {"assistant", "gpt", "model", "bot", "chatgpt"}
# The keys under which a record can nest its text, in descending priority.
# In a response of OpenAI's Responses API, `text` contains settings and `output` the reply.
NESTED_CONTENT_KEYS = (
    "body",
    "message",
    "turns",
    "content",
    "parts",
    "output",
    "text",
    "answer",
    "value",
)
CHOICE_LIST_KEYS = ("choices", "candidates")
NON_TEXT_PART_TYPE_PATTERN = re.compile("reasoning|thinking|tool_|_call|image")
# Gemini's parts have no type. These fields identify one without text.
NON_TEXT_PART_KEYS = {
    *("functionCall", "functionResponse", "inlineData", "fileData", "thoughtSignature"),
    *("function_call", "function_response", "inline_data", "file_data", "thought_signature"),
    *("executableCode", "codeExecutionResult", "executable_code", "code_execution_result"),
}
FAILED_CALL_MARKER = "$ERROR$"  # Arena-Hard and MT-Bench store it in place of an answer.
MAX_QUOTED_ERROR_LENGTH = 200


def extract_replies(cell: Any) -> list[list[str]]:
    """Return the texts of the assistant's turns, as one list per choice.

    Raises:
        ModeltellError: If the cell is not a chat record, or is the record of a failed call.
    """
    record = _unwrap_response_body(cell)
    if isinstance(record, dict) and record.get("error"):
        raise _make_failed_call_error(record["error"])
    if isinstance(record, dict):
        record = next((record[key] for key in CHOICE_LIST_KEYS if record.get(key)), record)
    choices = record if _is_choice_list(record) else [record]
    replies = [list(_iter_texts(choice, ASSISTANT_ROLES)) for choice in choices]
    if any(FAILED_CALL_MARKER in turns for turns in replies):
        raise _make_failed_call_error(FAILED_CALL_MARKER)
    return replies


def extract_first_prompt(cell: Any) -> str | None:
    """Return the text of the first turn that is the user's or has no role, if it is readable."""
    turns = cell if isinstance(cell, list) else [cell]
    for turn in turns:
        if isinstance(turn, str):
            return escape_surrogates(turn)
        if not isinstance(turn, dict):
            continue
        role = _get_role(turn)
        if role is None or role in USER_ROLES:
            try:
                return TURN_SEPARATOR.join(_iter_texts(turn, USER_ROLES))
            except (ModeltellError, RecursionError):
                return None
    return None


def extract_model_name(cell: Any) -> str | None:
    """Return the `model` field of a cell that contains a complete API response."""
    body = _unwrap_response_body(cell)
    if not isinstance(body, dict):
        return None
    model_name = body.get("model") or body.get("modelVersion") or body.get("model_version")
    return escape_surrogates(model_name) if isinstance(model_name, str) else None


def is_chat_column(column: str) -> bool:
    return column.removesuffix("_a").removesuffix("_b") in CHAT_COLUMNS


def is_json_list_string(cell: Any) -> bool:
    """Return whether a cell is a string in square brackets. It is not validated as JSON."""
    return isinstance(cell, str) and cell.startswith("[") and cell.endswith("]")


def parse_json_cell(cell: Any) -> Any:
    """Decode a cell that is a JSON list, with numbers as strings. Return any other unchanged.

    Flat formats such as CSV store conversations, and a battle's lists of turns, this way.
    """
    if is_json_list_string(cell):
        with suppress(ValueError, RecursionError):
            return json.loads(cell, parse_int=str, parse_float=str)
    return cell


def _unwrap_response_body(cell: Any) -> Any:
    """Return the response within a result of a batch API, or the cell itself if it has none."""
    if isinstance(cell, dict):
        is_anthropic_result = cell.get("type") == "succeeded"
        return cell.get("message" if is_anthropic_result else "body") or cell
    return cell


def _make_failed_call_error(error: Any) -> ModeltellError:
    while isinstance(error, dict):
        error = error.get("message") or error.get("error") or "no message"
    cause = escape_surrogates(str(error))[:MAX_QUOTED_ERROR_LENGTH]
    return ModeltellError(f"the record of a failed call ({cause})")


def _is_choice_list(record: Any) -> bool:
    if not isinstance(record, list) or not record:
        return False
    choice_keys = {"index", "message", "finishReason"}
    return all(isinstance(item, dict) and not choice_keys.isdisjoint(item) for item in record)


def _get_role(turn: dict[str, Any]) -> str | None:
    role = turn.get("role") or turn.get("from")
    return str(role).lower() if role else None


def _iter_texts(node: Any, roles: set[str]) -> Iterator[str]:
    """Yield the texts in a nested record, skipping other roles' turns and non-text parts."""
    if node is None or isinstance(node, str):
        if node:
            yield escape_surrogates(node)
    elif isinstance(node, list):
        for child in node:
            yield from _iter_texts(child, roles)
    elif not isinstance(node, dict) or not _is_chat_node(node):
        raise ModeltellError("neither a text nor a chat record")
    elif _get_role(node) in (None, *roles) and not _is_non_text_part(node):
        child = next(filter(None, map(node.get, NESTED_CONTENT_KEYS)), None)
        yield from _iter_texts(child, roles)


def _is_chat_node(node: dict[str, Any]) -> bool:
    """Return whether `node` is a turn, a part or a container of those. It may have no text."""
    known_keys = ("role", "from", "type", *NESTED_CONTENT_KEYS, *CHOICE_LIST_KEYS)
    return any(key in node for key in known_keys) or not NON_TEXT_PART_KEYS.isdisjoint(node)


def _is_non_text_part(node: dict[str, Any]) -> bool:
    # Gemini's `thought` is a flag, whereas Arena-Hard's is a text beside the answer.
    is_thought = node.get("thought") is True
    return is_thought or bool(NON_TEXT_PART_TYPE_PATTERN.search(str(node.get("type"))))
