"""Record the golden attributors of tests/compatibility/test_stored_attributors.py.

Usage: python -m scripts.record_golden_attributors [CASE ...]

Only missing cases, backbones and images are written. A recorded file is never overwritten, because
it documents what an earlier release wrote. All data is synthetic and seeded.
"""

import io
import json
import os
import random
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, PngImagePlugin

import modeltell
from modeltell import Corpus, Sample

DATA_DIRECTORY = Path(__file__).parents[1] / "tests/compatibility/data/attributors"
SYLLABLES = [consonant + vowel for consonant in "bdgklmnrst" for vowel in "aeiou"]
WORDS = sorted({"".join(random.Random(n).choices(SYLLABLES, k=1 + n % 2)) for n in range(90)})
MODELS = ("alpha", "beta", "gamma")
WITH_HUMAN = ("alpha", "beta", "human")
UNENROLLED = "omega"
QUERY_PROMPT = 100  # the first prompt index that no reference uses


# Samples


def make_text(source, prompt, seed=0, signal=0.3, word_count=30):
    """Mix common words, topic words and, with probability `signal`, the source's words."""
    rng = random.Random(f"{source}/{prompt}/{seed}")
    pools = [random.Random(source).sample(WORDS, 6), random.Random(prompt).sample(WORDS, 5), WORDS]
    if source == "foreign":
        pools = [["".join(rng.choices("cfhjqwxyz", k=4)) for _ in range(50)]] * 3
    chosen = rng.choices(pools, [signal, 0.15, 0.85 - signal], k=word_count)
    text = " ".join(rng.choice(pool) + rng.choices(["", "."], [12, 1])[0] for pool in chosen)
    return Sample(f"{source}-{prompt}-{seed}", text, source, f"prompt {prompt}")


def make_passage_text(source, prompt, seed=0):
    """Return a text with two paragraphs. "alpha-2" has the style of "alpha"."""
    style, _, version = source.partition("-")
    paragraphs = [make_text(style, prompt, f"{seed}{version}{part}").content for part in "ab"]
    return Sample(
        f"passage-{source}-{prompt}-{seed}", "\n\n".join(paragraphs), source, f"prompt {prompt}"
    )


def make_rng(*key):
    return np.random.default_rng(random.Random(repr(key)).getrandbits(32))


def encode_png(pixels, **options):
    buffer = io.BytesIO()
    Image.fromarray(np.clip(pixels, 0, 255).astype("u1")).save(buffer, "PNG", **options)
    return buffer.getvalue()


def make_background(prompt, side):
    coarse = make_rng("background", prompt).uniform(60, 195, (4, 4)).astype("u1")
    return np.asarray(Image.fromarray(coarse).resize((side, side)), float)


def make_noise(source, prompt, side, correlation=1.0):
    """Return noise whose spatial correlation identifies `source`."""
    noise = make_rng(source, prompt).normal(0, 8, (side, side))
    shift, sign = {"alpha": ((0, 1), 1), "beta": ((1, 0), 1), "human": ((1, 1), -1)}.get(
        source, ((0, 2), -1)
    )
    return noise + sign * correlation * np.roll(noise, shift, (0, 1))


def make_image_sample(prefix, source, prompt, pixels):
    return Sample(f"{prefix}-{source}-{prompt}", encode_png(pixels), source, f"prompt {prompt}")


def make_texture(source, prompt, side=64, correlation=0.2):
    pixels = make_background(prompt, side) + make_noise(source, prompt, side, correlation)
    return make_image_sample(f"texture{side}", source, prompt, pixels)


def make_mosaic(source, prompt):
    """Return colored blocks, with one channel raised according to `source`."""
    blocks = make_rng(source, prompt).uniform(0, 190, (4, 4, 3))
    blocks[..., MODELS.index(source) if source in MODELS else slice(None)] += 65
    return make_image_sample("mosaic", source, prompt, blocks.repeat(16, 0).repeat(16, 1))


