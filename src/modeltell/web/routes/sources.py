"""The Sources pages: the enrolled sources, their fingerprints and the `explain` report."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from modeltell.report.renderers.html import render_html
from modeltell.report.studies.explanation.tables import build_explanation_document
from modeltell.studies.explain.study import Explanation, explain
from modeltell.web.study_jobs import get_study_result
from modeltell.web.templating import render_page

MAX_CONFUSED_SOURCE_COUNT = 3

router = APIRouter(prefix="/sources")


@router.get("")
def show_sources(request: Request) -> Response:
    return render_page(request, "sources")


@router.get("/report")
def show_explanation_report(request: Request) -> Response:
    return HTMLResponse(render_html(_get_explanation(request)))


@router.get("/{source_index}")
def show_fingerprint(request: Request, source_index: int) -> Response:
    explanation = _get_explanation(request)
    if not 0 <= source_index < len(explanation.sources):
        raise HTTPException(404, "there is no such source")
    source = explanation.sources[source_index]
    # The document starts with one table of distinctive features per source.
    feature_table = build_explanation_document(explanation).blocks[source_index]
    return render_page(
        request,
        "fingerprint",
        kind=explanation.kind,
        sources=explanation.sources,
        source=source,
        recall=explanation.class_similarity.recall[source],
        confusions=_get_top_confusions(explanation, source),
        feature_table=feature_table,
        typical_samples=explanation.typical_samples[source],
    )


def _get_explanation(request: Request) -> Explanation:
    return get_study_result(
        request,
        "Reading the fingerprints",
        lambda corpus, method, encoder, device: explain(
            corpus, method=method, encoder=encoder, device=device
        ),
    )


def _get_top_confusions(explanation: Explanation, source: str) -> list[tuple[str, float]]:
    """Return the sources as which `source` is most often misclassified, with the rates."""
    rates = explanation.class_similarity.misclassification_rates[source]
    confusions = [(other_source, rate) for other_source, rate in rates.items() if rate]
    confusions.sort(key=lambda confusion: confusion[1], reverse=True)
    return confusions[:MAX_CONFUSED_SOURCE_COUNT]
