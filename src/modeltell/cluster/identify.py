"""Distributed `identify`: the driver lists the samples and writes the workers' attributions."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from modeltell.attribution.attributor import Attributor, load
from modeltell.attribution.serialization.locations import find_tell_file
from modeltell.cluster.inputs import fetch_sample_contents, find_cluster_samples
from modeltell.cluster.parquet_output import (
    build_attribution_table,
    prepare_output_directory,
    write_part_files,
)
from modeltell.cluster.session import connect_to_cluster, require_ray
from modeltell.cluster.tasks import SampleBlock, group_into_blocks, map_blocks
from modeltell.corpus.input_types import SampleInputs
from modeltell.corpus.tables.column_roles import ReadOptions, validate_column_overrides
from modeltell.corpus.text_encoding import resolve_encoding, use_encoding
from modeltell.encoders import cache
from modeltell.encoders.base import iter_batches
from modeltell.encoders.devices import check_device_name
from modeltell.errors import ModeltellError
from modeltell.provenance.trust_list import read_trust_list
from modeltell.utils.progress import track_progress


def identify_on_cluster(
    file: str | os.PathLike[str],
    inputs: SampleInputs,
    output: str | os.PathLike[str],
    address: str = "local",
    *,
    prompt: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoder: str | None = None,
    device: str = "auto",
    trust_list: str | os.PathLike[str] | None = None,
) -> Counter[str]:
    """Attribute samples on a Ray cluster, and write the results as Parquet files.

    Args:
        file: The path of a .tell file, or "builtin".
        inputs: Anything that `Attributor.identify` accepts, and s3:// and gs:// paths. For a text
            attributor, pass such a path as a `Path`, because a string is taken as a text.
        output: A new or empty directory, or an s3:// or gs:// prefix. It receives one row per
            sample in input order, and a `_SUCCESS` file when the run is complete.
        address: "local" to start a cluster on this machine, "auto" to find a running one, or the
            head node's HOST:PORT. A connection that is already open takes precedence.
        prompt: A prompt that replaces the prompt of every sample.
        columns: The names of a table's columns by role, such as `{"text": "reply"}`.
        encoder: The encoder's weights, as for `load`. A directory must exist on every node.
        device: "auto", "cpu" or "cuda". With "cuda", the workers reserve the cluster's GPUs.
        trust_list: A PEM file of trusted certificate authorities, as for `Attributor.identify`.

    Returns:
        The number of samples that received each verdict.

    Raises:
        ModeltellError: `device` is unknown, the `ray` extra is missing, `file` cannot be loaded,
            there are no samples, `output` is not empty, or the cluster is unreachable or fails.

    Example:
        >>> counts = modeltell.identify_on_cluster("models.tell", Path("images/"), "verdicts/")
        >>> print(counts["match"])
    """
    check_device_name(device)  # Only the workers need a GPU.
    require_ray()
    kind = load(file, encoder=encoder, device="cpu").kind
    trust_pem = read_trust_list(trust_list).pem if trust_list else None
    output_directory = prepare_output_directory(output)
    sample_counts: list[int] = []
    options = ReadOptions(
        kind=kind,
        requires_source=False,
        column_overrides=validate_column_overrides(columns),
        is_streaming=True,
        on_sample_count=sample_counts.append,
    )
    samples = (
        replace(sample, prompt=sample.prompt if prompt is None else prompt, columns={}, mask=None)
        for sample in find_cluster_samples(inputs, options)
    )
    # Reading one sample raises errors in the first input before a cluster is started.
    first_sample = next(samples, None)
    if first_sample is None:
        raise ModeltellError("no samples were given")
    if encoder and Path(encoder).is_dir():  # Workers may have another working directory.
        encoder = str(Path(encoder).absolute())
    tell_bytes = find_tell_file(file).read_bytes()
    load_attributor = partial(_load_worker_attributor, tell_bytes, encoder, device)
    identify_block = partial(_identify_block, resolve_encoding(), trust_pem)
    blocks = group_into_blocks(iter_batches(chain([first_sample], samples)))

    verdict_counts: Counter[str] = Counter()
    with connect_to_cluster(address):
        tables = map_blocks(load_attributor, identify_block, blocks, device, isolates_crashes=True)
        tracked_tables = _track_verdicts(tables, verdict_counts, sum(sample_counts) or None)
        write_part_files(tracked_tables, output_directory)
    return verdict_counts


def _track_verdicts(
    tables: Iterable[Any], verdict_counts: Counter[str], expected_row_count: int | None
) -> Iterator[Any]:
    """Yield the tables unchanged, updating `verdict_counts` and reporting progress per row."""
    rows = (
        (table, row_index, verdict)
        for table in tables
        for row_index, verdict in enumerate(table["verdict"].to_pylist())
    )
    for table, row_index, verdict in track_progress(rows, "Identifying", expected_row_count):
        verdict_counts[verdict] += 1
        if row_index == 0:
            yield table


def _load_worker_attributor(tell_bytes: bytes, encoder: str | None, device: str) -> Attributor:
    with TemporaryDirectory() as directory:
        tell_path = Path(directory, "models.tell")
        tell_path.write_bytes(tell_bytes)
        attributor = load(tell_path, encoder=encoder, device=device)
    attributor.set_encoder_threads(1)  # Ray already runs one worker per core.
    return attributor


def _identify_block(
    encoding: str, trust_pem: str | None, attributor: Attributor, block: SampleBlock
) -> Any:
    samples = fetch_sample_contents(list(chain.from_iterable(block)))
    with cache.bypass_cache(), use_encoding(encoding), TemporaryDirectory() as directory:
        trust_list_path = None
        if trust_pem:
            trust_list_path = Path(directory, "trust-list.pem")
            trust_list_path.write_text(trust_pem, "ascii")
        attributions = list(attributor.stream(samples, trust_list=trust_list_path))
    return build_attribution_table(attributions, attributor.sources)