def make_edit(source, prompt, side=256, patch_side=104):
    """Return a human image in which `source` replaced the noise of one square."""
    noise = make_noise("human", prompt, side)
    top, left = make_rng("patch", prompt).integers(0, side - patch_side, 2)
    patch = np.s_[top : top + patch_side, left : left + patch_side]
    noise[patch] = make_noise(source, prompt, side)[patch]
    sample = make_image_sample("edit", source, prompt, make_background(prompt, side) + noise)
    columns = {} if source == "human" else {"parent": f"edit-human-{prompt}"}
    return Sample(sample.id, sample.content, source, columns=columns)


def draw_face(prompt):
    rng = make_rng("face", prompt)
    image = Image.new("L", (128, 128), int(rng.integers(50, 90)))
    draw = ImageDraw.Draw(image)
    draw.ellipse((24, 10, 104, 120), 185)
    for x in (46, 82):
        draw.ellipse((x - 13, 42, x + 13, 60), 125)
        draw.ellipse((x - 6, 48, x + 6, 56), 40)
        draw.line((x - 12, 41, x + 12, 41), 70, 3)
    draw.line((64, 46, 64, 72), 220, 7)
    draw.ellipse((54, 74, 74, 80), 110)
    draw.ellipse((48, 90, 80, 97), 90)
    offset = tuple(rng.integers(-5, 6, 2).tolist())
    image = image.rotate(rng.uniform(-4, 4), translate=offset, fillcolor=70)
    return np.asarray(image.filter(ImageFilter.GaussianBlur(1.5)), float)


def make_face(source, prompt):
    pixels = make_background(prompt, 192)
    top, left = make_rng("face position", prompt).integers(8, 56, 2)
    face = draw_face(prompt) + 0.6 * make_noise(source, prompt, 128)
    pixels[top : top + 128, left : left + 128] = face
    return make_image_sample("face", source, prompt, pixels)


def decode_png(sample):
    return Image.open(io.BytesIO(sample.content))


def make_unusable_images():
    return [
        Sample("truncated", make_texture("alpha", 0).content[:60]),
        Sample("not-an-image", b"not an image"),
        Sample("blank", encode_png(np.full((64, 64), 128))),
        make_texture("alpha", QUERY_PROMPT, side=12),
    ]


# Backbones


def build_backbone(directory, family):
    """Save a tiny transformers model with NumPy-seeded weights, unless `directory` exists."""
    if directory.exists():
        return
    import tokenizers
    import torch
    import transformers

    vocabulary = {token: n for n, token in enumerate(["<pad>", "<unk>", "<cls>", *WORDS])}
    text = {"vocab_size": len(vocabulary), "bos_token_id": 0, "eos_token_id": 0}
    layers = {"hidden_size": 16, "intermediate_size": 16}
    layers |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    vision = layers | {"image_size": 16, "patch_size": 8}
    settings = {
        "Bert": text | layers | {"max_position_embeddings": 32},
        "GPT2": text | {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 32},
        "ViT": vision,
        "SiglipVision": vision,
        "ResNet": {"embedding_size": 8, "hidden_sizes": [16, 16], "depths": [1, 1]},
    }[family]
    config = getattr(transformers, f"{family}Config")(**settings)
    model = getattr(transformers, f"{family}Model")(config)
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1:
            values = make_rng(family, name).normal(0, 0.1, tuple(parameter.shape))
            parameter.data = torch.tensor(values, dtype=torch.float32)
        elif name.endswith("bias"):
            parameter.data.zero_()
    model.save_pretrained(directory)
    if "vocab_size" not in settings:
        scaling = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
        (directory / "preprocessor_config.json").write_text(json.dumps(scaling))
        return
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    special_tokens = {}
    if family == "Bert":
        special_tokens = {"cls_token": "<cls>", "pad_token": "<pad>"}
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            single="<cls> $A", special_tokens=[("<cls>", 2)]
        )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, model_max_length=32, **special_tokens
    ).save_pretrained(directory)


# Requests


