"""Topics, experts and entities as `Answer`s."""

import datetime
import itertools
from collections.abc import Iterable, Sequence

from silobuzz.domain.answers import (
    Answer,
    BulletList,
    Code,
    DisplayNames,
    Name,
    Paragraph,
    Section,
)
from silobuzz.domain.topics import EntityType, RuleAction, TopicRule
from silobuzz.services.answers.formatting import format_count, format_date
from silobuzz.services.topics.experts import Expert, ExpertReport
from silobuzz.services.topics.listing import ListedEntity, TopicList
from silobuzz.services.topics.lookup import Topic
from silobuzz.services.topics.ranking import ActiveTopic
from silobuzz.services.topics.status import Owner, TopicStatus

NO_EXPERT_TEXT = "I know of nobody who has said anything of substance about that."
_ENTITY_LIST_CHARACTERS_MAX = 3300
_ENTITY_LINE_CHARACTERS = 24
_ALIASES_MAX = 3
_TYPE_HEADINGS: dict[str, str] = {
    EntityType.PERSON: "People",
    EntityType.ORGANIZATION: "Customers and suppliers",
    EntityType.PROJECT: "Projects",
    EntityType.SYSTEM: "Systems",
    EntityType.LOCATION: "Locations",
    EntityType.IDENTIFIER: "Identifiers",
}


def build_status_answer(status: TopicStatus, zone: datetime.tzinfo) -> Answer:
    return Answer(
        list_status_blocks(status, zone),
        status.display_names,
        query=status.topic.name,
        quotes=status.name_sources,
    )


def list_status_blocks(status: TopicStatus, zone: datetime.tzinfo) -> list[Section | Paragraph]:
    topic = status.topic
    blocks: list[Section | Paragraph] = [
        Section(Paragraph.from_text("Latest on ", _describe_topic(topic), ":"), status.latest),
        _describe_owner(status.owner, status.display_names),
        Section(Paragraph.from_text("Decisions:"), status.decisions),
        Section(Paragraph.from_text("Open items:"), status.open_items),
        Section(Paragraph.from_text("Timeline, newest first:"), status.timeline),
    ]
    dates = (format_date(topic.messages[index].memory, zone) for index in (0, -1))
    count = format_count(len(topic.messages), "message")
    extent = f"{'The latest ' * topic.is_truncated}{count}, {' to '.join(dict.fromkeys(dates))}."
    related = _join_names(" Related: ", [neighbor.name for neighbor in status.neighbors], ".")
    return [*blocks, Paragraph.from_text(extent, related)]


def build_expert_answer(report: ExpertReport) -> Answer:
    users = [report.display_names.get_user_name(expert.user) for expert in report.experts]
    opening = Paragraph.from_text(
        "On ",
        _describe_topic(report.topic),
        t", ask {Name(users[0])}",
        _join_names(", or else ", users[1:], separator=" or "),
        ".",
    )
    sections = [
        Section(describe_expert(e, report.display_names), e.evidence) for e in report.experts
    ]
    quotes = tuple(dict.fromkeys(report.topic.name_sources))
    return Answer(
        [opening, *sections], report.display_names, query=report.topic.name, quotes=quotes
    )


def build_topic_list_answer(listed: TopicList) -> Answer:
    sections = [Section(describe_activity(topic), [topic.latest]) for topic in listed.topics]
    names = _join_names("Active topics: ", [topic.name for topic in listed.topics], ".")
    quotes = (m for topic in listed.topics for m in (*topic.name_sources, topic.latest.memory))
    return Answer(
        [names, *sections],
        listed.display_names,
        has_more=listed.has_more,
        quotes=tuple(dict.fromkeys(quotes)),
    )


