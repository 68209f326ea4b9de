"""An ordered, fault-tolerant map over a stream of sample blocks, on Ray Data.

A block is a list of batches, and is processed by one task. Each result returns to the driver
exactly once and in order. Ray retries the blocks of a worker that dies `MAX_TASK_RETRIES` times,
which is safe because workers write no output.
"""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from modeltell.corpus.sample import Sample
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.utils.parallel import parallel_map

StateT = TypeVar("StateT")
ResultT = TypeVar("ResultT")
ItemT = TypeVar("ItemT")
SampleBlock = list[list[Sample]]

MAX_BATCHES_PER_BLOCK = 16
MAX_BLOCK_BYTES = 4_000_000
ROUND_BLOCKS_PER_CPU = 8
MAX_ROUND_BYTES = 256_000_000
CONCURRENT_ROUND_COUNT = 2
WORKERS_PER_GPU = 4  # A GPU is shared so that it stays busy while a worker decodes images.
MAX_TASK_RETRIES = 3  # Ray Data's default is unlimited.
WORKER_CRASH_PROBLEM = "its worker process crashed or ran out of memory on every attempt"


class WorkerCrashError(ModeltellError):
    """A task lost its worker process on every attempt."""


class _PickledBlock(NamedTuple):
    block: SampleBlock
    data: bytes


def group_into_blocks(batches: Iterable[list[Sample]]) -> Iterator[SampleBlock]:
    """Group batches into blocks, each of which ends at the limit on batches or on content size."""
    return _iter_chunks(
        batches,
        get_max_length=lambda: MAX_BATCHES_PER_BLOCK,
        estimate_bytes=_estimate_batch_bytes,
        max_bytes=MAX_BLOCK_BYTES,
    )


def map_blocks(
    create_state: Callable[[], StateT],
    process_block: Callable[[StateT, SampleBlock], ResultT],
    blocks: Iterable[SampleBlock],
    device: str,
    isolates_crashes: bool = False,
) -> Iterator[ResultT]:
    """Process blocks on the connected Ray cluster, and yield the results in order.

    A Ray dataset cannot be fed from a stream, so the blocks are submitted in rounds of one dataset
    each. Two rounds run concurrently, so that the second uses the cores that the last blocks of the
    first leave idle.

    Args:
        create_state: Called once per worker process, for example to load a model.
        process_block: Called on a worker with that state and one block.
        blocks: The blocks, which are consumed lazily.
        device: If "cuda", each task reserves a fraction of a GPU.
        isolates_crashes: Whether a sample that crashes its worker is processed as an unreadable
            one, instead of ending the run. Its block then gives several results.

    Raises:
        ModeltellError: A worker raised it, the cluster failed, or it has no GPU for "cuda".
    """
    import ray
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # Ray Data has no named parameter for `max_retries` in the supported release.
    warnings.filterwarnings("ignore", message="`ray_remote_args` is deprecated")
    task_options = _get_gpu_task_options() if device == "cuda" else {}
    task_options["max_retries"] = MAX_TASK_RETRIES
    task = partial(_run_worker_task, ray.put(create_state), process_block)
    rounds = _iter_chunks(
        map(_pickle_block, blocks),
        get_max_length=lambda: ROUND_BLOCKS_PER_CPU * _count_cluster_cpus(),
        estimate_bytes=lambda pickled_block: len(pickled_block.data),
        max_bytes=MAX_ROUND_BYTES,
    )
    run_round = partial(_run_round, task, task_options)
    if isolates_crashes:
        run_round = partial(_run_round_isolating_crashes, run_round)
    for pickled_results in parallel_map(run_round, rounds, CONCURRENT_ROUND_COUNT):
        for result in map(pickle.loads, pickled_results):
            if isinstance(result, ModeltellError):
                raise ModeltellError(result.message.add_prefix("on a Ray worker: "))
            yield result


def _pickle_block(block: SampleBlock) -> _PickledBlock:
    from ray import cloudpickle

    serialize: Callable[[Any], bytes] = cloudpickle.dumps
    return _PickledBlock(block, serialize(block))


