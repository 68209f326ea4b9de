"""Tell which generative model made an image or a text, and how sure that is."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modeltell.attribution.attributor import Attributor as Attributor
    from modeltell.attribution.attributor import load as load
    from modeltell.attribution.corpus_verification import verify as verify
    from modeltell.attribution.estimator import AttributionClassifier as AttributionClassifier
    from modeltell.attribution.fitting import fit as fit
    from modeltell.attribution.mixture.results import Mixture as Mixture
    from modeltell.attribution.result_frames import Attributions as Attributions
    from modeltell.attribution.results import Attribution as Attribution
    from modeltell.attribution.results import Segment as Segment
    from modeltell.attribution.scanning import scan as scan
    from modeltell.attribution.verification.results import Verification as Verification
    from modeltell.cluster.encoding import on_cluster as on_cluster
    from modeltell.cluster.identify import identify_on_cluster as identify_on_cluster
    from modeltell.corpus.loader import read_corpus as read_corpus
    from modeltell.corpus.sample import Corpus as Corpus
    from modeltell.corpus.sample import Sample as Sample
    from modeltell.corpus.text_encoding import use_encoding as use_encoding
    from modeltell.encoders.custom.protocol import CustomEncoder as CustomEncoder
    from modeltell.errors import ModeltellError as ModeltellError
    from modeltell.generation.generate import generate as generate
    from modeltell.generation.probe import probe as probe
    from modeltell.generation.rewrites import transform as transform
    from modeltell.providers.base import CallError as CallError
    from modeltell.providers.base import Provider as Provider
    from modeltell.providers.factory import connect as connect
    from modeltell.studies.arena.audit.study import audit as audit
    from modeltell.studies.arena.ratings.study import rank as rank
    from modeltell.studies.arena.screening.study import screen as screen
    from modeltell.studies.arena.simulation.study import simulate as simulate
    from modeltell.studies.base import Report as Report
    from modeltell.studies.evaluation.study import evaluate as evaluate
    from modeltell.studies.explain.sample_evidence import explain_sample as explain_sample
    from modeltell.studies.explain.study import explain as explain
    from modeltell.studies.transfer.study import transfer as transfer

# ONNX Runtime sends telemetry from the moment it is imported, before any call can stop it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that the command line starts at once.
_MODULES_BY_EXPORT = {
    "Attribution": "attribution.results",
    "AttributionClassifier": "attribution.estimator",
    "Attributions": "attribution.result_frames",
    "Attributor": "attribution.attributor",
    "CallError": "providers.base",
    "Corpus": "corpus.sample",
    "CustomEncoder": "encoders.custom.protocol",
    "Mixture": "attribution.mixture.results",
    "ModeltellError": "errors",
    "Provider": "providers.base",
    "Report": "studies.base",
    "Sample": "corpus.sample",
    "Segment": "attribution.results",
    "Verification": "attribution.verification.results",
    "audit": "studies.arena.audit.study",
    "connect": "providers.factory",
    "evaluate": "studies.evaluation.study",
    "explain": "studies.explain.study",
    "explain_sample": "studies.explain.sample_evidence",
    "fit": "attribution.fitting",
    "generate": "generation.generate",
    "identify_on_cluster": "cluster.identify",
    "load": "attribution.attributor",
    "on_cluster": "cluster.encoding",
    "probe": "generation.probe",
    "rank": "studies.arena.ratings.study",
    "read_corpus": "corpus.loader",
    "scan": "attribution.scanning",
    "screen": "studies.arena.screening.study",
    "simulate": "studies.arena.simulation.study",
    "transfer": "studies.transfer.study",
    "transform": "generation.rewrites",
    "use_encoding": "corpus.text_encoding",
    "verify": "attribution.corpus_verification",
}
__all__ = list(_MODULES_BY_EXPORT)


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_EXPORT:
        raise AttributeError(f"module 'modeltell' has no attribute '{name}'")
    return getattr(import_module(f"modeltell.{_MODULES_BY_EXPORT[name]}"), name)


def __dir__() -> list[str]:
    return __all__
