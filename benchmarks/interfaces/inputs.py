"""Inputs of the benchmark cases, each created on first use."""

import multiprocessing
import os
import socket
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

import modeltell
from benchmarks.arena_audit import make_synthetic_arena
from benchmarks.corpora import get_image_paths, get_split_path
from benchmarks.generate import MOCK_MODEL, format_prompts, get_base_url, run_mock_endpoint
from modeltell.corpus.limits import MAX_TEXT_CHARACTERS
from tests.helpers.transfer_datasets import write_transfer_dataset

LARGE_TEXT_COUNT = 50_000
TINY_FILE_COUNT = 10_000
SOURCE_COUNT = 200
CALL_COUNT = 160


def read_texts(table_path: Path) -> list[str]:
    """Return the `text` column of a Parquet file."""
    return pl.read_parquet(table_path)["text"].to_list()


class Inputs:
    """Real corpora and derived inputs. Servers are stopped when `exit_stack` closes."""

    def __init__(self, data_directory: Path, temp_directory: Path, exit_stack: ExitStack) -> None:
        self.temp_directory = temp_directory
        self.exit_stack = exit_stack
        self.small_text_table = get_split_path(data_directory, "reviews", "test")  # 366 rows
        self.train_text_table = get_split_path(data_directory, "domains", "train")  # 11,913
        self.test_text_table = get_split_path(data_directory, "domains", "test")  # 4,108
        self.story_table = get_split_path(data_directory, "stories", "test")  # 700
        self.train_image_table = get_split_path(data_directory, "seeds", "train")  # 675
        self.test_image_table = get_split_path(data_directory, "seeds", "test")  # 336
        self.train_caption_table = get_split_path(data_directory, "captions", "train")  # 1,520
        self.test_caption_table = get_split_path(data_directory, "captions", "test")  # 476
        self.small_vote_log = data_directory / "votes" / "llmfao.csv"  # 8,931 votes
        self.aggregated_vote_log = data_directory / "votes" / "arena-1.7m-counts.csv"

    def make_directory(self) -> Path:
        """Create an empty temporary directory."""
        return Path(tempfile.mkdtemp(dir=self.temp_directory))

    def write_prompts(self, count: int) -> Path:
        """Write a file of `count` prompts."""
        return self._write_text(format_prompts(count))

    def _write_table(self, table: pl.DataFrame) -> Path:
        path = self.make_directory() / "table.parquet"
        table.write_parquet(path)
        return path

    def _write_text(self, text: str) -> Path:
        path = self.make_directory() / "text.txt"
        path.write_text(text, encoding="utf-8")
        return path

    def get_attributor_path(self, corpus_path: Path) -> Path:
        """Return where the attributor fitted on `corpus_path` is saved."""
        return self.temp_directory / f"{corpus_path.parent.name}-{corpus_path.stem}.tell"

    def ensure_attributor(self, corpus_path: Path) -> Path:
        """Return the attributor's file, fitting it unless a `fit` case has already written it."""
        path = self.get_attributor_path(corpus_path)
        if not path.exists():
            modeltell.fit(corpus_path).save(path)
        return path

    @property
    def text_attributor(self) -> Path:
        return self.ensure_attributor(self.train_text_table)

    @property
    def image_attributor(self) -> Path:
        return self.ensure_attributor(self.train_image_table)

    @property
    def many_source_attributor(self) -> Path:
        return self.ensure_attributor(self.many_source_table)

    @cached_property
    def test_texts(self) -> list[str]:
        return read_texts(self.test_text_table)

    @cached_property
    def test_image_paths(self) -> list[Path]:
        return get_image_paths(modeltell.read_corpus(self.test_image_table))

    @cached_property
    def single_text_file(self) -> Path:
        return self._write_text(self.test_texts[0])

    @cached_property
    def max_length_text(self) -> str:
        """Stories concatenated to the maximum text length."""
        text = "\n\n".join(read_texts(self.story_table))
        return (text * (MAX_TEXT_CHARACTERS // len(text) + 1))[:MAX_TEXT_CHARACTERS]

    @cached_property
    def max_length_text_file(self) -> Path:
        return self._write_text(self.max_length_text)

    @cached_property
    def large_text_table(self) -> Path:
        """LARGE_TEXT_COUNT test texts, sampled with replacement."""
        table = pl.read_parquet(self.test_text_table)
        return self._write_table(table.sample(LARGE_TEXT_COUNT, with_replacement=True, seed=0))

    @cached_property
    def tiny_file_directory(self) -> Path:
        """TINY_FILE_COUNT text files of at most 100 characters."""
        directory = self.make_directory()
        for index in range(TINY_FILE_COUNT):
            text = self.test_texts[index % len(self.test_texts)][:100]
            (directory / f"{index}.txt").write_text(text, encoding="utf-8")
        return directory

    @cached_property
    def human_text_table(self) -> Path:
        """20 texts from the source `human`."""
        table = pl.read_parquet(self.test_text_table)
        return self._write_table(table.filter(source="human").head(20))

    @cached_property
    def many_source_table(self) -> Path:
        """Real texts assigned round-robin to SOURCE_COUNT sources; half end in the source name."""
        row_index = pl.int_range(pl.len())
        source = pl.format("model{}", row_index % SOURCE_COUNT)
        has_suffix = row_index // SOURCE_COUNT % 2 == 0
        suffix = pl.when(has_suffix).then(pl.format(" Yours, {}.", source)).otherwise(pl.lit(""))
        table = pl.read_parquet(self.train_text_table).head(20 * SOURCE_COUNT)
        return self._write_table(table.with_columns(text=pl.col("text") + suffix, source=source))

    @cached_property
    def small_image_table(self) -> Path:
        """10 test images per source."""
        table = pl.read_csv(self.test_image_table).sample(fraction=1, shuffle=True, seed=0)
        table = table.group_by("source", maintain_order=True).head(10)
        absolute_path = f"{self.test_image_table.parent}/" + pl.col("path")
        return self._write_table(table.with_columns(path=absolute_path))

    @cached_property
    def rendered_caption_table(self) -> Path:
        """60 synthetic captions and 120 images rendered from them."""
        return Path(write_transfer_dataset(self.make_directory(), original_count=20))

    @cached_property
    def synthetic_arena(self) -> tuple[Path, Path]:
        """A table of 30,000 rows, and the .npy file of their embeddings."""
        table, embeddings = make_synthetic_arena(
            prompt_count=100, model_count=30, seed_count=10, dimension=512
        )
        embeddings_path = self.make_directory() / "vectors.npy"
        np.save(embeddings_path, embeddings)
        return self._write_table(table), embeddings_path

    @cached_property
    def large_vote_log(self) -> Path:
        """200,000 votes: the small log repeated, with new voter IDs in each copy."""
        log = pl.read_csv(self.small_vote_log)
        copies = [log.with_columns(pl.col("worker") + 1000 * index) for index in range(23)]
        return self._write_table(pl.concat(copies).head(200_000))

    @cached_property
    def mock_model(self) -> str:
        """Start the mock endpoint, point the OpenAI client at it, and return its model spec."""
        listener = self.exit_stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        context = multiprocessing.get_context("spawn")
        server = context.Process(target=run_mock_endpoint, args=[listener], daemon=True)
        server.start()
        self.exit_stack.callback(server.terminate)
        os.environ["OPENAI_BASE_URL"] = get_base_url(listener)
        os.environ["OPENAI_API_KEY"] = "unused"
        modeltell.connect(MOCK_MODEL).ask("ping")  # blocks until the endpoint is ready
        return MOCK_MODEL
