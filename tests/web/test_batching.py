"""Tests of dynamic request batching."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from modeltell import ModeltellError, Sample
from modeltell.web.batching import MAX_BATCH_SIZES, MAX_WORKER_COUNT, RequestBatcher
from modeltell.web.workspace import ActiveAttributor
from tests.helpers.synthetic_corpora import make_text
from tests.helpers.web_server import (
    TIMEOUT_SECONDS,
    approximate_attributions,
    run_test_server,
    wait_until,
)


class BlockingAttributor:
    """Wraps an attributor, records the batch sizes, and blocks until `release_event` is set."""

    kind = "text"

    def __init__(self, attributor, method="slow"):
        self.attributor = attributor
        self.method = method
        self.batch_sizes = []
        self.release_event = threading.Event()

    def stream(self, batch):
        self.batch_sizes.append(len(batch))
        self.release_event.wait(TIMEOUT_SECONDS)
        yield from self.attributor.stream(batch)


class EchoAttributor:
    """Returns the samples as their own results, and fails on a batch that contains None."""

    kind, method = "text", "slow"

    def stream(self, batch):
        if None in batch:
            raise ModeltellError("simulated failure")
        return batch


def test_concurrent_requests_share_batches_and_get_separate_results(text_attributor, tmp_path):
    attributor = BlockingAttributor(text_attributor)
    active = ActiveAttributor(attributor, "blocking")
    request_texts = [[make_text("alpha", n), make_text("beta", n)] for n in range(100, 116)]
    sample_count = 2 * len(request_texts)
    with run_test_server(tmp_path, active) as client, ThreadPoolExecutor(16) as pool:
        futures = [
            pool.submit(client.post, "/api/identify", json={"texts": texts})
            for texts in request_texts
        ]
        wait_until(
            lambda: sum(attributor.batch_sizes) + 2 * len(active.batcher.queued_requests),
            lambda received_count: received_count >= sample_count,
            "all requests to arrive",
        )
        attributor.release_event.set()
        for texts, future in zip(request_texts, futures, strict=True):
            expected = approximate_attributions(text_attributor.identify(texts))
            assert future.result().json() == expected
    assert sum(attributor.batch_sizes) == sample_count
    assert len(attributor.batch_sizes) <= 3


def test_staggered_short_requests_share_one_batch_without_threads(text_attributor):
    attributor = BlockingAttributor(text_attributor, method="default")
    attributor.release_event.set()
    batcher = RequestBatcher(attributor)
    sources = ["alpha", "beta", "gamma"]
    samples = [Sample(str(n), make_text(source, 100 + n)) for n, source in enumerate(sources)]
    initial_thread_count = threading.active_count()

    async def send_staggered_requests():
        tasks = []
        for sample in samples:
            tasks.append(asyncio.create_task(batcher.identify([sample])))
            await asyncio.sleep(0)
        return await asyncio.gather(*tasks), threading.active_count()

    results, final_thread_count = asyncio.run(send_staggered_requests())
    assert [attribution.source for (attribution,) in results] == sources
    assert attributor.batch_sizes == [3]
    assert final_thread_count <= initial_thread_count


def test_large_request_queues_few_batches_ahead_of_small_request():
    batcher = RequestBatcher(EchoAttributor())
    large_request = list(range(40 * MAX_BATCH_SIZES["text"]))

    async def send_both_requests():
        large_task = asyncio.create_task(batcher.identify(large_request))
        small_task = asyncio.create_task(batcher.identify(["small"]))
        await asyncio.sleep(0)
        return len(batcher.queued_requests), await large_task, await small_task

    queue_length, large_result, small_result = asyncio.run(send_both_requests())
    assert queue_length == MAX_WORKER_COUNT + 2
    assert large_result == large_request
    assert small_result == ["small"]


def test_failed_or_canceled_request_does_not_block_next_request():
    batcher = RequestBatcher(EchoAttributor())

    async def send_requests():
        with pytest.raises(ModeltellError, match="simulated failure"):
            await batcher.identify([None] * 5 * MAX_BATCH_SIZES["text"])
        while batcher.worker_count:
            await asyncio.sleep(0.01)
        canceled_task = asyncio.create_task(batcher.identify([1]))
        next_task = asyncio.create_task(batcher.identify([2]))
        await asyncio.sleep(0)
        canceled_task.cancel()
        return await asyncio.wait_for(next_task, TIMEOUT_SECONDS)

    assert asyncio.run(send_requests()) == [2]
