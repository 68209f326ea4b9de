"""Reading a transfer table: captions with their sources, originals and generated images."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from modeltell.corpus.loader import read_corpus
from modeltell.corpus.sample import Corpus, ImageInput, Sample
from modeltell.corpus.tables.column_roles import NoSamplesError
from modeltell.corpus.text_normalization import normalize_column_name, normalize_text
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter

SplitUnit = Literal["original", "prompt", "caption"]

DEFAULT_CAPTION_COLUMNS = ("source_caption", "caption", "text", "prompt")
# The roles that this module resolves. `read_corpus` resolves all others.
TRANSFER_COLUMN_ROLES = ("caption", "text", "original", "generator", "detail")
DEFAULT_GENERATOR_NAME = "images"
KEYWORD_REWRITE_NAME = "keywords"


@dataclass(frozen=True)
class CaptionRow:
    """One row of a transfer table.

    Attributes:
        id: The sample ID.
        source: The captioner.
        caption: The caption's text.
        image: The image that was generated from the caption, if the table has images.
        generator: The model that generated `image`.
        original_id: The resolved path of the captioned image, or else any identifier of it.
        original_path: The path of the captioned image, if that file exists.
        group_keys: Rows that share any of these keys stay on one side of the split.
        detail_level: The captioning instruction and the rewrite, as "detail/rewrite".
        is_keyword_prompt: Whether the caption was reduced to keywords.
    """

    id: str
    source: str
    caption: str
    image: ImageInput | None
    generator: str
    original_id: str
    original_path: Path | None
    group_keys: tuple[str, ...]
    detail_level: str
    is_keyword_prompt: bool


@dataclass(frozen=True)
class CaptionTable:
    """The usable rows of a transfer table. `split_unit` is what a split keeps together."""

    name: str
    rows: list[CaptionRow]
    split_unit: SplitUnit
    skipped_samples: dict[str, str]


@dataclass(frozen=True)
class _CaptionColumns:
    """The normalized cells of each column, one per sample. A missing cell is the empty string."""

    captions: list[str]
    generators: list[str]
    originals: list[str]
    parents: list[str]
    details: list[str]
    rewrites: list[str]
    split_unit: SplitUnit


def read_caption_table(data: Any, columns: Mapping[str, str] | None = None) -> CaptionTable:
    """Read a table with one row per generated image, or else one per caption.

    Args:
        data: Anything that `read_corpus` accepts.
        columns: Column names by role, for the roles of `read_corpus` and `TRANSFER_COLUMN_ROLES`.

    Raises:
        ModeltellError: If the captions or originals are missing, or the source or path column
            evidently holds something else.
    """
    corpus_overrides, transfer_overrides = _split_column_overrides(columns or {})
    caption_column = transfer_overrides.get("caption") or transfer_overrides.get("text")
    if caption_column:
        transfer_overrides["caption"] = caption_column
    corpus = _read_images_or_captions(data, corpus_overrides, caption_column)
    skipped_samples = {sample.id: sample.problem for sample in corpus if sample.problem}
    corpus = corpus.filter_by_mask(not sample.problem for sample in corpus)
    caption_columns = _read_caption_columns(corpus, transfer_overrides)
    base_directory = _get_base_directory(data)
    return CaptionTable(
        name=corpus.name,
        rows=[
            _parse_row(corpus, caption_columns, index, base_directory)
            for index in range(len(corpus))
        ],
        split_unit=caption_columns.split_unit,
        skipped_samples=skipped_samples,
    )


def _split_column_overrides(columns: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the overrides for `read_corpus` and those for `TRANSFER_COLUMN_ROLES`."""
    corpus_overrides = {normalize_column_name(role): name for role, name in columns.items()}
    transfer_overrides = {
        role: corpus_overrides.pop(role)
        for role in TRANSFER_COLUMN_ROLES
        if role in corpus_overrides
    }
    return corpus_overrides, transfer_overrides


def _read_images_or_captions(
    data: Any, overrides: dict[str, str], caption_column: str | None
) -> Corpus:
    """Read the table's images if it has any, and otherwise its captions."""
    if caption_column is None:
        try:
            return read_corpus(data, columns=overrides)
        except ModeltellError:  # A table with both texts and images needs an explicit kind.
            return read_corpus(data, "image", columns=overrides)
    try:
        return read_corpus(data, "image", columns=overrides)
    except NoSamplesError:
        return read_corpus(data, "text", columns=overrides | {"text": caption_column})