@dataclass(frozen=True)
class Request:
    """One call of an Attributor method. The samples' own prompts are not passed."""

    method: str
    samples: list[Sample]
    arguments: dict = field(default_factory=dict)

    def run(self, attributor):
        samples = (Sample(s.id, s.content, columns={"group": s.source}) for s in self.samples)
        corpus = Corpus(attributor.kind, tuple(samples))
        result = getattr(attributor, self.method)(corpus, **self.arguments)
        return result.to_dict() if self.method == "verify" else [item.to_dict() for item in result]


def get_decision(record):
    """Return the discrete part of an attribution record or a verification record."""
    if "outcome" in record:
        return record["outcome"], record["reason"], *get_decision(record["attribution"])
    return record["verdict"], record.get("reason"), len(record["candidates"])


def select_boundaries(items, records, counts, limit):
    """Select adjacent items with different decisions, at most `limit` pairs per transition."""
    selected = []
    for (first, before), (second, after) in pairwise(zip(items, records, strict=True)):
        transition = frozenset(map(get_decision, (before, after)))
        if len(transition) == 2 and counts.setdefault(transition, 0) < limit:
            counts[transition] += 1
            selected += [first, second]
    return selected


def interpolate_texts(start, end):
    """Replace the words of `start` with those of `end`, one more in each sample."""
    first, last = start.content.split(), end.content.split()
    return [
        replace(start, id=f"{start.id}-{end.id}-{n}", content=" ".join(last[:n] + first[n:]))
        for n in range(len(first) + 1)
    ]


def truncate_text(sample):
    words = sample.content.split()
    return [replace(sample, id=f"{sample.id}-{n}", content=" ".join(words[:n])) for n in range(20)]


def select_set_requests(attributor, case, sizes, others):
    """Return one verify request per distinct result, from sets that mix two sources."""
    claim, selected = case.sources[0], {}
    for size, other in product(sizes, others):
        prompts = range(QUERY_PROMPT, QUERY_PROMPT + size)
        for count in sorted({round(size * sixths / 6) for sixths in range(7)}):
            sources = [other] * count + [claim] * (size - count)
            request = Request(
                "verify", list(map(case.make_sample, sources, prompts)), {"claim": claim}
            )
            outcome, reason, verdict, set_reason, _ = get_decision(request.run(attributor))
            key = re.sub(r"\d+", "N", f"{outcome} {reason} {verdict} {set_reason}")
            selected.setdefault(key, request)
    return list(selected.values())


def make_basic_requests(attributor, case, count=3):
    prompts = range(QUERY_PROMPT, QUERY_PROMPT + count)
    samples = [
        case.make_sample(s, prompt) for s in (*case.sources, UNENROLLED) for prompt in prompts
    ]
    return [
        Request("identify", samples),
        Request("identify_together", samples, {"by": "group"}),
        Request("verify", samples[:count], {"claim": case.sources[0]}),
        Request("verify", samples[:count], {"claim": case.sources[-1]}),
    ]


def make_text_requests(attributor, case):
    """Add texts on both sides of each threshold, found by changing one word at a time."""
    others = [*case.sources[1:], UNENROLLED, "foreign"]
    requests = make_basic_requests(attributor, case)
    for has_prompt in (False, True) if case.seed_count > 1 else (False,):
        selected, counts = [], {}
        for index in range(case.prompt_count if has_prompt else 12):
            prompt = index if has_prompt else QUERY_PROMPT + index
            arguments = {"prompts": f"prompt {prompt}"} if has_prompt else {}
            start = case.make_sample(case.sources[0], prompt, seed=99)
            paths = [interpolate_texts(start, case.make_sample(s, prompt, seed=99)) for s in others]
            for path in [truncate_text(start), *paths]:
                records = Request("identify", path, arguments).run(attributor)
                selected += select_boundaries(path, records, counts, limit=1)
        arguments = {"prompts": [sample.prompt for sample in selected]} if has_prompt else {}
        requests.append(Request("identify", selected, arguments))
    if case.seed_count > 1:
        samples = [case.make_sample("alpha", prompt, seed=98) for prompt in (0, 0, 1, QUERY_PROMPT)]
        samples[1] = case.make_sample("alpha", 0, seed=97)
        prompts = {"prompts": ["prompt 0", " prompt\n 0 ", None, "another prompt"]}
        requests += [
            Request("identify", samples, prompts),
            Request("identify", samples, {"prompts": "prompt 1"}),
            Request("identify_together", samples, prompts),
            Request("verify", samples, prompts | {"claim": "alpha"}),
        ]
    single_topic = [case.make_sample("alpha", 1, seed=seed) for seed in range(50, 66)]
    return [
        *requests,
        *select_set_requests(attributor, case, (2, 6, 18), others),
        Request("verify", single_topic, {"claim": "alpha"}),
        Request("verify", truncate_text(single_topic[0])[:1], {"claim": "alpha"}),
    ]


