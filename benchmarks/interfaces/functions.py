"""Benchmark cases for the Python API. All run in this process."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl
from sklearn.feature_extraction.text import HashingVectorizer

import modeltell
from benchmarks.interfaces.baselines import (
    make_file_read_baseline,
    make_image_decode_baseline,
    make_large_table_baseline,
    make_latency_baseline,
    make_svm_fit_baseline,
    make_svm_predict_baseline,
)
from benchmarks.interfaces.inputs import (
    CALL_COUNT,
    LARGE_TEXT_COUNT,
    SOURCE_COUNT,
    TINY_FILE_COUNT,
    Inputs,
    read_texts,
)
from benchmarks.interfaces.timing import Baseline, Case, Workload
from modeltell import Attributor, Sample


def make_function_case(
    function_name: str,
    input_label: str,
    make_arguments: Callable[[], Sequence[object]],
    baseline: Baseline | None = None,
    **keywords: object,
) -> Case:
    """Create a case for a function of `modeltell`. Its import and `make_arguments` are untimed."""

    def set_up() -> Workload:
        return partial(getattr(modeltell, function_name), *make_arguments(), **keywords)

    return Case(function_name, input_label, set_up, baseline)


def make_method_case(
    method: Callable[..., object],
    input_label: str,
    make_arguments: Callable[[], tuple[Path, *tuple[object, ...]]],
    baseline: Baseline | None = None,
    warm_cache: bool = False,
) -> Case:
    """Create a case for a method of Attributor. The first argument is the file to load, untimed."""

    def set_up() -> Workload:
        attributor_path, *arguments = make_arguments()
        return partial(method, modeltell.load(attributor_path), *arguments)

    return Case(method.__name__, input_label, set_up, baseline, warm_cache)


def iter_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield all Python API cases, in table order."""
    yield from iter_corpus_cases(inputs)
    yield from iter_fit_cases(inputs)
    yield from iter_serialization_cases(inputs)
    yield from iter_identify_cases(inputs)
    yield from iter_ecosystem_cases(inputs)
    yield from iter_large_input_cases(inputs)
    yield from iter_group_cases(inputs, "20 texts", lambda: inputs.human_text_table)
    yield from iter_group_cases(inputs, "4,108 texts", lambda: inputs.test_text_table)
    yield from iter_evidence_cases(inputs)
    yield from iter_study_cases(inputs)
    yield from iter_arena_cases(inputs)
    yield from iter_generation_cases(inputs)


def iter_corpus_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `read_corpus` and `transform` cases."""

    def read_with_polars() -> object:
        return pl.read_parquet(inputs.large_text_table).rows()

    def set_up_unlabeled_read() -> Workload:
        directory = inputs.tiny_file_directory
        return lambda: modeltell.read_corpus(directory, labelled=False)

    def make_transform_case(label: str, table_path: Path, chain: str) -> Case:
        return make_function_case(
            "transform", f"{label}, {chain}", lambda: [modeltell.read_corpus(table_path), chain]
        )

    def read_with_encoding() -> None:
        with modeltell.use_encoding("cp1252"):
            modeltell.read_corpus(inputs.train_image_table)

    yield make_function_case("read_corpus", "366 texts", lambda: [inputs.small_text_table])
    yield make_function_case(
        "read_corpus",
        f"{LARGE_TEXT_COUNT:,} texts",
        lambda: [inputs.large_text_table],
        Baseline("Polars, to Python rows", lambda: read_with_polars),
    )
    baseline = make_file_read_baseline(inputs)
    yield Case("read_corpus", f"{TINY_FILE_COUNT:,} tiny files", set_up_unlabeled_read, baseline)
    yield make_function_case("read_corpus", "675 images", lambda: [inputs.train_image_table])
    yield Case("use_encoding", "`read_corpus` on 675 images", lambda: read_with_encoding)
    yield make_transform_case("366 texts", inputs.small_text_table, "strip-markdown")
    yield make_transform_case("11,913 texts", inputs.train_text_table, "strip-markdown")
    yield make_transform_case("11,913 texts", inputs.train_text_table, "shuffle-letters")


def iter_fit_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `fit` cases."""

    def make_text_case(label: str, table_path: Path) -> Case:
        baseline = make_svm_fit_baseline(lambda: table_path)
        return make_function_case("fit", label, lambda: [table_path], baseline)

    yield make_text_case("366 texts", inputs.small_text_table)
    yield make_text_case("11,913 texts", inputs.train_text_table)
    yield make_function_case(
        "verify",
        "366 references",
        lambda: [inputs.small_text_table, inputs.human_text_table, "human"],
    )
    image_case = make_function_case("fit", "60 images", lambda: [inputs.small_image_table])
    yield image_case
    yield image_case._replace(input_label="60 images, warm", warm_cache=True)


