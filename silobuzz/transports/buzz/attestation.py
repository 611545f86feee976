"""NIP-OA: an owner's signature that attests their ownership of an agent's key."""

import hashlib
import re
from collections.abc import Sequence

from silobuzz.domain.ids import UserId, is_hex_id
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.buzz.signatures import verify_signature

_CLAUSE = re.compile(r"(kind=|created_at<|created_at>)(0|[1-9][0-9]{0,18})")


def create_attestation(owner: Keys, agent: UserId, conditions: str = "") -> list[str]:
    return ["auth", owner.public, conditions, owner.sign_digest(_compute_digest(agent, conditions))]


def verify_attestation(tag: Sequence[str], agent: UserId) -> bool:
    """Return whether `tag` is an owner's signature for `agent`. Conditions are not checked."""
    match tag:
        case ["auth", owner, conditions, signature] if is_hex_id(owner) and conditions.isascii():
            return owner != agent and verify_signature(
                owner, _compute_digest(agent, conditions).hex(), signature
            )
    return False


def get_attested_owner(event: Event) -> UserId | None:
    """Return the owner of the signer of `event`, if its `auth` tag and conditions are valid."""
    match [tag for tag in event.tags if tag and tag[0] == "auth"]:
        case [tag] if verify_attestation(tag, event.pubkey) and _satisfies_conditions(
            tag[2], event
        ):
            return UserId(tag[1])
    return None


def get_login_owner(event: Event) -> UserId | None:
    """Return the owner in an authentication event's `auth` tag. Buzz ignores its conditions."""
    match [tag for tag in event.tags if tag and tag[0] == "auth"]:
        case [tag] if verify_attestation(tag, event.pubkey):
            return UserId(tag[1])
    return None


def _compute_digest(agent: UserId, conditions: str) -> bytes:
    return hashlib.sha256(f"nostr:agent-auth:{agent}:{conditions}".encode()).digest()


def _satisfies_conditions(conditions: str, event: Event) -> bool:
    return not conditions or all(
        _satisfies_clause(clause, event) for clause in conditions.split("&")
    )


def _satisfies_clause(clause: str, event: Event) -> bool:
    if not (match := _CLAUSE.fullmatch(clause)):
        return False
    bound = int(match[2])
    if match[1] == "kind=":
        return event.kind == bound
    return event.created_at < bound if match[1] == "created_at<" else event.created_at > bound
