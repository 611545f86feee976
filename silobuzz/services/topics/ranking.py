"""Ranks the topics of a period by activity, from a sample if it is busy. Every function blocks."""

import itertools
import math
import sqlite3
import time
from collections.abc import Callable, Sequence

import attrs

from silobuzz.domain.memory import Memory, ResultItem
from silobuzz.journal.tables import activity, rows
from silobuzz.journal.tables.search_entries import hash_terms
from silobuzz.nlp.text.periods import Period
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.nlp.text.words import is_roundup
from silobuzz.search.engine import ReadableChannels, SearchEngine
from silobuzz.services.catchup.importance import (
    ScoredMemory,
    add_attention,
    measure_completeness,
    score_individually,
)
from silobuzz.services.topics.grouping import GROUPED_MEMORIES_MAX, TopicGroup, group_by_topic

_HALF_LIFE_SECONDS = 14 * 86400
_HALF_LIVES_PER_PERIOD_MAX = 3
_SAMPLE_SIZE = 800
"""Below `GROUPED_MEMORIES_MAX`, which leaves time for `_update_headlines`."""
_HEADLINE_MENTION_COUNT = 10
_MESSAGE_COUNT_MIN = 2
_IMPLICIT_SHARE = 0.6


@attrs.frozen
class ActiveTopic:
    name: str = attrs.field(repr=False)
    message_count: int
    """In the period, like `person_count`."""
    person_count: int
    latest: ResultItem
    name_sources: Sequence[Memory]
    is_estimate: bool = False
    """The period was sampled: `message_count` is extrapolated, and `person_count` is a minimum."""


def find_active_topics(
    db: sqlite3.Connection,
    engine: SearchEngine,
    readable: ReadableChannels,
    period: Period,
    limit: int,
) -> list[ActiveTopic]:
    """Return the `limit` most active of the topics that have a notable message in `period`."""
    memories, scale = _select_memories(db, readable, period)
    topics = _rank_topics(db, memories, readable, period)[:limit]
    if scale == 1:
        return topics
    estimates = [_extrapolate_counts(topic, scale) for topic in topics]
    return _update_headlines(db, engine, estimates, readable, period)


def _select_memories(
    db: sqlite3.Connection, readable: ReadableChannels, period: Period
) -> tuple[list[Memory], float]:
    """Return the memories to group, oldest first, and how many of `period` each stands for.

    Those of a quiet `period` are preceded by earlier ones, which help to group and name them.
    """
    positions = activity.list_newest_positions(
        db, readable, (period.end, 0), GROUPED_MEMORIES_MAX + 1
    )
    if len(positions) > GROUPED_MEMORIES_MAX and positions.pop()[0] >= period.start:
        sample = activity.sample_period(db, readable, period, _SAMPLE_SIZE)
        return sample.memories, sample.population_size / len(sample.memories)
    return [row.memory for row in rows.load_rows_by_seq(db, [s for _, s in positions[::-1]])], 1


def _rank_topics(
    db: sqlite3.Connection, memories: Sequence[Memory], readable: ReadableChannels, period: Period
) -> list[ActiveTopic]:
    """Return the topics of `memories` in `period`, the most active first."""
    own = [m for m in memories if m.created_at >= period.start and _is_eligible(m)]
    if not own:
        return []
    scores = {entry.memory.id: entry for entry in score_individually(db, own)}
    # The start of a long period counts too.
    span_seconds = own[-1].created_at - own[0].created_at
    half_life_seconds = max(_HALF_LIFE_SECONDS, span_seconds / _HALF_LIVES_PER_PERIOD_MAX)
    ranked = []
    for group in group_by_topic(db, memories, readable):
        recent = [memory for memory in group.memories if memory.created_at >= period.start]
        if not group.name or len(group.memories) < _MESSAGE_COUNT_MIN or group.substance < 1:
            continue
        scored = add_attention([scores[memory.id] for memory in recent if memory.id in scores])
        if headline := _choose_headline(scored, _build_mention_test(group), period):
            person_count = len({entry.memory.author for entry in scored})
            topic = ActiveTopic(group.name, len(recent), person_count, headline, group.name_sources)
            weight = sum(_weigh_message(entry, period, half_life_seconds) for entry in scored)
            ranked.append((weight * math.log1p(group.substance), topic))
    return [topic for _, topic in sorted(ranked, key=lambda pair: -pair[0])]


