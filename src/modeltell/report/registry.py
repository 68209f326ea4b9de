"""Dispatch from the type of a study's result to the modules that build its tables and figures."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from modeltell.studies.base import Report

if TYPE_CHECKING:
    from modeltell.report.charts.types import ReportFigures
    from modeltell.report.document import ReportDocument

ReportT = TypeVar("ReportT", bound=Report)


@dataclass(frozen=True)
class _Builders:
    """The two builders of a study, bound to one report."""

    build_document: Callable[[], ReportDocument]
    build_figures: Callable[[], ReportFigures]


def build_document(report: Report) -> ReportDocument:
    """Build the findings and tables of any study's result."""
    return _load_builders(report).build_document()


def build_report_figures(report: Report) -> ReportFigures:
    """Build the charts and the other HTML-only content of any study's result."""
    return _load_builders(report).build_figures()


def _load_builders(report: Report) -> _Builders:
    """Import the builders for the type of `report`.

    Testing for a type imports its study, so the studies with the fastest imports come first.

    Raises:
        TypeError: If `report` is not the result of a known study.
    """
    from modeltell.attribution.verification.results import Verification

    if isinstance(report, Verification):
        from modeltell.report.studies.verification.figures import build_verification_figures
        from modeltell.report.studies.verification.tables import build_verification_document

        return _bind_builders(report, build_verification_document, build_verification_figures)

    from modeltell.attribution.mixture.results import Mixture

    if isinstance(report, Mixture):
        from modeltell.report.studies.mixture.figures import build_mixture_figures
        from modeltell.report.studies.mixture.tables import build_mixture_document

        return _bind_builders(report, build_mixture_document, build_mixture_figures)

    from modeltell.studies.arena.ratings.study import Ranking

    if isinstance(report, Ranking):
        from modeltell.report.studies.ranking.figures import build_ranking_figures
        from modeltell.report.studies.ranking.tables import build_ranking_document

        return _bind_builders(report, build_ranking_document, build_ranking_figures)

    from modeltell.studies.arena.simulation.study import Simulation

    if isinstance(report, Simulation):
        from modeltell.report.studies.simulation.figures import build_simulation_figures
        from modeltell.report.studies.simulation.tables import build_simulation_document

        return _bind_builders(report, build_simulation_document, build_simulation_figures)

    from modeltell.studies.transfer.results import Transfer

    if isinstance(report, Transfer):
        from modeltell.report.studies.transfer.figures import build_transfer_figures
        from modeltell.report.studies.transfer.tables import build_transfer_document

        return _bind_builders(report, build_transfer_document, build_transfer_figures)

    from modeltell.studies.evaluation.study import Evaluation

    if isinstance(report, Evaluation):
        from modeltell.report.studies.evaluation.figures import build_evaluation_figures
        from modeltell.report.studies.evaluation.tables import build_evaluation_document

        return _bind_builders(report, build_evaluation_document, build_evaluation_figures)

    from modeltell.studies.explain.study import Explanation

    if isinstance(report, Explanation):
        from modeltell.report.studies.explanation.figures import build_explanation_figures
        from modeltell.report.studies.explanation.tables import build_explanation_document

        return _bind_builders(report, build_explanation_document, build_explanation_figures)

    from modeltell.studies.arena.screening.study import Screening

    if isinstance(report, Screening):
        from modeltell.report.studies.screening.figures import build_screening_figures
        from modeltell.report.studies.screening.tables import build_screening_document

        return _bind_builders(report, build_screening_document, build_screening_figures)

    from modeltell.studies.arena.audit.study import Audit

    if isinstance(report, Audit):
        from modeltell.report.studies.audit.figures import build_audit_figures
        from modeltell.report.studies.audit.tables import build_audit_document

        return _bind_builders(report, build_audit_document, build_audit_figures)

    raise TypeError(f"no renderer is registered for the report type {type(report).__name__}")


def _bind_builders(
    report: ReportT,
    document_builder: Callable[[ReportT], ReportDocument],
    figure_builder: Callable[[ReportT], ReportFigures],
) -> _Builders:
    return _Builders(
        build_document=partial(document_builder, report),
        build_figures=partial(figure_builder, report),
    )
