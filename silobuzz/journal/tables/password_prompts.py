"""Where and when a message asked for or announced a password. It holds no text."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.journal.tables.rows import IN_LIST, encode_list


class StoredPrompt(NamedTuple):
    id: MemoryId
    channel: ChannelId
    thread: MessageId
    """Its thread's root, which may be itself."""
    created_at: int
    is_request: bool
    """It was addressed to the agent, so it is not a memory."""

    def precedes(self, memory: Memory, seconds_max: int) -> bool:
        """Return whether `memory` is in its thread, or is outside threads and soon after it."""
        if memory.channel != self.channel or memory.id == self.id:
            return False
        if memory.thread:
            return memory.thread == self.thread
        return 0 <= memory.created_at - self.created_at <= seconds_max


def add_prompt(db: sqlite3.Connection, message: Memory, *, is_request: bool = False) -> None:
    thread = message.thread or message.event or ""
    db.execute(
        "INSERT OR IGNORE INTO password_prompts SELECT ?1, ?2, ?3, ?4, ?5"
        " WHERE ?1 NOT IN tombstones",
        (message.id, message.channel, thread, message.created_at, is_request),
    )


def list_prompts(
    db: sqlite3.Connection, memories: Iterable[Memory], seconds_max: int
) -> list[StoredPrompt]:
    """Return at least the prompts that precede one of `memories` by `seconds_max` or less."""
    if not (memories := list(memories)):
        return []
    times = [memory.created_at for memory in memories]
    found = db.execute(
        f"SELECT * FROM password_prompts WHERE channel {IN_LIST}"
        f" AND (created_at BETWEEN ? AND ? OR thread {IN_LIST})",
        (
            encode_list({memory.channel for memory in memories}),
            *(min(times) - seconds_max, max(times)),
            encode_list({memory.thread for memory in memories if memory.thread}),
        ),
    )
    return [StoredPrompt(*row) for row in found]
