"""The caller and the dependencies that permission checks and handlers receive."""

import functools
import sqlite3
from collections.abc import Collection, Sequence
from datetime import tzinfo
from typing import override

import attrs

from silobuzz.common.health import HealthRegistry
from silobuzz.common.time_zones import get_workspace_zone
from silobuzz.domain.answers import Code
from silobuzz.domain.audience import Audience, InChannel, Operator, Readers
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.domain.paging import FIRST_PAGE, PageCursor
from silobuzz.domain.replication import Disclosure
from silobuzz.journal.queues import replies
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables import listings, marks, people, proposals
from silobuzz.journal.tables.audit import Interface
from silobuzz.journal.tables.marks import Mark, MarkAction
from silobuzz.services.answers.questions import AnswerService
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.commands.errors import CommandDeclined
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle import permissions, review


@attrs.frozen
class TransactionContext:
    """One caller's access to the journal during one transaction, through any interface."""

    db: sqlite3.Connection
    memory_writer: MemoryWriter
    principal: review.Principal
    readers: Readers
    now: float
    caller_channels: Collection[ChannelId] = ()
    """The channels whose admin role applies to a memory that belongs to no channel."""

    @functools.cached_property
    def audience(self) -> Audience:
        return self.memory_writer.get_audience(self.db)

    @functools.cached_property
    def readable_channels(self) -> frozenset[ChannelId]:
        return self.audience.get_readable_channels(self.readers)

    def find_memory(self, id_text: str) -> Memory:
        """Return the readable memory that `id_text` identifies, or raise `CommandDeclined`."""
        candidates = listings.find_by_id(self.db, id_text, self.readable_channels)
        return require_single_match(candidates, id_text)

    def find_proposal(self, id_text: str) -> Memory:
        """Return the readable proposal that `id_text` identifies, or raise `CommandDeclined`."""
        return require_single_match(self.find_proposals(id_text), id_text, "waiting proposal")

    def find_proposals(self, id_text: str) -> list[Memory]:
        """Return the readable proposals whose id starts with `id_text`."""
        return proposals.find_by_id(self.db, id_text, self.readable_channels)

    def can_change(self, memory: Memory) -> bool:
        """Return whether the caller may forget, replace or keep `memory`."""
        if self.principal.is_operator:
            return True
        channels = [self.audience.channels[channel] for channel in self.caller_channels]
        return permissions.can_change(self.principal.key, memory, self.audience, channels)

    def mark_memory(
        self, memory_id: MemoryId, action: MarkAction, replacement: MemoryId | None = None
    ) -> None:
        """Raises `ValueError` if `replacement` would make a memory replace itself."""
        marks.add_mark(self.db, Mark(memory_id, action, self.now, replacement))


@attrs.frozen(kw_only=True)
class ChatContext(TransactionContext):
    """The `TransactionContext` of a chat request."""

    request: Request
    approvers: frozenset[UserId]

    @override
    def mark_memory(
        self, memory_id: MemoryId, action: MarkAction, replacement: MemoryId | None = None
    ) -> None:
        # A request's own time gives the same result when a rebuilt journal applies it again.
        mark = Mark(memory_id, action, self.request.created_at, replacement)
        marks.add_mark(self.db, mark, is_replayed=replies.is_answered(self.db, self.request.id))


@attrs.frozen
class QueryServices:
    recall_service: RecallService
    agent_handle: str
    answer_service: AnswerService
    health_registry: HealthRegistry
    disclosure: Disclosure


@attrs.frozen
class QueryContext:
    """The context of a command that runs in the Responder, outside any transaction."""

    services: QueryServices
    request: Request
    zone: tzinfo = attrs.field(factory=get_workspace_zone, kw_only=True)
    """The asker's time zone."""
    cursor: PageCursor = FIRST_PAGE
    """A handler whose list has a limit omits what this has shown, and sets `Answer.has_more`."""

    @property
    def recall_service(self) -> RecallService:
        return self.services.recall_service

    @property
    def readers(self) -> InChannel:
        return InChannel(self.request.channel)


def build_chat_context(
    db: sqlite3.Connection,
    memory_writer: MemoryWriter,
    request: Request,
    now: float,
    approvers: frozenset[UserId] = frozenset(),
) -> ChatContext:
    name = people.get_people(db).names.get(request.asker, "")
    return ChatContext(
        db,
        memory_writer,
        review.Principal(request.asker, name, Interface.CHAT),
        InChannel(request.channel),
        now,
        [request.channel],
        request=request,
        approvers=approvers,
    )


def build_operator_context(
    db: sqlite3.Connection, memory_writer: MemoryWriter, now: float
) -> TransactionContext:
    return TransactionContext(db, memory_writer, review.OPERATOR, Operator(), now)


def require_single_match(
    candidates: Sequence[Memory], id_text: str, noun: str = "memory"
) -> Memory:
    """Return the only element of `candidates`, or raise `CommandDeclined`.

    An unreadable memory is declined with the same reason as a nonexistent one.
    """
    if listings.has_multiple_ids(id_text):
        raise CommandDeclined("I did nothing: give me one id at a time.")
    if not candidates:
        raise CommandDeclined(t"I have no {noun} with the id {Code(id_text[:70])} here.")
    if len(candidates) > 1:
        first, *others = (Code(memory.id) for memory in candidates[:5])
        raise CommandDeclined(
            t"Several memories start with that id. Which one: {first}",
            *(t", {other}" for other in others),
            "?",
        )
    return candidates[0]
