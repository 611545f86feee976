"""The numbered messages that a language model reads to answer a question."""

import datetime
from collections.abc import Iterator, Mapping, Sequence

import attrs

from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.documents import get_document_type
from silobuzz.domain.memory import Kind, Memory, MemoryId
from silobuzz.nlp.llm.quoting import (
    assign_speaker_names,
    estimate_tokens,
    quote_text,
    shorten_text,
    simplify_name,
)
from silobuzz.nlp.text.user_keys import replace_user_keys

_PASSAGE_CHARACTERS_MAX = 720

type Overrides = Mapping[MemoryId, MemoryId | None]
"""People's `!replace` (old id to new id) and `!keep` (id to None)."""


@attrs.frozen
class Passage:
    number: int
    memory: Memory
    speaker: str
    channel_name: str
    text: str = attrs.field(repr=False)
    """The memory's text, or of a long one the part that concerns the question."""
    zone: datetime.tzinfo
    """The asker's, in which the passage's day is given."""
    author_zone: datetime.tzinfo
    reply_to: int | None = None
    replaced_by: int | None = None
    """Set only by a person's `!replace`."""
    is_kept: bool = False
    is_done: bool = False

    def format_line(self) -> str:
        notes = {
            "bot": self.memory.by_bot,
            self.memory.credit: get_document_type(self.memory),
            "note": self.memory.kind is Kind.EXPLICIT,
            f"re {self.reply_to}": self.reply_to,
            f"REPLACED BY {self.replaced_by}": self.replaced_by,
            "STILL VALID": self.is_kept,
            "DONE": self.is_done,
        }
        suffix = "".join(f" ({note})" for note, applies in notes.items() if applies)
        return (
            f"[{self.number}] #{self.channel_name} {self.speaker}{suffix}: {quote_text(self.text)}"
        )


@attrs.define
class PassageMeter:
    """Estimates the tokens that each further memory adds to a prompt about `question`."""

    _question: str
    _display_names: DisplayNames
    _days: set[str] = attrs.field(init=False, factory=set)

    def measure_tokens(self, memory: Memory) -> int:
        (passage,) = build_passages([memory], self._question, self._display_names, {})
        line = attrs.evolve(
            passage, number=99, reply_to=99 if memory.parent else None
        ).format_line()
        day = format_day(memory.created_at, passage.zone)
        heading = "" if day in self._days else f"{day}\n"
        self._days.add(day)
        return estimate_tokens(f"{heading}{line}\n")


def build_passages(
    memories: Sequence[Memory], question: str, display_names: DisplayNames, overrides: Overrides
) -> list[Passage]:
    """Number `memories` from 1. An override whose new memory is not among them is ignored."""
    speakers = assign_speaker_names((memory.author for memory in memories), display_names.names)
    by_id = {memory.id: number for number, memory in enumerate(memories, 1)}
    by_event = {memory.event: by_id[memory.id] for memory in memories if memory.event}
    return [
        Passage(
            number,
            memory,
            speakers[memory.author],
            simplify_name(display_names.get_channel_name(memory), "-"),
            shorten_text(
                replace_user_keys(memory.text, display_names.names),
                _PASSAGE_CHARACTERS_MAX,
                question,
            ),
            display_names.zone,
            display_names.get_author_zone(memory),
            reply_to=next(
                (by_event[e] for e in (memory.parent, memory.thread) if e in by_event), None
            ),
            replaced_by=by_id.get(successor) if (successor := overrides.get(memory.id)) else None,
            is_kept=memory.id in overrides and not successor,
            is_done=memory.id in display_names.done,
        )
        for number, memory in enumerate(memories, 1)
    ]


def format_passages(passages: Sequence[Passage]) -> Iterator[str]:
    """Yield a line for each of `passages`, and a heading wherever the day changes."""
    previous_day = ""
    for passage in passages:
        if (day := format_day(passage.memory.created_at, passage.zone)) != previous_day:
            yield (previous_day := day)
        yield passage.format_line()


def format_day(timestamp: float, zone: datetime.tzinfo) -> str:
    if not timestamp:
        return "Date unknown"
    return f"{datetime.datetime.fromtimestamp(timestamp, zone):%a %Y-%m-%d}"
