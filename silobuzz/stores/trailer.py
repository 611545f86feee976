"""Provenance as text, for stores that keep nothing else.

A memory is its statement, a blank line and one trailer, exactly as onesilo-buzz writes it:

    [buzz kind=decision salience=0.9 channel=eng author=<64 hex> event=<64 hex> ts=1753000000]

Only a trailer at the very end counts. A store may cut or split what it is given, which could leave
trailer-like text at the end, so each occurrence in a message is escaped with a backslash.
"""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from silobuzz.common.text import sanitize_text
from silobuzz.domain.ids import ChannelId, MessageId, UserId, is_hex_id
from silobuzz.domain.memory import Episode, Kind, Memory, MemoryId, Origin, derive_id
from silobuzz.stores.protocol import StoredMemory

STATEMENT_MARK = "[buzz kind="
"""In every statement's trailer, and never in the statement."""

_KINDS = {Kind.DECISION, Kind.FACT, Kind.PREFERENCE, Kind.ACTION_ITEM, Kind.EXPLICIT}
_ABSENT = "-"
_NO_EVENT = "memory:"

_TRAILER = re.compile(
    r"\[buzz kind=(?P<kind>\S+) salience=[0-9.]+ channel=(?P<channel>\S+)"
    r" author=(?P<author>\S+) event=(?P<event>\S+) ts=(?P<time>[0-9]+)\]"
)
_TRANSCRIPT_TRAILER = re.compile(
    r"(?P<mark>\[buzz transcript channel=(?P<channel>\S+) events=\S+)"
    r" from=[0-9]+ to=(?P<time>[0-9]+) turns=[0-9]+ context=[0-9]+\]"
)
# Backslashes that are already there gain one more, so that the escape can be undone.
_TRAILER_LIKE = re.compile(r"\[(?=\\*+(?:buzz|[0-9a-f]{8}\]))", re.IGNORECASE)
_ESCAPED = re.compile(r"\[\\(?=\\*+(?:buzz|[0-9a-f]{8}\]))", re.IGNORECASE)
_UNSAFE_IN_FIELD = re.compile(r"[\s\ufeff%\[\]]|^-\Z")


def format_memory(memory: Memory) -> str:
    return (
        f"{_escape_trailers(_normalize_text(memory))}\n\n"
        f"{STATEMENT_MARK}{get_wire_kind(memory.kind)} salience={get_salience(memory)}"
        f" channel={_encode_field(memory.channel)} author={_encode_field(memory.author)}"
        f" event={get_reference(memory)} ts={memory.created_at}]"
    )


def format_transcript(episode: Episode) -> str:
    turns = (*episode.context, *episode.turns)
    lines = [
        f"Buzz conversation transcript (channel {_encode_field(turns[0].channel)}):",
        *(f"(context, already captured) {_format_turn(turn)}" for turn in episode.context),
        *(_format_turn(turn) for turn in episode.turns),
        "",
        f"{get_transcript_marker(episode)} from={turns[0].created_at} to={turns[-1].created_at}"
        f" turns={len(turns)} context={len(episode.context)}]",
    ]
    return "\n".join(lines)


def parse_memory(remote_id: str, content: str, kind: object = None) -> StoredMemory:
    """Parse `content` as a store returned it. `kind` applies only if it has no trailer.

    A transcript is parsed as `Kind.TALK` in its channel, with no author.
    """
    text, last_part = _split_trailer(content)
    fields: dict[str, str] = {}
    if match := _TRAILER.fullmatch(last_part):
        fields, text = match.groupdict(), _ESCAPED.sub("[", text)
        known_kind = get_wire_kind(fields["kind"])
    elif match := _TRANSCRIPT_TRAILER.fullmatch(last_part):
        fields, known_kind = match.groupdict(), Kind.TALK
    else:
        text, known_kind = sanitize_text(content).strip(), get_wire_kind(kind)
    channel, author, event, time = (
        fields.get(name, _ABSENT) for name in ("channel", "author", "event", "time")
    )
    memory = Memory(
        id=MemoryId(unquote(event.removeprefix(_NO_EVENT)))
        if event.startswith(_NO_EVENT)
        else derive_id("remote", sanitize_text(remote_id)),
        kind=known_kind,
        text=text,
        channel=ChannelId("" if channel == _ABSENT else sanitize_text(unquote(channel))),
        author=UserId(author if is_hex_id(author) else ""),
        # Anything longer is not in seconds, and would not fit a date.
        created_at=int(time) if time != _ABSENT and len(time) <= 11 else 0,
        origin=Origin.REMOTE,
        event=MessageId(event) if is_hex_id(event) else None,
    )
    return StoredMemory(memory, remote_id)


def get_wire_kind(kind: object) -> Kind:
    return Kind(kind) if isinstance(kind, str) and kind in _KINDS else Kind.FACT


def get_salience(memory: Memory) -> float:
    """Return the `salience` field. Ranking ignores it, but onesilo-buzz's parser requires it."""
    return 1 if memory.kind is Kind.EXPLICIT else 0.9


def get_reference(memory: Memory) -> str:
    """Return the trailer's `event` field, which is the term to search a store for."""
    if memory.event and is_hex_id(memory.event):
        return memory.event
    return _NO_EVENT + _encode_field(memory.id)


def get_transcript_marker(episode: Episode) -> str:
    """Return the prefix of `episode`'s trailer, which is unique and contains no message text."""
    first, last = (episode.context or episode.turns)[0], episode.turns[-1]
    events = "..".join((turn.event or turn.id)[:12] for turn in (first, last))
    return f"[buzz transcript channel={_encode_field(first.channel)} events={events}"


def is_transcript_of(episode: Episode, content: str) -> bool:
    match = _TRANSCRIPT_TRAILER.fullmatch(_split_trailer(content)[1])
    return match is not None and match["mark"] == get_transcript_marker(episode)


def has_same_source(stored: Memory, memory: Memory) -> bool:
    return stored.event is not None and (stored.event, stored.channel) == (
        memory.event,
        memory.channel,
    )


def has_same_text(stored: Memory, memory: Memory) -> bool:
    """Return whether `stored` has the `text` of `memory`, or `memory` is purged and has none."""
    return not memory.text or stored.text == _normalize_text(memory)


def remove_duplicates(stored_memories: Iterable[StoredMemory]) -> list[StoredMemory]:
    """Keep the first of each set of duplicates, since writes are delivered at least once."""
    unique: dict[object, StoredMemory] = {}
    for stored in stored_memories:
        memory = stored.memory
        unique.setdefault((memory.channel, memory.event, memory.kind, memory.text), stored)
    return list(unique.values())


def _split_trailer(content: str) -> tuple[str, str]:
    """Split `content` before the last occurrence of a trailer's opening."""
    before, opening, rest = sanitize_text(content).rpartition("[buzz ")
    return before.strip(), opening + rest.rstrip()


def _normalize_text(memory: Memory) -> str:
    return sanitize_text(memory.text).strip()


def _format_turn(turn: Memory) -> str:
    """Format `turn` with continuation lines indented, so that no text can forge another turn."""
    text = "\n  ".join(_escape_trailers(_normalize_text(turn)).splitlines())
    return f"[{turn.author[:8] or 'unknown'}] {text}"


def _escape_trailers(text: str) -> str:
    return _TRAILER_LIKE.sub(r"[\\", text)


def _encode_field(value: str) -> str:
    """Percent-encode `value`: on a plain relay a channel id is arbitrary text."""
    encoded = _UNSAFE_IN_FIELD.sub(
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), sanitize_text(value)
    )
    return encoded or _ABSENT
