"""Removal of the reasoning that some servers leave inline, before a model's answer."""

import re
from dataclasses import replace

from modeltell.corpus.sample import Sample

# A sample from which reasoning was removed has the value "true" in this column.
INLINE_REASONING_COLUMN = "inline_reasoning"
TURN_SEPARATOR = "\n\n"
CLOSING_TAGS_BY_OPENING_TAG = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
TAG_PATTERN = re.compile(
    "|".join(re.escape(tag) for pair in CLOSING_TAGS_BY_OPENING_TAG.items() for tag in pair)
)
# A sentence that mentions a tag continues with a quote, punctuation or a lowercase word.
SENTENCE_CONTINUATION_PATTERN = re.compile(r"""["'.,;:)](\s|$)| [a-z]""")


def remove_inline_reasoning(reply: str) -> str:
    """Return a model's reply without the reasoning that precedes its answer.

    The reasoning is a leading block such as `<think>...</think>`. If the chat template contained
    the opening tag, it is the text up to the closing tag. A tag that the answer only mentions, in
    code or within a sentence, is retained.

    Returns:
        `reply` itself if it has no reasoning, so `result != reply` detects leaked reasoning. The
        result is empty if the reply ends before the reasoning does.
    """
    # These searches are many times faster than the pattern's, and rule out most replies.
    if "<" not in reply and "[" not in reply and "◁" not in reply:
        return reply
    while first_tag := TAG_PATTERN.search(reply):
        prefix, suffix = reply[: first_tag.start()], reply[first_tag.end() :]
        if closing_tag := CLOSING_TAGS_BY_OPENING_TAG.get(first_tag[0]):
            if prefix.strip():
                break
            reply = suffix.partition(closing_tag)[2].lstrip()
        elif _is_tag_mention(prefix, suffix):
            break
        else:
            reply = suffix.lstrip()
    return reply


def remove_sample_reasoning(sample: Sample, turns: list[str]) -> Sample:
    """Remove the reasoning from each of the `turns` that make up a sample's text, and record it."""
    answers = [remove_inline_reasoning(turn) for turn in turns]
    if answers == turns:
        return sample
    return replace(
        sample,
        content=TURN_SEPARATOR.join(filter(None, answers)),
        columns={**sample.columns, INLINE_REASONING_COLUMN: "true"},
    )


def _is_tag_mention(prefix: str, suffix: str) -> bool:
    """Return whether the closing tag between `prefix` and `suffix` is in code or in a sentence."""
    current_line = prefix.rpartition("\n")[2]
    is_in_code_block = prefix.count("```") % 2 == 1 and "```" in suffix
    is_in_code_span = current_line.count("`") % 2 == 1 and "`" in suffix.partition("\n")[0]
    is_in_sentence = bool(current_line and SENTENCE_CONTINUATION_PATTERN.match(suffix))
    return is_in_code_block or is_in_code_span or is_in_sentence
