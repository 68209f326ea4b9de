"""The provider for `openai:` models, which calls an OpenAI-compatible HTTP endpoint."""

import base64
import os
from dataclasses import replace
from typing import Any
from urllib.parse import urljoin

import openai

from modeltell.errors import ModeltellError
from modeltell.providers.base import CallError, Provider, ProviderRequest, Reply
from modeltell.providers.chat_completeness import check_prompt_token_count, classify_finish_reason
from modeltell.providers.endpoint_errors import (
    RefusalError,
    convert_embedded_error,
    convert_sdk_error,
    extract_error_message,
)
from modeltell.providers.image_download import download_image
from modeltell.providers.image_encoding import encode_data_url, encode_png
from modeltell.providers.model_spec import ModelSpec
from modeltell.providers.retries import RetryPolicy

OPENAI_HOST = "api.openai.com"
MAX_CONNECT_TIMEOUT_SECONDS = 10
# The SDK requires a key even if the endpoint does not.
PLACEHOLDER_API_KEY = "none"


class OpenAIEndpointProvider(Provider):
    """Calls the chat and image routes, and retries transient failures."""

    def __init__(self, model: ModelSpec) -> None:
        super().__init__(model)
        self.is_openai = model.host == OPENAI_HOST
        self.retry_policy = RetryPolicy(model.retries)
        # GPT image models reject it. Under another name, they are recognized by that error.
        self.accepts_response_format = "gpt-image" not in model.name
        api_key = self._read_api_key() or PLACEHOLDER_API_KEY
        self.client = openai.OpenAI(
            api_key=api_key,
            base_url=model.url,
            default_headers=_build_isolated_headers(api_key) if model.base_url else None,
            max_retries=0,  # The SDK would also resend requests that may have been billed.
            timeout=openai.Timeout(
                model.timeout, connect=min(model.timeout, MAX_CONNECT_TIMEOUT_SECONDS)
            ),
        )

    def _read_api_key(self) -> str:
        """Return the model's API key from the environment, or "" if it needs none."""
        model = self.model
        # A model with a base_url must not receive OPENAI_API_KEY, which is for another host.
        variable = model.key_env or (None if model.base_url else "OPENAI_API_KEY")
        api_key = os.environ.get(variable, "").strip() if variable else ""
        if not api_key and model.key_env:
            raise ModeltellError("no API key", hint=f"set {model.key_env}")
        if not api_key and self.is_openai:
            detail = "as key_env" if model.base_url else "or OPENAI_BASE_URL for another endpoint"
            raise ModeltellError("no API key", hint=f"set OPENAI_API_KEY, {detail}")
        if not (api_key.isascii() and api_key.isprintable()):
            raise ModeltellError(
                f"{variable} contains non-ASCII or unprintable characters", hint="set it again"
            )
        return api_key

    def _execute_request(self, request: ProviderRequest) -> Reply:
        settings = dict(request.settings)
        is_seeded = self.model.send_seed and request.seed is not None
        if is_seeded:
            settings["seed"] = request.seed
        try:
            reply, image_url = self.retry_policy.run_with_retries(
                lambda: self._send_request(request, settings)
            )
        except RefusalError as error:
            return Reply(status="refused", text=str(error))
        if image_url:
            reply = replace(reply, image=self._fetch_image(image_url))
        return replace(reply, is_seeded=is_seeded)

    def _send_request(
        self, request: ProviderRequest, settings: dict[str, Any]
    ) -> tuple[Reply, str | None]:
        """Make one attempt. Return the reply, and the URL of its image if it has one."""
        try:
            if request.output_kind == "text" or "modalities" in settings:
                body = self._build_chat_body(request, settings)
                return self._parse_chat_response(
                    self._post_json("/chat/completions", body), request
                )
            entry = self._get_first_entry(self._request_image(request, settings), "data")
        except openai.APIError as error:
            raise convert_sdk_error(error, self.model.host) from error
        image = base64.b64decode(entry.get("b64_json") or "")
        return Reply(image=image), None if image else entry.get("url")

    def _build_chat_body(
        self, request: ProviderRequest, settings: dict[str, Any]
    ) -> dict[str, Any]:
        body = dict(settings)
        # OpenAI's reasoning models reject max_tokens, and Ollama ignores max_completion_tokens.
        if "max_tokens" in body and (self.is_openai or "max_completion_tokens" in body):
            body.setdefault("max_completion_tokens", body.pop("max_tokens"))
        content: Any = request.prompt
        if request.images:
            image_parts = [
                {"type": "image_url", "image_url": {"url": encode_data_url(image)}}
                for image in request.images
            ]
            content = [{"type": "text", "text": request.prompt}, *image_parts]
        messages = [{"role": "user", "content": content}]
        if system_prompt := body.pop("system", None):
            messages.insert(0, {"role": "system", "content": system_prompt})
        return {**body, "messages": messages}

    def _parse_chat_response(
        self, response: Any, request: ProviderRequest
    ) -> tuple[Reply, str | None]:
        choice = self._get_first_entry(response, "choices")
        if choice.get("error"):
            raise convert_embedded_error(choice["error"], self.model.host)
        message = choice.get("message") or {}
        refusal = message.get("refusal")
        status = "refused" if refusal else classify_finish_reason(choice, self.model.host)
        sent_text = f"{request.settings.get('system') or ''} {request.prompt}"
        check_prompt_token_count(response, sent_text, self.model.host)
        text = refusal or message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        served_by = str(response["model"]) if response.get("model") else None
        images = message.get("images") if request.output_kind == "image" else None
        image_url = images[0]["image_url"]["url"] if images else None
        return Reply(status=status, text=text, served_by=served_by), image_url

    def _request_image(self, request: ProviderRequest, settings: dict[str, Any]) -> Any:
        """Request an image, as base64 unless the model rejects the `response_format` parameter."""
        if self.accepts_response_format and "response_format" not in settings:
            try:
                return self._post_image_request(
                    request, {**settings, "response_format": "b64_json"}
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if "response_format" not in str(error.body):
                    raise
                self.accepts_response_format = False
        return self._post_image_request(request, settings)

    def _post_image_request(self, request: ProviderRequest, body: dict[str, Any]) -> Any:
        """Call the edit route if there are input images, and otherwise the generation route."""
        if not request.images:
            return self._post_json("/images/generations", {**body, "prompt": request.prompt})
        files = [
            (f"{index}.png", encode_png(image), "image/png")
            for index, image in enumerate(request.images)
        ]
        return self.client.images.with_raw_response.edit(
            model=self.model.name,
            prompt=request.prompt,
            image=files if len(files) > 1 else files[0],
            extra_body=body,
        ).http_response.json()

    def _post_json(self, path: str, body: dict[str, Any]) -> Any:
        return self.client.post(path, body={**body, "model": self.model.name}, cast_to=object)

    def _get_first_entry(self, response: Any, key: str) -> dict[str, Any]:
        """Return the first entry of the list `response[key]`, or {} if the list is empty."""
        # Some gateways return errors with HTTP status 200.
        if isinstance(response, dict) and response.get("error"):
            raise convert_embedded_error(response["error"], self.model.host)
        if not isinstance(response, dict) or not isinstance(response.get(key), list):
            raise CallError(f"{self.model.host} sent no '{key}': {extract_error_message(response)}")
        return dict(response[key][0]) if response[key] else {}

    def _fetch_image(self, url: str) -> bytes:
        """Decode a data URL, or download a link. A retry does not generate the image again."""
        if url.startswith("data:"):
            return base64.b64decode(url.partition(",")[2])
        url = urljoin(f"{self.model.url.rstrip('/')}/", url)
        try:
            return RetryPolicy(self.model.retries).run_with_retries(
                lambda: download_image(url, self.model.host, self.model.timeout)
            )
        except CallError as error:
            error.image_url = url
            raise


def _build_isolated_headers(api_key: str) -> Any:
    """Build headers that suppress those which the SDK sends from the environment to any host."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    names += ["OpenAI-Organization", "OpenAI-Project"]
    omitted_headers = {name: openai.Omit() for name in names if name.lower() != "authorization"}
    return {**omitted_headers, "Authorization": f"Bearer {api_key}"}
