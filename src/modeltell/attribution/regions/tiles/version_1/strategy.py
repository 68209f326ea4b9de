"""The region strategy of format-1 tile files.

Their thresholds hold neither the false-positive rate of edits nor the error rate of matches on
edits. Every localized region is therefore "faint", and a single image with one is never a match.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from modeltell.array_types import FloatArray
from modeltell.attribution.decision.grouping import GroupResult
from modeltell.attribution.heads.base import Head
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import Reason
from modeltell.attribution.regions.base import Occlusion, WholeSample
from modeltell.attribution.regions.tiles.edit_maps import WHOLE_IMAGE_REGION, compute_visible_tiles
from modeltell.attribution.regions.tiles.version_1.head import TileHeadVersion1
from modeltell.attribution.regions.tiles.version_1.pooling import get_pooling_weights, pool_tiles
from modeltell.attribution.regions.tiles.version_1.windows import TileWindow
from modeltell.attribution.results import Attribution, ImageRegion
from modeltell.corpus.sample import Sample
from modeltell.encoders.base import EncodedBatch, Encoder
from modeltell.encoders.image.tiles import TILES_PER_SIDE

MIN_EDITED_FRACTION = 0.5  # of a group's images, if the references contain edits
HEATMAP_SIGMA = 0.7  # in tiles


class TileRegionVersion1(WholeSample):
    """Localizes an edit on a grid of tiles and attributes it. Requires a `TileHeadVersion1`."""

    name = "tiles"

    def annotate_results(
        self, results: list[Attribution], batch: EncodedBatch, head: Head, sources: tuple[str, ...]
    ) -> list[Attribution]:
        return [
            _annotate_result(result, tile_features, cast(TileHeadVersion1, head), sources)
            for result, tile_features in zip(results, batch.vectors, strict=True)
        ]

    def check_group(self, group: GroupResult, outputs: HeadOutput, head: Head) -> Reason | None:
        """Reject a group of mostly unedited images if the head was fitted on edits."""
        if not cast(TileHeadVersion1, head).has_edit_detector:
            return None
        edited_fraction = group.average_by_prompt(np.asarray(outputs.has_edit, np.float32)).mean()
        return Reason.EDIT_NOT_FOUND if edited_fraction < MIN_EDITED_FRACTION else None

    def predict_occluded(
        self,
        sample: Sample,
        occlusions: Sequence[Occlusion],
        grid_size: int,
        encoder: Encoder,
        head: Head,
    ) -> HeadOutput:
        """Exclude the tiles of the occluded cells from pooling, with the edit window held fixed.

        Blurring is not an option, because it would be detected as an edit. The crop classifier's
        scores are distributed over the tiles in proportion to their pooling weights.
        """
        tile_head = cast(TileHeadVersion1, head)
        batch = encoder.encode([sample])
        tile_features = batch.vectors[0]
        edit_window = None
        if tile_head.has_edit_detector:
            edit_window, _ = tile_head.localizer.localize_edit(tile_features)
        is_visible = compute_visible_tiles(occlusions, grid_size)
        pooling_weights = is_visible * get_pooling_weights(edit_window)
        features = tile_head.mean + pooling_weights @ (tile_features - tile_head.mean)
        has_edit = np.full(len(features), edit_window is not None)
        scores = tile_head.compute_scores(features, pool_tiles(tile_features, None), has_edit)
        baseline = tile_head.predict_outputs(batch)
        crop_scores = baseline.scores[0] - scores[0]
        scores += np.outer(pooling_weights.sum(axis=1), crop_scores)
        return replace(baseline[np.zeros(len(scores), int)], scores=scores)


def _annotate_result(
    result: Attribution, tile_features: FloatArray, head: TileHeadVersion1, sources: tuple[str, ...]
) -> Attribution:
    """Add the localized edit to `result`, and downgrade a verdict that it does not support."""
    if result.source is None or result.reason == Reason.IMAGE_TOO_SMALL:
        return result
    edit_window, tile_scores, competing_class = head.localize_edit(tile_features, len(sources))
    if edit_window is None:
        if result.verdict == "match" and head.has_edit_detector:
            result = result.with_unsure_verdict(Reason.EDIT_NOT_FOUND.value)
        return replace(result, region=WHOLE_IMAGE_REGION)
    competing_source = None if competing_class is None else sources[competing_class]
    region = ImageRegion(
        kind="faint",
        box=edit_window.box,
        map=_compute_heatmap(tile_scores, edit_window),
        closest=competing_source,
    )
    result = replace(result, region=region)
    if result.verdict == "match" and competing_source is None:
        return result.with_unsure_verdict(Reason.ERROR_RATE_UNSUPPORTED.value)
    if competing_source is None or result.verdict == "unknown":
        return result
    # The verdict was computed for the entire image, so it does not apply to the edit.
    candidates = tuple(dict.fromkeys([*result.candidates, competing_source]))
    return replace(
        result.with_unsure_verdict(Reason.REGION_UNVALIDATED.value), candidates=candidates
    )


def _compute_heatmap(
    tile_scores: FloatArray, edit_window: TileWindow
) -> tuple[tuple[float, ...], ...]:
    """Smooth `tile_scores` and rescale them: 0 is the median, and 1 the mean in `edit_window`."""
    from scipy.ndimage import gaussian_filter

    score_grid = tile_scores.reshape(TILES_PER_SIDE, TILES_PER_SIDE)
    smoothed = gaussian_filter(score_grid, HEATMAP_SIGMA).astype(float)
    background_score, edit_score = np.median(smoothed), edit_window.tile_weights @ smoothed.ravel()
    score_range = max(float(edit_score - background_score), 1e-9)
    heatmap = ((smoothed - background_score) / score_range).clip(0, 1).round(2)
    return tuple(map(tuple, heatmap.tolist()))
