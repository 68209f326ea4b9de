"""The output directory of a run: append-only JSONL files, images and a manifest.

The file names and the string keys in this module, such as "seeded", are part of the documented
format and must not change.
"""

import io
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

from filelock import FileLock, Timeout
from PIL import Image

from modeltell.corpus.reasoning import INLINE_REASONING_COLUMN
from modeltell.errors import ModeltellError
from modeltell.generation.call_plan import ModelCall
from modeltell.generation.inputs import compute_digest
from modeltell.messages import Parameter, format_with_flags
from modeltell.providers.base import CallError, Reply
from modeltell.utils.files import atomic_write

MANIFEST_FORMAT_VERSION = 1
CORPUS_FILENAME = "corpus.jsonl"
REJECTED_FILENAME = "rejected.jsonl"
MANIFEST_FILENAME = "run.json"
LOCK_FILENAME = ".lock"
ROW_FILENAMES = (CORPUS_FILENAME, REJECTED_FILENAME)
# A written row survives a killed process, so fsync is needed only against power loss.
FSYNC_INTERVAL_SECONDS = 1
MAX_SLUG_LENGTH = 60
MAX_QUOTED_VALUE_LENGTH = 200


class OutputStore:
    """A resumable store of call results. Replies and failures can be saved from any thread.

    Attributes:
        directory: The output directory.
        call_statuses: The latest status of each call that has been made, by call ID.
    """

    def __init__(self, directory: Path) -> None:
        if directory.exists() and not directory.is_dir():
            raise ModeltellError(f"{directory}: is a file", hint="name a directory for the results")
        self.directory = directory
        self.call_statuses: dict[str, str] = {}
        self._append_lock = threading.Lock()
        self._last_sync_time = monotonic()

    def load_state(
        self, task_config: Mapping[str, Any], model_configs: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Load `call_statuses` from earlier runs, and check that this run is compatible with them.

        Args:
            task_config: The result of `CallPlan.get_task_config`.
            model_configs: The result of `CallPlan.get_model_config` for each source.

        Returns:
            The directory's manifest, updated with these configurations.

        Raises:
            ModeltellError: If samples with different configurations would share a source name.
        """
        manifest = self._read_manifest()
        self.call_statuses = {
            row["id"]: row.get("status", "failed") for row in self.read_rows(REJECTED_FILENAME)
        }
        existing_generators = set()
        for row in self.read_rows(CORPUS_FILENAME):
            self.call_statuses[row["id"]] = "ok"
            existing_generators.add(str(row.get("generator")))
        if existing_generators and (change := _describe_change(manifest["task"], task_config)):
            raise ModeltellError(
                f"{self.directory}: was made with {change}", hint="use another directory"
            )
        for source in sorted(existing_generators & model_configs.keys()):
            stored_config = manifest["models"].get(source, {})
            if change := _describe_change(stored_config, model_configs[source]):
                raise ModeltellError(
                    f"{self.directory}: {source} was run with {change}",
                    hint=(
                        "restore that value, use another directory, or rename the source with ",
                        Parameter("models", "SOURCE=KIND:NAME"),
                    ),
                )
        return {
            "format": MANIFEST_FORMAT_VERSION,
            "task": task_config,
            "models": {**manifest["models"], **model_configs},
        }

    def read_model_configs(self) -> dict[str, Any]:
        """Return the stored configuration of each model that has usable samples, by source."""
        stored_configs = self._read_manifest()["models"]
        generators = {row.get("generator") for row in self.read_rows(CORPUS_FILENAME)}
        return {source: config for source, config in stored_configs.items() if source in generators}

    @contextmanager
    def open_for_writing(
        self, task_config: Mapping[str, Any], model_configs: Mapping[str, Any]
    ) -> Iterator[None]:
        """Lock the directory, load its state, update its manifest and repair partial rows."""
        self._read_manifest()  # Reject an unrelated directory before creating a lock file in it.
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            acquired_lock = FileLock(self.directory / LOCK_FILENAME).acquire(timeout=0)
        except Timeout:
            raise ModeltellError(
                f"{self.directory}: another run is writing here", hint="wait for it to finish"
            ) from None
        with acquired_lock:
            manifest = self.load_state(task_config, model_configs)
            with atomic_write(self.directory / MANIFEST_FILENAME) as file:
                file.write(json.dumps(manifest, indent=2).encode() + b"\n")
            for filename in ROW_FILENAMES:
                _repair_last_line(self.directory / filename)
            yield

    def save_reply(self, call: ModelCall, reply: Reply) -> None:
        """Append a usable reply to the corpus, or an unusable one to the rejected rows."""
        row = call.build_row(self.directory.resolve())
        row |= {"seeded": reply.is_seeded, "served_by": reply.served_by}
        if reply.has_inline_reasoning:
            row[INLINE_REASONING_COLUMN] = True
        if reply.status != "ok":
            self._append_row(REJECTED_FILENAME, row | {"status": reply.status, "reply": reply.text})
        elif call.job.output_kind == "text":
            self._append_row(CORPUS_FILENAME, row | {"text": reply.text})
        else:
            self._append_row(CORPUS_FILENAME, row | {"path": self._save_image(call, reply.image)})

    def save_failure(self, call: ModelCall, error: CallError) -> None:
        """Append a failed call to the rejected rows, with parameters spelled as flags."""
        row = call.build_row(self.directory.resolve())
        row |= {"status": "failed", "reply": format_with_flags(error.message)}
        if error.image_url:
            row["image_url"] = error.image_url
        self._append_row(REJECTED_FILENAME, row)

    def reorder_rows(self, calls: Iterable[ModelCall]) -> None:
        """Rewrite the corpus with the rows of `calls` last, in that order.

        Cross-validation folds depend on the row order, so the order of arrival would give a
        different fit on every run.
        """
        rank_by_id = {call.id: rank for rank, call in enumerate(calls)}
        path = self.directory / CORPUS_FILENAME
        with atomic_write(path) as sorted_file, path.open("rb") as unsorted_file:
            ranked_offsets = []
            offset = 0
            for line in unsorted_file:
                if line.strip():
                    ranked_offsets.append((rank_by_id.get(json.loads(line)["id"], -1), offset))
                offset += len(line)
            for _, offset in sorted(ranked_offsets):
                unsorted_file.seek(offset)
                sorted_file.write(unsorted_file.readline())

    def read_rows(self, filename: str) -> Iterator[dict[str, Any]]:
        """Yield the rows of a JSONL file, if it exists, skipping a partial last line."""
        path = self.directory / filename
        if not path.exists():
            return
        with path.open("rb") as file:
            for line_number, line in enumerate(file, 1):
                row = _try_parse_json(line)
                if isinstance(row, dict) and "id" in row:
                    yield row
                elif line.strip() and line.endswith(b"\n"):
                    raise ModeltellError(
                        f"{path}: line {line_number} is damaged", hint="delete that line"
                    )

    def _save_image(self, call: ModelCall, content: bytes) -> str:
        """Write the image to its model's subdirectory, and return its relative path."""
        with Image.open(io.BytesIO(content)) as image:
            extension = (image.format or "png").lower()
        source = call.model.source
        # The slug is safe as a file name, and the digest separates sources with the same slug.
        slug = re.sub(r"[^a-z0-9]+", "-", source.lower())[:MAX_SLUG_LENGTH].strip("-") or "model"
        subdirectory = Path("images", f"{slug}-{compute_digest(source)[:6]}")
        (self.directory / subdirectory).mkdir(parents=True, exist_ok=True)
        relative_path = subdirectory / f"{call.id}.{extension}"
        with atomic_write(self.directory / relative_path) as file:
            file.write(content)
        return relative_path.as_posix()

    def _append_row(self, filename: str, row: dict[str, Any]) -> None:
        # The JSON is ASCII, so a partial write cannot split a character and break decoding.
        line = json.dumps(row).encode() + b"\n"
        status = "ok" if filename == CORPUS_FILENAME else row["status"]
        with (self.directory / filename).open("ab", buffering=0) as file:
            with self._append_lock:
                _append_or_roll_back(file, line)
                self.call_statuses[row["id"]] = status
                is_sync_due = monotonic() > self._last_sync_time + FSYNC_INTERVAL_SECONDS
                if is_sync_due:
                    self._last_sync_time = monotonic()
            if is_sync_due:
                os.fsync(file.fileno())

    def _read_manifest(self) -> dict[str, Any]:
        """Return the stored task and models, which are empty for a new directory."""
        path = self.directory / MANIFEST_FILENAME
        if not path.exists():
            if any((self.directory / filename).exists() for filename in ROW_FILENAMES):
                raise ModeltellError(
                    f"{self.directory}: contains other data", hint="use another directory"
                )
            return {"task": {}, "models": {}}
        match _try_parse_json(path.read_bytes()):
            case {"format": int(version)} if version > MANIFEST_FORMAT_VERSION:
                raise ModeltellError(
                    f"{path}: has format {version}", hint="upgrade modeltell to add to it"
                )
            case {"format": int(), "task": dict(task_config), "models": dict(model_configs)}:
                return {"task": task_config, "models": model_configs}
        raise ModeltellError(
            f"{path}: is not a manifest of modeltell generate", hint="use another directory"
        )


def _append_or_roll_back(file: io.FileIO, data: bytes) -> None:
    """Append all of `data` to an unbuffered file, or none of it if a write fails."""
    original_size = file.seek(0, os.SEEK_END)
    try:
        while data:
            written_count = file.write(data)
            data = data[written_count:]
    except OSError as error:
        file.truncate(original_size)
        raise OSError(error.errno, error.strerror, file.name) from error


def _repair_last_line(path: Path) -> None:
    """Remove a partial last row that a killed process left, or add a complete row's newline."""
    with path.open("a+b") as file:
        file.seek(0)
        unterminated_line = b"".join(line for line in file if not line.endswith(b"\n"))
        if isinstance(_try_parse_json(unterminated_line), dict):
            file.write(b"\n")
        elif unterminated_line:
            file.truncate(file.tell() - len(unterminated_line))


def _try_parse_json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError:
        return None


def _describe_change(old_config: Mapping[str, Any], new_config: Mapping[str, Any]) -> str | None:
    """Describe the first key whose value differs, or return None if there is none."""
    # The round trip gives both sides JSON types, so that a tuple equals the stored list.
    old_config, new_config = json.loads(json.dumps([old_config, new_config]))
    for key in {**old_config, **new_config}:
        if old_config.get(key) != new_config.get(key):
            old_text = json.dumps(old_config.get(key))[:MAX_QUOTED_VALUE_LENGTH]
            new_text = json.dumps(new_config.get(key))[:MAX_QUOTED_VALUE_LENGTH]
            return f"{key} {old_text}, not {new_text}"
    return None