def make_passage_requests(attributor, case):
    """Add a partly model-written text, and claims on the references' own prompts."""
    sources = ("human", "human", "beta", "human")
    parts = [case.make_sample(source, QUERY_PROMPT + n).content for n, source in enumerate(sources)]
    requests = [
        *make_basic_requests(attributor, case),
        Request("identify", [Sample("spliced", ". ".join(parts))]),
    ]
    for source in ("beta", UNENROLLED):
        samples = [case.make_sample(source, prompt, seed=1) for prompt in range(25)]
        prompts = [sample.prompt for sample in samples]
        requests.append(Request("verify", samples, {"claim": "beta", "prompts": prompts}))
    return requests


def make_image_requests(attributor, case):
    """Add unusable, resized, blended, out-of-distribution and self-declaring images."""
    requests = make_basic_requests(attributor, case, count=4)
    first, second, *_, last = [case.make_sample(s, QUERY_PROMPT) for s in (*case.sources, "human")]
    pixels = np.asarray(decode_png(first), float)
    samples = make_unusable_images()
    for other, percent in product((second, last), (35, 50, 65)):
        blend = pixels + percent / 100 * (np.asarray(decode_png(other)) - pixels)
        samples.append(Sample(f"{first.id}-{other.source}-{percent}", encode_png(blend)))
    blurred = decode_png(first).resize((48, 48)).filter(ImageFilter.GaussianBlur(0.7))
    samples.append(Sample(f"{first.id}-resized", encode_png(np.asarray(blurred))))
    blocks = [make_rng(n).integers(0, 2, (16, 16, 3)) * 255 for n in range(2)]
    patterns = [
        Sample(f"pattern-{n}", encode_png(pixels.repeat(4, 0).repeat(4, 1)))
        for n, pixels in enumerate(blocks)
    ]
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("parameters", "a duck\nSteps: 15, Sampler: UniPC, Seed: 2, Model: sd_xl_base")
    for sample in (case.make_sample("human", QUERY_PROMPT + n) for n in range(2)):
        content = encode_png(np.asarray(decode_png(sample)), pnginfo=metadata)
        samples.append(Sample(f"{sample.id}-declared", content))
    return [
        *requests,
        Request("identify", samples + patterns),
        Request("verify", patterns, {"claim": "alpha"}),
        Request("verify", requests[0].samples[:4] + samples[:3], {"claim": "alpha"}),
    ]


def make_face_requests(attributor, case):
    face = Image.fromarray(draw_face(QUERY_PROMPT).astype("u1"))
    unusable = [
        make_texture("alpha", QUERY_PROMPT),
        Sample("face-small", encode_png(np.asarray(face.resize((52, 52))))),
        Sample("face-blurred", encode_png(np.asarray(face.filter(ImageFilter.GaussianBlur(4))))),
    ]
    return [
        *make_basic_requests(attributor, case, count=2),
        Request("identify", unusable + make_unusable_images()),
        Request("verify", unusable, {"claim": "alpha"}),
    ]


