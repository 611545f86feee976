"""Where a topic stands: its latest state, its owner, its decisions, open items and timeline."""

import collections
import sqlite3
from collections.abc import Iterable, Sequence

import attrs
import trio

from silobuzz.domain.answers import DisplayNames, list_cited_memories
from silobuzz.domain.audience import Readers
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Kind, Memory, MemoryId, Origin, ResultItem
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.catchup.importance import measure_completeness
from silobuzz.services.commitments.open_items import list_blockers, list_open_items
from silobuzz.services.topics.entities import Neighbor, find_neighbors
from silobuzz.services.topics.lookup import Topic, TopicMessage, find_topic

_STATE_WEIGHT_MIN = 0.3
_OUTCOME_COMPLETENESS_MIN = 0.85
_QUESTION_MIN = 0.4
_LATEST_MAX = 2
_CONVERSATION_SECONDS = 3600
_CONCURRENT_SECONDS = 2 * 86400
_CONCURRENT_CERTAINTY_MIN = 0.75
_TIMELINE_WEIGHT_MIN = 0.16
_CERTAINTY_MIN = 0.5
_DECISIONS_MAX = 4
_OPEN_ITEMS_MAX = 4
_TIMELINE_LENGTH_MAX = 20
_OWNER_HALF_LIFE_SECONDS = 21 * 86400
_ACTION_ITEM_WEIGHT = 0.6
_DECISION_WEIGHT = 0.3


@attrs.frozen
class Owner:
    """Who has lately reported, taken on and decided the most. It is an inference."""

    user: UserId
    action_item_count: int
    decision_count: int
    message_count: int


@attrs.frozen(kw_only=True)
class TopicStatus:
    """No memory is in two of the lists."""

    topic: Topic
    latest: Sequence[ResultItem]
    owner: Owner | None
    decisions: Sequence[ResultItem]
    """The current ones, newest first."""
    open_items: Sequence[ResultItem]
    """Blockers, and then action items."""
    timeline: Sequence[ResultItem]
    """Everything else of note, newest first."""
    neighbors: Sequence[Neighbor]
    display_names: DisplayNames

    @property
    def items(self) -> list[ResultItem]:
        return [*self.latest, *self.decisions, *self.open_items, *self.timeline]

    @property
    def name_sources(self) -> tuple[Memory, ...]:
        """An answer that shows the names of the topic and of `neighbors` quotes these."""
        sources = (source for neighbor in self.neighbors for source in neighbor.sources)
        return tuple(dict.fromkeys([*self.topic.name_sources, *sources]))

    @property
    def summary_task(self) -> str:
        return f"What is the state of {self.topic.name}, and what is still open?"


