"""Record the generated corpora of tests/compatibility. Existing cases are never overwritten.

Run from the repository root: python -m scripts.record_golden_corpora
"""

import json
import random
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

from PIL import Image

import modeltell
from tests.compatibility.test_generated_corpora import (
    DATA_DIRECTORY,
    REWRITE_NAMES,
    rewrite_texts,
    use_mock_providers,
)

PROGRAM = '''"""A `command:` model: writes a fixed image, or echoes its input."""

import os
import sys
from pathlib import Path

seed, *image_paths = sys.argv[1:]
if image_paths:
    sys.stdout.buffer.write(Path("inputs/reply.png").read_bytes())
else:
    reply = f"{seed} {os.environ['MODELTELL_SETTINGS']} ".encode() + sys.stdin.buffer.read()
    sys.stdout.buffer.write(reply)
'''
TEXT_INPUTS = {
    "prompts.txt": "Why is the sky blue?\nDescribe a café in {three} words.\n",
    "prompt.txt": "A lighthouse at dusk\n",
    "titles.csv": "id,title,prompt,topic\n1,tench,a man holds a fish,animals\n",
    "questions.csv": "key,question,parent\nq1,What is rain?,weather\nq2,What is snow?,weather\n",
    "texts.csv": "id,source,prompt,text,topic\n"
    "t1,alpha,Describe a boat.,A red boat lies on the shore.,sea\n"
    "t2,beta,Describe a boat.,The naïve sailor paints his boat.,sea\n",
    "images.csv": "id,source,path,prompt\ni1,camera,images/1.png,How many?\n"
    "i2,camera,images/2.png,\n",
    "pairs.csv": "id,path,path2\np1,images/1.png,images/2.png\n",
    "papers/first.txt": "We show that made-up data can be sorted.\n",
    "papers.csv": "id,text,example\np1,We count made-up birds.,A strict review.\n",
    "example.txt": "A fair review.\n",
    "imported_texts/1.txt": "Because air scatters short wavelengths.\n",
    "imported_texts/2_1.txt": "Small, warm, loud.\n",
    "program.py": PROGRAM,
    "endpoint.toml": '[tuned]\nmodel = "openai:first"\nsystem = "Be brief."\ntemperature = 0.7\n'
    "top_p = 0.9\nmax_tokens = 50\nextra.top_k = 40\nsend_seed = true\nretries = 0\n"
    'timeout = 60\nconcurrency = 2\n\n[program]\ncommand = ["python", "inputs/program.py", '
    '"{seed}"]\ntemperature = 0.5\n',
    "local.toml": '[vision]\nmodel = "hf:made-up/vision-model"\ndevice = "cpu"\n'
    'dtype = "float32"\nprocessor.do_image_splitting = false\n',
}
# The built-in models files read these sources from directories in the working directory.
IMPORTED_SOURCES = ["dall-e-3-hd", "gpt-image-1", "midjourney-v6", "midjourney", "dall-e-3"]
IMAGE_PATHS = [
    "inputs/reply.png",
    "inputs/images/1.png",
    "inputs/images/2.png",
    *(f"{source}/1.png" for source in IMPORTED_SOURCES),
]

