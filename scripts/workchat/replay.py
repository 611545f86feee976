"""An OpenAI-compatible endpoint that records prompts and replays the replies stored beside them.

A prompt with no reply is written to `TASK-HASH.prompt.txt` and answered with `{}`. Any model can
then write `TASK-HASH.reply.json`, which the next run replays.
"""

import collections
import contextlib
import hashlib
import re
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from silobuzz.testing.http import serve_http

_CURRENT_DATE = re.compile(r"^Today is .*$", re.MULTILINE)
_PROMPT_SUFFIX, _REPLY_SUFFIX = ".prompt.txt", ".reply.json"


class ReplayModel:
    def __init__(self, directory: Path) -> None:
        """Delete the unanswered prompts of earlier runs: this run writes those that it needs."""
        self.url = ""
        self.counts = collections.Counter[str]()
        self._directory = directory
        directory.mkdir(parents=True, exist_ok=True)
        for path in directory.glob(f"*{_PROMPT_SUFFIX}"):
            if not path.with_name(path.name.replace(_PROMPT_SUFFIX, _REPLY_SUFFIX)).exists():
                path.unlink()

    def get_reply(self, task: str, prompt: str) -> str:
        digest = hashlib.sha256(_CURRENT_DATE.sub("", prompt).encode()).hexdigest()[:16]
        reply_path = self._directory / f"{task}-{digest}{_REPLY_SUFFIX}"
        if reply_path.exists():
            self.counts[f"{task}_replayed"] += 1
            return reply_path.read_text("utf-8")
        self.counts[f"{task}_unanswered"] += 1
        (self._directory / f"{task}-{digest}{_PROMPT_SUFFIX}").write_text(prompt, "utf-8")
        return "{}"

    async def complete_chat(self, request: Request) -> Response:
        body = await request.json()
        match body:
            case {"response_format": {"json_schema": {"name": str(task)}}} if task.isidentifier():
                pass
            case _:
                task = "text"
        message = {
            "role": "assistant",
            "content": self.get_reply(task, body["messages"][-1]["content"]),
        }
        return JSONResponse({"choices": [{"message": message, "finish_reason": "stop"}]})


@contextlib.asynccontextmanager
async def serve_replay(directory: Path) -> AsyncIterator[ReplayModel]:
    model = ReplayModel(directory)
    route = Route("/v1/chat/completions", model.complete_chat, methods=["POST"])
    async with serve_http(Starlette(routes=[route])) as url:
        model.url = f"{url}/v1"
        yield model
