"""The handlers of `!subscribe`, `!watch`, `!subscriptions`, `!unsubscribe` and `!unwatch`."""

import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.answers import Answer, BulletList, Code, Name, Paragraph, Quotation
from silobuzz.domain.audience import Audience
from silobuzz.domain.ids import ChannelId, shorten_user_id
from silobuzz.domain.subscriptions import Frequency, Schedule, Subscription, derive_subscription_id
from silobuzz.journal import erasure
from silobuzz.journal.queues import replies
from silobuzz.journal.tables import people, subscriptions, time_zones
from silobuzz.nlp.intent.schedules import parse_schedule
from silobuzz.nlp.text.terms import extract_terms
from silobuzz.services.catchup import subscriptions as subscription_service
from silobuzz.services.catchup.scopes import UnknownChannel, extract_channels
from silobuzz.services.catchup.subscriptions import SUBSCRIPTIONS_PER_CHANNEL_MAX
from silobuzz.services.commands.catchup import describe_unknown_channel
from silobuzz.services.commands.context import ChatContext, QueryContext
from silobuzz.services.commands.errors import CommandDeclined, InvalidArgument

_TOPIC_CHARACTERS_MAX = 100


def start_digest(context: ChatContext, argument: str) -> Answer:
    try:
        sources, rest = extract_channels(argument, context.audience, context.readable_channels)
    except UnknownChannel as error:
        raise CommandDeclined(describe_unknown_channel(error)) from None
    if not (schedule := parse_schedule(rest)):
        raise InvalidArgument
    return _start_subscription(context, schedule, sources=tuple(sorted(sources)))


def start_watch(context: ChatContext, argument: str) -> Answer:
    request, topic = context.request, _normalize_topic(argument)
    if len(topic) > _TOPIC_CHARACTERS_MAX or not extract_terms(topic):
        raise CommandDeclined(
            t"Name a topic in up to {str(_TOPIC_CHARACTERS_MAX)} characters,"
            t" as in {Code('!watch payments migration')}."
        )
    if erasure.is_opted_out_at(context.db, request.asker, request.created_at):
        raise CommandDeclined(
            t"I would have to store that topic, and you have opted out. Say {Code('!optin')} first."
        )
    return _start_subscription(context, Schedule(Frequency.ON_CHANGE), topic=topic)


def end_subscriptions(context: ChatContext, argument: str) -> Answer:
    if not (selector := subscription_service.parse_selector(argument)):
        raise InvalidArgument
    return _end_selected(context, selector)


def end_watch(context: ChatContext, argument: str) -> Answer:
    channel = context.request.channel
    if not (topic := _normalize_topic(argument)):
        return _end_selected(context, Frequency.ON_CHANGE)
    topic_id = derive_subscription_id(channel, Frequency.ON_CHANGE, topic)
    is_id = any(s.id[:8] == topic for s in subscriptions.list_by_channel(context.db, channel))
    return _end_selected(context, topic if is_id else topic_id)


async def list_subscriptions(context: QueryContext, _argument: str) -> Answer:
    def build_answer(db: sqlite3.Connection) -> Answer:
        if not (found := subscriptions.list_by_channel(db, context.request.channel)):
            return Answer.from_text(
                t"There is no subscription here. {Code('!subscribe daily')} starts one."
            )
        audience = context.recall_service.memory_writer.get_audience(db)
        heading = Paragraph.from_text(t"Posted here. {Code('!unsubscribe <id>')} ends one.")
        return _build_list(db, audience, heading, found)

    return await context.recall_service.journal.read(build_answer)


def _normalize_topic(argument: str) -> str:
    return collapse_whitespace(argument).strip("\"'“”`.!? ")


