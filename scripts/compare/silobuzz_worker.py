"""Runs silobuzz's services on a journal, with the built-in models and no chat server."""

import functools
import hashlib
import tempfile
import time
from pathlib import Path

import trio

from scripts.compare.measurements import RESULT_COUNT, serve_worker
from silobuzz.domain.answers import list_cited_memories
from silobuzz.domain.audience import InChannel
from silobuzz.domain.channels import Channel
from silobuzz.domain.events import UserUpdated
from silobuzz.domain.memory import Kind, Memory, get_memory_id
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import channels, memories, people
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.ingest.indexing import MemoryIndexer
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.buzz.codec import BuzzCodec


def add_messages(db, writer, workspace):
    """Store the messages of `workspace`, and return their keys by event id."""
    messages, bots = workspace["messages"], workspace["bots"]
    for name in sorted({message["author"] for message in messages}):
        people.apply_update(db, UserUpdated(name, 0, name, is_agent=name in bots))
    for name in sorted({item["channel"] for item in (*messages, *workspace["questions"])}):
        is_open = name in workspace["open_channels"]
        channels.save_channel(db, Channel(name, name=name, is_open=is_open))
    by_key = {}
    for message in messages:
        event = hashlib.sha256(message["key"].encode()).hexdigest()
        parent = by_key.get(message["reply_to"])
        by_key[message["key"]] = Memory(
            id=get_memory_id(event),
            kind=Kind.TALK,
            text=mask_secrets(message["text"]),
            channel=message["channel"],
            author=message["author"],
            created_at=message["timestamp"],
            event=event,
            thread=parent and (parent.thread or parent.event),
            parent=parent and parent.event,
            by_bot=message["author"] in bots,
        )
    writer.add_memories(db, list(map(memories.MemoryEntry, by_key.values())), time.time())
    return {memory.event: key for key, memory in by_key.items()}


async def run_workspace(workspace, measurements):
    with tempfile.TemporaryDirectory() as directory, Journal(Path(directory, "db")) as journal:
        writer = MemoryWriter(codec=BuzzCodec())
        service = RecallService(journal, writer)
        indexer = MemoryIndexer(journal, service.search, writer)
        with measurements.time_indexing():
            keys = await journal.write(add_messages, writer, workspace)
            while not workspace.get("no_vectors") and await indexer.index_batch(is_background=True):
                pass
            await journal.read(service.search.preload_index)
        for question in workspace["questions"]:
            readers = InChannel(question["channel"])
            with measurements.time_answer():
                result = await service.recall_memories(
                    readers, question["text"], asker=question["asker"], limit=RESULT_COUNT
                )
            cited = (keys[memory.event] for memory in list_cited_memories(result.items))
            measurements.answers.append(list(dict.fromkeys(cited)))
        measurements.record_memory()


if __name__ == "__main__":
    serve_worker(functools.partial(trio.run, run_workspace))