def _run_round_isolating_crashes(
    run_round: Callable[[list[_PickledBlock]], list[bytes]], blocks: list[_PickledBlock]
) -> list[bytes]:
    """Run a round. After a crash, bisect its blocks and then its samples to find the cause."""
    try:
        return run_round(blocks)
    except WorkerCrashError:
        samples = list(chain.from_iterable(blocks[0].block))
        if len(blocks) > 1:
            parts = _split_in_half(blocks)
        elif len(samples) > 1:
            parts = [[_pickle_block([half])] for half in _split_in_half(samples)]
        else:
            # If the worker crashes without the sample's content too, the error ends the run.
            placeholder = replace(samples[0], content="", problem=WORKER_CRASH_PROBLEM)
            return run_round([_pickle_block([[placeholder]])])
    return [result for part in parts for result in _run_round_isolating_crashes(run_round, part)]


def _split_in_half(items: list[ItemT]) -> list[list[ItemT]]:
    return [items[: len(items) // 2], items[len(items) // 2 :]]


def _estimate_batch_bytes(batch: list[Sample]) -> int:
    return sum(len(sample.content) for sample in batch if isinstance(sample.content, str | bytes))


def _iter_chunks(
    items: Iterable[ItemT],
    *,
    get_max_length: Callable[[], int],
    estimate_bytes: Callable[[ItemT], int],
    max_bytes: int,
) -> Iterator[list[ItemT]]:
    """Split `items` at either limit. The length limit is read per chunk, as clusters can resize."""
    chunk: list[ItemT] = []
    chunk_bytes, max_length = 0, get_max_length()
    for item in items:
        chunk.append(item)
        chunk_bytes += estimate_bytes(item)
        if len(chunk) >= max_length or chunk_bytes >= max_bytes:
            yield chunk
            chunk, chunk_bytes, max_length = [], 0, get_max_length()
    if chunk:
        yield chunk


def _count_cluster_cpus() -> int:
    import ray

    return max(1, int(ray.cluster_resources().get("CPU", 0)))


def _get_gpu_task_options() -> dict[str, Any]:
    import ray

    if not ray.cluster_resources().get("GPU"):
        raise ModeltellError(
            "the Ray cluster has no GPU", hint=("omit ", Parameter("device", "cuda"))
        )
    # Without `max_calls=0`, Ray restarts a worker after each GPU task, which discards its state.
    return {"num_cpus": 1, "num_gpus": 1 / WORKERS_PER_GPU, "max_calls": 0}


def _run_round(
    task: Any, task_options: dict[str, Any], pickled_blocks: list[_PickledBlock]
) -> list[bytes]:
    """Run one task per block as a Ray dataset, and return the pickled results in order."""
    import ray

    rows = [{"index": index, "block": block.data} for index, block in enumerate(pickled_blocks)]
    try:
        dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
        dataset.context.enable_progress_bars = False
        dataset.context.raise_original_map_exception = True
        results = dataset.map_batches(task, batch_size=None, batch_format="pyarrow", **task_options)
        results_by_index = {row["index"]: row["result"] for row in results.iter_rows()}
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
        first_id, last_id = pickled_blocks[0].block[0][0].id, pickled_blocks[-1].block[-1][-1].id
        raise WorkerCrashError(
            f"a Ray worker crashed or ran out of memory {MAX_TASK_RETRIES + 1} times "
            f"on the samples from {first_id} to {last_id}",
            hint="check those samples and the workers' memory",
        ) from error
    except ray.exceptions.RayError as error:
        last_line = str(getattr(error, "cause", error)).strip().rpartition("\n")[2]
        raise ModeltellError(f"the Ray cluster failed: {last_line}") from error
    return [results_by_index[index] for index in range(len(pickled_blocks))]


def _run_worker_task(
    factory_reference: Any, process_block: Callable[[Any, SampleBlock], Any], table: Any
) -> Any:
    """Map a table of pickled blocks to a table of pickled results, on a worker.

    A `ModeltellError` is returned as a result, so that it reaches the driver with its message.
    """
    import pyarrow as pa

    pickled_results = []
    for pickled_block in table["block"].to_pylist():
        try:
            result = process_block(
                _get_worker_state(factory_reference), pickle.loads(pickled_block)
            )
        except ModeltellError as error:
            result = error
        pickled_results.append(pickle.dumps(result))
    result_column = pa.array(pickled_results, pa.large_binary())
    return pa.table({"index": table["index"], "result": result_column})


@lru_cache(2)
def _get_worker_state(factory_reference: Any) -> Any:
    """Fetch a `create_state` function from Ray's object store and call it, once per process."""
    import ray

    return ray.get(factory_reference)()
