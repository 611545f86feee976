"""Compares an agent that has the messages in its journal with one that has only PostgreSQL."""

import re
import secrets
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import psycopg
import trio

from scripts.workchat import metrics
from scripts.workchat.chats import BuzzChat
from scripts.workchat.metrics import Json, Observation
from scripts.workchat.runner import INDEXING_TIMEOUT_SECONDS, publish_history
from silobuzz.testing.workspace import Workspace, open_workspace

_READER_CHANNEL = "remote-questions"
_TEXT_CITATION = re.compile(r"\bevent ([0-9a-f]{8})")


async def compare_stores(
    data: Json, settings: Mapping[str, str], database_url: str, *, is_verbose: bool
) -> list[Observation]:
    """Ask both agents each question about open channels, since only those reach the database."""
    settings = {**settings, "SILO_DATABASE_URL": database_url, "SILO_ID": secrets.token_hex(8)}
    observations: list[Observation] = []
    with tempfile.TemporaryDirectory() as directory:
        async with (
            open_workspace(Path(directory, "writer")) as writer,
            trio.open_nursery() as nursery,
        ):
            chat = BuzzChat(writer, data)
            messages = publish_history(chat, data)
            reader = Workspace(writer.relay, Path(directory, "reader"), nursery)
            chat.add_channel(_READER_CHANNEL, reader.agent.public)
            await writer.start_agent(**settings)
            await writer.wait_until_idle(INDEXING_TIMEOUT_SECONDS)
            await _wait_for_encodings(database_url)
            await reader.start_agent(**settings)
            for question in _list_open_questions(data):
                for store, channel in (
                    ("embedded", question["channel"]),
                    ("shared", _READER_CHANNEL),
                ):
                    start_time = time.perf_counter()
                    request = chat.post_message(
                        question["asker"], channel, f"@silo {question['text']}"
                    )
                    reply = await chat.wait_for_answer(request)
                    seconds = time.perf_counter() - start_time
                    citations = metrics.parse_citations(
                        _convert_citations(reply, messages), messages
                    )
                    found = list(metrics.observe_answer(question, citations))
                    observations += [
                        (f"{name}: {store}", value)
                        for name, value in (*found, ("answer_seconds", seconds))
                    ]
                    if is_verbose and metrics.is_wrong_answer(found):
                        print("", f"{store}: {question['text']}", reply, sep="\n", file=sys.stderr)
            await reader.stop_agent()
            await writer.stop_agent()
    return observations


def _list_open_questions(data: Json) -> Iterator[Json]:
    private = {channel["name"] for channel in data["channels"] if channel["private"]}
    channels = {message["key"]: message["channel"] for message in data["messages"]}
    for question in data["questions"]:
        if private.isdisjoint(
            [question["channel"], *map(channels.get, question["expected_first"])]
        ):
            yield question


def _convert_citations(reply: str, messages: Mapping[str, Json]) -> str:
    """Return `reply` with a link in place of each citation in words."""
    ids = {event_id[:8]: event_id for event_id in messages}
    return _TEXT_CITATION.sub(lambda match: f"buzz://message?&id={ids.get(match[1], '')}", reply)


async def _wait_for_encodings(database_url: str) -> None:
    with psycopg.connect(database_url, autocommit=True) as db:
        query = "SELECT FROM silobuzz.memories WHERE embedding IS NULL LIMIT 1"
        while db.execute(query).rowcount:  # noqa: ASYNC110
            await trio.sleep(0.5)
