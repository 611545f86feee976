"""Turns each due subscription into a request, which is then answered once like any other."""

import sqlite3

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.domain.subscriptions import (
    Frequency,
    Subscription,
    build_delivery_id,
    parse_delivery_id,
)
from silobuzz.journal.queues import progress, replies, requests
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables import activity, channels, people, subscriptions, time_zones
from silobuzz.journal.tables.channels import OVERLAP_SECONDS
from silobuzz.nlp.intent.commands import Command, CommandName

_WATCH_COOLDOWN_SECONDS = 900
_POST_ATTEMPTS_MAX = 8


def list_due(db: sqlite3.Connection, now: float) -> list[Subscription]:
    return [s for s in subscriptions.list_subscriptions(db) if _is_due(db, s, now)]


def has_backlog(db: sqlite3.Connection, since: int) -> bool:
    """Return whether an event is still to be applied, or a message after `since` to be labelled."""
    return progress.get_backlogs(db)["events"].count > 0 or activity.has_unlabelled(db, since)


def queue_due_posts(db: sqlite3.Connection, now: float) -> frozenset[UserId]:
    """Queue one request for each due subscription, however many slots it has missed.

    Return the subscribers. The subscription advances in the same transaction.
    """
    due = list_due(db, now)
    for subscription in due:
        channel = channels.get_channels(db)[subscription.channel]
        request = Request(
            id=build_delivery_id(subscription.id, _get_latest_slot(db, subscription, now)),
            channel=channel.id,
            asker=subscription.subscriber,
            by_bot=people.get_people(db).is_bot(subscription.subscriber, channel),
            in_forum=subscription.in_forum,
            thread=None,
            created_at=int(now),
            command=Command(CommandName.DIGEST, str(_get_period_start(db, subscription))),
            received_at=now,
            is_scheduled=True,
        )
        requests.add_request(db, request, needs_answer=True)
        advanced = attrs.evolve(subscription, checked_at=int(now), covered_through=int(now))
        subscriptions.save_subscription(db, advanced)
    return frozenset(subscription.subscriber for subscription in due)


def record_failed_post(db: sqlite3.Connection, request: Request) -> None:
    """Retry the post later. After `_POST_ATTEMPTS_MAX`, leave its period to the next slot."""
    if request.attempts + 1 < _POST_ATTEMPTS_MAX:
        subscriptions.postpone_post(db, request.id, "The scheduled post could not be composed.")
        return
    replies.complete_request(db, request.id)
    if subscription := subscriptions.load_subscription(db, parse_delivery_id(request.id)[0]):
        period_start = int(request.command.argument) + OVERLAP_SECONDS
        rewound = attrs.evolve(
            subscription, covered_through=min(period_start, subscription.covered_through)
        )
        subscriptions.save_subscription(db, rewound)


def requeue_failed_posts(db: sqlite3.Connection, now: float) -> frozenset[UserId]:
    """Queue each failed post whose back-off has ended, and return the subscribers."""
    posts = subscriptions.list_retryable_posts(db, now)
    for delivery_id, _ in posts:
        subscriptions.requeue_post(db, delivery_id)
    return frozenset(subscriber for _, subscriber in posts)


def _is_due(db: sqlite3.Connection, subscription: Subscription, now: float) -> bool:
    slot = _get_latest_slot(db, subscription, now)
    if slot <= subscription.checked_at or subscriptions.has_pending_post(db, subscription.id):
        return False
    # A restored journal learns of later posts from the relay.
    posted_slot = subscriptions.get_last_posted_slot(db, subscription.id)
    if subscription.schedule.frequency is not Frequency.ON_CHANGE:
        return slot > posted_slot
    return slot >= posted_slot + _WATCH_COOLDOWN_SECONDS and activity.has_memories(
        db, channels.get_channels(db), _get_period_start(db, subscription)
    )


def _get_latest_slot(db: sqlite3.Connection, subscription: Subscription, now: float) -> int:
    zone = time_zones.get_time_zone(db, subscription.subscriber)
    return subscription.schedule.get_latest_slot(now, zone)


def _get_period_start(db: sqlite3.Connection, subscription: Subscription) -> int:
    """Return a time that overlaps the previous period, for messages that arrived late."""
    posted_slot = subscriptions.get_last_posted_slot(db, subscription.id)
    start = max(subscription.covered_through, posted_slot) - OVERLAP_SECONDS
    is_watch = subscription.schedule.frequency is Frequency.ON_CHANGE
    return max(start, subscription.created_at) if is_watch else start