def make_tile_requests(attributor, case):
    """Keep the requests few: tile vectors are slow to compute and are not cached."""
    samples = [make_edit(source, QUERY_PROMPT) for source in ("alpha", "human")]
    edited, original = (np.asarray(decode_png(sample), float) for sample in samples)
    weak_edit = Sample(f"{samples[0].id}-weak", encode_png(original + 0.39 * (edited - original)))
    return [
        Request("identify", [*samples, weak_edit, *make_unusable_images()[:3]]),
        Request("verify", samples[1:], {"claim": "alpha"}),
    ]


# Cases


@dataclass(frozen=True)
class Case:
    """`options` are keyword arguments of `fit`. `tolerance` is absolute, for floats in records."""

    make_sample: Callable
    make_requests: Callable
    sources: tuple[str, ...] = MODELS
    prompt_count: int = 40
    seed_count: int = 1
    options: dict = field(default_factory=dict)
    backbone: str | None = None
    tolerance: float = 1e-4

    def make_references(self):
        seeds = [(seed,) for seed in range(self.seed_count)] if self.seed_count > 1 else [()]
        keys = product(range(self.prompt_count), self.sources, seeds)
        samples = tuple(self.make_sample(source, prompt, *seed) for prompt, source, seed in keys)
        return Corpus("text" if isinstance(samples[0].content, str) else "image", samples)

    def fit(self, backbone_directory):
        options = dict(self.options)
        if self.backbone:
            build_backbone(backbone_directory / self.backbone, self.backbone)
            options["encoder"] = str(backbone_directory / self.backbone)
        return modeltell.fit(self.make_references(), device="cpu", **options)


def define_network_case(make_sample, method, backbone, region=None, **train):
    options = {"method": method} | ({"region": region} if region else {})
    if method not in ("bert-lr", "probe", "centroid"):
        options["train"] = {"epochs": 4, "batch": 16, "rate": 0.01} | train
    # The vectors are rounded to float16, so a last-bit difference can move a probability by 1e-3.
    case = Case(
        make_sample, make_basic_requests, options=options, backbone=backbone, tolerance=5e-3
    )
    if region:
        return replace(case, sources=MODELS[:2], prompt_count=60)
    # Trained networks calibrate on a development split, which needs enough samples for a match.
    return replace(case, prompt_count=160) if "train" in options else case


define_text_case = partial(Case, make_text, make_text_requests)
define_image_case = partial(Case, sources=MODELS[:2], prompt_count=8, tolerance=2e-3)
make_distinct_text = partial(make_text, signal=0.7)

