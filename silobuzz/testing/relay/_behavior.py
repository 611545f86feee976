"""The fake relay's version differences, configuration and injectable faults."""

import random

import attrs


@attrs.frozen
class Quota:
    """Allows `limit` uses per key in each fixed window of `window_seconds`."""

    limit: int
    window_seconds: float


@attrs.frozen(kw_only=True)
class Behavior:
    """The defaults are those of a recent, open Buzz with no quotas and an unbounded queue."""

    # Where versions of Buzz disagree.
    supports_before_id: bool = True
    multi_channel_live: bool = True
    """Otherwise several `#h` get nothing live, and are applied only after the limit."""
    metadata_live_by_d: bool = True
    channels_per_request_max: int | None = 128
    throttles_by_notice: bool = False
    presence_counts: bool = False
    """Whether presence and typing consume the event quota."""
    closed_on_every_channel: bool = False
    advertised_limit: int = 1000
    frame_bytes_max: int = 512 * 1024
    roster_max: int | None = None
    guests_read_only: bool = True
    archiving_closes_subscriptions: bool = True
    records_owner_of_member: bool = True
    """On a closed relay, whether a direct member's attestation is recorded."""

    # Operator configuration.
    advertises_key: bool = True
    """Otherwise NIP-11 has no `self`, and the key changes at each start."""
    closed_relay: bool = False
    admits_by_attestation: bool = False
    late_challenge: bool = False
    """A plain relay, which challenges only when it refuses something."""
    closes_on_removal: bool = True
    """False is a cluster in which another node handled the removal."""
    request_quota: Quota | None = None
    """EVENT and REQ together. Buzz allows 50 in 5 s."""
    event_quota: Quota | None = None
    """Buzz allows 60 a minute. An agent with a recorded owner gets twice the limit."""
    page_max: int = 1000
    outgoing_frames_max: int | None = None
    """Buzz queues 1000."""
    auth_seconds: float = 5
    ping_seconds: float = 30


NEW = Behavior()
BUZZ_0_2 = Behavior(
    supports_before_id=False,
    metadata_live_by_d=False,
    throttles_by_notice=True,
    presence_counts=True,
    closed_on_every_channel=True,
    guests_read_only=False,
    archiving_closes_subscriptions=False,
    records_owner_of_member=False,
)
"""buzz-relay 0.2.1. `make test-buzz` compares this preset with a running relay."""
OLD = Behavior(
    supports_before_id=False,
    multi_channel_live=False,
    metadata_live_by_d=False,
    channels_per_request_max=None,
    throttles_by_notice=True,
    presence_counts=True,
    closed_on_every_channel=True,
    advertised_limit=10_000,
    frame_bytes_max=64 * 1024,
    roster_max=1000,
    guests_read_only=False,
    archiving_closes_subscriptions=False,
    records_owner_of_member=False,
)


@attrs.frozen(kw_only=True)
class Faults:
    """Probabilities, all drawn from `rng`."""

    rng: random.Random = attrs.Factory(lambda: random.Random(0))
    drop_live: float = 0
    """For each live event."""
    repeat: float = 0
    """For each event, live or stored."""
    drop_history: float = 0
    """For each REQ: the replay stops part-way, with no EOSE."""
    fail_read: float = 0
    """For each REQ: a plain EOSE, as if nothing were stored."""
    drop_ok: float = 0
    """For each EVENT: it is handled, and its OK frame is dropped."""
    upgrade_status: int | None = None
    """The HTTP status that rejects every WebSocket upgrade."""
    http_status: int | None = None
    """The HTTP status that rejects every other request."""
    silent: bool = False
    """Sockets stay open, and nothing is read or sent: not even a pong."""

    def should_inject(self, probability: float) -> bool:
        return probability > 0 and self.rng.random() < probability
