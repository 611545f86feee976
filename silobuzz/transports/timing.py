"""The timeouts and polling intervals of a connection actor, on any transport."""

import attrs

CLOCK_SKEW_SECONDS = 120
"""How far the local clock may be from the server's."""
READ_RETRY_MIN_SECONDS = 0.25
READ_RETRY_MAX_SECONDS = 30


@attrs.frozen
class Timeouts:
    response_seconds: float = 10
    """The timeout for a response or a frame that the server is expected to send."""
    ping_seconds: float = 30


@attrs.frozen
class PollIntervals:
    discovery_seconds: float = 30
    sweep_seconds: float = 100
    timeouts: Timeouts = attrs.Factory(Timeouts)
    rate_window_seconds: float = 60
    """The period to which Slack's rate limits apply."""
