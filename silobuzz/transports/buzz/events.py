"""Nostr events: their shape, their ids and their signatures."""

import hashlib
import itertools
import operator
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from silobuzz.common.json_codec import to_json
from silobuzz.domain.ids import MessageId, UserId
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.buzz.signatures import verify_signature

Tags = Sequence[Sequence[str]]

_YEAR_10000 = 253_402_300_800
_ID_KEY_SIGNATURE = re.compile(r"[0-9a-f]{64} [0-9a-f]{64} [0-9a-f]{128}")
_get_wire_fields = operator.itemgetter(
    "id", "pubkey", "created_at", "kind", "tags", "content", "sig"
)


class MalformedEvent(ValueError):
    """A value lacks an event's fields, or has one of the wrong type or range."""


@attrs.frozen
class Event:
    id: MessageId
    pubkey: UserId
    created_at: int
    kind: int
    tags: Tags
    content: str = attrs.field(repr=False)
    sig: str = attrs.field(repr=False)

    def get_tag_values(self, name: str) -> list[str]:
        """Return the value of each tag called `name`."""
        return [tag[1] for tag in self.tags if len(tag) > 1 and tag[0] == name]

    def get_tag_value(self, name: str) -> str | None:
        for tag in self.tags:
            if len(tag) > 1 and tag[0] == name:
                return tag[1]
        return None

    def has_tag(self, name: str) -> bool:
        return any(tag and tag[0] == name for tag in self.tags)

    def has_valid_id(self) -> bool:
        """Return whether `id` is the hash of the other fields."""
        return (
            _compute_digest(self.pubkey, self.created_at, self.kind, self.tags, self.content).hex()
            == self.id
        )

    def is_authentic(self) -> bool:
        return self.has_valid_id() and verify_signature(self.pubkey, self.id, self.sig)

    def to_wire(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)


def parse_event(wire: Any) -> Event:
    """Validate the fields of untrusted `wire`. `Event.is_authentic` checks id and signature."""
    # A `match` would read better, and takes three times as long on the hot path.
    try:
        event = Event(*_get_wire_fields(wire))
        is_well_formed = (
            _ID_KEY_SIGNATURE.fullmatch(" ".join((event.id, event.pubkey, event.sig)))
            and (type(event.created_at), type(event.kind)) == (int, int)
            and 0 <= event.created_at < _YEAR_10000
            and 0 <= event.kind < 2**16
            and (type(event.content), type(event.tags)) == (str, list)
            and set(map(type, event.tags)) <= {list}
            and set(map(type, itertools.chain(*event.tags))) <= {str}
        )
    except KeyError, TypeError:
        raise MalformedEvent("not an event") from None
    if not is_well_formed:
        raise MalformedEvent("not an event")
    return event


def sign_event(
    keys: Keys,
    kind: int,
    content: str = "",
    tags: Iterable[Sequence[str]] = (),
    *,
    at: float | None = None,
) -> Event:
    created_at = int(time.time() if at is None else at)
    tag_lists = [list(tag) for tag in tags]
    digest = _compute_digest(keys.public, created_at, kind, tag_lists, content)
    event_id = MessageId(digest.hex())
    return Event(
        event_id, keys.public, created_at, kind, tag_lists, content, keys.sign_digest(digest)
    )


def _compute_digest(pubkey: UserId, created_at: int, kind: int, tags: Tags, content: str) -> bytes:
    return hashlib.sha256(to_json([0, pubkey, created_at, kind, tags, content])).digest()
