"""The order of a digest's messages, and the title of each. Every function blocks."""

import collections
import math
import sqlite3
from collections.abc import Mapping, Sequence

import attrs

from silobuzz.domain.channels import Channel
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Kind, Memory, MemoryId, get_memory_id
from silobuzz.journal.tables import activity, listings, neighbors, rows
from silobuzz.journal.tables.channels import get_channels
from silobuzz.nlp.text.periods import DAY_SECONDS, Period
from silobuzz.nlp.text.words import build_key
from silobuzz.search.engine import ReadableChannels, SearchEngine
from silobuzz.services.catchup.importance import ScoredMemory, measure_completeness, score_memories
from silobuzz.services.topics.grouping import TopicGroup, find_members, group_by_topic

_RANKED_MAX = 400
_COMPARED_MAX = 600
"""Distinct texts. Normalizing is slow, and less important ones are never ranked."""
_GROUPED_MAX = 500
_EARLIER_SECONDS = 90 * DAY_SECONDS
_OLDEST_MESSAGE_WEIGHT = 0.85
_SAME_TOPIC_DISCOUNT = 0.85
_ANSWERED_ROOT_WEIGHT = 0.6
_MEMBER_PROBABILITY_MIN = 0.8
"""Stricter than in a topic's timeline, since a watch interrupts people."""
_FOLLOW_UP_PROBABILITY_MIN = 0.5
"""For a reply, which seldom repeats the topic's name."""
_TOPIC_SIZE_WEIGHT = 0.2
_CHANNEL_PRIOR_COUNT = 10
_NAME_MENTIONS_MIN = 2
_ADJACENT_SECONDS = 1800


@attrs.frozen
class Entry:
    scored: ScoredMemory
    title: str = attrs.field(repr=False)
    """The name of its topic, or else of its channel."""
    has_topic: bool
    title_sources: Sequence[Memory] = ()
    group_memories: Sequence[Memory] | None = None
    """Those of its topic. None if it is quoted without context."""
    naming: Sequence[Memory] = ()
    """Those of `group_memories` that have a word of the topic's name."""


def select_distinct(db: sqlite3.Connection, scored: Sequence[ScoredMemory]) -> list[ScoredMemory]:
    """Omit closed action items, and all but the first of repeated texts."""
    kinds = Kind.ACTION_ITEM, Kind.EXPLICIT
    closed_ids = listings.get_closed_ids(db, (e.memory for e in scored if e.memory.kind in kinds))
    keys: dict[MemoryId, object] = {}
    distinct_keys = set[object]()
    for entry in sorted(scored, key=lambda entry: -entry.importance):
        if not entry.is_notable or len(distinct_keys) == _COMPARED_MAX:
            break
        key = keys[entry.memory.id] = (
            listings.hash_normalized_text(entry.memory.text),
            entry.memory.support,
        )
        distinct_keys.add(key)
    distinct: dict[object, ScoredMemory] = {}
    for entry in scored:
        distinct.setdefault(keys.get(entry.memory.id, entry.memory.id), entry)
    return [entry for entry in distinct.values() if entry.memory.id not in closed_ids]


def rank_on_topic(
    db: sqlite3.Connection,
    engine: SearchEngine,
    scored: Sequence[ScoredMemory],
    topic: str,
    readable: ReadableChannels,
) -> list[Entry]:
    """Return the notable ones of `scored` that belong to `topic`, in the same order."""
    notable = {e.memory: e for e in _select_top(scored, _RANKED_MAX) if e.is_notable}
    if not (notable and (members := find_members(db, engine, topic, readable, list(notable)))):
        return []
    probabilities = {
        document.memory.id: 1 if members.is_mention[index] else members.probabilities[index]
        for index, document in enumerate(members.documents)
    }

    def is_member(entry: ScoredMemory) -> bool:
        is_follow_up = entry.memory.thread or entry.memory.support
        threshold = _FOLLOW_UP_PROBABILITY_MIN if is_follow_up else _MEMBER_PROBABILITY_MIN
        return bool(probabilities.get(entry.memory.id, 0) >= threshold)

    return [Entry(entry, topic, has_topic=True) for entry in filter(is_member, notable.values())]


