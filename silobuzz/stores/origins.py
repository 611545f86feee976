"""The `Origin` under which a shared store holds a message that came from an archive."""

import attrs

from silobuzz.domain.memory import Memory, Origin, get_memory_id


def mark_imported(memory: Memory) -> Memory:
    """Return a message with `Origin.IMPORTED`, and any other `memory` unchanged.

    An imported row never overwrites one that an agent received, which may have been edited since.
    """
    if memory.origin is Origin.MESSAGE:
        return attrs.evolve(memory, origin=Origin.IMPORTED)
    return memory


def restore_origin(memory: Memory) -> Memory:
    """Undo `mark_imported`. Only a signed message has an `id` that is derived from its `event`."""
    if (
        memory.origin is Origin.IMPORTED
        and memory.event
        and memory.id == get_memory_id(memory.event)
    ):
        return attrs.evolve(memory, origin=Origin.MESSAGE)
    return memory
