"""Synthetic study results, and accessors for rendered reports."""

from xml.etree import ElementTree

import numpy as np

from modeltell import Attribution, Sample
from modeltell.studies.evaluation.coarse_metrics import compute_coarse_metrics
from modeltell.studies.evaluation.open_set_metrics import compute_open_set_metrics
from modeltell.studies.evaluation.study import Evaluation, MethodEvaluation
from modeltell.studies.metrics import compute_metrics

# Text that would inject an element into a page if it were not escaped.
INJECTED_MARKUP = '</svg><img src=x onerror="alert(1)">'
SAMPLES_PER_SOURCE = 8


def make_evaluation(sources, confusions=None, corpus_name="synthetic"):
    """Build an `Evaluation` from synthetic attributions, without fitting anything.

    Args:
        sources: The source names.
        confusions: Maps a source to the one that half of its samples are attributed to. All other
            attributions are correct.
        corpus_name: The name in the report's title.
    """
    confusions = confusions or {}
    labels = np.repeat(np.arange(len(sources)), SAMPLES_PER_SOURCE)
    attributions = []
    for index, label in enumerate(labels):
        source = sources[label]
        prediction = confusions.get(source, source) if index % 2 else source
        probabilities = dict.fromkeys(sources, 0.2 / (len(sources) - 1)) | {prediction: 0.8}
        attributions.append(
            Attribution(
                id=str(index),
                verdict="match",
                source=prediction,
                candidates=(prediction,),
                probabilities=probabilities,
            )
        )
    prompt_groups = np.arange(len(labels)) % SAMPLES_PER_SOURCE
    scores = compute_metrics(attributions, labels, prompt_groups, sources, ())
    unknown_samples = [
        Sample(str(index), f"text {index}", source="other", prompt=str(index))
        for index in range(SAMPLES_PER_SOURCE)
    ]
    result = MethodEvaluation(
        method="default",
        scores=scores,
        scores_by_slice={"short": scores, "long": scores},
        scores_by_transform={"flatten": scores},
        open_set_metrics=compute_open_set_metrics(
            unknown_samples, attributions[:SAMPLES_PER_SOURCE]
        ),
        leave_one_source_out_metrics=None,
        group_metrics=None,
        shortcuts=(),
        fit_seconds=1,
        identify_seconds=1,
        coarse_metrics=compute_coarse_metrics(
            attributions, [sources[label] for label in labels], np.arange(len(labels)), ()
        ),
        coarse_metrics_by_transform={},
    )
    return Evaluation(
        corpus_name=corpus_name,
        kind="text",
        sources=sources,
        split_description="5 folds",
        chance_accuracy=1 / len(sources),
        slice_column="length",
        is_refitted=False,
        methods=(result,),
        notes=(),
        skipped_samples={},
    )


def get_figure_titles(page):
    """Return the titles of the figures on a Playwright page."""
    return set(page.locator("figure h3").all_inner_texts())


def get_svg_texts(svg):
    """Return the contents of an SVG document's text elements, in order."""
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]