def _build_mention_test(group: TopicGroup) -> Callable[[Memory], bool]:
    name = TopicName.from_text(group.name)
    return lambda memory: name.is_mentioned(group.word_keys[memory.id])


def _update_headlines(
    db: sqlite3.Connection,
    engine: SearchEngine,
    topics: Sequence[ActiveTopic],
    readable: ReadableChannels,
    period: Period,
) -> list[ActiveTopic]:
    """Prefer one of the newest mentions of each topic, since a sample omits most changes."""
    with engine.open_retriever(db, readable) as retriever:
        scan = retriever.scan
        is_before_end = ~scan.match_later(period.end)

        def load_later_mentions(topic: ActiveTopic) -> list[Memory]:
            if not (terms := hash_terms(topic.name)):
                return []
            is_later = scan.match_later(topic.latest.memory.created_at) & is_before_end
            seqs = scan.find_newest(_HEADLINE_MENTION_COUNT, is_later & scan.match_any([terms]))
            return [row.memory for row in retriever.load_rows(seqs[::-1])]

        mentions = list(map(load_later_mentions, topics))
    # The index has the time at which a live message arrived, which may differ from `created_at`.
    candidates = [
        m
        for m in itertools.chain.from_iterable(mentions)
        if period.start <= m.created_at < period.end and _is_eligible(m)
    ]
    scores = {entry.memory.id: entry for entry in score_individually(db, candidates)}
    # A message may mention several topics, and is the headline of at most one.
    updated, used_ids = [], {topic.latest.memory.id for topic in topics}
    for topic, memories in zip(topics, mentions, strict=True):
        used_ids.discard(topic.latest.memory.id)
        unused = [scores[m.id] for m in memories if m.id in scores and m.id not in used_ids]
        headline = _choose_headline(add_attention(unused), lambda _: True, period) or topic.latest
        used_ids.add(headline.memory.id)
        updated.append(attrs.evolve(topic, latest=headline))
    return updated


def _extrapolate_counts(topic: ActiveTopic, scale: float) -> ActiveTopic:
    """Multiply `message_count` by `scale`, and round it to two significant digits."""
    count = round(topic.message_count * scale)
    return attrs.evolve(topic, message_count=round(count, 2 - len(str(count))), is_estimate=True)


def _choose_headline(
    scored: Sequence[ScoredMemory], is_mention: Callable[[Memory], bool], period: Period
) -> ResultItem | None:
    """Return the one of `scored`, which is oldest first, to quote. None if none is notable."""

    def weigh_headline(entry: ScoredMemory) -> float:
        share = 1 if is_mention(entry.memory) else _IMPLICIT_SHARE
        return _weigh_message(entry, period) * measure_completeness(entry.memory) * share

    def is_on_topic(memory: Memory) -> bool:
        return bool(memory.thread or memory.support) or is_mention(memory)

    if not (notable := [entry for entry in scored if entry.is_notable]):
        return None
    # No message leads over a later one that changes it, unless that may be about something else.
    changes = (i for i, s in enumerate(notable) if s.is_change and is_on_topic(s.memory))
    return ResultItem(max(notable[max(changes, default=0) :], key=weigh_headline).memory)


def _weigh_message(
    scored: ScoredMemory, period: Period, half_life_seconds: float = _HALF_LIFE_SECONDS
) -> float:
    age = max(min(period.end, time.time()) - scored.memory.created_at, 0)
    return scored.importance * float(0.5 ** (age / half_life_seconds))


def _is_eligible(memory: Memory) -> bool:
    """A bot's message or a list of several subjects never makes a topic active."""
    return not (memory.by_bot or is_roundup(memory.text))
