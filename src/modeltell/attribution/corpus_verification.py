"""`verify`, which tests a claim against a corpus of references."""

from collections.abc import Mapping
from dataclasses import replace

from modeltell.attribution.attributor import Attributor, PromptsInput
from modeltell.attribution.fitting import fit
from modeltell.attribution.verification.results import Verification
from modeltell.corpus.input_types import CorpusInput, SampleInputs
from modeltell.corpus.loader import read_corpus


def verify(
    references: CorpusInput, inputs: SampleInputs, claim: str, prompts: PromptsInput = None
) -> Verification:
    """Test the claim that the source `claim` of a corpus produced all the samples.

    This is `Attributor.verify` without a saved attributor. Use it to compare two endpoints, or one
    endpoint with its earlier answers to the same prompts.

    Args:
        references: The corpus, as for `fit`. If it names no source, all of it is from `claim`.
        inputs: The samples, as for `Attributor.identify`.
        claim: The claimed source.
        prompts: The samples' prompts, if `inputs` does not hold them.

    Returns:
        The outcome of the test: "consistent", "refuted" or "inconclusive", with its reason.

    Raises:
        ModeltellError: In the same cases as `fit` and `Attributor.verify`.

    Example:
        >>> verification = modeltell.verify("last-month/", Path("today/"), "gpt-4o")
        >>> print(verification.outcome, verification.reason)
    """
    return fit_for_claim(references, claim).verify(inputs, claim, prompts)


def fit_for_claim(
    references: CorpusInput,
    claim: str,
    *,
    columns: Mapping[str, str] | None = None,
    encoder: str | None = None,
    device: str = "auto",
) -> Attributor:
    """Fit the default method on `references`, which are all from `claim` if they are unlabeled."""
    corpus = read_corpus(references, labelled=False, columns=columns)
    if not corpus.source_counts:
        corpus = corpus.with_samples(replace(sample, source=claim) for sample in corpus)
    corpus.select_sources([claim])  # Rejects an unknown claim before the fit.
    return fit(corpus, encoder=encoder, device=device)