def _start_subscription(
    context: ChatContext, schedule: Schedule, sources: tuple[ChannelId, ...] = (), topic: str = ""
) -> Answer:
    db, request, now = context.db, context.request, int(context.now)
    channel = context.audience.channels[request.channel]
    if request.asker not in channel.roles:
        raise CommandDeclined("Only a member of this channel can subscribe it.")
    zone = time_zones.get_time_zone(db, request.asker)
    subscription = Subscription(
        channel=channel.id,
        subscriber=request.asker,
        request=request.id,
        in_forum=request.in_forum,
        schedule=schedule,
        sources=sources,
        topic=topic,
        created_at=min(request.created_at, now),
        checked_at=now,
        covered_through=schedule.get_latest_slot(now, zone),
    )
    if existing := subscriptions.load_subscription(db, subscription.id):
        _require_subscriber_or_admin(context, existing, "That is posted here already. ")
        subscription = attrs.evolve(subscription, covered_through=existing.covered_through)
    elif len(subscriptions.list_by_channel(db, channel.id)) >= SUBSCRIPTIONS_PER_CHANNEL_MAX:
        raise CommandDeclined(
            t"A channel can have {str(SUBSCRIPTIONS_PER_CHANNEL_MAX)} subscriptions."
            t" {Code('!subscriptions')} lists them."
        )
    if _is_obsolete_replay(context, subscription, existing):
        subscriptions.record_ended(db, [request.id])
    else:
        subscriptions.save_subscription(db, subscription)
        if existing and existing.request != request.id:
            subscriptions.record_ended(db, [existing.request])
    paragraph = Paragraph.from_text(
        "I'll post here: ",
        _format_subscription(db, context.audience, subscription),
        t". I skip it when there is nothing new. {Code(f'!unsubscribe {subscription.id[:8]}')}"
        t" ends it.",
    )
    return Answer([paragraph], topic=topic)


def _is_obsolete_replay(
    context: ChatContext, subscription: Subscription, existing: Subscription | None
) -> bool:
    """Return whether a rebuilt journal already knows of a later event that undoes this request."""
    db, created_at = context.db, subscription.created_at
    if subscriptions.has_ended(db, context.request.id):
        return True
    return replies.is_answered(db, context.request.id) and (
        (existing is not None and existing.created_at > created_at)
        or erasure.get_forgotten_through(db, subscription.subscriber) >= created_at
        or any(
            subscription_service.select_subscriptions([subscription], selector, caller)
            for caller, selector in subscriptions.list_cancellations(
                db, subscription.channel, created_at
            )
        )
    )


def _end_selected(context: ChatContext, selector: str) -> Answer:
    db, request = context.db, context.request
    candidates = subscriptions.list_by_channel(db, request.channel)
    if replies.is_answered(db, request.id):
        subscriptions.record_cancellation(
            db, request.channel, request.asker, selector, request.created_at
        )
        candidates = [s for s in candidates if s.created_at <= request.created_at]
    if not (
        ended := subscription_service.select_subscriptions(candidates, selector, request.asker)
    ):
        raise CommandDeclined(
            t"You have no such subscription here. {Code('!subscriptions')} lists this channel's."
        )
    for subscription in ended:
        _require_subscriber_or_admin(context, subscription)
    subscriptions.delete_subscriptions(db, ended)
    return _build_list(db, context.audience, Paragraph.from_text("Ended:"), ended)


def _require_subscriber_or_admin(
    context: ChatContext, subscription: Subscription, prefix: str = ""
) -> None:
    caller, channel = context.request.asker, context.audience.channels[subscription.channel]
    if caller != subscription.subscriber and not channel.is_admin(caller):
        raise CommandDeclined(
            f"{prefix}Only its subscriber, or an owner or admin of this channel, can change or"
            " end it."
        )


def _build_list(
    db: sqlite3.Connection, audience: Audience, heading: Paragraph, listed: Sequence[Subscription]
) -> Answer:
    names = people.get_people(db).names
    items = [
        Paragraph.from_text(
            _format_subscription(db, audience, s),
            t", for {Name(names.get(s.subscriber) or shorten_user_id(s.subscriber))}",
            t" (id {s.id[:8]})",
        )
        for s in listed
    ]
    quoted_requests = subscription_service.list_watch_requests(listed)
    return Answer([BulletList(items, heading)], quoted_requests=quoted_requests)


def _format_subscription(
    db: sqlite3.Connection, audience: Audience, subscription: Subscription
) -> Paragraph:
    view = subscription_service.describe_subscription(db, audience, subscription)
    if subscription.topic:
        subject = t"changes about {Quotation(subscription.topic)}"
    elif subscription.sources:
        subject = t"a digest of {Name(', '.join(view.source_names) or 'no readable channel')}"
    else:
        subject = t"a digest of all that can be read here"
    return Paragraph.from_text(subject, f", {view.schedule_text}")
