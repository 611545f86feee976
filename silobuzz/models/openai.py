"""A language model behind any OpenAI-compatible endpoint, such as Ollama or llama.cpp."""

import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any

import attrs
import httpx
import trio

from silobuzz.common.errors import ModelRefused, Outage, RequestTimeout
from silobuzz.common.json_codec import from_json, to_json
from silobuzz.common.network import build_client_options
from silobuzz.common.text import sanitize_text
from silobuzz.models.dialect import Dialect
from silobuzz.models.language import EmptyCompletion, PromptTooLong
from silobuzz.models.token_usage import report_tokens
from silobuzz.nlp.llm.quoting import estimate_tokens
from silobuzz.nlp.llm.replies import ReplyFormat, strip_reasoning

_TIMEOUT_SECONDS = 120
_RESPONSE_BYTES_MAX = 2**20
_RETRY_AFTER_SECONDS_MAX = 3600
_TOKENS_MAX = 10**8

_BAD_REQUEST_STATUSES = (400, 413, 422)
_TIMEOUT_STATUSES = (408, 504)
_UNSUPPORTED_STATUSES = (*_BAD_REQUEST_STATUSES, 500, 501)
_REASONS = {
    401: "it does not accept the credentials",
    402: "the plan's limit is reached",
    403: "it does not allow these credentials to use the model",
    404: "it knows no such model or address; the address usually ends in /v1",
    429: "it is over its quota",
}
_OTHER_PURPOSE = re.compile(
    r"embed|rerank|minilm|whisper|dall-e|moderation|\b(?:bge|e5|gte|tts)\b", re.IGNORECASE
)
_NOT_A_CHAT_MODEL = re.compile(r"not (?:support|a) (?:chat|generat)|is an embedding model")
_CONTEXT_EXCEEDED = re.compile(r"context[ _](?:length|size|window)|too long")


@attrs.frozen
class _Response:
    http: httpx.Response
    document: Any = attrs.field(repr=False)
    """None if the body is not JSON."""
    error_text: str = attrs.field(repr=False)
    """In lower case. It may quote the prompt, so it is never logged or raised."""


class OpenAIModel:
    """A `LanguageModel` that adapts its requests to what the server accepts."""

    def __init__(self, client: httpx.AsyncClient, base_url: str, model: str | None) -> None:
        self._client = client
        self._base_url = base_url.rstrip("/")
        self._configured_model = model
        self._listed_models: list[str] = []
        self._dialect = Dialect()

    @property
    def name(self) -> str:
        return self._configured_model or next(iter(self._listed_models), "the first model listed")

    async def complete_prompt(self, prompt: str, reply_format: ReplyFormat | None = None) -> str:
        with trio.move_on_after(_TIMEOUT_SECONDS):
            return await self._request_completion(sanitize_text(prompt), reply_format)
        raise RequestTimeout(f"The model gave no answer within {_TIMEOUT_SECONDS} s.")

    async def list_chat_models(self) -> list[str]:
        """Return the server's models, without those whose name or type shows another purpose."""
        response = await self._send_request("GET", "models")
        if not response.http.is_success:
            raise _build_outage(response)
        match response.document:
            case {"data": list(entries)}:
                return [name for entry in entries if (name := _get_chat_model_name(entry))]
        return []

    async def _request_completion(self, prompt: str, reply_format: ReplyFormat | None) -> str:
        """Retry until a request is accepted. Each refusal rules out an option or a model."""
        dialect = self._dialect
        while True:
            model = await self._select_model()
            request = {"model": model, "messages": [{"role": "user", "content": prompt}]}
            body = to_json(request | dialect.build_parameters(reply_format))
            try:
                response = await self._send_request("POST", "chat/completions", body)
            except trio.Cancelled:  # The server has read the prompt, and reports no usage.
                report_tokens(estimate_tokens(prompt))
                raise
            if not response.http.is_success:
                if not self._skip_unsuitable_model(model, response):
                    dialect = self._adapt_dialect(dialect, response)
                continue
            text, has_reasoning, is_truncated = _parse_completion(response.document)
            report_tokens(*_count_tokens(response.document, prompt, text))
            was_reasoning = dialect.is_reasoning
            # A refusal may have been the prompt's fault, so only an accepted dialect is kept.
            self._dialect = dialect = attrs.evolve(
                dialect, is_reasoning=was_reasoning or has_reasoning or (is_truncated and not text)
            )
            if dialect.is_reasoning and not was_reasoning and (is_truncated or not text):
                continue
            if not text:
                raise EmptyCompletion("The model stopped before it had answered.")
            return text

    async def _select_model(self) -> str:
        if not (self._configured_model or self._listed_models):
            self._listed_models = await self.list_chat_models()
            if not self._listed_models:
                raise Outage("The model's server lists no model for chat.")
        return self.name

    def _skip_unsuitable_model(self, model: str, response: _Response) -> bool:
        """Move on to the next listed model if `response` says that `model` cannot chat."""
        others = [name for name in self._listed_models if name != model]
        if others and _NOT_A_CHAT_MODEL.search(response.error_text):
            self._listed_models = others
            return True
        if response.http.status_code == httpx.codes.NOT_FOUND:
            self._listed_models = []  # It may have been uninstalled since.
        return False

    def _adapt_dialect(self, dialect: Dialect, response: _Response) -> Dialect:
        """Return the dialect to try after `response`, or raise the error that it stands for."""
        status, error_text = response.http.status_code, response.error_text
        if status not in _UNSUPPORTED_STATUSES:
            raise _build_outage(response)
        if status == httpx.codes.REQUEST_ENTITY_TOO_LARGE or _CONTEXT_EXCEEDED.search(error_text):
            if dialect.is_reasoning and dialect.limit_parameter:
                return attrs.evolve(dialect, limit_parameter=None)  # The limit counts as context.
            raise PromptTooLong("The prompt exceeds the model's context; lower LLM_CONTEXT_TOKENS.")
        if adapted := dialect.drop_named_parameter(error_text):
            return adapted
        match response.document:
            case {"error": {"param": "model"}}:
                raise _build_outage(response, "it does not accept the request's `model`")
        if _NOT_A_CHAT_MODEL.search(error_text):
            raise _build_outage(response, "the model is not one for chat")
        if status not in _BAD_REQUEST_STATUSES:
            raise _build_outage(response)
        if adapted := dialect.drop_extensions():
            return adapted
        raise ModelRefused(f"The model's server refused the prompt (HTTP {status}).")

    async def _send_request(self, method: str, path: str, body: bytes | None = None) -> _Response:
        # A compressed body could grow past any bound before we saw its size.
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        try:
            async with self._client.stream(
                method,
                f"{self._base_url}/{path}",
                content=body,
                headers=headers,
                timeout=None,
                follow_redirects=False,
            ) as response:
                return await _read_response(response)
        except httpx.HTTPError as error:
            raise Outage(f"Cannot reach the model's server ({type(error).__name__}).") from error