CASES = {
    "text-default": define_text_case(),
    "text-words": define_text_case(options={"method": "words", "error_rate": 0.1}),
    "text-human": define_text_case(WITH_HUMAN, 60, options={"error_rate": 0.08}),
    "text-shared-prompts": define_text_case(MODELS, 4, 10, options={"method": "words"}),
    "text-few-references": define_text_case(MODELS[:2], 8, options={"human": "beta"}),
    "text-one-source": define_text_case(MODELS[:1], 45),
    "text-one-source-20": define_text_case(MODELS[:1], 20),
    "text-one-source-6": define_text_case(MODELS[:1], 6),
    "image-default": define_image_case(
        make_texture, make_image_requests, sources=WITH_HUMAN, prompt_count=30
    ),
    "image-few-references": define_image_case(make_texture, make_basic_requests),
    "text-bert-lr": define_network_case(make_distinct_text, "bert-lr", "Bert"),
    "text-bert-fcn": define_network_case(make_distinct_text, "bert-fcn", "Bert"),
    "text-bert": define_network_case(make_distinct_text, "bert", "Bert", tokens=24),
    "text-gpt2": define_network_case(make_distinct_text, "gpt2", "GPT2"),
    "image-centroid": define_network_case(make_mosaic, "centroid", "SiglipVision"),
    "image-probe-siglip": define_network_case(make_mosaic, "probe", "SiglipVision"),
    "image-probe-vit": define_network_case(make_mosaic, "probe", "ViT"),
    "image-vit": define_network_case(make_mosaic, "vit", "ViT"),
    "image-resnet50": define_network_case(make_mosaic, "resnet50", "ResNet", side=32),
    "image-resnet18": define_network_case(make_mosaic, "resnet18", "ResNet", side=24),
    "image-pnasnet": define_network_case(make_mosaic, "pnasnet", "ResNet", side=16),
    "image-faces": define_image_case(make_face, make_face_requests, options={"region": "faces"}),
    "image-faces-resnet50": define_network_case(make_face, "resnet50", "ResNet", "faces", side=32),
    "image-thorough": define_image_case(
        make_texture, partial(make_basic_requests, count=2), options={"method": "thorough"}
    ),
    "image-tiles": define_image_case(
        make_edit,
        make_tile_requests,
        sources=WITH_HUMAN,
        prompt_count=10,
        options={"region": "tiles", "error_rate": 0.3},
    ),
    "image-tiles-no-edits": define_image_case(
        lambda source, prompt: make_texture(source, prompt, 256, correlation=(prompt + 3) / 10),
        make_tile_requests,
        sources=("alpha", "human"),
        prompt_count=8,
        options={"region": "tiles"},
    ),
    # The cases above were recorded in format 1.
    "format-2-text": Case(make_passage_text, make_passage_requests, (*MODELS, "alpha-2", "human")),
    "format-2-text-words": Case(make_text, make_basic_requests, options={"method": "words"}),
    "format-2-image": define_image_case(
        make_texture, make_basic_requests, sources=WITH_HUMAN, prompt_count=30
    ),
    "format-2-image-thorough": define_image_case(
        make_texture, partial(make_basic_requests, count=2), options={"method": "thorough"}
    ),
    "format-2-image-tiles": define_image_case(
        make_edit,
        make_tile_requests,
        sources=WITH_HUMAN,
        prompt_count=10,
        options={"region": "tiles"},
    ),
}


# Recording


def store_sample(sample):
    """Return the JSON form of `sample`. An image is written to the shared image directory."""
    if isinstance(sample.content, str):
        return {"id": sample.id, "source": sample.source, "text": sample.content}
    path = DATA_DIRECTORY / "images" / f"{sample.id}.png"
    path.parent.mkdir(exist_ok=True)
    if not path.exists():
        path.write_bytes(sample.content)
    elif path.read_bytes() != sample.content:
        raise ValueError(f"{path.name} is recorded with other content; use a new sample id")
    return {"id": sample.id, "source": sample.source, "image": path.name}


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def record_case(case, output_directory):
    backbone_directory = DATA_DIRECTORY / "backbones"
    path = output_directory / "attributor.tell"
    case.fit(backbone_directory).save(path)
    encoder = case.backbone and str(backbone_directory / case.backbone)
    attributor = modeltell.load(path, encoder=encoder, device="cpu")
    requests = case.make_requests(attributor, case)
    samples = {sample.id: sample for request in requests for sample in request.samples}
    write_jsonl(output_directory / "queries.jsonl", map(store_sample, samples.values()))
    rows = [
        {
            "method": request.method,
            "arguments": request.arguments,
            "ids": [sample.id for sample in request.samples],
            "expected": request.run(attributor),
        }
        for request in requests
    ]
    write_jsonl(output_directory / "requests.jsonl", rows)
    manifest = {
        "kind": attributor.kind,
        "options": case.options,
        "backbone": case.backbone,
        "tolerance": case.tolerance,
        "notes": attributor.notes,
    }
    (output_directory / "case.json").write_text(json.dumps(manifest, indent=2) + "\n")


def main():
    (DATA_DIRECTORY / "cases").mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or CASES:
        case_directory = DATA_DIRECTORY / "cases" / name
        if case_directory.exists():
            continue
        with tempfile.TemporaryDirectory(dir=DATA_DIRECTORY) as temporary_directory:
            output_directory = Path(temporary_directory, name)
            output_directory.mkdir()
            record_case(CASES[name], output_directory)
            output_directory.rename(case_directory)
        print(f"Recorded {name}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["MODELTELL_CACHE"] = cache_directory
        main()