def iter_serialization_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield a `load` and a `save` case for each attributor."""

    def iter_load_and_save(label: str, get_path: Callable[[], Path]) -> Iterator[Case]:
        baseline = Baseline("File read only", lambda: get_path().read_bytes)
        yield make_function_case("load", label, lambda: [get_path()], baseline)
        yield make_method_case(
            Attributor.save, label, lambda: (get_path(), inputs.make_directory() / "copy.tell")
        )

    yield from iter_load_and_save("texts", lambda: inputs.text_attributor)
    yield from iter_load_and_save(f"{SOURCE_COUNT} sources", lambda: inputs.many_source_attributor)
    yield from iter_load_and_save("images", lambda: inputs.image_attributor)


def iter_identify_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `identify` and `scan` cases."""
    make_identify_case = partial(make_method_case, Attributor.identify)

    def make_text_case(label: str, get_texts: Callable[[], list[str]]) -> Case:
        baseline = make_svm_predict_baseline(inputs, get_texts)
        return make_identify_case(label, lambda: (inputs.text_attributor, get_texts()), baseline)

    yield make_text_case("1 text", lambda: inputs.test_texts[:1])
    yield make_text_case("16 texts", lambda: inputs.test_texts[:16])
    yield make_text_case("4,108 texts", lambda: inputs.test_texts)
    yield make_text_case("the longest text", lambda: [inputs.max_length_text])
    yield make_function_case("scan", "4,108 texts", lambda: [inputs.test_texts])
    yield make_identify_case(
        f"{SOURCE_COUNT} sources, 1 text",
        lambda: (inputs.many_source_attributor, inputs.test_texts[0]),
    )
    yield make_identify_case(
        f"{SOURCE_COUNT} sources, 4,108 texts",
        lambda: (inputs.many_source_attributor, inputs.test_texts),
    )
    yield make_identify_case(
        "1 image", lambda: (inputs.image_attributor, inputs.test_image_paths[0])
    )
    for label, warm_cache in [("336 images", False), ("336 images, warm", True)]:
        yield make_identify_case(
            label,
            lambda: (inputs.image_attributor, inputs.test_image_paths),
            make_image_decode_baseline(inputs),
            warm_cache,
        )


def iter_ecosystem_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the cases for embeddings, data frames, the estimator and a custom encoder."""

    def set_up_conversion(method_name: str) -> Workload:
        results = modeltell.load(inputs.text_attributor).identify(inputs.test_texts)
        return getattr(results, method_name)

    def set_up_estimator() -> Workload:
        table = pl.read_parquet(inputs.small_text_table)
        return partial(modeltell.AttributionClassifier().fit, *table["text", "source", "prompt"])

    def set_up_custom_encoder() -> Workload:
        encoder = HashingVectorizer(n_features=1024).transform
        return partial(modeltell.fit, inputs.small_text_table, encoder=encoder)

    yield make_method_case(
        Attributor.embed, "4,108 texts", lambda: (inputs.text_attributor, inputs.test_texts)
    )
    for method_name in ("to_pandas", "to_polars"):
        yield Case(method_name, "4,108 results", partial(set_up_conversion, method_name))
    yield Case("AttributionClassifier.fit", "366 texts", set_up_estimator)
    yield Case("fit", "366 texts, a custom encoder", set_up_custom_encoder)


def iter_large_input_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the streaming and cluster cases."""

    def set_up_stream() -> Workload:
        attributor, table_path = modeltell.load(inputs.text_attributor), inputs.large_text_table
        return lambda: deque(attributor.stream(table_path), maxlen=0)

    def fit_on_cluster() -> None:
        with modeltell.on_cluster("local") as read_corpus:
            modeltell.fit(read_corpus(inputs.small_text_table))

    label, baseline = f"{LARGE_TEXT_COUNT:,} texts", make_large_table_baseline(inputs)
    yield Case("stream", label, set_up_stream, baseline)
    yield make_function_case(
        "identify_on_cluster",
        label,
        lambda: [inputs.text_attributor, inputs.large_text_table, inputs.make_directory()],
        baseline,
    )
    yield Case("on_cluster", "`fit` on 366 texts", lambda: fit_on_cluster)


