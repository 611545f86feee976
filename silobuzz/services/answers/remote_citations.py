"""Citations for memories from a workspace or channel that this agent is not in."""

from collections.abc import Sequence

import attrs

from silobuzz.domain.ids import ChannelId, UserId, get_native_id
from silobuzz.domain.memory import Memory, MemoryId, get_memory_id
from silobuzz.stores.protocol import SourceLocation, StoredMemory


def collect_author_names(stored_memories: Sequence[StoredMemory]) -> dict[UserId, str]:
    return {
        stored.memory.author: stored.location.author_name
        for stored in stored_memories
        if stored.location and stored.location.author_name
    }


def build_citable_memories(
    stored_memories: Sequence[StoredMemory], workspace: str, bucket_channel: ChannelId
) -> list[StoredMemory]:
    """Return `stored_memories` with a text citation for each link unusable in `workspace`."""
    memories_by_id: dict[MemoryId, StoredMemory] = {}
    for stored in stored_memories:
        memory, location = stored.memory, stored.location
        if location and (location.workspace != workspace or memory.channel == bucket_channel):
            memory = _remove_link(memory, location)
        memories_by_id.setdefault(memory.id, attrs.evolve(stored, memory=memory))
    return list(memories_by_id.values())


def _remove_link(memory: Memory, location: SourceLocation) -> Memory:
    """Cite `location` as text. The message's id is used, for deduplication and `!forget`."""
    source_label = (
        f"#{location.channel_name} at {location.workspace}"
        if location.channel_name
        else location.workspace
    )
    citation = [memory.credit, source_label]
    if memory.event and not get_native_id(memory.author):  # Only Buzz has event ids.
        citation.append(f"event {memory.event[:8]}")
    return attrs.evolve(
        memory,
        id=get_memory_id(memory.event) if memory.event else memory.id,
        event=None,
        thread=None,
        parent=None,
        credit=", ".join(filter(None, citation)),
    )
