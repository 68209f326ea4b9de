"""The `transfer` study: how much of a captioner's fingerprint survives in generated images."""

from collections.abc import Mapping, Sequence
from functools import partial

from modeltell.attribution.fitting import fit
from modeltell.attribution.methods.registry import resolve_method
from modeltell.corpus.input_types import CorpusInput
from modeltell.corpus.loader import read_corpus
from modeltell.corpus.sample import Corpus
from modeltell.encoders.devices import check_device
from modeltell.errors import ModeltellError
from modeltell.generation.rewrites import transform
from modeltell.messages import Parameter
from modeltell.studies.transfer.cross_validation import FitAttributor
from modeltell.studies.transfer.dataset import load_transfer_dataset
from modeltell.studies.transfer.encoders import load_transfer_encoders
from modeltell.studies.transfer.experiments import PROBE_METHOD, TransferExperiments
from modeltell.studies.transfer.gallery import build_gallery
from modeltell.studies.transfer.metrics import compute_accuracy_metrics
from modeltell.studies.transfer.results import Transfer

KEYWORD_TRANSFORM = "keywords"


def transfer(
    corpus: CorpusInput,
    *,
    test: CorpusInput | None = None,
    keywords: CorpusInput | None = None,
    control: CorpusInput | None = None,
    method: str = PROBE_METHOD,
    text_method: str = "default",
    under: Sequence[str] = (),
    text_encoders: Sequence[str] = (),
    clip: str | None = None,
    encoder: str | None = None,
    train: Mapping[str, float | str] | None = None,
    device: str = "auto",
    quick: bool = False,
    folds: int | None = None,
    sources: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
) -> Transfer:
    """Predict the captioner from each caption, and from each image generated from that caption.

    A generator's gap is the balanced accuracy on the captions minus that on its images. Captions,
    images and ablations share one split, which is grouped by original (the captioned image).
    Confidence intervals are 95% intervals from a cluster bootstrap over originals.

    Args:
        corpus: An output directory of `generate`, or a table or data frame with one row per
            generated image: its path, caption, source (the captioner), original and generator.
            Without images, only the captions are analyzed.
        test: A table of the same form to test on, in place of cross-validation.
        keywords: A table of the same form with keyword prompts and the images generated from them.
        control: Labeled natural images to compare with, in any form that `read_corpus` accepts.
        method: The attribution method for the images.
        text_method: The attribution method for the captions.
        under: Text transform chains. The text method is also trained and tested after each one,
            and always after "keywords".
        text_encoders: The text encoders to fit linear probes on. The default is T5-small and the
            text tower of `clip`.
        clip: The CLIP or SigLIP model for the ablations.
        encoder: The pretrained network of `method`, as in `fit`.
        train: Training settings for whichever of the two methods trains a network, as in `fit`.
        device: The device that runs networks, as in `fit`.
        quick: Whether to skip the ablations that load further networks, except for probes on
            `text_encoders`.
        folds: The number of cross-validation folds; 1 is a single 9:1 split. The default is 5
            below 5,000 captions, and otherwise 1. It cannot be combined with `test`.
        sources: The captioners to study. By default, all are.
        columns: Column names by role: "caption", "path", "source", "generator", "original" or
            "detail". An empty name for "path" ignores the images.

    Returns:
        The accuracy on the captions, and the gap and ablations of each generator.

    Raises:
        ModeltellError: If an argument is invalid, an input or a network cannot be loaded, or there
            are fewer than two sources or ten originals.

    Example:
        >>> modeltell.transfer("renders/", quick=True).save_html("transfer.html")
    """
    fit_text_attributor, fit_image_attributor = _make_fit_functions(
        text_method, method, encoder, train or {}, device
    )
    for chain in under:
        transform(Corpus("text", ()), chain)  # This only validates the chain.
    control_corpus = None if control is None else read_corpus(control, "image")
    dataset = load_transfer_dataset(corpus, test, keywords, columns, sources, folds)
    captions = dataset.caption_pairs.captions
    has_images = bool(dataset.caption_pairs.images_by_generator)
    if not has_images and (control is not None or keywords is not None):
        parameter = Parameter("keywords" if control is None else "control")
        raise ModeltellError((f"{captions.name}: contains no images to compare with ", parameter))
    check_device(device)
    if has_images:  # Missing weights or libraries should stop the study before it starts.
        resolve_method("image", method).create_encoder(encoder, device)
    encoders = load_transfer_encoders(clip, text_encoders, has_images, quick, device)

    experiments = TransferExperiments(
        dataset=dataset,
        encoders=encoders,
        image_method=method,
        fit_text_attributor=fit_text_attributor,
        fit_image_attributor=fit_image_attributor,
    )
    caption_predictions = experiments.predict_caption_sources(captions)
    generator_result = experiments.evaluate_generators(caption_predictions)
    control_result = experiments.evaluate_control(control_corpus, folds)
    transform_results = {
        chain: experiments.evaluate_transformed_captions(chain)
        for chain in dict.fromkeys([KEYWORD_TRANSFORM, *under])
    }
    text_probes = tuple(map(experiments.evaluate_text_probe, encoders.probe_text_encoders))

    notes, skipped_samples = [*dataset.notes, *encoders.notes], dict(dataset.skipped_samples)
    for result in (generator_result, control_result, *transform_results.values()):
        notes += result.notes
        skipped_samples.update(result.skipped_samples)
    return Transfer(
        corpus_name=captions.name,
        sources=experiments.sources,
        split_description=dataset.split_description,
        original_count=experiments.original_count,
        chance_accuracy=1 / len(experiments.sources),
        method=method,
        caption_accuracy=compute_accuracy_metrics(caption_predictions),
        generators=generator_result.value,
        accuracy_by_transform={
            chain: result.value
            for chain, result in transform_results.items()
            if result.value is not None
        },
        text_probes=text_probes,
        control_accuracy=control_result.value,
        gallery=build_gallery(dataset),
        notes=tuple(notes),
        skipped_samples=skipped_samples,
    )


def _make_fit_functions(
    text_method: str,
    image_method: str,
    encoder: str | None,
    train: Mapping[str, float | str],
    device: str,
) -> tuple[FitAttributor, FitAttributor]:
    """Return `fit` for captions and for images. Only gradient-trained methods get `train`."""
    trains_text_network = resolve_method("text", text_method).is_gradient_trained
    trains_image_network = resolve_method("image", image_method).is_gradient_trained
    if train and not (trains_text_network or trains_image_network):
        raise ModeltellError("neither method trains a network", hint=("omit ", Parameter("train")))
    fit_text_attributor = partial(
        fit, method=text_method, train=train if trains_text_network else None, device=device
    )
    fit_image_attributor = partial(
        fit,
        method=image_method,
        encoder=encoder,
        train=train if trains_image_network else None,
        device=device,
    )
    return fit_text_attributor, fit_image_attributor