def iter_group_cases(inputs: Inputs, label: str, get_table: Callable[[], Path]) -> Iterator[Case]:
    """Yield the cases of the methods that take a whole corpus."""

    def make_arguments() -> tuple[Path, modeltell.Corpus]:
        return inputs.text_attributor, modeltell.read_corpus(get_table())

    baseline = make_svm_predict_baseline(inputs, lambda: read_texts(get_table()))
    yield make_method_case(Attributor.predict_outputs, label, make_arguments, baseline)
    yield make_method_case(Attributor.identify_together, label, make_arguments, baseline)
    yield make_method_case(Attributor.estimate_mixture, label, make_arguments, baseline)
    yield make_method_case(Attributor.verify, label, lambda: (*make_arguments(), "human"), baseline)


def iter_evidence_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `explain_sample` cases."""
    yield make_function_case(
        "explain_sample",
        "1 text",
        lambda: [modeltell.load(inputs.text_attributor), Sample("1", inputs.test_texts[0])],
    )
    yield make_function_case(
        "explain_sample",
        "1 image",
        lambda: [modeltell.load(inputs.image_attributor), Sample("1", inputs.test_image_paths[0])],
    )


def iter_study_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `evaluate`, `explain` and `transfer` cases."""
    yield make_function_case(
        "evaluate", "366 texts, one split", lambda: [inputs.small_text_table], folds=1
    )
    yield make_function_case(
        "evaluate", "700 long texts, one split", lambda: [inputs.story_table], folds=1
    )
    yield make_function_case("explain", "366 texts", lambda: [inputs.small_text_table])
    yield make_function_case(
        "explain", f"{SOURCE_COUNT} sources", lambda: [inputs.many_source_table]
    )
    yield make_function_case(
        "transfer", "476 captions, quick", lambda: [inputs.test_caption_table], quick=True
    )


def iter_arena_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the cases of the arena studies, and of saving a report."""

    def set_up_audit() -> Workload:
        table_path, embeddings_path = inputs.synthetic_arena
        return partial(modeltell.audit, table_path, vectors=embeddings_path)

    def set_up_save(method_name: str) -> Workload:
        report = modeltell.rank(inputs.small_vote_log)
        return partial(getattr(report, method_name), inputs.make_directory() / "output")

    yield Case("audit", "30,000 vectors", set_up_audit)
    for function_name in ("rank", "simulate", "screen"):
        yield make_function_case(function_name, "8,931 votes", lambda: [inputs.small_vote_log])
    for function_name in ("rank", "simulate"):
        yield make_function_case(function_name, "200,000 votes", lambda: [inputs.large_vote_log])
    for method_name in ("save_json", "save_html", "save_charts"):
        yield Case(method_name, "a ranking of 59 models", partial(set_up_save, method_name))


def iter_generation_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the cases that call the mock endpoint."""

    def set_up_ask() -> Workload:
        return partial(modeltell.connect(inputs.mock_model).ask, "a")

    def set_up_generate(call_count: int) -> Workload:
        prompts_path, model = inputs.write_prompts(call_count), inputs.mock_model
        return lambda: modeltell.generate(prompts_path, [model], inputs.make_directory())

    yield make_function_case("connect", "an endpoint", lambda: [inputs.mock_model])
    yield Case("ask", "1 prompt", set_up_ask, make_latency_baseline(1))
    for label, call_count in [("1 prompt", 1), (f"{CALL_COUNT} prompts", CALL_COUNT)]:
        baseline = make_latency_baseline(call_count)
        yield Case("generate", label, partial(set_up_generate, call_count), baseline)
    yield make_function_case(
        "probe",
        "10 calls",
        lambda: [modeltell.load(inputs.text_attributor), "human", inputs.mock_model],
        make_latency_baseline(10),
        max_calls=10,
    )
