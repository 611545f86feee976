"""The channels and the period that a request for a digest names."""

import datetime
import re
from collections.abc import Collection
from typing import Self

import attrs

from silobuzz.domain.audience import Audience
from silobuzz.domain.filters import MemoryFilter
from silobuzz.domain.ids import ChannelId
from silobuzz.nlp.text.periods import Period, find_period, parse_period

_UNKNOWN_CHANNEL = re.compile(r"(?<!\w)#([\w-]+)")
_CURRENT_CHANNEL = re.compile(r"\b(?:here|this channel)\b")


class UnknownChannel(LookupError):
    """No readable channel has the name. A hidden channel raises the same."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name[:70]


class UnknownPeriod(ValueError):
    """The text is no period."""


@attrs.frozen
class DigestScope:
    period: Period | None = None
    """None for the last week, or for the last active week of `channels`."""
    channels: frozenset[ChannelId] = frozenset()
    """Empty for all that are readable."""

    @classmethod
    def from_filter(cls, memory_filter: MemoryFilter) -> Self:
        period = Period(memory_filter.start, memory_filter.end)
        return cls(period if period.start else None, memory_filter.channels or frozenset())


def extract_channels(
    text: str, audience: Audience, readable: Collection[ChannelId], *, needs_hash: bool = True
) -> tuple[frozenset[ChannelId], str]:
    """Return the `readable` channels that `text` names, and `text` in lower case without them.

    Raises `UnknownChannel` for any other `#name`.
    """
    ids_by_name: dict[str, set[ChannelId]] = {}
    for channel in audience.channels.values():
        if channel.id in readable and channel.name and not channel.is_dm:
            for name in (channel.name.lower(), channel.id.lower()):
                ids_by_name.setdefault(name, set()).add(channel.id)
    text, named = text.lower(), set[ChannelId]()
    prefix = "#" if needs_hash else "#?"
    for name in sorted((name for name in ids_by_name if name in text), key=len, reverse=True):
        pattern = rf"(?:\b(?:in|of|and) )?(?<![\w-]){prefix}{re.escape(name)}(?![\w-]),?"
        text, match_count = re.subn(pattern, " ", text)
        named |= ids_by_name[name] if match_count else set()
    if unknown := _UNKNOWN_CHANNEL.search(text):
        raise UnknownChannel(unknown[1])
    return frozenset(named), " ".join(text.split())


def parse_scope(
    text: str, audience: Audience, readable: Collection[ChannelId], now: int, zone: datetime.tzinfo
) -> DigestScope:
    """Parse a command's argument: `#channel`s and a period, in any order, and nothing else."""
    channels, rest = extract_channels(text, audience, readable)
    period = parse_period(rest[:100], now, zone) if rest else None
    if rest and not period:
        raise UnknownPeriod
    return DigestScope(period, channels)


def find_scope(
    sentence: str,
    audience: Audience,
    readable: Collection[ChannelId],
    now: int,
    zone: datetime.tzinfo,
    current_channel: ChannelId,
) -> DigestScope:
    """Return the channels and the period that `sentence` mentions among other words."""
    channels, rest = extract_channels(sentence, audience, readable)
    mention = find_period(rest, now, zone)
    if not channels:
        rest = rest.replace(mention.phrase, " ") if mention else rest
        channels, _ = extract_channels(rest, audience, readable, needs_hash=False)
    if not channels and _CURRENT_CHANNEL.search(rest):
        is_dm = audience.channels[current_channel].is_one_to_one
        channels = frozenset() if is_dm else frozenset({current_channel})
    return DigestScope(mention.period if mention else None, channels)
