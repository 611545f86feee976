"""Parses a relay's frames into values. No I/O."""

import re

import attrs

from silobuzz.common.json_codec import from_json
from silobuzz.common.text import sanitize_text
from silobuzz.transports.buzz.events import Event, parse_event

_RETRY_DELAY = re.compile(r"retry in (\d{1,4})s")
_REASON_CHARACTERS_MAX = 300


@attrs.frozen
class Challenge:
    challenge: str


@attrs.frozen
class Delivery:
    subscription: str
    event: Event
    """Well formed, and not verified yet."""


@attrs.frozen
class EndOfStored:
    subscription: str


@attrs.frozen
class Closed:
    subscription: str
    reason: str


@attrs.frozen
class PublishResult:
    event: str
    accepted: bool
    reason: str


@attrs.frozen
class Notice:
    text: str


Frame = Challenge | Delivery | EndOfStored | Closed | PublishResult | Notice


def parse_frame(text: str | bytes) -> Frame | None:
    """Return the frame in `text`, or None if it is malformed or of an unknown type."""
    try:
        match from_json(text):
            case ["EVENT", str(subscription), wire]:
                return Delivery(subscription, parse_event(wire))
            case ["EOSE", str(subscription), *_]:
                return EndOfStored(subscription)
            case ["OK", str(event), bool(accepted), *reason]:
                return PublishResult(event, accepted, _parse_reason(reason))
            case ["CLOSED", str(subscription), *reason]:
                return Closed(subscription, _parse_reason(reason))
            case ["AUTH", str(challenge)]:
                return Challenge(challenge)
            case ["NOTICE", *reason]:
                return Notice(_parse_reason(reason))
    except ValueError:
        pass
    return None


def parse_retry_seconds(reason: str) -> float | None:
    """Return the delay that `reason` requests, or None if it is not a rate limit."""
    if not reason.startswith("rate-limited:"):
        return None
    match = _RETRY_DELAY.search(reason)
    return max(int(match[1]), 0.5) if match else 1


def _parse_reason(fields: list[object]) -> str:
    return (
        sanitize_text(fields[0][:_REASON_CHARACTERS_MAX])
        if fields and isinstance(fields[0], str)
        else ""
    )
