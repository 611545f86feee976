"""Starting, listing and ending subscriptions. Each function runs in its caller's transaction."""

import re
import sqlite3
from collections.abc import Collection, Iterable

import attrs

from silobuzz.domain.audience import Audience, InChannel
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.subscriptions import Frequency, Subscription
from silobuzz.journal.tables import subscriptions, time_zones
from silobuzz.nlp.text.date_expressions import WEEKDAYS

SUBSCRIPTIONS_PER_CHANNEL_MAX = 20
ALL_SELECTOR = "all"
_ID_PREFIX = re.compile(r"[0-9a-f]{8,16}")


@attrs.frozen
class SubscriptionView:
    """A subscription as the readers of its channel may see it."""

    subscription: Subscription
    schedule_text: str
    source_names: tuple[str, ...] = attrs.field(repr=False)
    """The names of its `sources` that are readable now."""


def describe_subscription(
    db: sqlite3.Connection,
    audience: Audience,
    subscription: Subscription,
    viewer_channels: Collection[ChannelId] | None = None,
) -> SubscriptionView:
    """`viewer_channels` are those that a viewer outside the subscription's channel may read."""
    schedule = subscription.schedule
    hour, minute = divmod(schedule.minute_of_day, 60)
    zone = time_zones.get_time_zone(db, subscription.subscriber)
    local_time = f"{hour:02}:{minute:02} ({zone})"
    schedule_text = {
        Frequency.DAILY: f"daily at {local_time}",
        Frequency.WEEKLY: f"{WEEKDAYS[schedule.weekday].title()}s at {local_time}",
        Frequency.ON_CHANGE: "as they happen",
    }[schedule.frequency]
    readable = audience.get_readable_channels(InChannel(subscription.channel))
    readable = readable if viewer_channels is None else readable.intersection(viewer_channels)
    names = (audience.channels[c].name for c in subscription.sources if c in readable)
    return SubscriptionView(subscription, schedule_text, tuple(sorted(names)))


def list_watch_requests(shown: Iterable[Subscription]) -> tuple[tuple[MessageId, UserId], ...]:
    """Return the `Answer.quoted_requests` of an answer that repeats the topics of `shown`."""
    return tuple((s.request, s.subscriber) for s in shown if s.topic)


def parse_selector(text: str) -> str | None:
    """Return "all", a frequency or an id prefix, or None if `text` is none of these."""
    selector = text.lower().removeprefix("id ").strip("`() ") or ALL_SELECTOR
    is_valid = selector == ALL_SELECTOR or selector in Frequency or _ID_PREFIX.fullmatch(selector)
    return selector if is_valid else None


def select_subscriptions(
    candidates: Iterable[Subscription], selector: str, caller: UserId
) -> list[Subscription]:
    """Return those that `selector` names: by id anyone's, and otherwise only those of `caller`."""
    return [
        s
        for s in candidates
        if s.id.startswith(selector)
        or (s.subscriber == caller and selector in (ALL_SELECTOR, s.schedule.frequency))
    ]


def find_by_id(candidates: Iterable[Subscription], id_text: str) -> list[Subscription]:
    prefix = id_text.strip().lower()
    return [s for s in candidates if _ID_PREFIX.fullmatch(prefix) and s.id.startswith(prefix)]


def list_own_subscriptions(
    db: sqlite3.Connection, subscriber: UserId, readable: Collection[ChannelId]
) -> list[Subscription]:
    return [s for s in subscriptions.list_by_subscriber(db, subscriber) if s.channel in readable]
