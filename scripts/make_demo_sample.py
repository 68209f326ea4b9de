"""Generate the demo's corpus: four small open models respond to the same prompts.

Requires the `torch` extra. Run from the repository root: python scripts/make_demo_sample.py
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedTokenizerBase,
)

PromptFormat = Literal["plain", "chat", "multimodal_chat"]


class ModelConfig(NamedTuple):
    """A Hugging Face repository, the auto class that loads it, and its prompt format."""

    repository: str
    auto_class: Any
    prompt_format: PromptFormat


OUTPUT_PATH = Path("src/modeltell/demo/sample.jsonl")
TOPICS = """baking bread, learning the violin, keeping bees, repairing a bicycle, growing tomatoes,
saving money, running a marathon, reading maps, brewing tea, training a puppy, writing letters,
watching birds, sailing, playing chess, recycling glass, painting a room, camping in winter,
learning Spanish, taking photographs, knitting, travelling by train, making soup, swimming,
stargazing, working from home, planting trees, keeping a diary, public speaking, making pottery,
hiking, using a library, drawing portraits, fishing, moving house, solar cooking, woodworking,
singing in a choir, collecting stamps, sleeping well, teaching fractions""".replace("\n", " ")
QUESTIONS = [
    "Give a beginner some advice on {}.",
    "Explain why people enjoy {}.",
    "Describe the most common mistakes in {}.",
    "Write a short story about {}.",
]
PROMPTS = [question.format(topic) for topic in TOPICS.split(", ") for question in QUESTIONS]
MODELS = {
    "smollm2-135m": ModelConfig(
        "HuggingFaceTB/SmolLM2-135M-Instruct", AutoModelForCausalLM, "chat"
    ),
    "smolvlm-256m": ModelConfig(
        "HuggingFaceTB/SmolVLM-256M-Instruct", AutoModelForImageTextToText, "multimodal_chat"
    ),
    "flan-t5-base": ModelConfig("google/flan-t5-base", AutoModelForSeq2SeqLM, "plain"),
    "gpt2": ModelConfig("openai-community/gpt2", AutoModelForCausalLM, "plain"),
}
BATCH_SIZE = 40


def format_prompt(
    tokenizer: PreTrainedTokenizerBase, prompt: str, prompt_format: PromptFormat
) -> str:
    """Wrap `prompt` in a question-answer template or in the model's chat template."""
    if prompt_format == "plain":
        return f"Question: {prompt}\nAnswer:"
    content = prompt if prompt_format == "chat" else [{"type": "text", "text": prompt}]
    messages = [{"role": "user", "content": content}]
    return str(tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))


def generate_responses(config: ModelConfig) -> Iterator[str]:
    """Yield one sampled response for each of PROMPTS, with a fixed seed."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(config.repository, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = config.auto_class.from_pretrained(config.repository, dtype=torch.float32)
    for start in range(0, len(PROMPTS), BATCH_SIZE):
        batch = PROMPTS[start : start + BATCH_SIZE]
        texts = [format_prompt(tokenizer, prompt, config.prompt_format) for prompt in batch]
        inputs = tokenizer(texts, return_tensors="pt", padding=True)
        token_ids = model.generate(
            **inputs,
            do_sample=True,
            temperature=0.8,
            top_k=40,
            min_new_tokens=40,
            max_new_tokens=96,
        )
        # A decoder-only model's output starts with the prompt.
        prompt_length = 0 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        yield from tokenizer.batch_decode(token_ids[:, prompt_length:], skip_special_tokens=True)


def main() -> None:
    with OUTPUT_PATH.open("w", encoding="utf-8") as file:
        for source, config in MODELS.items():
            for prompt, text in zip(PROMPTS, generate_responses(config), strict=True):
                row = {"source": source, "prompt": prompt, "text": text.strip()}
                print(json.dumps(row, ensure_ascii=False), file=file, flush=True)


if __name__ == "__main__":
    main()