async def get_topic_status(
    service: RecallService, readers: Readers, name: str
) -> TopicStatus | None:
    """Return the status of the topic `name`, or None if `readers` may read nothing about it."""
    if not (topic := await find_topic(service, readers, name)):
        return None
    newest_first = topic.messages[::-1]
    latest = _select_latest(newest_first)
    notable = [message for message in newest_first if message.weight >= _TIMELINE_WEIGHT_MIN]
    decided = [m for m in notable if m.memory.kind is Kind.DECISION and m not in latest]
    decided = decided[: 2 * _DECISIONS_MAX]
    tracker = service.track_changes(topic.readable)
    successors: dict[MemoryId, Memory | None] = {}

    async def find_successors(
        messages: Sequence[TopicMessage],
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        annotated = await tracker.annotate([m.memory for m in messages], task_status)
        successors.update({item.memory.id: item.replaced_by for item in annotated})

    def read_neighbors(db: sqlite3.Connection) -> list[Neighbor]:
        mentions = [
            message.memory for message in topic.messages if message.certainty >= _CERTAINTY_MIN
        ]
        return find_neighbors(db, [topic.name, *topic.aliases], mentions, topic.readable)

    await find_successors(latest[1:])
    latest = [message for message in latest if not successors.get(message.memory.id)]
    try:
        async with trio.open_nursery() as nursery:
            # The detector scores the decisions on other threads meanwhile.
            await nursery.start(find_successors, decided)
            neighbors = await service.journal.read(read_neighbors)
            open_items = await _list_open_items(service, readers, newest_first, latest)
    except ExceptionGroup as failures:  # Callers handle an `Outage`, and no group.
        raise failures.exceptions[0] from None
    decisions = [m for m in decided if not successors[m.memory.id]][:_DECISIONS_MAX]
    shown = list_cited_memories([*(m.to_item() for m in (*latest, *decisions)), *open_items])
    shown_ids = {memory.id for memory in shown}
    others = [message for message in notable if message.memory.id not in shown_ids]
    timeline = _omit_repeats(_select_top_weighted(others, _TIMELINE_LENGTH_MAX))
    result = await service.build_result(
        readers, [m.to_item(successors.get(m.memory.id)) for m in (*latest, *decisions, *timeline)]
    )
    by_id = {item.memory.id: item for item in result.items}
    if latest[0].memory.id not in by_id:  # The audience has changed meanwhile.
        return None

    def get_items(messages: Iterable[TopicMessage]) -> list[ResultItem]:
        return [by_id[m.memory.id] for m in messages if m.memory.id in by_id]

    is_person = topic.name.casefold() in map(str.casefold, result.display_names.names.values())
    return TopicStatus(
        topic=topic,
        latest=get_items(latest),
        owner=None if is_person else _find_owner(topic.messages, [*result.items, *open_items]),
        decisions=get_items(decisions),
        open_items=open_items,
        timeline=get_items(timeline),
        neighbors=neighbors,
        display_names=result.display_names,
    )


def _select_latest(newest_first: Sequence[TopicMessage]) -> list[TopicMessage]:
    """Return the main statement of the last conversation, and of another channel's at that time.

    A question, a proposal, a joke or a bare "ok" states nothing.
    """

    def measure_statement(message: TopicMessage) -> float:
        completeness = measure_completeness(message.memory)
        return message.weight * (1 - message.labels.proposal) * completeness

    threshold = min(_STATE_WEIGHT_MIN, max(map(measure_statement, newest_first)))
    remaining = [message for message in newest_first if measure_statement(message) >= threshold]
    cutoff = remaining[0].memory.created_at - _CONCURRENT_SECONDS
    last_by_channel: dict[ChannelId, Memory] = {}
    for message in remaining:
        memory = message.memory
        if not last_by_channel or (memory.created_at >= cutoff and _is_substantial(message)):
            last_by_channel.setdefault(memory.channel, memory)
    latest = []
    for last in list(last_by_channel.values())[:_LATEST_MAX]:
        conversation = [
            message
            for message in remaining
            if message.memory.channel == last.channel
            and last.created_at - message.memory.created_at <= _CONVERSATION_SECONDS
        ]
        # An earlier turn never leads over a later one that changes or settles it.
        end = next((i for i, m in enumerate(conversation) if _is_outcome(m)), len(conversation))
        latest.append(max(conversation[: end + 1], key=measure_statement))
    return latest


def _is_substantial(message: TopicMessage) -> bool:
    """A passing remark, or one line of standup notes, adds nothing to a newer statement."""
    memory = message.memory
    is_statement = memory.kind is not Kind.TALK and memory.origin is not Origin.STATEMENT
    return is_statement and message.certainty >= _CONCURRENT_CERTAINTY_MIN


def _is_outcome(message: TopicMessage) -> bool:
    is_whole = measure_completeness(message.memory) >= _OUTCOME_COMPLETENESS_MIN
    return message.scored.is_change or (message.scored.is_outcome and is_whole)


def _omit_repeats(timeline: Sequence[TopicMessage]) -> list[TopicMessage]:
    """Quote a question only with its answer, and no other turn both alone and as context."""
    context_ids = {turn.id for message in timeline for turn in message.context}
    retained = [
        message
        for message in timeline
        if message.memory.id not in context_ids or message.question_probability < _QUESTION_MIN
    ]
    retained_ids = {message.memory.id for message in retained}
    return [
        attrs.evolve(message, context=tuple(t for t in message.context if t.id not in retained_ids))
        for message in retained
    ]


def _select_top_weighted(messages: Sequence[TopicMessage], count: int) -> list[TopicMessage]:
    """Return the `count` of `messages` that tell the most, in the same order."""
    indices = sorted(range(len(messages)), key=lambda index: -messages[index].weight)[:count]
    return [messages[index] for index in sorted(indices)]


async def _list_open_items(
    service: RecallService,
    readers: Readers,
    messages: Sequence[TopicMessage],
    latest: Sequence[TopicMessage],
) -> list[ResultItem]:
    def is_alert(memory: Memory) -> bool:
        return memory.by_bot and memory.origin is Origin.MESSAGE

    ids = {
        m.memory.id for m in messages if m.certainty >= _CERTAINTY_MIN and not is_alert(m.memory)
    }
    ids.difference_update(message.memory.id for message in latest)
    items: dict[MemoryId, ResultItem] = {}
    for list_items in (list_blockers, list_open_items):
        result = await list_items(service, readers, None, _OPEN_ITEMS_MAX, ids=ids)
        items |= {item.memory.id: item for item in result.items}
    return list(items.values())


def _find_owner(messages: Sequence[TopicMessage], items: Sequence[ResultItem]) -> Owner | None:
    """`items` are those of `messages` whose commitments are known."""
    assignees = {item.memory.id: item.commitment.owners for item in items if item.commitment}
    scores: dict[UserId, float] = collections.defaultdict(float)
    action_counts, decision_counts = collections.Counter[UserId](), collections.Counter[UserId]()
    for message in messages:
        memory = message.memory
        age = messages[-1].memory.created_at - memory.created_at
        weight = message.certainty * 0.5 ** (age / _OWNER_HALF_LIFE_SECONDS)
        for user in assignees.get(memory.id, ()):
            scores[user] += _ACTION_ITEM_WEIGHT * weight
            action_counts[user] += 1
        if memory.author and not memory.by_bot and memory.origin is not Origin.STATEMENT:
            is_decision = memory.kind is Kind.DECISION
            scores[memory.author] += weight * (message.weight + _DECISION_WEIGHT * is_decision)
            decision_counts[memory.author] += is_decision
    counts = collections.Counter(message.memory.author for message in messages)
    owners = (Owner(u, action_counts[u], decision_counts[u], counts[u]) for u in scores)
    # One remark makes nobody an owner.
    eligible = (o for o in owners if o.action_item_count or o.decision_count or o.message_count > 1)
    return max(eligible, key=lambda owner: scores[owner.user], default=None)
