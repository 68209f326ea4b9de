"""Projections of samples to tuples that tests can compare."""


def get_labeled_contents(samples):
    return [(sample.content, sample.source, sample.prompt) for sample in samples]


def get_labeled_paths(samples, directory):
    """Return the path relative to `directory` and the source of each sample."""
    return [(sample.content.relative_to(directory).as_posix(), sample.source) for sample in samples]
