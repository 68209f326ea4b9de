"""The region strategy of `region="tiles"`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from modeltell.attribution.decision.grouping import GroupResult
from modeltell.attribution.heads.base import Head
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import Reason
from modeltell.attribution.regions.base import Occlusion, WholeSample
from modeltell.attribution.regions.tiles.edit_maps import (
    WHOLE_IMAGE_REGION,
    build_edit_region,
    compute_visible_tiles,
)
from modeltell.attribution.regions.tiles.head import TileRidgeHead
from modeltell.attribution.results import Attribution
from modeltell.corpus.sample import Sample
from modeltell.encoders.base import EncodedBatch, Encoder

NO_REGION_REASONS = (Reason.IMAGE_TOO_SMALL, Reason.IMAGE_MUCH_SMALLER, Reason.IMAGE_IS_GRAPHIC)


class TileRegion(WholeSample):
    """Localizes the edit of an image that is attributed to an editor. Needs a `TileRidgeHead`."""

    name = "tiles"

    def annotate_results(
        self, results: list[Attribution], batch: EncodedBatch, head: Head, sources: tuple[str, ...]
    ) -> list[Attribution]:
        tile_head = cast(TileRidgeHead, head)
        is_detected = tile_head.detect_edits(tile_head.predict_outputs(batch))

        def annotate_result(index: int, result: Attribution) -> Attribution:
            if result.source is None or result.reason in NO_REGION_REASONS:
                return result
            label = sources.index(result.source)
            if _is_human_verdict_unsupported(result, tile_head):
                result = result.with_unsure_verdict(Reason.NO_EDITED_REFERENCES.value)
            if not tile_head.is_editor[label]:
                return replace(result, region=WHOLE_IMAGE_REGION)
            score_map = tile_head.compute_edit_score_map(batch.vectors[index], label)
            # The threshold holds its false-positive rate only for images like the references.
            is_significant = bool(is_detected[index]) and result.verdict != "unknown"
            return replace(result, region=build_edit_region(score_map, is_significant))

        return [annotate_result(index, result) for index, result in enumerate(results)]

    def check_group(self, group: GroupResult, outputs: HeadOutput, head: Head) -> Reason | None:
        is_unsupported = _is_human_verdict_unsupported(group.attribution, cast(TileRidgeHead, head))
        return Reason.NO_EDITED_REFERENCES if is_unsupported else None

    def predict_occluded(
        self,
        sample: Sample,
        occlusions: Sequence[Occlusion],
        grid_size: int,
        encoder: Encoder,
        head: Head,
    ) -> HeadOutput:
        """Remove the tiles of the occluded cells from both terms of the scores.

        They get the references' mean features in the classifier, and the image's own in the scan.
        Blurring is not an option, because it would look like an edit.
        """
        tile_head = cast(TileRidgeHead, head)
        batch = encoder.encode([sample])
        tile_features = batch.vectors.astype(np.float32)
        scores = [
            tile_head.compute_scores(
                np.where(is_visible, tile_features, tile_head.mean).mean(axis=1),
                np.where(is_visible, tile_features, tile_features.mean(axis=1)),
            )
            for is_visible in compute_visible_tiles(occlusions, grid_size)[..., None]
        ]
        baseline = tile_head.predict_outputs(batch)
        return replace(baseline[np.zeros(len(scores), int)], scores=np.concatenate(scores))


def _is_human_verdict_unsupported(result: Attribution, head: TileRidgeHead) -> bool:
    """Return whether `result` finds human work, although `head` cannot recognize an edit of it."""
    return result.authorship == "human" and not head.is_editor.any()
