"""The provider interface, with its request, reply and error types."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from modeltell.corpus.reasoning import remove_inline_reasoning
from modeltell.corpus.sample import ImageInput, SampleKind
from modeltell.corpus.text_normalization import escape_surrogates
from modeltell.errors import ModeltellError
from modeltell.messages import Message, MessageText
from modeltell.providers.model_spec import ModelSpec
from modeltell.providers.reply_validation import (
    ReplyStatus,
    classify_image_reply,
    classify_text_reply,
)
from modeltell.providers.secrets import redact_message, redact_reply, redact_secrets

MAX_ERROR_LENGTH = 400


class CallError(ModeltellError):
    """A call to a model failed, after any retries.

    A refusal or another unusable reply is not an error: `Reply.status` reports it.

    Args:
        cause: What went wrong: a string, or a tuple of strings and `Parameter` objects.
        fatal: Whether further calls to this model would fail too.
        hint: How to fix it, in the same form as `cause`.

    Attributes:
        fatal: True if no other prompt would succeed either, as with an invalid API key or a
            model that cannot be loaded.
        image_url: The link to an image that was generated but could not be downloaded, if any.

    Example:
        >>> try:
        ...     reply = provider.ask("Name a color.")
        ... except modeltell.CallError as error:
        ...     print(error, error.fatal)
    """

    image_url: str | None = None

    def __init__(self, cause: MessageText, fatal: bool = False, *, hint: MessageText = ()) -> None:
        super().__init__(cause, hint=hint)
        self.fatal = fatal

    def add_prefix(self, prefix: str) -> Self:
        """Return an error with `prefix` before its cause and the same `fatal` flag."""
        return type(self)(self.message.add_prefix(prefix), self.fatal)


@dataclass(frozen=True)
class ProviderRequest:
    """The arguments of one call. `settings` already includes the model's settings."""

    prompt: str
    images: Sequence[ImageInput]
    output_kind: SampleKind
    seed: int | None
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Reply:
    """A model's reply to one call.

    Attributes:
        status: "ok" if the reply is usable as a sample, and otherwise "refused", "empty",
            "cut-off" (at the token limit) or "blanked" (by a safety filter).
        text: The generated text without any reasoning, or the text of a refusal.
        image: The bytes of the generated image file.
        is_seeded: Whether the seed was passed to the model.
        served_by: The model name that the endpoint reported, if any.
        has_inline_reasoning: Whether reasoning, such as `<think>...</think>`, preceded the answer
            in the text as it was received.
    """

    status: ReplyStatus = "ok"
    text: str = ""
    image: bytes = field(default=b"", repr=False)
    is_seeded: bool = False
    served_by: str | None = None
    has_inline_reasoning: bool = False


class Provider(ABC):
    """A thread-safe client for one model. `connect` creates it.

    Args:
        model: The model to call.

    Attributes:
        model: The model's name, settings and connection options.

    Example:
        >>> provider = modeltell.connect("openai:gpt-4o")
        >>> print(provider.model.source)
    """

    def __init__(self, model: ModelSpec) -> None:
        self.model = model

    def ask(
        self,
        prompt: str,
        images: Sequence[ImageInput] = (),
        *,
        output: SampleKind = "text",
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Reply:
        """Make one call to the model.

        API keys from the environment are redacted from the reply's text and from errors.

        Args:
            prompt: The text to send.
            images: Input images, as paths, file contents or PIL images. They are sent upright
                and without metadata.
            output: The kind of sample to generate: "text" or "image".
            seed: The random seed. An endpoint receives it only if the model sets `send_seed`,
                and a program only if its command contains `{seed}`.
            settings: Generation settings, such as `{"temperature": 0.7}`. They override the
                model's settings.

        Returns:
            The reply. Its `text` or `image` is usable only if its `status` is "ok".

        Raises:
            CallError: If the call fails, or the model does not support these inputs or `output`.

        Example:
            >>> reply = provider.ask("Describe this image.", [Path("a.png")])
            >>> caption = reply.text if reply.status == "ok" else None
        """
        request = ProviderRequest(
            prompt=prompt,
            images=images,
            output_kind=output,
            seed=seed,
            settings={**self.model.settings, **(settings or {})},
        )
        try:
            self.model.check_capabilities(output, len(images))
            return self._validate_reply(self._execute_request(request), output)
        except Exception as error:  # Servers, programs and model code can raise any type.
            # The original exception is not chained, because it may contain a key.
            raise sanitize_error(error, self.model.key_env) from None

    @abstractmethod
    def _execute_request(self, request: ProviderRequest) -> Reply:
        """Call the model and return its reply, which `ask` then redacts and validates."""

    def _validate_reply(self, reply: Reply, output_kind: SampleKind) -> Reply:
        """Remove reasoning and secrets from the text, and change the status if it is unusable."""
        answer = remove_inline_reasoning(reply.text)
        text = escape_surrogates(redact_reply(answer, self.model.key_env))
        status = reply.status
        if status == "ok" and output_kind == "image":
            status = classify_image_reply(reply.image)
        elif status == "ok":
            status = classify_text_reply(text)
        # A chat model declines an image request with a text and no image.
        if status == "empty" and classify_text_reply(text) == "refused":
            status = "refused"
        return replace(reply, status=status, text=text, has_inline_reasoning=answer != reply.text)


def sanitize_error(error: Exception, key_env: str | None = None) -> CallError:
    """Convert `error` to a `CallError` without secrets, and truncate it to `MAX_ERROR_LENGTH`."""
    message = error.message if isinstance(error, ModeltellError) else Message(repr(error))
    message = redact_message(message, key_env)
    sanitized = CallError(
        message if len(message) <= MAX_ERROR_LENGTH else message[:MAX_ERROR_LENGTH]
    )
    if isinstance(error, CallError):
        sanitized.fatal = error.fatal
        sanitized.image_url = error.image_url and redact_secrets(error.image_url, key_env)
    return sanitized
