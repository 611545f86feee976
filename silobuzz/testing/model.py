"""A fake OpenAI-compatible endpoint that replies with a function, and can delay, block or fail."""

import contextlib
import json
import re
from collections.abc import AsyncIterator, Callable

import trio
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from silobuzz.testing.http import serve_http

MODEL_NAME = "fake-model"
_NUMBERED_MESSAGE = re.compile(r'^\[(\d+)\] (?!\(context\))[^"]*"(.*)"$', re.MULTILINE)


def parse_messages(prompt: str) -> dict[int, str]:
    """Return the texts of the messages in `prompt` by number, without those marked as context."""
    return {int(number): text for number, text in _NUMBERED_MESSAGE.findall(prompt)}


def label_decisions(prompt: str, restate_text: Callable[[str], str | None]) -> str:
    """Reply to a labeling `prompt` with a decision for each text that `restate_text` restates."""
    labels = [
        {"message": number, "kind": "decision", "statement": statement}
        for number, text in parse_messages(prompt).items()
        if (statement := restate_text(text))
    ]
    return json.dumps({"labels": labels})


class FakeModel:
    def __init__(self, reply: Callable[[str], str | Response]) -> None:
        self.url = ""
        """The base URL, which ends in /v1."""
        self.reply = reply
        self.prompts: list[str] = []
        """Each prompt as it arrives, unless the model is down."""
        self.delay_seconds = 0.0
        self.down = False
        self._released = trio.Event()
        self._released.set()

    def hold_replies(self) -> None:
        """Record prompts, and block their replies until `release_replies` is called."""
        if self._released.is_set():
            self._released = trio.Event()

    def release_replies(self) -> None:
        self._released.set()

    async def _list_models(self, _: Request) -> Response:
        return (
            _build_unavailable_response()
            if self.down
            else JSONResponse({"data": [{"id": MODEL_NAME}]})
        )

    async def _complete_chat(self, request: Request) -> Response:
        if self.down:
            return _build_unavailable_response()
        prompt = (await request.json())["messages"][-1]["content"]
        self.prompts.append(prompt)
        await self._released.wait()
        await trio.sleep(self.delay_seconds)
        if isinstance(reply := self.reply(prompt), Response):
            return reply
        message = {"role": "assistant", "content": reply}
        choice = {"message": message, "finish_reason": "stop"}
        return JSONResponse({"model": MODEL_NAME, "choices": [choice]})


@contextlib.asynccontextmanager
async def serve_model(reply: Callable[[str], str | Response]) -> AsyncIterator[FakeModel]:
    model = FakeModel(reply)
    routes = [
        Route("/v1/models", model._list_models),
        Route("/v1/chat/completions", model._complete_chat, methods=["POST"]),
    ]
    async with serve_http(Starlette(routes=routes)) as url:
        model.url = f"{url}/v1"
        yield model


def _build_unavailable_response() -> Response:
    return JSONResponse({"error": {"message": "the model is not running"}}, 503)