ENDPOINT = "openai:first"
TEXT_COMMAND = "command:python inputs/program.py {seed}"
EDIT_COMMAND = "editor=command:python inputs/program.py {seed} {image}"
SWAP_COMMAND = "swapper=command:python inputs/program.py {seed} {image} {image2}"
EXAMPLE = {"example": "inputs/example.txt"}
# Case name: (prompts, models, keyword arguments) of `generate`.
CASES = {
    "job-chat": ("inputs/prompts.txt", [ENDPOINT, TEXT_COMMAND], {"n": 2}),
    "job-image": ("inputs/prompts.txt", [ENDPOINT], {"job": "image"}),
    "job-caption": ("inputs/images.csv", [ENDPOINT], {"job": "caption"}),
    "job-render": ("outputs/job-caption", [ENDPOINT], {"job": "render"}),
    "job-edit": (
        "inputs/images",
        [ENDPOINT, EDIT_COMMAND],
        {"job": "edit", "instruction": "Add snow."},
    ),
    "job-review": ("inputs/papers.csv", [ENDPOINT], {"job": "review"}),
    "job-rewrite": ("inputs/texts.csv", [ENDPOINT], {"job": "rewrite"}),
    "recipe-signatures": ("inputs/prompt.txt", [ENDPOINT], {"recipe": "signatures"}),
    "recipe-faker-images": ("inputs/titles.csv", [ENDPOINT], {"recipe": "faker-images"}),
    "recipe-faker-faces": ("inputs/pairs.csv", [ENDPOINT, SWAP_COMMAND], {"recipe": "faker-faces"}),
    "recipe-faker-texts": ("inputs/prompts.txt", [ENDPOINT], {"recipe": "faker-texts"}),
    "recipe-faker-reviews": ("inputs/papers", [ENDPOINT], {"recipe": "faker-reviews", **EXAMPLE}),
    "recipe-faker-paragraph": (
        "outputs/recipe-faker-reviews",
        [ENDPOINT],
        {"recipe": "faker-paragraph"},
    ),
    "recipe-captions": ("inputs/images", [ENDPOINT], {"recipe": "captions"}),
    "recipe-paraphrases": ("inputs/texts.csv", [ENDPOINT], {"recipe": "paraphrases"}),
    "recipe-keywords": ("outputs/recipe-captions", [ENDPOINT], {"recipe": "keywords"}),
    "probes-text": (None, ["openai:mostly-empty"], {}),
    "probes-image": (None, ["openai:mostly-empty"], {"job": "image"}),
    "models-file": ("inputs/prompts.txt", [], {"models_file": "inputs/endpoint.toml"}),
    "imported-texts": ("inputs/prompts.txt", ["human=folder:inputs/imported_texts"], {}),
    "options": (
        "inputs/questions.csv",
        ["renamed=openai:first"],
        {
            "columns": {"id": "key", "prompt": "question"},
            "instruction": "Answer a child: {prompt}",
            "settings": {"temperature": 0.2},
            "seed": 7,
            "n": 2,
        },
    ),
    "local-signatures": ("inputs/prompt.txt", [], {"recipe": "signatures"}),
    "local-faker-images": ("inputs/titles.csv", [], {"recipe": "faker-images"}),
    "local-caption": ("inputs/images", [], {"job": "caption", "models_file": "inputs/local.toml"}),
}


class MockPipeline:
    def __call__(
        self, prompt, generator, width=0, height=0, num_inference_steps=0, guidance_scale=0
    ):
        return SimpleNamespace(images=[make_image(prompt)])

    def to(self, device):
        return self

    def set_progress_bar_config(self, disable):
        pass


@contextmanager
def use_mock_libraries():
    """Replace diffusers and transformers, so that local models need no weights."""
    import torch

    diffusers, transformers = MagicMock(__spec__=True), MagicMock(__spec__=True)
    diffusers.DiffusionPipeline.from_pretrained.return_value = MockPipeline()
    transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.__contains__.return_value = True
    processor = transformers.AutoProcessor.from_pretrained.return_value
    processor.tokenizer.decode.return_value = "A made-up caption."
    network = transformers.AutoModelForImageTextToText.from_pretrained.return_value.to.return_value
    network.config.get_text_config.return_value = None
    network.generation_config = SimpleNamespace(max_new_tokens=None, eos_token_id=0)
    network.generate.return_value = torch.zeros(1, 3)
    with patch.dict("sys.modules", diffusers=diffusers, transformers=transformers):
        yield


def make_image(seed):
    return Image.frombytes("RGB", (8, 8), random.Random(seed).randbytes(8 * 8 * 3))


def write_new_file(path, text):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def write_inputs():
    for name, text in TEXT_INPUTS.items():
        write_new_file(Path("inputs", name), text)
    for path in map(Path, IMAGE_PATHS):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            make_image(path.as_posix()).save(path)


def record_case(case_name):
    case_path = Path("cases", f"{case_name}.json")
    if case_path.exists():
        return
    prompts, models, options = CASES[case_name]
    arguments = {"prompts": prompts, "models": models, "output": f"outputs/{case_name}", **options}
    for result in modeltell.generate(**arguments):
        if result.last_error:
            raise RuntimeError(f"{case_name}: {result.source} failed: {result.last_error}")
    write_new_file(case_path, json.dumps(arguments, indent=2) + "\n")


def main():
    DATA_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with use_mock_providers(DATA_DIRECTORY), use_mock_libraries():
        write_inputs()
        for case_name in CASES:
            record_case(case_name)
        for rewrite_name in REWRITE_NAMES:
            path = Path("rewrites", f"{rewrite_name}.json")
            if not path.exists():
                write_new_file(path, json.dumps(rewrite_texts(rewrite_name), indent=2) + "\n")
    for lock_path in DATA_DIRECTORY.rglob(".lock"):
        lock_path.unlink()


if __name__ == "__main__":
    main()
