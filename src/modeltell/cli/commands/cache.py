"""The `cache` command."""

from typing import Annotated

from typer import Option


def run_cache(
    clear: Annotated[
        bool, Option("--clear", help="Delete the cached vectors and training checkpoints.")
    ] = False,
) -> None:
    """Show the vector cache's path and size, or clear it."""
    from shutil import rmtree

    from modeltell.encoders import cache
    from modeltell.utils.files import get_checkpoint_directory

    if clear:
        cache.clear_cache()
        rmtree(get_checkpoint_directory(), ignore_errors=True)
    vector_counts = cache.count_vectors_by_encoder()
    size_megabytes = cache.get_cache_size_bytes() / 1e6
    total_count = sum(vector_counts.values())
    print(f"{cache.get_cache_path()}: {total_count:,} vectors, {size_megabytes:,.1f} MB")
    for encoder_identity, vector_count in vector_counts.items():
        print(f"{vector_count:>10,}  {encoder_identity}")
