"""The pages and downloads of a result of the Identify page."""

import io
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from modeltell.corpus.sample import Sample
from modeltell.report.attributions.html_cards import (
    MAX_TEXT_LENGTH,
    render_attribution_card,
)
from modeltell.report.attributions.html_page import render_identification_html
from modeltell.report.attributions.statements import is_metadata_only
from modeltell.report.attributions.writers import write_csv
from modeltell.studies.explain.nearest_neighbors import NearestNeighborIndex
from modeltell.studies.explain.sample_evidence import SampleEvidence, explain_sample
from modeltell.web.identify_results import IdentifyResult
from modeltell.web.responses import make_attachment_response
from modeltell.web.templating import render_page
from modeltell.web.workspace import ActiveAttributor, WorkspaceDependency

PAGE_SIZE = 10
NEIGHBOR_INDEX_TIMEOUT_SECONDS = 10

router = APIRouter(prefix="/results/{result_id}")


@dataclass(frozen=True)
class ResultCard:
    """One rendered attribution.

    Attributes:
        sample_index: The position of its sample in the result.
        html: The card, without evidence.
        has_evidence: Whether the page can fetch a card with evidence.
        truncated_length: The length of the text, if the card shows only its start.
    """

    sample_index: int
    html: str
    has_evidence: bool
    truncated_length: int | None


def _get_stored_result(result_id: str, workspace: WorkspaceDependency) -> IdentifyResult:
    return workspace.results.get_result(result_id, IdentifyResult)


StoredResultDependency = Annotated[IdentifyResult, Depends(_get_stored_result)]


@router.get("")
def show_results(
    request: Request,
    result_id: str,
    result: StoredResultDependency,
    offset: Annotated[int, Query(alias="start")] = 0,
    label_filter: Annotated[str, Query(alias="only")] = "",
) -> Response:
    """Show one page of the attributions with the label `label_filter`, or of all if empty."""
    indices = [index for index, label in enumerate(result.labels) if label_filter in ("", label)]
    offset = max(0, min(offset, len(indices) - 1))
    group_attribution = result.group_attribution
    return render_page(
        request,
        "results",
        result_id=result_id,
        result=result,
        shown_attributor=result.active,
        group_card_html=group_attribution
        and render_attribution_card(None, group_attribution, attributor=result.active.attributor),
        cards=[_build_result_card(result, index) for index in indices[offset : offset + PAGE_SIZE]],
        has_unjudged_images=any(map(is_metadata_only, result.attributions)),
        label_filter=label_filter,
        offset=offset,
        page_size=PAGE_SIZE,
        filtered_count=len(indices),
    )


@router.get("/evidence/{sample_index}")
def show_evidence(request: Request, result: StoredResultDependency, sample_index: int) -> Response:
    """Return an HTML fragment that replaces a card: its evidence and the closest references."""
    sample = _get_sample(result, sample_index)
    if not _has_evidence(result, sample_index):
        raise HTTPException(404, "there is no evidence for that sample")
    references, references_error = _get_reference_index(result.active)
    return render_page(
        request,
        "evidence",
        card_html=_render_explained_card(result, sample_index, references),
        neighbors=references.find_neighbors(sample) if references else [],
        neighbors_error=references_error,
    )


@router.get("/samples/{sample_index}")
def show_whole_text(
    request: Request, result_id: str, result: StoredResultDependency, sample_index: int
) -> Response:
    """Show one sample's card with its evidence, without truncating the text."""
    sample = _get_sample(result, sample_index)
    references, _ = _get_reference_index(result.active)
    return render_page(
        request,
        "whole_text",
        sample=sample,
        shown_attributor=result.active,
        card_html=_render_explained_card(result, sample_index, references, max_text_length=None),
        results_url=f"/results/{result_id}?start={sample_index - sample_index % PAGE_SIZE}",
    )


@router.get("/answers.csv")
async def download_csv(result: StoredResultDependency) -> Response:
    buffer = io.StringIO()
    write_csv(result.reported_attributions, result.active.attributor.sources, buffer)
    return make_attachment_response(buffer.getvalue().encode(), "answers.csv")


@router.get("/report.html")
def download_report(result: StoredResultDependency) -> Response:
    """Return a standalone HTML report, with evidence for the first `PAGE_SIZE` samples."""
    attributor, samples = result.active.attributor, result.request.samples
    references, _ = _get_reference_index(result.active)
    explained_count = 0 if result.group_attribution else min(len(samples), PAGE_SIZE)
    evidence = [_explain_sample(result, index, references) for index in range(explained_count)]
    html = render_identification_html(
        attributor,
        samples,
        result.reported_attributions,
        evidence,
        is_builtin=result.active.is_builtin,
    )
    return make_attachment_response(html.encode(), "answers.html")


def _get_sample(result: IdentifyResult, index: int) -> Sample:
    if not 0 <= index < len(result.request.samples):
        raise HTTPException(404, "there is no such sample")
    return result.request.samples[index]


def _has_evidence(result: IdentifyResult, index: int) -> bool:
    return bool(result.attributions[index].source)


def _build_result_card(result: IdentifyResult, index: int) -> ResultCard:
    sample = result.request.samples[index]
    text_length = len(sample.content) if isinstance(sample.content, str) else 0
    return ResultCard(
        sample_index=index,
        html=render_attribution_card(
            sample, result.attributions[index], attributor=result.active.attributor
        ),
        has_evidence=_has_evidence(result, index),
        truncated_length=text_length if text_length > MAX_TEXT_LENGTH else None,
    )


def _render_explained_card(
    result: IdentifyResult,
    index: int,
    references: NearestNeighborIndex | None,
    max_text_length: int | None = MAX_TEXT_LENGTH,
) -> str:
    evidence = _explain_sample(result, index, references)
    return render_attribution_card(
        result.request.samples[index],
        result.attributions[index],
        # The page shows the closest references themselves, so the card need not list their IDs.
        evidence and replace(evidence, similar=()),
        attributor=result.active.attributor,
        max_text_length=max_text_length,
    )


def _explain_sample(
    result: IdentifyResult, index: int, references: NearestNeighborIndex | None
) -> SampleEvidence | None:
    if not _has_evidence(result, index):
        return None
    return explain_sample(result.active.attributor, result.request.samples[index], references)


def _get_reference_index(
    active: ActiveAttributor,
) -> tuple[NearestNeighborIndex | None, str | None]:
    """Return the index of the references, or a message if there are some but it is not ready."""
    job = active.get_or_start_study(
        "nearest_neighbors",
        lambda references: NearestNeighborIndex.from_references(active.attributor, references),
    )
    if job is None:
        return None, None
    job.thread.join(NEIGHBOR_INDEX_TIMEOUT_SECONDS)
    if job.result is None:
        return None, job.error or "they are still being read; reload to see them"
    return job.result, None