def _read_caption_columns(corpus: Corpus, overrides: Mapping[str, str]) -> _CaptionColumns:
    has_images = corpus.kind == "image"
    if has_images:
        captions = _read_column(corpus, DEFAULT_CAPTION_COLUMNS, overrides.get("caption"))
    else:
        captions = [sample.text for sample in corpus]
    if not any(captions):
        raise ModeltellError(
            f"{corpus.name}: no captions",
            hint=("name their column with ", Parameter("columns", "NAME", key="caption")),
        )
    generators = _read_column(corpus, ("generator",), overrides.get("generator"))
    originals = _read_column(corpus, ("original",), overrides.get("original"))
    parents = _read_column(corpus, ("parent",))
    split_unit: SplitUnit = "original"
    if has_images:
        _check_sources_are_captioners(corpus, generators)
        _check_images_have_one_source(corpus)
    elif not any(originals) and not any(parents):
        split_unit, originals = _infer_split_unit(corpus)
    return _CaptionColumns(
        captions=captions,
        generators=generators,
        originals=originals,
        parents=parents,
        details=_read_column(corpus, ("detail",), overrides.get("detail")),
        rewrites=_read_column(corpus, ("rewrite",)),
        split_unit=split_unit,
    )


def _read_column(
    corpus: Corpus, default_names: tuple[str, ...], override: str | None = None
) -> list[str]:
    """Return the cells of the column `override`, or else of the first non-empty default column."""
    if override is None:
        available_names = {*corpus.samples[0].columns, "prompt"}
        names = [name for name in default_names if name in available_names]
    else:
        names = [override]
    for name in names:
        try:
            cells = [normalize_text(sample.get_column_value(name) or "") for sample in corpus]
        except ModeltellError as error:
            raise error.add_prefix(f"{corpus.name}: ") from error
        if any(cells):
            return cells
    return [""] * len(corpus)


def _infer_split_unit(corpus: Corpus) -> tuple[SplitUnit, list[str]]:
    """For captions without originals, return the split unit and the cells that identify it."""
    prompts = _read_column(corpus, ("prompt",))
    if len(set(prompts)) == 1:  # A single instruction for all captions does not group them.
        return "caption", [""] * len(corpus)
    return "prompt", prompts


def _get_base_directory(data: Any) -> Path:
    """Return the directory that the paths of originals are relative to."""
    path = Path(data) if isinstance(data, str | os.PathLike) else Path()
    return path if path.is_dir() else path.parent


def _parse_row(
    corpus: Corpus, columns: _CaptionColumns, index: int, base_directory: Path
) -> CaptionRow:
    sample, rewrite = corpus.samples[index], columns.rewrites[index]
    original, parent = columns.originals[index], columns.parents[index]
    has_originals = columns.split_unit == "original"
    if has_originals and not original and not parent:
        raise ModeltellError(
            f"{corpus.name}: sample {sample.id} has no original",
            hint=(
                "fill an 'original' column with the captioned image's path or name, or use ",
                Parameter("columns", "NAME", key="original"),
            ),
        )
    resolved_path = os.path.realpath(base_directory / original.replace("\0", ""))
    # `Path.is_file` raises an error if the name is too long, as an identifier may be.
    if has_originals and original and os.path.isfile(resolved_path):  # noqa: PTH113
        original_id, original_path = resolved_path, Path(resolved_path)
    else:
        original_id, original_path = original or parent or f"{corpus.name}: {index}", None
    group_keys = [original_id]
    if original:
        group_keys.append(resolved_path)
    if parent:
        group_keys.append(f"{corpus.name}: parent {parent}")
    return CaptionRow(
        id=sample.id,
        source=sample.source or "",
        caption=columns.captions[index],
        image=sample.image if corpus.kind == "image" else None,
        generator=columns.generators[index] or DEFAULT_GENERATOR_NAME,
        original_id=original_id,
        original_path=original_path,
        group_keys=tuple(group_keys),
        detail_level=f"{columns.details[index]}/{rewrite}",
        is_keyword_prompt=rewrite == KEYWORD_REWRITE_NAME,
    )


def _check_sources_are_captioners(images: Corpus, generators: list[str]) -> None:
    if [image.source for image in images] == generators:
        raise ModeltellError(
            f"{images.name}: its sources are the generators of the images",
            hint=(
                "name the column of captioners with ",
                Parameter("columns", "NAME", key="source"),
            ),
        )


def _check_images_have_one_source(images: Corpus) -> None:
    """Refuse a table whose path column holds the originals, which all captioners share."""
    first_sample_by_path: dict[Path, Sample] = {}
    for sample in images:
        if not isinstance(sample.content, Path):
            continue
        first_sample = first_sample_by_path.setdefault(sample.content, sample)
        if first_sample.source != sample.source:
            raise ModeltellError(
                f"{images.name}: {sample.content} is the image of both {first_sample.source} "
                f"and {sample.source}",
                hint=(
                    "if that column holds the originals, pass ",
                    Parameter("columns", "NAME", key="original"),
                    " and ",
                    Parameter("columns", "", key="path"),
                ),
            )
