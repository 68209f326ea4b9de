"""The dataset of a transfer study: corpora of captions and images on one split by original."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from modeltell.corpus.sample import Corpus, Sample
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.model_selection.folds import find_connected_components
from modeltell.model_selection.near_duplicates import find_near_duplicates
from modeltell.studies.train_test_split import SplitPlan, plan_splits
from modeltell.studies.transfer.cross_validation import FoldTestGroups, get_fold_test_groups
from modeltell.studies.transfer.samples import (
    TransferSample,
    get_transfer_samples,
    select_readable_samples,
)
from modeltell.studies.transfer.table_reader import CaptionRow, CaptionTable, read_caption_table

MIN_ORIGINAL_COUNT = 10
NO_ORIGINALS_NOTE = (
    "The table does not identify the originals, so captions of one image may be on both sides of "
    "the split. Add an 'original' column."
)


@dataclass(frozen=True)
class CaptionImagePairs:
    """Distinct captions and the images generated from them, all as `TransferSample` objects."""

    captions: Corpus
    images_by_generator: dict[str, Corpus]


@dataclass(frozen=True)
class TransferDataset:
    """The inputs of a transfer study, on shared folds.

    Attributes:
        caption_pairs: The full captions and their images.
        keyword_pairs: The keyword prompts and their images, if there are any.
        originals: The captioned images that are readable files.
        folds: The split groups that each fold tests on.
        split_description: How the data were split, such as "5 folds by original".
        notes: Remarks for the report.
        skipped_samples: The reason for each unusable sample, by sample ID.
    """

    caption_pairs: CaptionImagePairs
    keyword_pairs: CaptionImagePairs | None
    originals: Corpus
    folds: FoldTestGroups
    split_description: str
    notes: list[str]
    skipped_samples: dict[str, str]


def load_transfer_dataset(
    corpus: Any,
    test: Any,
    keywords: Any,
    columns: Mapping[str, str] | None,
    sources: Sequence[str],
    folds: int | None,
) -> TransferDataset:
    """Read the tables and split them by original. The arguments are those of `transfer`.

    Raises:
        ModeltellError: If a table is unusable, or has too few sources or originals.
    """
    main_table = read_caption_table(corpus, columns)
    test_table = None if test is None else read_caption_table(test, columns)
    keyword_table = None if keywords is None else read_caption_table(keywords, columns)
    extra_tables = [table for table in (test_table, keyword_table) if table is not None]
    skipped_samples: dict[str, str] = {}
    for table in (main_table, *extra_tables):
        skipped_samples |= table.skipped_samples

    selected_sources = _resolve_sources(main_table, extra_tables, sources)
    main_rows = _select_rows(main_table, selected_sources)
    test_rows = _select_rows(test_table, selected_sources)
    keyword_rows = [
        replace(row, is_keyword_prompt=True)
        for row in _select_rows(keyword_table, selected_sources)
    ]
    group_by_original, originals, skipped_originals = _group_originals(
        [*main_rows, *test_rows, *keyword_rows]
    )
    skipped_samples |= skipped_originals

    test_groups = {group_by_original[row.original_id] for row in test_rows}
    train_rows = [row for row in main_rows if group_by_original[row.original_id] not in test_groups]
    rows = [*train_rows, *test_rows, *keyword_rows]

    caption_pairs, skipped_pairs = _build_pairs(
        [row for row in rows if not row.is_keyword_prompt], group_by_original, main_table.name
    )
    skipped_samples |= skipped_pairs
    captions = caption_pairs.captions
    _check_caption_counts(captions, main_table.split_unit)
    plan = _plan_caption_splits(captions, test_table, test_groups, folds)

    keyword_pairs = None
    if keyword_prompt_rows := [row for row in rows if row.is_keyword_prompt]:
        keyword_pairs, skipped_pairs = _build_pairs(
            keyword_prompt_rows, group_by_original, (keyword_table or main_table).name
        )
        skipped_samples |= skipped_pairs

    captioned_groups = {caption.prompt for caption in captions}
    return TransferDataset(
        caption_pairs=caption_pairs,
        keyword_pairs=keyword_pairs,
        originals=originals.filter_by_mask(image.prompt in captioned_groups for image in originals),
        folds=get_fold_test_groups(plan),
        split_description=plan.description.replace("by prompt", f"by {main_table.split_unit}"),
        notes=_build_split_notes(main_table.split_unit, len(main_rows) - len(train_rows)),
        skipped_samples=skipped_samples,
    )


def _resolve_sources(
    main_table: CaptionTable, extra_tables: list[CaptionTable], requested_sources: Sequence[str]
) -> set[str]:
    """Return the sources to study, all of which must occur in the main table."""
    known_sources = {row.source for row in main_table.rows}
    if missing_sources := set(requested_sources) - known_sources:
        raise ModeltellError(
            f"{main_table.name}: no source '{min(missing_sources)}'",
            hint=f"choose from {', '.join(sorted(known_sources))}",
        )
    if requested_sources:
        return set(requested_sources)
    for table in extra_tables:
        if unknown_sources := {row.source for row in table.rows} - known_sources:
            raise ModeltellError(
                f"{table.name}: source '{min(unknown_sources)}' is not in {main_table.name}",
                hint=("select the shared sources with ", Parameter("sources")),
            )
    return known_sources


def _select_rows(table: CaptionTable | None, sources: set[str]) -> list[CaptionRow]:
    return [] if table is None else [row for row in table.rows if row.source in sources]


def _group_originals(rows: list[CaptionRow]) -> tuple[dict[str, str], Corpus, dict[str, str]]:
    """Merge originals that share a group key or are near-duplicates into split groups.

    Returns:
        The split group by original ID, the originals that are readable files, and the reason for
        each unreadable one.
    """
    edges = [(row.original_id, key) for row in rows for key in row.group_keys]
    paths = {row.original_id: row.original_path for row in rows if row.original_path}
    originals = Corpus("image", tuple(Sample(name, path) for name, path in paths.items()))
    skipped_samples = {}
    if paths:
        cluster_ids, errors = find_near_duplicates(originals)
        for original_id, cluster_id, error in zip(paths, cluster_ids, errors, strict=True):
            if error:
                skipped_samples[original_id] = error
            else:
                # The null character keeps this node distinct from any path.
                edges.append((original_id, f"\0cluster {cluster_id}"))
    components = _label_connected_components(edges)
    group_by_original = {row.original_id: str(components[row.original_id]) for row in rows}
    readable_originals = originals.with_samples(
        replace(original, prompt=group_by_original[original.id])
        for original in originals
        if original.id not in skipped_samples
    )
    return group_by_original, readable_originals, skipped_samples


def _label_connected_components(edges: list[tuple[str, str]]) -> dict[str, int]:
    """Return the connected component of each node of an undirected graph."""
    nodes = dict.fromkeys(node for edge in edges for node in edge)
    node_indices = {node: index for index, node in enumerate(nodes)}
    components = find_connected_components(
        len(nodes),
        [node_indices[start] for start, _ in edges],
        [node_indices[end] for _, end in edges],
    )
    return dict(zip(nodes, components.tolist(), strict=True))


def _build_pairs(
    rows: list[CaptionRow], group_by_original: dict[str, str], name: str
) -> tuple[CaptionImagePairs, dict[str, str]]:
    """Return the readable captions and images of `rows`, and the reason for each other one."""
    distinct_captions, caption_indices = _deduplicate_captions(rows, group_by_original)
    captions, skipped_samples = select_readable_samples(
        Corpus("text", tuple(distinct_captions), name)
    )
    caption_by_index = {
        caption.caption_index: caption for caption in get_transfer_samples(captions)
    }
    samples_by_generator: dict[str, list[Sample]] = {}
    for row, caption_index in zip(rows, caption_indices, strict=True):
        if caption_index in caption_by_index and row.image is not None:
            image = replace(caption_by_index[caption_index], id=row.id, content=row.image)
            samples_by_generator.setdefault(row.generator, []).append(image)
    images_by_generator = {}
    for generator, samples in sorted(samples_by_generator.items()):
        images_by_generator[generator], skipped_images = select_readable_samples(
            Corpus("image", tuple(samples), f"{name}, {generator}")
        )
        skipped_samples |= skipped_images
    pairs = CaptionImagePairs(captions=captions, images_by_generator=images_by_generator)
    return pairs, skipped_samples


def _deduplicate_captions(
    rows: list[CaptionRow], group_by_original: dict[str, str]
) -> tuple[list[TransferSample], list[int]]:
    """Return each caption once, however often it was rendered, and each row's caption index."""
    captions: dict[tuple[str, ...], TransferSample] = {}
    caption_counts: Counter[tuple[str, ...]] = Counter()
    caption_indices = []
    for row in rows:
        request_key = (row.original_id, row.detail_level, row.source)
        caption_key = (*request_key, row.caption)
        if caption_key not in captions:
            caption_counts[request_key] += 1
            captions[caption_key] = TransferSample(
                id=row.id,
                content=row.caption,
                source=row.source,
                prompt=group_by_original[row.original_id],
                original_id=row.original_id,
                caption_index=len(captions),
                caption_set=(row.original_id, row.detail_level, caption_counts[request_key]),
            )
        caption_indices.append(captions[caption_key].caption_index)
    return list(captions.values()), caption_indices


