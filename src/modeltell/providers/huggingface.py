"""The provider for `hf:` models: local language and vision-language models from transformers."""

from collections.abc import Mapping
from typing import Any

from modeltell.corpus.images import load_image
from modeltell.corpus.reasoning import TAG_PATTERN
from modeltell.providers.base import CallError, ProviderRequest, Reply
from modeltell.providers.local import LocalProvider

DEFAULT_MAX_TOKENS = 1024
ZERO_WIDTH_SPACE = "\u200b"


class HuggingFaceProvider(LocalProvider):
    """Generates text with a causal, sequence-to-sequence or image-text-to-text model."""

    def _load_model(self, device: Any, dtype: Any) -> None:
        import transformers

        name = self.model.name
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        self.supports_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        if self.supports_images:
            self.processor = transformers.AutoProcessor.from_pretrained(
                name, trust_remote_code=False
            )
            self.tokenizer = self.processor.tokenizer
            model_class = transformers.AutoModelForImageTextToText
        else:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            self.processor = self.tokenizer
            model_class = (
                transformers.AutoModelForSeq2SeqLM
                if config.is_encoder_decoder
                else transformers.AutoModelForCausalLM
            )
        self.language_model = model_class.from_pretrained(
            name, dtype=dtype, trust_remote_code=False
        ).to(device)
        self.special_tokens = [
            token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special
        ]

    def _generate_reply(self, request: ProviderRequest) -> Reply:
        config = self.language_model.config
        inputs = self._build_inputs(request)
        options = self._build_generation_options(request.settings)
        prompt_length = inputs["input_ids"].shape[1]
        # The output begins with the decoder's start token, or else repeats the prompt.
        reply_start = 1 if config.is_encoder_decoder else prompt_length
        context_length = getattr(config.get_text_config(), "max_position_embeddings", None)
        if context_length:
            if prompt_length >= context_length:
                raise CallError(
                    f"the prompt has {prompt_length} tokens, "
                    f"but the model's context length is {context_length}"
                )
            options["max_new_tokens"] = min(options["max_new_tokens"], context_length - reply_start)
        token_ids = self.language_model.generate(**inputs, **options)[0, reply_start:].tolist()
        return Reply(
            status="ok" if self._is_complete(token_ids, options) else "cut-off",
            text=self._decode_reply(token_ids),
            is_seeded=request.seed is not None,
        )

    def _decode_reply(self, token_ids: list[int]) -> str:
        """Decode without special tokens, except the tags by which `ask` removes reasoning."""
        text: str = self.tokenizer.decode(token_ids, skip_special_tokens=False)
        tags = TAG_PATTERN.findall(text)
        if not tags:
            return str(self.tokenizer.decode(token_ids, skip_special_tokens=True))
        for token in self.special_tokens:
            if not any(token in tag for tag in tags):
                text = text.replace(token, "")
        return text

    def _is_complete(self, token_ids: list[int], options: Mapping[str, Any]) -> bool:
        """Return whether generation ended with an end-of-sequence token or before the limit."""
        eos_ids = options.get("eos_token_id", self.language_model.generation_config.eos_token_id)
        if not isinstance(eos_ids, list):
            eos_ids = [eos_ids]
        return token_ids[-1] in eos_ids or len(token_ids) < options["max_new_tokens"]

    def _build_generation_options(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Translate settings to arguments of `generate`. Temperature 0 means greedy decoding."""
        options = {key: value for key, value in settings.items() if key != "system"}
        options.setdefault("max_new_tokens", options.pop("max_tokens", DEFAULT_MAX_TOKENS))
        if unknown_names := sorted(set(options) - set(vars(self.language_model.generation_config))):
            raise CallError(
                f"hf: models have no setting '{unknown_names[0]}'", hint="remove it", fatal=True
            )
        if options.get("temperature") == 0:
            del options["temperature"]
            return {**options, "do_sample": False}
        if "temperature" in options:
            options["temperature"] = float(options["temperature"])
        return {"do_sample": True, **options}

    def _build_inputs(self, request: ProviderRequest) -> Any:
        """Tokenize the request, with the model's chat template if it has one."""
        if request.images and not self.supports_images:
            raise CallError(
                "this model does not accept images", hint="use a vision-language model", fatal=True
            )
        prompt = self._escape_special_tokens(request.prompt)
        system_prompt = request.settings.get("system")
        images = [load_image(image) for image in request.images]
        if self.processor.chat_template is None:
            text = f"{system_prompt}\n\n{prompt}" if system_prompt else prompt
            image_options = {"images": images, **self.model.processor} if images else {}
            inputs = self.processor(text=text, return_tensors="pt", **image_options)
        else:
            messages = [self._build_message("system", system_prompt, [])] if system_prompt else []
            messages.append(self._build_message("user", prompt, images))
            image_options = {"processor_kwargs": dict(self.model.processor)} if images else {}
            inputs = self.processor.apply_chat_template(
                messages,
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                **image_options,
            )
        inputs = inputs.to(self.language_model.device)
        return inputs.to(self.language_model.dtype) if images else inputs

    def _build_message(self, role: str, text: str, images: list[Any]) -> dict[str, Any]:
        if not self.supports_images:
            return {"role": role, "content": text}
        image_parts = [{"type": "image", "image": image} for image in images]
        return {"role": role, "content": [*image_parts, {"type": "text", "text": text}]}

    def _escape_special_tokens(self, text: str) -> str:
        """Keep a quoted `<image>` or `<|im_end|>` from being tokenized as a control token."""
        for token in self.special_tokens:
            text = text.replace(token, token[:1] + ZERO_WIDTH_SPACE + token[1:])
        return text