def rank_by_topic(
    db: sqlite3.Connection,
    scored: Sequence[ScoredMemory],
    period: Period,
    channels: ReadableChannels,
) -> list[Entry]:
    """Rank the notable ones of `scored`, which is newest first, so that a page has many topics."""
    selected = _select_top(scored, _RANKED_MAX)
    # A proposal is quoted with the message that accepts it.
    quoted_ids = {id_ for e in selected if e.is_notable for id_ in e.memory.support}
    notable = {e.memory: e for e in selected if e.is_notable and e.memory.id not in quoted_ids}
    if not notable:
        return []
    # Earlier messages name a topic that the period only alludes to, and show its size.
    earlier_period = Period(period.start - _EARLIER_SECONDS, period.start)
    earlier = activity.list_newest(db, channels, earlier_period, _GROUPED_MAX - len(selected))
    groups = group_by_topic(db, [*(entry.memory for entry in selected), *earlier], channels)
    channel_weights = _weigh_channels([*scored, *score_memories(db, earlier)])
    answered_events = {memory.thread for memory in notable} - {None}
    weights = {
        memory: entry.importance
        * (_ANSWERED_ROOT_WEIGHT if memory.event in answered_events else 1)
        * channel_weights[memory.channel]
        * (1 - (1 - _OLDEST_MESSAGE_WEIGHT) * index / len(notable))
        for index, (memory, entry) in enumerate(notable.items())
    }
    known = get_channels(db)
    ranked: list[tuple[float, Entry]] = []
    for group in groups:
        members = sorted(filter(weights.__contains__, group.memories), key=lambda m: -weights[m])
        name, naming = _find_supported_name(group) if members else ("", [])
        topic_weight = min(group.substance, 1) + _TOPIC_SIZE_WEIGHT * math.log1p(group.substance)
        for index, memory in enumerate(members):
            has_topic = bool(name) and _is_tied_to_name(memory, naming)
            entry = Entry(
                notable[memory],
                name if has_topic else _build_channel_title(known.get(memory.channel)),
                has_topic=has_topic,
                title_sources=group.name_sources if has_topic else (),
                group_memories=group.memories,
                naming=naming,
            )
            ranked.append((weights[memory] * topic_weight * _SAME_TOPIC_DISCOUNT**index, entry))
    return [entry for _, entry in sorted(ranked, key=lambda pair: -pair[0])]


def _select_top(scored: Sequence[ScoredMemory], limit: int) -> list[ScoredMemory]:
    """Return the `limit` most important of `scored`, in their order."""
    ranked = sorted(scored, key=lambda entry: -entry.importance)
    selected_ids = {entry.memory.id for entry in ranked[:limit]}
    return [entry for entry in scored if entry.memory.id in selected_ids]


def _weigh_channels(scored: Sequence[ScoredMemory]) -> Mapping[ChannelId, float]:
    """Return a weight for each channel, which is low for one that is mostly small talk."""
    notable_flags = collections.defaultdict[ChannelId, list[bool]](list)
    for entry in scored:
        notable_flags[entry.memory.channel] += [] if entry.memory.by_bot else [entry.is_notable]
    return {
        channel: math.sqrt(
            (sum(flags) + _CHANNEL_PRIOR_COUNT / 2) / (len(flags) + _CHANNEL_PRIOR_COUNT)
        )
        for channel, flags in notable_flags.items()
    }


def _find_supported_name(group: TopicGroup) -> tuple[str, list[Memory]]:
    """Return the name of `group`, and its memories that have any word of that name.

    Words that too few of its messages have are dropped. A name with a word that no message has
    was given by an admin or a language model.
    """
    keys = group.word_keys
    holders = {
        word: {id_ for id_ in keys if build_key(word) in keys[id_]} for word in group.name.split()
    }
    supported = [word for word in holders if len(holders[word]) >= _NAME_MENTIONS_MIN]
    name = " ".join(supported) if all(holders.values()) else group.name
    if not any(map(str.isalpha, name)):
        return "", []
    return name, [m for m in group.memories if any(m.id in holders[word] for word in name.split())]


def _build_channel_title(channel: Channel | None) -> str:
    return f"In {channel.name}" if channel and channel.name and not channel.is_dm else "Other"


def _is_tied_to_name(memory: Memory, naming: Sequence[Memory]) -> bool:
    """Return whether `memory` is one of `naming`, or in a conversation with one.

    Similarity alone often puts a message under the wrong name. If `naming` is empty, an admin or
    a language model gave the name, and it is trusted.
    """
    return not naming or any(
        other.channel == memory.channel
        and (
            (other.thread or other.event) == (memory.thread or memory.event)
            or abs(other.created_at - memory.created_at) <= _ADJACENT_SECONDS
        )
        for other in naming
    )


def find_context(db: sqlite3.Connection, ranked: Entry) -> tuple[Memory, ...]:
    """Return the turn that tells what `ranked` is about, unless it says that itself."""
    entry, memory, naming = ranked.scored, ranked.scored.memory, ranked.naming
    if ranked.group_memories is None or memory.support or memory in naming:
        return ()
    if memory.thread:
        roots = rows.load_memories(db, [get_memory_id(memory.thread)])
        return tuple(root for root in roots if root.channel == memory.channel)
    if not (entry.is_change or entry.is_outcome or measure_completeness(memory) < 1):
        return ()
    turns = (t for row in rows.load_rows(db, [memory.id]) for t in neighbors.get_context(db, row))
    previous = [turn.memory for turn in turns]
    related = [m for m in previous if m in naming] + [
        m for m in previous[:1] if m in ranked.group_memories
    ]
    return tuple(related[:1])
