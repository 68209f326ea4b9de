"""Import of existing samples for `folder:` models, such as humans or models without an API."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from modeltell.corpus.images import compute_content_hash
from modeltell.corpus.loader import read_corpus
from modeltell.corpus.sample import Sample, SampleKind
from modeltell.errors import ModeltellError
from modeltell.generation.call_plan import ModelCall
from modeltell.generation.inputs import InputItem, compute_digest, get_relative_sample_id
from modeltell.messages import Message
from modeltell.providers.base import CallError, Reply
from modeltell.providers.image_encoding import encode_png
from modeltell.providers.reply_validation import classify_image_reply, classify_text_reply

FILE_EXTENSION_PATTERN = re.compile(r"\.[A-Za-z]{2,8}$")
# What follows the input ID in the names of a series of samples: "_2" in "7_2", "/a" in "7/a".
SERIES_SUFFIX_PATTERN = re.compile(r"_\d+$|/[^/]*$")


class ImportedSamples:
    """Existing samples, indexed by the input that each one replies to.

    A sample is matched by its `parent` column, or else by its prompt, or else by its file name:
    `7.png`, `7_2.png` and `7/a.png` all belong to the input with ID 7.
    """

    def __init__(self, path: Path, kind: SampleKind) -> None:
        self.path = path
        self.samples_by_prompt: dict[str, list[Sample]] = defaultdict(list)
        self.samples_by_name: dict[str, list[Sample]] = defaultdict(list)
        self.samples_by_series: dict[str, list[Sample]] = defaultdict(list)
        for sample in read_corpus(path, kind, labelled=False):
            self._index_sample(sample)

    def _index_sample(self, sample: Sample) -> None:
        if parent := sample.columns.get("parent"):
            self.samples_by_name[_strip_extension(parent)].append(sample)
        elif sample.prompt:
            self.samples_by_prompt[sample.prompt.strip()].append(sample)
        else:
            name = _strip_extension(str(PurePosixPath(get_relative_sample_id(sample, self.path))))
            self.samples_by_name[name].append(sample)
            series_name = SERIES_SUFFIX_PATTERN.sub("", name)
            if series_name != name:
                self.samples_by_series[series_name].append(sample)

    def expand_calls(self, planned_calls: Sequence[ModelCall]) -> list[ModelCall]:
        """Replace the draws of each input with one call per matching sample.

        A call's ID includes the sample's content, so that files can be added between runs. An
        input without samples retains one call, which will fail.
        """
        calls_by_id = {}
        for call in planned_calls:
            if call.draw_index != 0:
                continue
            samples = self._find_samples(call.item)
            if not samples:
                calls_by_id[call.id] = call
            for draw_index, sample in enumerate(samples):
                call_id = compute_digest(call.id, _compute_content_key(sample))
                calls_by_id.setdefault(call_id, replace(call, id=call_id, draw_index=draw_index))
        return list(calls_by_id.values())

    def load_reply(self, call: ModelCall) -> Reply:
        """Return the call's sample as a reply. Raise `CallError` if it is missing or unreadable."""
        samples = self._find_samples(call.item)
        if not samples:
            raise CallError(
                f"{self.path}: has no sample for input {_strip_extension(call.item.id)}",
                hint="name a file after it",
            )
        sample = samples[call.draw_index]
        if sample.problem:
            raise CallError(Message(sample.problem).add_prefix(f"{sample.id}: "))
        content = sample.content
        if isinstance(content, str):
            return Reply(status=classify_text_reply(content), text=content)
        try:
            image = content.read_bytes() if isinstance(content, Path) else encode_png(content)
            return Reply(status=classify_image_reply(image), image=image)
        except (ModeltellError, OSError) as error:
            raise CallError(str(error)).add_prefix(f"{sample.id}: ") from error

    def _find_samples(self, item: InputItem) -> list[Sample]:
        if samples := self.samples_by_prompt.get((item.prompt or "").strip()):
            return samples
        name = _strip_extension(item.id)
        return self.samples_by_name.get(name, []) + self.samples_by_series.get(name, [])


def _compute_content_key(sample: Sample) -> str:
    if isinstance(sample.content, str):
        return sample.content or sample.id
    try:
        return compute_content_hash(sample.content).hex()
    except ModeltellError:  # `load_reply` reports the error.
        return sample.id


def _strip_extension(name: str) -> str:
    return FILE_EXTENSION_PATTERN.sub("", name)
