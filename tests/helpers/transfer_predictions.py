"""Content-free corpora and cross-validation, for testing the classifiers of `transfer`."""

from modeltell import Corpus, Sample
from modeltell.studies.transfer.cross_validation import predict_out_of_fold
from modeltell.studies.transfer.metrics import compute_accuracy_metrics

CLASS_NAMES = ("a", "b", "c")


def make_grouped_corpus(labels):
    """Return empty texts with the given labels, in split groups of three consecutive samples."""
    samples = (
        Sample(str(index), "", CLASS_NAMES[label], str(index // 3))
        for index, label in enumerate(labels)
    )
    return Corpus("text", tuple(samples))


def measure_two_fold_accuracy(corpus, fit_predict):
    """Cross-validate `fit_predict` on the even and the odd groups."""
    folds = [
        {sample.prompt for sample in corpus if int(sample.prompt) % 2 == parity}
        for parity in (0, 1)
    ]
    return compute_accuracy_metrics(predict_out_of_fold(corpus, CLASS_NAMES, folds, fit_predict))
