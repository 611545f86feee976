"""Resolves a caller's channel, author, `since` and `until` into a `MemoryFilter`.

Names are looked up only in the readable channels, so a hidden one fails like an absent one.
"""

import contextlib
import re
import sqlite3
import time
from collections.abc import Mapping
from datetime import datetime, tzinfo

import attrs

from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.audience import Readers
from silobuzz.domain.channels import get_source_channel
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import ChannelId, UserId, get_native_id, is_hex_id, shorten_user_id
from silobuzz.journal.tables import channels, listings, people, time_zones
from silobuzz.nlp.text.periods import Period, parse_period
from silobuzz.nlp.text.terms import fold_text
from silobuzz.nlp.text.user_keys import find_user_keys
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.recall import RecallService

_LISTED_KEYS_MAX = 5
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d")


class InvalidFilter(OperatorError):
    """An argument is malformed or ambiguous."""


class FilterTargetNotFound(InvalidFilter):
    """An argument names nothing that the caller may read."""


@attrs.frozen(kw_only=True)
class FilterArguments:
    channel: str | None = None
    author: str | None = None
    since: str | None = None
    until: str | None = None


@attrs.frozen
class FilterChoices:
    """Display names by id, in alphabetical order."""

    channel_names: Mapping[ChannelId, str]
    person_names: Mapping[UserId, str]


def list_choices(db: sqlite3.Connection, readable: ReadableChannels) -> FilterChoices:
    """Return the readable channels other than DMs, and the people who are their members."""
    known = [c for c in channels.get_channels(db).values() if c.id in readable and not c.is_dm]
    profiles = people.get_people(db)
    members = {key for c in known for key in c.roles if not profiles.is_bot(key, c)}
    return FilterChoices(
        _sort_by_name({c.id: f"#{c.name or c.id[:8]}" for c in known}),
        _sort_by_name({key: profiles.names.get(key) or shorten_user_id(key) for key in members}),
    )


def _sort_by_name[K: str](names: Mapping[K, str]) -> dict[K, str]:
    return dict(sorted(names.items(), key=lambda entry: (entry[1].casefold(), entry[0])))


async def load_filter(
    service: RecallService,
    readers: Readers,
    arguments: FilterArguments,
    caller: UserId | None = None,
    now: float | None = None,
) -> MemoryFilter:
    """Dates are read in the time zone of `caller`. Raises `InvalidFilter`."""
    if arguments == FilterArguments():
        return NO_FILTER
    readable = await service.prepare_read(readers)
    return await service.journal.read(
        _resolve_filter, arguments, readable, caller, now or time.time()
    )


def _resolve_filter(
    db: sqlite3.Connection,
    arguments: FilterArguments,
    readable: ReadableChannels,
    caller: UserId | None,
    now: float,
) -> MemoryFilter:
    channel, author, since, until = attrs.astuple(arguments)
    memory_filter = MemoryFilter(
        channels=None if channel is None else _resolve_channels(db, channel, readable),
        author=None if author is None else _resolve_author(db, author, readable, caller),
    )
    zone = time_zones.get_time_zone(db, caller)
    if since is not None:
        memory_filter = memory_filter.narrow_time(
            start=_parse_time("since", since, now, zone).start
        )
    if until is not None:
        period = _parse_time("until", until, now, zone)
        # "3d" runs up to the present, so as an upper limit it means its start.
        is_duration = period.end == int(now) + 1
        memory_filter = memory_filter.narrow_time(
            end=period.start + 1 if is_duration else period.end
        )
    if since is not None and memory_filter.start >= memory_filter.end:
        raise InvalidFilter(
            f"`since` ({_quote_text(since)}) is later than `until` ({_quote_text(until)})."
        )
    return memory_filter


def _resolve_channels(
    db: sqlite3.Connection, name_or_id: str, readable: ReadableChannels
) -> frozenset[ChannelId]:
    name = name_or_id.strip().removeprefix("#").casefold()
    known = (c for c in channels.get_channels(db).values() if c.id in readable)
    if name and (
        ids := frozenset(
            c.id for c in known if name in (get_source_channel(c.id).casefold(), c.name.casefold())
        )
    ):
        return ids
    raise FilterTargetNotFound(f"No channel is called {_quote_text(name_or_id)}.")


def _resolve_author(
    db: sqlite3.Connection, text: str, readable: ReadableChannels, caller: UserId | None
) -> UserId:
    """Accept a key, a native id, "me", a full name, or else a first name."""
    name = fold_text(" ".join(text.split()).removeprefix("@"))
    if name == "me" and caller:
        return caller
    known_channels = channels.get_channels(db)
    members = {
        key for id_ in readable if id_ in known_channels for key in known_channels[id_].roles
    }
    names = {key: fold_text(other) for key, other in people.get_people(db).names.items()}
    for candidates in (
        [UserId(name)] if is_hex_id(name) else list(find_user_keys(name)),
        [key for key in {*members, *names} if get_native_id(key) == text.strip()],
        [key for key, other in names.items() if other == name],
        [key for key, other in names.items() if other.partition(" ")[0] == name],
    ):
        match [k for k in candidates if k in members or listings.has_author(db, k, readable)]:
            case [key]:
                return key
            case [_, *_] as keys:
                listed = sorted(get_native_id(key) or key for key in keys)[:_LISTED_KEYS_MAX]
                raise InvalidFilter(
                    f"Several people are called {_quote_text(text)}. Give `author` as a full name"
                    f" or a key: {', '.join(listed)}."
                )
    raise FilterTargetNotFound(f"No author is called {_quote_text(text)}. Give a name or a key.")


def _parse_time(argument_name: str, text: str, now: float, zone: tzinfo) -> Period:
    """Return the period of a date expression, or the one second of a timestamp."""
    text = text.strip()[:100]
    if re.fullmatch(r"[0-9]{9,10}", text):
        return Period(int(text), int(text) + 1)
    if _ISO_TIME.match(text):
        with contextlib.suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text.upper())
            start = int(moment.replace(tzinfo=moment.tzinfo or zone).timestamp())
            return Period(start, start + 1)
    if period := parse_period(text, now, zone):
        return period
    raise InvalidFilter(
        f"`{argument_name}` is not a date: {_quote_text(text)}. Try 2026-03-01, 2026-03-01T14:00,"
        " yesterday, March or 3d."
    )


def _quote_text(text: str | None) -> str:
    return f"“{collapse_whitespace(text or '')[:70]}”"
