"""The stored messages of one thread, in order."""

import sqlite3
from itertools import islice

import attrs

from silobuzz.domain.audience import Readers
from silobuzz.domain.channels import get_source_channel
from silobuzz.domain.ids import ChannelId, MessageId, is_hex_id
from silobuzz.domain.memory import Memory, ResultItem, get_memory_id
from silobuzz.domain.paging import FIRST_PAGE, PageCursor
from silobuzz.journal import erasure
from silobuzz.journal.tables import listings, rows
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.filters import FilterTargetNotFound, InvalidFilter
from silobuzz.services.answers.recall import RecallResult, RecallService


async def fetch_thread(
    service: RecallService,
    readers: Readers,
    reference: str,
    limit: int,
    cursor: PageCursor = FIRST_PAGE,
) -> RecallResult:
    """Return the thread of the message whose id is `reference`, oldest first.

    Raises `FilterTargetNotFound` for a hidden message as for an absent one.
    """

    def load_page(db: sqlite3.Connection) -> list[Memory]:
        readable = service.memory_writer.get_audience(db).get_readable_channels(readers)
        messages = _load_thread(db, reference, readable, cursor.shown_count + limit + 1)
        return list(islice(cursor.omit_shown(messages), limit + 1))

    messages = await service.journal.read(load_page)
    items = [ResultItem(message) for message in messages[:limit]]
    return attrs.evolve(await service.build_result(readers, items), has_more=len(messages) > limit)


def _load_thread(
    db: sqlite3.Connection, reference: str, readable: ReadableChannels, limit: int
) -> list[Memory]:
    id_text = reference.strip().lower()
    if not (listings.parse_id_prefix(id_text) or listings.parse_remote_id(id_text)):
        raise InvalidFilter("Give a message's link, or at least 8 characters of its id.")
    match listings.find_by_id(db, id_text, readable):
        case [memory] if root := memory.thread or memory.event:
            messages = _load_messages(
                db, root, _list_segments(memory.channel, readable), limit
            ) or [memory]
        case [] if is_hex_id(id_text):  # A root that is not stored may have stored replies.
            messages = _load_messages(db, MessageId(id_text), readable, limit)
        case [_, _, *_]:
            raise InvalidFilter("Several memories start with that id. Give more of it.")
        case messages:
            pass
    # A large erasure has tombstones for rows that it has yet to remove.
    if not (messages := erasure.filter_allowed_memories(db, messages)):
        raise FilterTargetNotFound("No message that you may read here has that id.")
    return messages


def _list_segments(channel: ChannelId, readable: ReadableChannels) -> ReadableChannels:
    return frozenset(c for c in readable if get_source_channel(c) == get_source_channel(channel))


def _load_messages(
    db: sqlite3.Connection, root: MessageId, channels: ReadableChannels, limit: int
) -> list[Memory]:
    roots = [m for m in rows.load_memories(db, [get_memory_id(root)]) if m.channel in channels]
    return [*roots, *listings.list_replies(db, root, channels, limit)]
