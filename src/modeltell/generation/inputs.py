"""Reading of a generation job's inputs: prompts, texts or images."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from modeltell.corpus.documents import read_document
from modeltell.corpus.images import compute_content_hash
from modeltell.corpus.loader import ColumnOverrides, read_corpus
from modeltell.corpus.sample import Sample, SampleKind
from modeltell.corpus.streams import get_format_suffix
from modeltell.corpus.tables.column_roles import validate_column_overrides
from modeltell.corpus.tables.loader import TABLE_SUFFIXES, read_table_as_dataframe
from modeltell.corpus.text_encoding import DEFAULT_ENCODING, use_encoding
from modeltell.errors import ModeltellError
from modeltell.generation.jobs import GenerationJob
from modeltell.messages import Message, Parameter

PROBE_PROMPTS_DIRECTORY = Path(__file__).with_name("probes")
DIGEST_LENGTH = 20


@dataclass(frozen=True)
class InputItem:
    """One input of a job.

    Attributes:
        id: The sample ID, or the prompt's line or row number.
        location: The file and position of the input, for error messages.
        image_paths: The images to send: none, one, or two for an edit.
        source: The class label of an input text or image.
        original_image_path: The image from which the input is derived, or the input image itself.
        columns: The other cells of the input's table row.
    """

    id: str
    location: str
    prompt: str | None = None
    text: str | None = None
    image_paths: tuple[Path, ...] = ()
    source: str | None = None
    original_image_path: Path | None = None
    columns: Mapping[str, str | None] = field(default_factory=dict)

    @cached_property
    def content_key(self) -> str:
        """A hash of the content, which is stable when inputs are added, moved or renamed."""
        try:
            image_hashes = [compute_content_hash(path).hex() for path in self.image_paths]
        except ModeltellError as error:
            raise _build_input_error(self.location, str(error), "correct its path") from error
        cells = [self.columns.get(name) for name in ("parent", "title", "example")]
        return compute_digest(self.prompt, self.text, image_hashes, self.source, cells)


def compute_digest(*parts: object) -> str:
    """Return a truncated SHA-256 of `parts` as JSON. Stored call IDs depend on this encoding."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def read_input_items(
    path: Path | None, job: GenerationJob, columns: ColumnOverrides = None
) -> list[InputItem]:
    """Read the inputs of `job` from `path`, or the built-in probe prompts if `path` is None."""
    if job.input_kind == "prompt":
        prompts_path = path or PROBE_PROMPTS_DIRECTORY / f"{job.output_kind}.txt"
        with use_encoding(None if path else DEFAULT_ENCODING):
            return _read_prompts(prompts_path, validate_column_overrides(columns))
    if path is None:
        raise ModeltellError(
            f"this job takes {job.input_kind}s, not probe prompts",
            hint="pass a directory or table of them",
        )
    return _read_samples(
        path, job.input_kind, columns, allow_second_image=job.output_kind == "image"
    )


def read_document_text(path: Path) -> str:
    """Read a document's text, and include `path` in any error message."""
    try:
        return read_document(path)
    except ModeltellError as error:
        raise error.add_prefix(f"{path}: ") from error


def get_relative_sample_id(sample: Sample, corpus_path: Path) -> str:
    """Return a sample ID that does not depend on the working directory."""
    sample_path = Path(sample.id)
    if sample_path == corpus_path:
        return sample_path.name
    if corpus_path.is_dir() and sample_path.is_relative_to(corpus_path) and sample_path.is_file():
        return sample_path.relative_to(corpus_path).as_posix()
    return sample.id


def _read_prompts(path: Path, column_overrides: Mapping[str, str]) -> list[InputItem]:
    if path.is_dir():
        raise ModeltellError(
            f"{path}: is a directory", hint=("pass a file of prompts, or set ", Parameter("job"))
        )
    if get_format_suffix(path) in TABLE_SUFFIXES or str(path) == "-":
        items = _read_prompt_table(path, column_overrides)
    else:
        items = _read_prompt_lines(path)
    if not items:
        raise ModeltellError(f"{path}: contains no prompts", hint="write one on each line")
    return items


def _read_prompt_table(path: Path, column_overrides: Mapping[str, str]) -> list[InputItem]:
    table = read_table_as_dataframe(path, column_overrides.values())
    prompt_column = column_overrides.get("prompt") or "prompt"
    id_column = column_overrides.get("id", "id")
    required_columns = [prompt_column, id_column] if column_overrides.get("id") else [prompt_column]
    for column in required_columns:
        if column not in table.columns:
            raise ModeltellError(
                f"{path}: no column named {column} among {', '.join(table.columns)}",
                hint=("select the prompts with ", Parameter("columns", "NAME", key="prompt")),
            )
    items = []
    for row_number, row in enumerate(table.iter_rows(named=True), 1):
        location = f"{path}: row {row_number}"
        prompt = row.pop(prompt_column) or ""
        if not prompt.strip():
            raise _build_input_error(location, "the prompt is empty", "fill it or remove the row")
        item_id = row.pop(id_column, None) or str(row_number)
        items.append(InputItem(id=item_id, location=location, prompt=prompt, columns=row))
    return items


def _read_prompt_lines(path: Path) -> list[InputItem]:
    lines = read_document_text(path).replace("\r\n", "\n").split("\n")
    return [
        InputItem(id=str(line_number), location=f"{path}: line {line_number}", prompt=line.strip())
        for line_number, line in enumerate(lines, 1)
        if line.strip()
    ]


def _read_samples(
    path: Path, kind: SampleKind, columns: ColumnOverrides, allow_second_image: bool
) -> list[InputItem]:
    base_directory = path if path.is_dir() else path.parent
    items = []
    for sample in read_corpus(path, kind, labelled=False, columns=columns):
        sample_id = get_relative_sample_id(sample, path)
        location = f"{path}: sample {sample_id}"
        if sample.problem or (kind == "text" and not sample.text.strip()):
            raise _build_input_error(location, sample.problem or "no text", "fix or remove it")
        original_cell = sample.columns.get("original")
        original_path = base_directory / original_cell if original_cell else None
        image_paths = []
        if kind == "image":
            if not isinstance(sample.content, Path):
                raise _build_input_error(
                    location, "is not a file", "save the images and list their paths"
                )
            image_paths.append(sample.content)
            if allow_second_image and (second_cell := sample.columns.get("path2")):
                image_paths.append(base_directory / second_cell)
            original_path = original_path or sample.content
        items.append(
            InputItem(
                id=sample_id,
                location=location,
                prompt=sample.prompt,
                text=sample.text if kind == "text" else None,
                image_paths=tuple(image_paths),
                source=sample.source,
                original_image_path=original_path,
                columns=sample.columns,
            )
        )
    return items


def _build_input_error(location: str, cause: str, hint: str) -> ModeltellError:
    """Build an error about one input. If `cause` is a `Message` with a hint, both hints appear."""
    message = Message(cause).add_prefix(f"{location}: ")
    return ModeltellError(message, hint=(*message.hint, "; ", hint) if message.hint else hint)
