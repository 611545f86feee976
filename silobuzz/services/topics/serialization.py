"""The JSON documents that the shell and the server share. Each has its own form of an item."""

from collections.abc import Callable, Sequence

import attrs

from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import ResultItem
from silobuzz.services.topics.experts import ExpertReport
from silobuzz.services.topics.listing import ListedEntity, TopicList
from silobuzz.services.topics.status import TopicStatus

type Json = dict[str, object]
type ItemSerializer = Callable[[ResultItem], object]


def serialize_status(status: TopicStatus, serialize_item: ItemSerializer) -> Json:
    topic, owner = status.topic, status.owner
    counts = owner and attrs.asdict(owner, filter=attrs.filters.exclude("user"))
    return {
        "name": topic.name,
        "aliases": topic.aliases,
        "message_count": len(topic.messages),
        "is_partial": topic.is_truncated,
        "latest": list(map(serialize_item, status.latest)),
        "owner": owner and _serialize_user(owner.user, status.display_names) | (counts or {}),
        "decisions": list(map(serialize_item, status.decisions)),
        "open_items": list(map(serialize_item, status.open_items)),
        "timeline": list(map(serialize_item, status.timeline)),
        "related": [{"name": other.name, "type": other.type} for other in status.neighbors],
    }


def serialize_experts(report: ExpertReport, serialize_item: ItemSerializer) -> list[Json]:
    return [
        {
            **_serialize_user(expert.user, report.display_names),
            "message_count": expert.message_count,
            "evidence": list(map(serialize_item, expert.evidence)),
        }
        for expert in report.experts
    ]


def serialize_topics(listed: TopicList, serialize_item: ItemSerializer) -> list[Json]:
    return [
        {
            "name": topic.name,
            "message_count": topic.message_count,
            "person_count": topic.person_count,
            "is_estimate": topic.is_estimate,
            "latest": serialize_item(topic.latest),
        }
        for topic in listed.topics
    ]


def serialize_entities(listed: Sequence[ListedEntity]) -> list[Json]:
    return [
        {
            "name": entry.entity.name,
            "type": entry.entity.type,
            "aliases": entry.entity.aliases,
            "message_count": len(entry.entity.memory_ids),
            "occurs_with": entry.neighbors,
        }
        for entry in listed
    ]


def _serialize_user(user: UserId, display_names: DisplayNames) -> Json:
    return {"key": user, "name": display_names.names.get(user)}
