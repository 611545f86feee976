"""Runs one labelled workspace through the agent, on a fake chat server."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import trio

from scripts.workchat import metrics
from scripts.workchat.chats import Chat, open_chat
from scripts.workchat.metrics import Json, Observation
from silobuzz.domain.ids import MessageId
from silobuzz.settings.model import NAMES
from silobuzz.testing.agent_runner import AgentRunner

INDEXING_TIMEOUT_SECONDS = 3600


async def run_workspace(
    data: Json, settings: Mapping[str, str], *, transport: str, is_verbose: bool
) -> list[Observation]:
    """Publish the messages of `data` as history, start the agent, and ask the questions."""
    observations: list[Observation] = []
    with tempfile.TemporaryDirectory() as directory:
        async with open_chat(transport, Path(directory), data) as chat:
            workspace = chat.workspace
            messages = publish_history(chat, data)
            workspace.settings.pop("EMBEDDING_MODEL", None)
            await workspace.start_agent(**settings)
            await workspace.wait_until_idle(INDEXING_TIMEOUT_SECONDS)
            for question in data["questions"]:
                start_time = time.perf_counter()
                request = chat.post_message(
                    question["asker"], question["channel"], f"@silo {question['text']}"
                )
                reply = await chat.wait_for_answer(request)
                seconds = time.perf_counter() - start_time
                citations = metrics.parse_citations(reply, messages)
                found = list(metrics.observe_answer(question, citations))
                observations += [*found, ("answer_seconds", seconds)]
                if citations and "LLM_BASE_URL" in settings:
                    observations.append(("model_text_shown", reply.startswith("AI answer:")))
                if is_verbose and metrics.is_wrong_answer(found):
                    expected = f"Expected: {question.get('expected_answer')}"
                    print("", question["text"], expected, reply, sep="\n", file=sys.stderr)
            observations += metrics.observe_kinds(await _list_memories(workspace), messages)
            await workspace.stop_agent()
    return observations


def publish_history(chat: Chat, data: Json) -> dict[str, Json]:
    """Return the messages of `data` by event id."""
    events: dict[str, MessageId] = {}
    timestamp = 0.0
    for message in data["messages"]:
        # A relay orders one second's events by id, which would differ between runs.
        labelled_time = datetime.fromisoformat(message["at"]).timestamp()
        timestamp = timestamp + 1 if 0 <= timestamp - labelled_time < 10 else labelled_time
        parent = events.get(message.get("reply_to"))
        events[message["key"]] = chat.post_message(
            message["author"], message["channel"], message["text"], parent, timestamp
        )
    return {events[message["key"]]: message for message in data["messages"]}


async def _list_memories(workspace: AgentRunner) -> list[Json]:
    inherited = {name: value for name, value in os.environ.items() if name not in NAMES}
    process = await trio.run_process(
        [sys.executable, "-m", "silobuzz", "memories", "--json", "-n", "1000"],
        cwd=workspace.directory,
        env=inherited | workspace.settings,
        capture_stdout=True,
    )
    return list(json.loads(process.stdout))
