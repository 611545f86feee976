"""Subscriptions, and what each has posted."""

import sqlite3
from collections.abc import Collection, Iterable
from typing import Any

from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import MemoryId
from silobuzz.domain.subscriptions import Frequency, Schedule, Subscription, parse_delivery_id
from silobuzz.journal import file_scrub
from silobuzz.journal.queues import replies
from silobuzz.journal.tables.rows import IN_LIST, encode_list, has_table, select_column

_RETRY_BASE_SECONDS = 30
_HAS_PREFIX = "BETWEEN ?1 AND ?1 || 'g'"


def save_subscription(db: sqlite3.Connection, subscription: Subscription) -> None:
    schedule = subscription.schedule
    db.execute(
        f"INSERT OR REPLACE INTO subscriptions VALUES (?{', ?' * 12})",
        (
            *(subscription.id, subscription.channel, subscription.subscriber),
            *(subscription.request, subscription.in_forum),
            *(schedule.frequency.value, schedule.minute_of_day, schedule.weekday),
            *(" ".join(subscription.sources), subscription.topic, subscription.created_at),
            *(subscription.checked_at, subscription.covered_through),
        ),
    )


def list_subscriptions(db: sqlite3.Connection) -> list[Subscription]:
    return _select_subscriptions(db, "true")


def list_by_channel(db: sqlite3.Connection, channel: ChannelId) -> list[Subscription]:
    return _select_subscriptions(db, "channel = ?", channel)


def list_by_subscriber(db: sqlite3.Connection, subscriber: UserId) -> list[Subscription]:
    return _select_subscriptions(db, "subscriber = ?", subscriber)


def find_by_request(
    db: sqlite3.Connection, channel: ChannelId, request: MessageId
) -> list[Subscription]:
    return _select_subscriptions(db, "channel = ? AND request = ?", channel, request)


def load_subscription(db: sqlite3.Connection, subscription_id: str) -> Subscription | None:
    return next(iter(_select_subscriptions(db, "id = ?", subscription_id)), None)


def delete_subscriptions(db: sqlite3.Connection, ended: Iterable[Subscription]) -> None:
    """Delete `ended`, and cancel their posts that have not been published."""
    for subscription in ended:
        db.execute("DELETE FROM subscriptions WHERE id = ?", (subscription.id,))
        record_ended(db, [subscription.request])
        query = f"id {_HAS_PREFIX} AND is_scheduled AND state"
        db.execute(f"DELETE FROM requests WHERE {query} = 'waiting'", (subscription.id,))
        unsent = select_column(
            db, f"SELECT id FROM requests WHERE {query} = 'replying'", subscription.id
        )
        replies.withdraw_replies(db, unsent)
        if subscription.topic:
            file_scrub.request_scrub(db)


def record_ended(db: sqlite3.Connection, requests: Iterable[MessageId]) -> None:
    """Record that a replay of `requests` must start no subscription."""
    query = "INSERT OR IGNORE INTO ended_subscriptions SELECT value FROM json_each(?)"
    db.execute(query, (encode_list(requests),))


def has_ended(db: sqlite3.Connection, request: MessageId) -> bool:
    return bool(select_column(db, "SELECT 1 FROM ended_subscriptions WHERE request = ?", request))


def list_ended(db: sqlite3.Connection) -> list[MessageId]:
    if not has_table(db, "ended_subscriptions"):
        return []
    return select_column(db, "SELECT request FROM ended_subscriptions")


def end_by_request(db: sqlite3.Connection, requests: Collection[MessageId]) -> None:
    """End the subscriptions that `requests` have started, or would start when replayed."""
    record_ended(db, requests)
    delete_subscriptions(db, _select_subscriptions(db, f"request {IN_LIST}", encode_list(requests)))


def delete_departed(db: sqlite3.Connection, channel: Channel) -> None:
    """Delete the subscriptions of `channel` if the agent has left it, or their subscriber has."""
    members = channel.roles if channel.membership is MembershipStatus.JOINED else {}
    departed = [s for s in list_by_channel(db, channel.id) if s.subscriber not in members]
    delete_subscriptions(db, departed)


def get_last_posted_slot(db: sqlite3.Connection, subscription_id: str) -> int:
    """Return the slot of the latest published post, or 0."""
    query = f"SELECT max(request) FROM answers WHERE request {_HAS_PREFIX}"
    (delivery_id,) = select_column(db, query, subscription_id)
    return parse_delivery_id(delivery_id)[1] if delivery_id else 0


def has_pending_post(db: sqlite3.Connection, subscription_id: str) -> bool:
    query = f"SELECT 1 FROM requests WHERE id {_HAS_PREFIX} AND +state != 'settled'"
    is_retried = "(error IS NULL OR state = 'waiting')"
    return bool(select_column(db, f"{query} AND {is_retried}", subscription_id))


def postpone_post(db: sqlite3.Connection, delivery_id: MessageId, error: str) -> None:
    """Make the post a dead letter, until `list_retryable_posts` returns it."""
    query = "UPDATE requests SET error = ?, attempts = attempts + 1 WHERE id = ?"
    db.execute(query, (error, delivery_id))


def list_retryable_posts(db: sqlite3.Connection, now: float) -> list[tuple[MessageId, UserId]]:
    """Return the id and subscriber of each postponed post whose exponential back-off has ended."""
    return db.execute(
        "SELECT id, asker FROM requests WHERE state != 'settled' AND state = 'waiting'"
        " AND is_scheduled AND error IS NOT NULL AND heard_at + ? * (1 << attempts) <= ?",
        (_RETRY_BASE_SECONDS, now),
    ).fetchall()


def requeue_post(db: sqlite3.Connection, delivery_id: MessageId) -> None:
    db.execute("UPDATE requests SET error = NULL WHERE id = ?", (delivery_id,))


def get_posted_ids(db: sqlite3.Connection, delivery_id: MessageId) -> set[MemoryId]:
    """Return the memories that the subscription's posts before `delivery_id` have quoted."""
    query = "SELECT memory FROM quotes WHERE request >= ? AND request < ?"
    return set(select_column(db, query, parse_delivery_id(delivery_id)[0], delivery_id))


def record_cancellation(
    db: sqlite3.Connection, channel: ChannelId, caller: UserId, selector: str, created_at: int
) -> None:
    query = "INSERT OR IGNORE INTO replayed_cancellations VALUES (?, ?, ?, ?)"
    db.execute(query, (channel, caller, selector, created_at))


def list_cancellations(
    db: sqlite3.Connection, channel: ChannelId, since: int
) -> list[tuple[UserId, str]]:
    """Return the caller and the selector of each replayed cancellation from `since` on."""
    query = "SELECT caller, selector FROM replayed_cancellations WHERE channel = ?"
    return db.execute(f"{query} AND created_at >= ?", (channel, since)).fetchall()


def _select_subscriptions(
    db: sqlite3.Connection, condition: str, *parameters: object
) -> list[Subscription]:
    query = f"SELECT * FROM subscriptions WHERE {condition} ORDER BY created_at, id"
    return [_parse_row(row) for row in db.execute(query, parameters)]


def _parse_row(row: tuple[Any, ...]) -> Subscription:
    return Subscription(
        channel=row[1],
        subscriber=row[2],
        request=row[3],
        in_forum=bool(row[4]),
        schedule=Schedule(Frequency(row[5]), row[6], row[7]),
        sources=tuple(row[8].split()),
        topic=row[9],
        created_at=row[10],
        checked_at=row[11],
        covered_through=row[12],
    )
