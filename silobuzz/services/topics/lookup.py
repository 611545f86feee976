"""Looks up a topic by name: the first step of its status, and of finding its experts."""

import sqlite3
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import attrs
import trio

from silobuzz.domain.audience import Readers
from silobuzz.domain.memory import Memory, MemoryId, Origin, ResultItem
from silobuzz.journal.tables import neighbors, rows
from silobuzz.models.builtin import load_models
from silobuzz.nlp.protocols import Labels
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.nlp.text.sentences import split_sentences
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.nlp.text.words import is_roundup
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.catchup.importance import ScoredMemory, score_memories
from silobuzz.services.topics.grouping import find_members, find_sources
from silobuzz.services.topics.names import list_stated_sources

if TYPE_CHECKING:
    from silobuzz.search.topics.membership import Members

_NAME_CHARACTERS_MAX = 200
_CERTAIN_PROBABILITY = 0.6
_MENTION_CERTAINTY = 0.6
_ASKED_PROBABILITY = 0.85
_ROUNDUP_SHARE = 0.3
_FRAGMENT_CHARACTERS_MAX = 90


@attrs.frozen
class TopicMessage:
    scored: ScoredMemory
    labels: Labels
    certainty: float
    """From 0 to 1: how surely it is about the topic."""
    is_mention: bool
    context: tuple[Memory, ...]
    """The turn that it continues, if it is short and does not name the topic."""

    @property
    def memory(self) -> Memory:
        return self.scored.memory

    @property
    def weight(self) -> float:
        """How much it tells of the topic."""
        return self.scored.importance * self.certainty * (1 - self.question_probability)

    @property
    def question_probability(self) -> float:
        is_asked = len(split_sentences(self.memory.text)) == 1 and self.memory.text.endswith("?")
        return max(self.labels.question, _ASKED_PROBABILITY * is_asked)

    def to_item(self, replaced_by: Memory | None = None) -> ResultItem:
        return ResultItem(self.memory, () if self.memory.support else self.context, replaced_by)


@attrs.frozen
class Topic:
    name: str = attrs.field(repr=False)
    aliases: Sequence[str] = attrs.field(repr=False)
    messages: Sequence[TopicMessage]
    """Oldest first, and never empty."""
    is_truncated: bool
    """It may have older messages."""
    name_sources: Sequence[Memory]
    """An answer that shows `name` or `aliases` lists these in `Answer.quotes`."""
    readable: ReadableChannels


async def find_topic(service: RecallService, readers: Readers, name: str) -> Topic | None:
    """Return the topic `name`, or None if `readers` may read nothing about it."""
    readable = await service.prepare_read(readers)
    await trio.to_thread.run_sync(load_models)
    name = mask_secrets(name)[:_NAME_CHARACTERS_MAX]

    def read_topic(db: sqlite3.Connection) -> Topic | None:
        if not (members := find_members(db, service.search, name, readable)):
            return None
        documents, messages = members.documents, _build_messages(db, members)
        sources = [m for known in members.names for m in find_sources(db, known, documents)]
        sources += list_stated_sources(db, readable, members.names)
        first, *aliases = (known.text for known in members.names)
        return Topic(first, aliases, messages, members.is_truncated, sources, readable)

    topic = await service.journal.read(read_topic)
    return topic if topic and topic.messages else None


async def extract_topic_name(text: str) -> str:
    """Return the name in a request such as "who knows about Kafka?", or "" if it has none."""

    def extract_name() -> str:
        from silobuzz.search.topics.subjects import extract_subject  # Imports numpy.

        return TopicName.from_text(extract_subject(text)).text

    return await trio.to_thread.run_sync(extract_name)


def _build_messages(db: sqlite3.Connection, members: Members) -> list[TopicMessage]:
    """Omit struck-through members, and statements that only repeat another member."""
    documents = members.documents
    scored = {s.memory.id: s for s in score_memories(db, [d.memory for d in documents])}
    roundup_ids = {d.memory.id for d in documents if is_roundup(d.memory.text)}
    messages = []
    for document, probability, is_mention in zip(
        documents, members.probabilities.tolist(), members.is_mention.tolist(), strict=True
    ):
        memory = document.memory
        repeated_ids = scored.keys() & set(memory.sources[1:]) - roundup_ids
        if memory.id not in scored or (memory.origin is Origin.STATEMENT and repeated_ids):
            continue
        certainty = max(min(probability / _CERTAIN_PROBABILITY, 1), is_mention * _MENTION_CERTAINTY)
        is_fragment = not is_mention and len(memory.text) <= _FRAGMENT_CHARACTERS_MAX
        message = TopicMessage(
            scored[memory.id],
            document.encoding.labels,
            certainty * (_ROUNDUP_SHARE if memory.id in roundup_ids else 1),
            is_mention,
            _find_context(db, memory, scored.keys()) if is_fragment else (),
        )
        messages.append(message)
    return messages


def _find_context(
    db: sqlite3.Connection, memory: Memory, member_ids: Collection[MemoryId]
) -> tuple[Memory, ...]:
    turns = (t for row in rows.load_rows(db, [memory.id]) for t in neighbors.get_context(db, row))
    return tuple(turn.memory for turn in turns if turn.memory.id in member_ids)[:1]
