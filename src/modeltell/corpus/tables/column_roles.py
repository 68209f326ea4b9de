"""Assignment of a table's columns to roles such as `text`, `path`, `source` and `prompt`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from modeltell.corpus.images import IMAGE_SUFFIXES
from modeltell.corpus.sample import ImageInput, SampleKind
from modeltell.corpus.sample_ids import TableIdRegistry
from modeltell.corpus.tables.chat_parser import extract_first_prompt, parse_json_cell
from modeltell.corpus.tables.column_names import (
    ALL_ROLES,
    BATTLE_SIDES,
    COLUMN_NAMES_BY_ROLE,
    CONVERSATION_COLUMNS,
    PROMPT_ID_COLUMNS,
    add_side_suffix,
)
from modeltell.corpus.tables.table import InputTable, is_blank
from modeltell.corpus.text_normalization import normalize_column_name
from modeltell.errors import ModeltellError
from modeltell.messages import MessageParts, Parameter

CONTENT_ROLES = ("text", "path")
CAPTION_COLUMNS = ("text", "caption")
MAX_LISTED_COLUMNS = 20
MAX_LISTED_NAME_LENGTH = 30


class NoSamplesError(ModeltellError):
    """A table has no column of texts or images."""


@dataclass(frozen=True)
class ReadOptions:
    """The settings with which inputs are read.

    Attributes:
        kind: The kind of samples to read, or None to infer it.
        requires_source: Whether the samples must have a source.
        column_overrides: Normalized column names by role. An empty name leaves a role unassigned.
        allows_mixed_kinds: Whether a directory gives both its texts and its images.
        is_streaming: Whether tables are read in chunks, for a caller that retains no samples.
        on_sample_count: Called with the approximate number of samples in each table or directory.
        resolve_path: Maps a table's path cell to a sample's content. If it returns None, the cell
            is a local path relative to the table.
        id_registry: Keeps the IDs of different tables distinct. Without it, they may repeat.
    """

    kind: SampleKind | None
    requires_source: bool
    column_overrides: Mapping[str, str]
    allows_mixed_kinds: bool = False
    is_streaming: bool = False
    on_sample_count: Callable[[int], None] = lambda _: None
    resolve_path: Callable[[str], ImageInput | None] = lambda _: None
    id_registry: TableIdRegistry | None = None


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that give one sample in each row. A battle log has one instance per side.

    Attributes:
        content_column: The column with the sample's content.
        is_text: Whether that column contains texts, as opposed to file paths or embedded images.
        source_column: The column with the sample's source, if there is one.
        side: `a` or `b` in a battle log, and empty otherwise.
    """

    content_column: str
    is_text: bool
    source_column: str | None
    side: str = ""


def validate_column_overrides(columns: Mapping[str, str] | None) -> dict[str, str]:
    """Normalize a mapping from roles to column names. Raise `ModeltellError` on an unknown role."""
    overrides = {
        normalize_column_name(role): normalize_column_name(name)
        for role, name in (columns or {}).items()
    }
    for role in overrides:
        if role not in ALL_ROLES:
            raise ModeltellError(
                f"no column role '{role}'", hint=f"choose from {', '.join(ALL_ROLES)}"
            )
    return overrides


def infer_column_roles(
    table: InputTable, options: ReadOptions, preferred_kind: SampleKind | None = None
) -> list[ColumnRoles]:
    """Find the content and source columns of a table.

    Args:
        table: The table, or the rows that `scan_table` selected from it.
        options: The requested kind and the column overrides.
        preferred_kind: The kind that the table's file name implies. It decides between a text
            column and an image column.

    Returns:
        One `ColumnRoles`, or one for each side of a battle log.

    Raises:
        NoSamplesError: If the table has no content column of the requested kind.
        ModeltellError: If a role is ambiguous, or an override names a missing column.
    """
    if roles := _infer_side_roles(table, options, preferred_kind, side=""):
        return [roles]
    side_roles = [_infer_side_roles(table, options, preferred_kind, side) for side in BATTLE_SIDES]
    if all(side_roles):
        return [roles for roles in side_roles if roles]
    content_description = f"{options.kind}s" if options.kind else "texts or images"
    role = "path" if options.kind == "image" else "text"
    raise NoSamplesError(
        f"no column of {content_description} among {_format_column_names(table)}",
        hint=("name it with ", Parameter("columns", "NAME", key=role)),
    )


