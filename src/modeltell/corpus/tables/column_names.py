"""The column names that common datasets and APIs use for each role."""

CONVERSATION_COLUMNS = ("messages", "conversation", "conversations")
CHAT_COLUMNS = ("choices", *CONVERSATION_COLUMNS)
PROMPT_ID_COLUMNS = ("prompt_id", "question_id", "uid")

# Each role has groups of names in descending priority. Two columns of one group are ambiguous.
COLUMN_NAMES_BY_ROLE: dict[str, tuple[tuple[str, ...], ...]] = {
    "text": (
        ("text",),
        ("output", "generation", "response", "completion", "answer", "reply", "generated_text"),
        ("choices",),
        CONVERSATION_COLUMNS,
        ("content", "review", "caption", "result"),
    ),
    "path": (
        ("path",),
        ("image", "img", "image_path", "file_name", "filename", "file", "file_path", "filepath"),
    ),
    "source": (("source", "model"), ("generator", "model_id", "model_name"), ("label",)),
    "prompt": (
        ("prompt",),
        ("instruction",),
        ("question",),
        *((name,) for name in PROMPT_ID_COLUMNS),
    ),
    # In batch output, `id` is the server's and `custom_id` is the one that the user chose.
    "id": (("custom_id",), ("id",)),
    "parent": (("parent",), ("source_id",)),
    "mask": (("mask",), ("mask_path",), ("mask_image",), ("mask_img",)),
}

# A row of an arena's battle log has two samples, in columns such as `text_a` and `text_b`.
BATTLE_SIDES = ("a", "b")
PER_SIDE_ROLES = ("text", "path", "source")
ALL_ROLES = (
    *COLUMN_NAMES_BY_ROLE,
    *(f"{role}_{side}" for role in PER_SIDE_ROLES for side in BATTLE_SIDES),
)

_BASE_COLUMN_NAMES = {
    name for groups in COLUMN_NAMES_BY_ROLE.values() for group in groups for name in group
}
KNOWN_COLUMN_NAMES = {
    "winner",
    *_BASE_COLUMN_NAMES,
    *(f"{name}_{side}" for name in _BASE_COLUMN_NAMES for side in BATTLE_SIDES),
}


def add_side_suffix(name: str, side: str) -> str:
    """Return a column or role name for one side of a battle, or `name` if `side` is empty."""
    return f"{name}_{side}" if side else name