def build_entity_answer(listed: Sequence[ListedEntity]) -> Answer:
    """List the most mentioned of `listed`, as many as fit into one message."""

    def estimate_length(entry: ListedEntity) -> int:
        names = entry.entity.name, *entry.entity.aliases[:_ALIASES_MAX], *entry.neighbors
        return _ENTITY_LINE_CHARACTERS + sum(len(name) + 2 for name in names)

    ranked = sorted(listed, key=lambda entry: -len(entry.entity.memory_ids))
    totals = itertools.accumulate(map(estimate_length, ranked))
    fitted = ranked[: sum(total <= _ENTITY_LIST_CHARACTERS_MAX for total in totals)]
    shown = [entry for entry in listed if entry in fitted]
    blocks = [
        BulletList(list(map(describe_entity, entries)), build_type_heading(type_))
        for type_, entries in itertools.groupby(shown, lambda entry: entry.entity.type)
    ]
    return Answer(blocks, quotes=tuple(dict.fromkeys(m for e in shown for m in e.name_sources)))


def build_type_heading(entity_type: str) -> Paragraph:
    heading = _TYPE_HEADINGS.get(entity_type) or Name(entity_type.capitalize())
    return Paragraph.from_text(t"{heading}:")


def describe_expert(expert: Expert, display_names: DisplayNames) -> Paragraph:
    name = Name(display_names.get_user_name(expert.user))
    return Paragraph.from_text(t"{name}, {format_count(expert.message_count, 'message')}:")


def describe_activity(topic: ActiveTopic) -> Paragraph:
    messages, people = format_counts(topic)
    return Paragraph.from_text(t"{Name(topic.name)} ({messages}, {people}):")


def format_counts(topic: ActiveTopic) -> tuple[str, str]:
    """Return the number of messages of `topic`, and that of its people."""
    messages = format_count(topic.message_count, "message")
    people = format_count(topic.person_count, "person", "people")
    return (f"about {messages}", f"at least {people}") if topic.is_estimate else (messages, people)


def describe_entity(listed: ListedEntity) -> Paragraph:
    entity = listed.entity
    return Paragraph.from_text(
        t"{Name(entity.name)}",
        _join_names(" (also ", entity.aliases[:_ALIASES_MAX], ")"),
        f": {format_count(len(entity.memory_ids), 'message')}",
        _join_names(", with ", listed.neighbors),
    )


def describe_rule(rule: TopicRule) -> Paragraph:
    name, target = Name(rule.name), Name(rule.target)
    match rule.action:
        case RuleAction.MERGE:
            return Paragraph.from_text(t"Merged: {name} is now another name for {target}.")
        case RuleAction.RENAME:
            return Paragraph.from_text(t"Renamed: {name} is now shown as {target}.")
        case RuleAction.SPLIT:
            return Paragraph.from_text(t"Split: {name} is now a topic apart from {target}.")


def build_unknown_topic_answer() -> Answer:
    return Answer(
        [
            Paragraph.from_text(
                t"I know of no such topic here. {Code('!topics')} lists the active ones,"
                t" and {Code('!recall <words>')} searches by meaning."
            )
        ],
        is_unanswered=True,
    )


def _describe_topic(topic: Topic) -> Paragraph:
    aliases = _join_names(" (also ", topic.aliases[:_ALIASES_MAX], ")")
    return Paragraph.from_text(t"{Name(topic.name)}", aliases)


def _describe_owner(owner: Owner | None, display_names: DisplayNames) -> Paragraph:
    if not owner:
        return Paragraph.from_text("Owner: none that I can tell.")
    counts = {
        "action item": owner.action_item_count,
        "decision": owner.decision_count,
        "message": owner.message_count,
    }
    evidence = ", ".join(format_count(count, noun) for noun, count in counts.items() if count)
    name = Name(display_names.get_user_name(owner.user))
    return Paragraph.from_text(t"Likely owner: {name} ({evidence}).")


def _join_names(
    prefix: str, names: Iterable[str], suffix: str = "", separator: str = ", "
) -> Paragraph:
    """Return an empty paragraph if there are no `names`."""
    spans = [span for name in names for span in (separator, Name(name))][1:]
    return Paragraph((prefix, *spans, suffix) if spans else ())