def find_column(table: InputTable, options: ReadOptions, role: str, side: str = "") -> str | None:
    """Return the column that an override names for a role, or else the highest-priority one.

    Raises:
        ModeltellError: If two different columns have that priority, or the named one is missing.
    """
    candidates = _find_candidate_columns(table, options, role, side)
    if len(candidates) > 1:
        first, second = candidates[:2]
        side_role = add_side_suffix(role, side)
        raise ModeltellError(
            f"the {role} could be in '{first}' or '{second}'",
            hint=_make_choice_hint((side_role, first), (side_role, second)),
        )
    return candidates[0] if candidates else None


def find_prompt_column(table: InputTable, options: ReadOptions, roles: ColumnRoles) -> str | None:
    """Return the column from which the prompts of the samples in `roles` are read.

    The priority is an override, a prompt column, a conversation with a user turn (for texts) or a
    caption (for images), and last a column of prompt IDs.
    """
    column = find_column(table, options, "prompt")
    if "prompt" in options.column_overrides or column not in (None, *PROMPT_ID_COLUMNS):
        return column
    if roles.is_text:
        return _find_conversation_column(table, roles.side) or column
    return _find_caption_column(table) or column


def find_alternative_text_column(
    table: InputTable,
    options: ReadOptions,
    roles: ColumnRoles,
    assigned_columns: Collection[str | None],
) -> str | None:
    """Return another column that may hold the texts, if the choice in `roles` was a guess.

    It is an unassigned column that has a name of the text role, or that starts with a longer text.
    """
    text_column = roles.content_column
    if not roles.is_text or roles.side or text_column == "text":
        return None
    first_text = _get_first_nonblank_cell(table, text_column)
    if "text" in options.column_overrides or not isinstance(first_text, str):
        return None
    for column, cells in table.columns.items():
        if column in assigned_columns or cells == table.columns[text_column]:
            continue
        cell = _get_first_nonblank_cell(table, column)
        has_text_name = any(column in group for group in COLUMN_NAMES_BY_ROLE["text"])
        if isinstance(cell, str) and cell:
            is_longer_text = len(cell) > len(first_text) and " " in cell.strip()
            if has_text_name or is_longer_text:
                return column
    return None


def _find_conversation_column(table: InputTable, side: str) -> str | None:
    """Return the first conversation column in which some row has a user turn."""
    for name in CONVERSATION_COLUMNS:
        column = add_side_suffix(name, side)
        cells = map(parse_json_cell, table.columns.get(column, ()))
        if any(extract_first_prompt(cell) for cell in cells if isinstance(cell, list)):
            return column
    return None


def _find_caption_column(table: InputTable) -> str | None:
    """Return the first caption column in which some row has a single caption."""
    for column in CAPTION_COLUMNS:
        cells = table.columns.get(column, ())
        if any(extract_first_prompt(cell) for cell in cells if not isinstance(cell, list)):
            return column
    return None


def _find_candidate_columns(
    table: InputTable, options: ReadOptions, role: str, side: str
) -> list[str]:
    """Return the columns that could have a role. More than one means that it is ambiguous."""
    override = options.column_overrides.get(add_side_suffix(role, side))
    if override is None:
        return _match_known_names(table, role, side, options.column_overrides.values())
    if override in table.columns:
        return [override]
    is_required = role != "source" or options.requires_source
    if override and is_required:
        raise ModeltellError(f"no column '{override}' among {_format_column_names(table)}")
    return []


def _match_known_names(
    table: InputTable, role: str, side: str, assigned_columns: Collection[str]
) -> list[str]:
    """Return the distinct non-blank columns in the role's highest-priority group that has any.

    If every column with one of the role's names is blank, return the first of them.
    """
    available_columns = table.columns.keys() - set(assigned_columns)
    # In a record of OpenAI's Responses API, `text` contains settings and `output` the reply.
    if {"text", "output"} <= table.columns.keys() and isinstance(
        _get_first_nonblank_cell(table, "text"), dict
    ):
        available_columns.discard("text")

    blank_columns = []
    for group in COLUMN_NAMES_BY_ROLE[role]:
        names = [add_side_suffix(name, side) for name in group]
        columns = [name for name in names if name in available_columns]
        nonblank_columns = [name for name in columns if not _is_blank_column(table, name)]
        if nonblank_columns:
            first, *others = nonblank_columns
            return [first, *(key for key in others if table.columns[key] != table.columns[first])]
        blank_columns += columns
    return blank_columns[:1]