@contextlib.asynccontextmanager
async def open_openai(
    base_url: str, model: str | None, api_key: str | None
) -> AsyncIterator[OpenAIModel]:
    async with httpx.AsyncClient(
        headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
        **build_client_options(base_url),
    ) as client:
        yield OpenAIModel(client, base_url, model)


async def _read_response(response: httpx.Response) -> _Response:
    body, document = bytearray(), None
    async with contextlib.aclosing(response.aiter_bytes()) as chunks:  # type: ignore[type-var]
        async for chunk in chunks:
            body += chunk
            if len(body) > _RESPONSE_BYTES_MAX:
                raise Outage("The model's server sent far more than was asked for.")
    with contextlib.suppress(ValueError):
        document = from_json(bytes(body))
    error_text = "" if response.is_success else body.decode(errors="replace").lower()
    return _Response(response, document, error_text)


def _get_chat_model_name(entry: Any) -> str | None:
    match entry:
        case {"id": str(name)} if not _OTHER_PURPOSE.search(f"{name} {entry.get('type')}"):
            return name
    return None


def _parse_completion(completion: Any) -> tuple[str, bool, bool]:
    """Return the reply, whether the model reasoned first, and whether it hit the token limit."""
    match completion:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            content = _join_content(message.get("content")).strip()
        case _:
            raise Outage("The model's server did not answer with a chat completion.")
    text = strip_reasoning(content)
    has_reasoning = bool(
        text != content or message.get("reasoning_content") or message.get("reasoning")
    )
    match completion:
        case {"usage": {"completion_tokens_details": {"reasoning_tokens": int(count)}}} if count:
            has_reasoning = True
    return text, has_reasoning, choice.get("finish_reason") == "length"


def _count_tokens(completion: Any, prompt: str, text: str) -> tuple[int, int]:
    """Return the server's counts for `prompt` and `text`, or estimates if it has no valid ones."""
    match completion:
        case {"usage": {"prompt_tokens": int(prompt_count), "completion_tokens": int(text_count)}}:
            if 0 < prompt_count < _TOKENS_MAX and 0 <= text_count < _TOKENS_MAX:
                return prompt_count, text_count
    return estimate_tokens(prompt), estimate_tokens(text)


def _join_content(content: Any) -> str:
    match content:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
        case list(parts):
            return "".join(_join_content(part) for part in parts if isinstance(part, dict))
    return ""


def _build_outage(response: _Response, reason: str = "") -> Outage:
    status, retry_after = response.http.status_code, response.http.headers.get("Retry-After", "")
    if response.http.is_redirect:
        reason = "it redirects, and redirects are not followed"
    reason = reason or _REASONS.get(status, "it failed")
    seconds = min(float(retry_after), _RETRY_AFTER_SECONDS_MAX) if retry_after.isdecimal() else 0
    outage_type = RequestTimeout if status in _TIMEOUT_STATUSES else Outage
    return outage_type(
        f"The model's server answered HTTP {status}: {reason}.", retry_after_seconds=seconds
    )
