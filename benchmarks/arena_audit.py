"""Wall time of a full arena audit and its report, on synthetic embeddings.

The default sizes are those of the Signatures paper.

Usage: python -m benchmarks.arena_audit
"""

import argparse

import numpy as np
import polars as pl

from benchmarks.measurement import time_call
from modeltell import audit
from modeltell.report.studies.audit.tables import build_audit_document

TARGET_SECONDS = 60


def make_synthetic_arena(
    prompt_count: int, model_count: int, seed_count: int, dimension: int
) -> tuple[pl.DataFrame, np.ndarray]:
    """Return a table of sources and prompts, and an embedding for each row.

    An embedding is the sum of a prompt effect, a model effect, their interaction, and Gaussian
    noise whose scale depends on the prompt.
    """
    rng = np.random.default_rng(0)

    def sample_normal(*shape: int) -> np.ndarray:
        return rng.standard_normal((*shape, dimension), np.float32)

    embeddings = sample_normal(prompt_count, model_count, seed_count)
    embeddings *= rng.uniform(0.4, 1.6, (prompt_count, 1, 1, 1)).astype(np.float32)
    embeddings += 2 * sample_normal(prompt_count, 1, 1) + 0.05 * sample_normal(model_count, 1)
    embeddings += 0.2 * sample_normal(prompt_count, model_count, 1)
    prompt_indices, model_indices, _ = np.indices(embeddings.shape[:3]).reshape(3, -1)
    table = pl.DataFrame(
        {
            "source": [f"model {index}" for index in model_indices],
            "prompt": [f"prompt {index}" for index in prompt_indices],
        }
    )
    return table, embeddings.reshape(-1, dimension)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.arena_audit", description=__doc__)
    parser.add_argument("--prompts", type=int, default=280, help="number of prompts")
    parser.add_argument("--models", type=int, default=19, help="number of models")
    parser.add_argument("--seeds", type=int, default=30, help="samples per prompt and model")
    parser.add_argument("--width", type=int, default=768, help="embedding dimension")
    sizes = parser.parse_args()
    table, embeddings = make_synthetic_arena(sizes.prompts, sizes.models, sizes.seeds, sizes.width)
    page, seconds = time_call(lambda: build_audit_document(audit(table, vectors=embeddings)))
    print(page.summary)
    print(
        f"{sizes.prompts} prompts x {sizes.models} models x {sizes.seeds} embeddings of dimension "
        f"{sizes.width}, with every statistic and defense: {seconds:.1f} s "
        f"(target: under {TARGET_SECONDS} s)"
    )


if __name__ == "__main__":
    main()
