"""Measures recall on a file in LoCoMo's format, through a real journal and the real pipeline."""

import argparse
import json
import re
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean
from typing import Any

import attrs
import trio

from silobuzz.domain.answers import list_cited_memories
from silobuzz.domain.audience import InChannel
from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.domain.events import UserUpdated
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Kind, Memory, MemoryId
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import channels, memories, people
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.ingest.indexing import MemoryIndexer
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.buzz.codec import BuzzCodec

CHANNEL = ChannelId("chat")
TURN_SECONDS = 20
ADVERSARIAL_CATEGORY = 5
UNRELATED_QUESTION_COUNT = 30
CITATION_COUNT = 5


@attrs.frozen
class Conversation:
    turns: list[Memory]
    """Each has its label, such as D3:14, as its id."""
    questions: list[tuple[str, set[str]]]
    """Each with the labels of its evidence."""


def read_conversation(sample: dict[str, Any]) -> Conversation:
    turns = list(read_turns(sample["conversation"]))
    labels = {turn.id for turn in turns}
    questions = []
    for item in sample["qa"]:
        cited = re.findall(r"D:?(\d+):(\d+)", " ".join(item["evidence"]))
        evidence = {f"D{int(session)}:{int(turn)}" for session, turn in cited} & labels
        if evidence and item["category"] != ADVERSARIAL_CATEGORY:
            questions.append((item["question"], evidence))
    return Conversation(turns, questions)


def read_turns(sessions: dict[str, Any]) -> Iterator[Memory]:
    for key in filter(re.compile(r"session_\d+").fullmatch, sessions):
        date_text = sessions[f"{key}_date_time"]
        start = datetime.strptime(date_text, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for index, turn in enumerate(sessions[key]):
            yield Memory(
                id=MemoryId(turn["dia_id"]),
                kind=Kind.TALK,
                text=turn["text"],
                channel=CHANNEL,
                author=UserId(turn["speaker"]),
                created_at=int(start.timestamp()) + TURN_SECONDS * index,
            )


def store_turns(db: sqlite3.Connection, turns: list[Memory]) -> None:
    channels.save_channel(db, Channel(CHANNEL, MembershipStatus.JOINED, CHANNEL, is_open=True))
    for author in {turn.author for turn in turns}:
        people.apply_update(db, UserUpdated(author, 0, author))
    memories.add_memories(db, [memories.MemoryEntry(turn) for turn in turns])


async def measure_conversation(
    journal: Journal, conversation: Conversation, other: Conversation
) -> AsyncIterator[tuple[str, float]]:
    """Yield named scores, for the questions about `conversation` and for those about `other`."""
    await journal.write(store_turns, conversation.turns)
    service = RecallService(journal, MemoryWriter(codec=BuzzCodec()))
    indexer = MemoryIndexer(journal, service.search, service.memory_writer)
    while await indexer.index_batch():
        pass

    async def get_citations(text: str) -> list[MemoryId]:
        result = await service.recall_memories(InChannel(CHANNEL), text)
        return list(dict.fromkeys(memory.id for memory in list_cited_memories(result.items)))

    for text, evidence in conversation.questions:
        cited = (await get_citations(text))[:CITATION_COUNT]
        yield "recall_at_5", len(evidence.intersection(cited)) / len(evidence)
        yield "hit_at_1", bool(evidence.intersection(cited[:1]))
        yield "answerable_declined", not cited
    for text, _ in other.questions[:UNRELATED_QUESTION_COUNT]:
        yield "unrelated_declined", not await get_citations(text)


async def measure_file(path: Path) -> dict[str, float]:
    samples = json.loads(await trio.Path(path).read_bytes())
    conversations = list(map(read_conversation, samples))
    scores = defaultdict(list)
    for index, conversation in enumerate(conversations):
        with tempfile.TemporaryDirectory() as directory, Journal(Path(directory, "db")) as journal:
            async for name, value in measure_conversation(
                journal, conversation, conversations[index - 1]
            ):
                scores[name].append(value)
    means = {name: round(mean(values), 3) for name, values in scores.items()}
    return {"questions": len(scores["hit_at_1"]), **means}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    print(json.dumps(trio.run(measure_file, parser.parse_args().file)))
