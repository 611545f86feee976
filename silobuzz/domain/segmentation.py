"""Splits a channel's messages into episodes.

An episode closes when its window is full or the channel is idle, or by `MemoryIndexer`'s labels.
Idleness is a gap between message timestamps, so history and live messages are split alike. The
actor adds a timer for the last episode, which no message follows.
"""

import attrs

from silobuzz.domain.memory import Memory, MemoryId


@attrs.frozen
class SegmentationLimits:
    turns_max: int = 12
    overlap_turns: int = 2
    idle_seconds: int = 600
    characters_max: int = 8000


@attrs.frozen
class Window:
    context: tuple[MemoryId, ...] = ()
    turns: tuple[MemoryId, ...] = ()
    characters: int = 0
    last_turn_at: int = 0


def append_turn(
    window: Window, turn: Memory, limits: SegmentationLimits
) -> tuple[Window, list[Window]]:
    """Return the window after `turn`, and the windows that `turn` closed."""
    closed = []
    if window.turns and (
        turn.created_at - window.last_turn_at >= limits.idle_seconds
        or window.characters + len(turn.text) > limits.characters_max
    ):
        closed.append(window)
        window = start_next_window(window, limits)
    characters = window.characters + len(turn.text)
    window = Window(window.context, (*window.turns, turn.id), characters, turn.created_at)
    if len(window.turns) >= limits.turns_max:
        closed.append(window)
        window = start_next_window(window, limits)
    return window, closed


def start_next_window(closed: Window, limits: SegmentationLimits) -> Window:
    """Return an empty window whose context is the last `limits.overlap_turns` of `closed`."""
    turn_ids = closed.context + closed.turns
    return Window(turn_ids[max(len(turn_ids) - limits.overlap_turns, 0) :])
