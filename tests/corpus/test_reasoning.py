"""Removal of inline reasoning from replies."""

import pytest

from modeltell.corpus.reasoning import remove_inline_reasoning


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Let me see.</think>The answer.",
        "\n<think>\nLet me see.\n</think>\n\nThe answer.",
        "<think></think>\n<thinking>Again.</thinking> The answer.",
        "Let me see.\n</think>\n\nThe answer.",
        "Let me see, with one ` backtick.</think>The answer.",
        "<thought>Let me see.</thought>The answer.",
        "[THINK]Let me see.[/THINK]The answer.",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>"
        "The answer.",
    ],
)
def test_reasoning_before_the_answer_is_removed(reply):
    assert remove_inline_reasoning(reply) == "The answer."


def test_reply_that_ends_within_its_reasoning_is_empty():
    assert remove_inline_reasoning("<think>\nLet me see whether") == ""


@pytest.mark.parametrize(
    "reply",
    [
        "  No tags, and padding.\n",
        "R1 puts its reasoning in <think>...</think> tags.",
        "Split the reply at `</think>` Then strip it.",
        "Split the reply at the </think> tag.",
        "Use this:\n```python\nreply.split('</think>')[-1]\n```\n",
    ],
)
def test_answer_that_only_mentions_a_tag_is_unchanged(reply):
    assert remove_inline_reasoning(reply) == reply