def _infer_side_roles(
    table: InputTable, options: ReadOptions, preferred_kind: SampleKind | None, side: str
) -> ColumnRoles | None:
    """Return the roles of one side, or of the whole row if `side` is empty, if it has content."""
    overrides = options.column_overrides
    overridden_roles = [
        role for role in CONTENT_ROLES if overrides.get(add_side_suffix(role, side))
    ]
    has_battle_overrides = "text_a" in overrides or "path_a" in overrides
    if has_battle_overrides and not side and not overridden_roles:
        return None

    content_role = _choose_content_role(table, options, preferred_kind, side, overridden_roles)
    content_column = find_column(table, options, content_role, side)
    if content_column is None:
        return None
    if content_role == "path" and options.kind == "text" and not overridden_roles:
        # Only paths to documents can give texts.
        path_columns = _find_candidate_columns(table, options, "path", side)
        if _find_image_column(table, path_columns):
            return None

    if options.requires_source and not preferred_kind:
        source_column = find_column(table, options, "source", side)
    else:
        # Ambiguity is not an error if sources are optional or the table has a standard layout.
        source_column = next(iter(_find_candidate_columns(table, options, "source", side)), None)
    return ColumnRoles(
        content_column=content_column,
        is_text=content_role == "text",
        source_column=source_column,
        side=side,
    )


def _choose_content_role(
    table: InputTable,
    options: ReadOptions,
    preferred_kind: SampleKind | None,
    side: str,
    overridden_roles: Sequence[str],
) -> str:
    """Return whether the content is in the `text` column or in the `path` column.

    Raises:
        ModeltellError: If the table has both texts and images, and nothing decides between them.
    """
    text_columns = _find_candidate_columns(table, options, "text", side)
    path_columns = _find_candidate_columns(table, options, "path", side)
    if options.kind == "image" or not text_columns:
        return "path"
    if len(overridden_roles) == 1:
        return overridden_roles[0]

    text_column = text_columns[0]
    image_column = _find_image_column(table, path_columns)
    if path_columns and _is_blank_column(table, text_column):
        return "text" if image_column and options.kind == "text" else "path"
    if options.kind == "text" or image_column is None:
        return "text"
    if preferred_kind:
        return "text" if preferred_kind == "text" else "path"
    has_embedded_images = not isinstance(_get_first_nonblank_cell(table, image_column), str)
    if has_embedded_images and text_column in CAPTION_COLUMNS:
        return "path"
    raise ModeltellError(
        "contains both texts and images",
        hint=_make_choice_hint(
            (add_side_suffix("text", side), text_column),
            (add_side_suffix("path", side), image_column),
        ),
    )


def _find_image_column(table: InputTable, path_columns: Sequence[str]) -> str | None:
    """Return the first column that starts with an embedded image or the path of an image."""
    for column in path_columns:
        cell = _get_first_nonblank_cell(table, column)
        if not isinstance(cell, str) or cell.strip().lower().endswith(tuple(IMAGE_SUFFIXES)):
            return column
    return None


def _get_first_nonblank_cell(table: InputTable, column: str) -> object:
    return next((cell for cell in table.columns[column] if not is_blank(cell)), "")


def _is_blank_column(table: InputTable, column: str) -> bool:
    return all(map(is_blank, table.columns[column]))


def _make_choice_hint(first: tuple[str, str], second: tuple[str, str]) -> MessageParts:
    """Return a hint that offers two `(role, column)` overrides."""
    first_override, second_override = (
        Parameter("columns", column, key=role) for role, column in (first, second)
    )
    return ("choose with ", first_override, " or ", second_override)


def _format_column_names(table: InputTable) -> str:
    names = [name[:MAX_LISTED_NAME_LENGTH] for name in table.columns]
    if len(names) > MAX_LISTED_COLUMNS:
        names = [*names[:MAX_LISTED_COLUMNS], "..."]
    return ", ".join(names)