def _check_caption_counts(captions: Corpus, split_unit: str) -> None:
    if len(captions.source_counts) < 2:
        raise ModeltellError(
            f"{captions.name}: needs usable, full captions from two sources or more"
        )
    group_count = len({caption.prompt for caption in captions})
    if group_count < MIN_ORIGINAL_COUNT:
        raise ModeltellError(
            f"{captions.name}: the captions cover {group_count} distinct {split_unit}s, and at "
            f"least {MIN_ORIGINAL_COUNT} are required",
            hint=(
                "add more, or name the column of originals with ",
                Parameter("columns", "NAME", key="original"),
            ),
        )


def _plan_caption_splits(
    captions: Corpus, test_table: CaptionTable | None, test_groups: set[str], fold_count: int | None
) -> SplitPlan:
    if test_table is None:
        return plan_splits(captions, None, "prompt", fold_count)
    is_test = np.array([caption.prompt in test_groups for caption in captions])
    test_captions = replace(captions.filter_by_mask(is_test), name=test_table.name)
    return plan_splits(captions.filter_by_mask(~is_test), test_captions, "prompt", fold_count)


def _build_split_notes(split_unit: str, excluded_row_count: int) -> list[str]:
    notes = []
    if excluded_row_count:
        notes.append(
            f"Rows excluded for sharing their {split_unit} with the test set: "
            f"{excluded_row_count:,}."
        )
    if split_unit == "caption":
        notes.append(NO_ORIGINALS_NOTE)
    return notes
