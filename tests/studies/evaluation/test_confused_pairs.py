"""The pairs of models that a confusion matrix reports."""

from modeltell.studies.evaluation.confused_pairs import find_confused_pairs


def test_confused_pairs_include_same_family_without_confusion():
    models = ["bfl/FLUX.1-dev", "flux-schnell", "sdxl"]
    counts = [[10, 0, 0], [0, 7, 3], [0, 1, 9]]
    rows = [dict(zip(models, row, strict=True)) for row in counts]

    pairs = find_confused_pairs(dict(zip(models, rows, strict=True)))

    assert [(pair.models, pair.confusion_rate, pair.is_same_family) for pair in pairs] == [
        (("flux-schnell", "sdxl"), 0.2, False),
        (("bfl/FLUX.1-dev", "flux-schnell"), 0, True),
    ]
