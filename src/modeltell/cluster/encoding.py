"""Distributed encoding for `fit` and `evaluate`. Only the encoder runs on the Ray workers."""

import io
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from modeltell.cluster.inputs import download_corpus
from modeltell.cluster.object_store import ObjectStorePath
from modeltell.cluster.session import connect_to_cluster
from modeltell.cluster.tasks import SampleBlock, group_into_blocks, map_blocks
from modeltell.corpus.images import open_image_stream
from modeltell.corpus.input_expansion import split_inputs
from modeltell.corpus.loader import read_corpus
from modeltell.corpus.sample import Corpus, LazyTransformedImage, Sample, SampleKind
from modeltell.corpus.tables.column_roles import validate_column_overrides
from modeltell.corpus.text_encoding import use_encoding
from modeltell.encoders.base import EncodedBatch, EncodedBatchIterator, Encoder, remote_encoder
from modeltell.encoders.devices import check_device_name
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter


@contextmanager
def on_cluster(address: str | None, device: str = "auto") -> Iterator[Callable[..., Corpus]]:
    """Encode samples on a Ray cluster for the duration of a `with` block.

    Args:
        address: "local" to start a cluster on this machine, "auto" to find a running one, or the
            head node's HOST:PORT. A connection that is already open takes precedence. With None,
            samples are encoded in this process, as they are outside the block.
        device: "auto", "cpu" or "cuda". With "cuda", the workers reserve the cluster's GPUs.

    Yields:
        A function with the signature of `read_corpus`. Unless `address` is None, it also accepts
        s3:// and gs:// paths, whose downloads are deleted when the block exits.

    Raises:
        ModeltellError: `device` is unknown, the `ray` extra is missing, or the cluster is
            unreachable or fails.

    Example:
        >>> with modeltell.on_cluster("head:6379") as read_corpus:
        ...     attributor = modeltell.fit(read_corpus("s3://bucket/references"))
    """
    check_device_name(device)  # Only the workers need a GPU.
    if address is None:
        yield read_corpus
        return
    with connect_to_cluster(address), TemporaryDirectory() as download_directory:
        token = remote_encoder.set(partial(_encode_on_cluster, device))
        try:
            yield partial(_read_local_or_remote_corpus, Path(download_directory))
        finally:
            remote_encoder.reset(token)


def _read_local_or_remote_corpus(
    download_directory: Path,
    data: Any,
    kind: SampleKind | None = None,
    labelled: bool = True,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Corpus:
    column_overrides = validate_column_overrides(columns)
    items = list(split_inputs(data))
    uris_by_local_path = {}
    with use_encoding(encoding):
        for index, item in enumerate(items):
            if remote_path := ObjectStorePath.from_uri(item):
                items[index] = download_corpus(remote_path, download_directory, column_overrides)
                uris_by_local_path[str(items[index])] = str(remote_path)
        corpus = read_corpus(items, kind, labelled, columns)
    name = corpus.name
    for local_path, uri in uris_by_local_path.items():
        name = name.replace(local_path, uri, 1)
    return replace(corpus, name=name)


def _encode_on_cluster(
    device: str, encoder: Encoder, batches: Iterator[list[Sample]]
) -> EncodedBatchIterator:
    """Send self-contained copies of the batches to the workers, and pair results with originals."""
    pending_batches: deque[list[Sample]] = deque()

    def iter_portable_batches() -> Iterator[list[Sample]]:
        for batch in batches:
            pending_batches.append(batch)
            yield [
                replace(sample, content=_inline_file_content(sample.content), columns={}, mask=None)
                for sample in batch
            ]

    blocks = group_into_blocks(iter_portable_batches())
    first_blocks = list(islice(blocks, 2))
    if len(first_blocks) < 2:  # Encoding a single block locally is faster than sending it.
        for batch in pending_batches:
            yield batch, encoder.encode(batch)
        return
    load_encoder = partial(pickle.loads, _serialize_encoder(encoder))
    encoded_blocks = map_blocks(load_encoder, _encode_block, chain(first_blocks, blocks), device)
    for encoded_batch in chain.from_iterable(encoded_blocks):
        yield pending_batches.popleft(), encoded_batch


def _encode_block(encoder: Encoder, block: SampleBlock) -> list[EncodedBatch]:
    return [encoder.encode(batch) for batch in block]


def _inline_file_content(content: Any) -> Any:
    """Replace an image's path with its bytes, so that workers need no access to local files."""
    if isinstance(content, LazyTransformedImage):
        return replace(content, original=_inline_file_content(content.original))
    if isinstance(content, Path):
        with suppress(ModeltellError), open_image_stream(content) as file:
            return file.read()
        return content.absolute()  # The worker fails to read it too, and reports the error.
    return content


def _serialize_encoder(encoder: Encoder) -> bytes:
    """Pickle the encoder's current state, including fine-tuned weights, with new locks."""
    from ray import cloudpickle

    pickler_class: Any = cloudpickle.CloudPickler
    lock_type = type(threading.Lock())

    class LockReplacingPickler(pickler_class):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if type(value) is lock_type:
                return threading.Lock, ()
            return super().reducer_override(value)

    buffer = io.BytesIO()
    try:
        LockReplacingPickler(buffer).dump(encoder)
    except (TypeError, pickle.PicklingError) as error:
        raise ModeltellError(
            f"this method's encoder cannot be sent to a cluster ({error})",
            hint=("omit ", Parameter("address")),
        ) from error
    return buffer.getvalue()
