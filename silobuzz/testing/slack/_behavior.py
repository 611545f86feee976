"""The fake's rate limits, the behaviors that Slack does not document, and injected faults."""

import random
from collections.abc import Mapping, Sequence

import attrs

_DOCUMENTED_LIMITS = {
    "conversations.history": 50,
    "conversations.replies": 50,
    "conversations.info": 50,
    "conversations.members": 100,
    "users.conversations": 50,
    "users.info": 100,
    "users.list": 20,
    "chat.postMessage": 60,
    "chat.delete": 50,
    "chat.update": 50,
}


@attrs.frozen(kw_only=True)
class Behavior:
    calls_per_window: Mapping[str, int] = _DOCUMENTED_LIMITS
    """By method. That of `chat.postMessage` applies to each channel."""
    window_seconds: float = 60
    page_size_max: int = 999
    """A longer page is cut to this size, whatever its `limit`."""
    retry_delays_seconds: Sequence[float] = (0, 60, 300)
    ack_timeout_seconds: float = 3
    visible_seconds: float | None = None
    """Older messages are hidden, as on a free plan."""
    reaction_users_max: int = 50

    # Unverified: Slack's documentation does not settle the following.
    history_is_newest_first: bool = True
    replies_are_oldest_first: bool = True
    broadcasts_are_in_history: bool = True
    edits_have_microseconds: bool = False
    events_have_metadata: bool = True
    announces_thread_updates: bool = True
    announces_private_conversion: bool = True
    announces_own_departure: bool = True
    retries_without_connection: bool = False
    """Whether an event that found no connection is delivered by a later retry."""
    posts_outside_missing_thread: bool = True
    """Whether a reply to a deleted message becomes a top-level message, instead of an error."""


DOCUMENTED = Behavior()
"""An internal app, with the documented rate limits."""

UNLIMITED = Behavior(calls_per_window={})

DISTRIBUTED = Behavior(
    calls_per_window=_DOCUMENTED_LIMITS | {"conversations.history": 1, "conversations.replies": 1},
    page_size_max=15,
)
"""An app that is distributed outside the Marketplace."""

INVERTED = attrs.evolve(
    UNLIMITED,
    history_is_newest_first=False,
    replies_are_oldest_first=False,
    broadcasts_are_in_history=False,
    edits_have_microseconds=True,
    events_have_metadata=False,
    announces_thread_updates=False,
    announces_private_conversion=False,
    announces_own_departure=False,
    retries_without_connection=True,
    posts_outside_missing_thread=False,
)
"""The opposite of each unverified default."""


@attrs.frozen(kw_only=True)
class Faults:
    """Each `float` is a probability."""

    rng: random.Random = attrs.Factory(random.Random)
    silent: bool = False
    """WebSockets stay open, and neither send nor answer anything."""
    drop_live: float = 0
    """An event is never delivered, as when the subscription is rate limited."""
    drop_first_attempt: float = 0
    """An event is delivered only by a retry."""
    repeat: float = 0
    """An event is delivered twice."""
    fail_read: float = 0
    """A read returns `internal_error`."""
    shorten_page: float = 0
    """A page is shorter than its `limit`, or empty, and is not the last."""
    expire_cursor: float = 0
    """A call with a `cursor` returns `invalid_cursor`."""
    drop_response: float = 0
    """A write is applied, and its connection is closed without a response."""
    method_errors: Mapping[str, str] = attrs.Factory(dict)
    """The `error` that each of these methods returns."""
    http_status: int | None = None
    upgrade_status: int | None = None

    def should_inject(self, probability: float) -> bool:
        return probability > 0 and self.rng.random() < probability
