"""Who knows about a topic, judged by what they have stated about it, not by what they asked."""

import collections
from collections.abc import Sequence

import attrs

from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.audience import Readers
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Origin, ResultItem
from silobuzz.journal.tables import workspace_members
from silobuzz.nlp.text.words import is_roundup
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.topics.lookup import Topic, TopicMessage, find_topic

_EXPERTS_MAX = 3
_EVIDENCE_MAX = 2
_STATEMENT_WEIGHT_MIN = 0.12
_IMPLICIT_SHARE = 0.5
_BEST_SHARE_MIN = 0.25
_HALF_LIFE_SECONDS = 180 * 86400


@attrs.frozen
class Expert:
    user: UserId
    message_count: int
    """Of their statements on the topic."""
    evidence: Sequence[ResultItem]


@attrs.frozen
class ExpertReport:
    topic: Topic
    experts: Sequence[Expert]
    """Best first, and never empty."""
    display_names: DisplayNames

    @property
    def items(self) -> list[ResultItem]:
        return [item for expert in self.experts for item in expert.evidence]


async def find_experts(
    service: RecallService, readers: Readers, name: str, asker: UserId | None = None
) -> ExpertReport | None:
    """Return the people who know about `name`, or None if `readers` may read of nobody who does.

    `asker` comes last, and someone who has left a closed workspace is omitted.
    """
    if not (topic := await find_topic(service, readers, name)):
        return None
    return await rank_experts(service, readers, topic, asker)


async def rank_experts(
    service: RecallService, readers: Readers, topic: Topic, asker: UserId | None = None
) -> ExpertReport | None:
    """As `find_experts`, for a `topic` that has been looked up for `readers`."""
    members = await service.journal.read_inline(workspace_members.get_members)
    statements: dict[UserId, list[TopicMessage]] = collections.defaultdict(list)
    for message in topic.messages:
        memory, author = message.memory, message.memory.author
        is_person = author and not memory.by_bot and (members is None or author in members)
        # Whoever posts standup notes does not know about everything in them.
        is_own = memory.origin is not Origin.STATEMENT and not is_roundup(memory.text)
        if is_person and is_own and message.weight >= _STATEMENT_WEIGHT_MIN:
            statements[author].append(message)

    def score_statement(message: TopicMessage) -> float:
        age = topic.messages[-1].memory.created_at - message.memory.created_at
        weight = message.weight * (1 if message.is_mention else _IMPLICIT_SHARE)
        return weight * float(0.5 ** (age / _HALF_LIFE_SECONDS))

    scores = {user: sum(map(score_statement, found)) for user, found in statements.items()}
    leading = sorted(scores, key=lambda user: -scores[user])[:_EXPERTS_MAX]
    users = [user for user in leading if scores[user] >= _BEST_SHARE_MIN * scores[leading[0]]]
    evidence = [
        message.to_item()
        for user in users
        for message in sorted(statements[user], key=lambda m: (not m.is_mention, -m.weight))[
            :_EVIDENCE_MAX
        ]
    ]
    result = await service.build_result(readers, evidence)
    experts = [
        Expert(user, len(statements[user]), items)
        for user in sorted(users, key=lambda user: user == asker)
        if (items := [item for item in result.items if item.memory.author == user])
    ]
    return ExpertReport(topic, experts, result.display_names) if experts else None
