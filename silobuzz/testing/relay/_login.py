"""Authentication: NIP-42, workspace membership, bans and owner attestations."""

import re
import time

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.testing.relay._filters import RequestRejected
from silobuzz.testing.relay._state import RelayState
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.attestation import get_attested_owner
from silobuzz.transports.buzz.events import Event

_CLOCK_TOLERANCE_SECONDS = 60
_KIND_CLAUSE = re.compile(r"kind=([0-9]{1,5})")


class Banned(RequestRejected):
    """The socket is closed at once."""


def check_login(login: Event, challenge: str, relay_url: str) -> None:
    claimed_url = (
        (login.get_tag_value("relay") or "").removesuffix("/").replace("localhost", "127.0.0.1")
    )
    if not (
        login.kind == kinds.AUTH
        and login.get_tag_value("challenge") == challenge
        and claimed_url == relay_url
        and abs(login.created_at - time.time()) <= _CLOCK_TOLERANCE_SECONDS
        and login.is_authentic()
    ):
        raise RequestRejected("auth-required: verification failed")


def admit_signer(state: RelayState, proof: Event) -> None:
    """Admit the signer of a verified event, and record its owner."""
    behavior, key, owner = state.behavior, proof.pubkey, _get_login_owner(proof)
    if {key, owner} & state.banned:
        raise Banned("blocked: you are banned from this community")
    if behavior.closed_relay:
        if key in state.admitted:
            owner = owner if behavior.records_owner_of_member else None
        elif not (behavior.admits_by_attestation and owner in state.admitted):
            raise RequestRejected("restricted: not a relay member")
    if owner:
        state.owners[key] = owner


def _get_login_owner(proof: Event) -> UserId | None:
    # A `kind=` condition is not checked at login, so take the proof to be of that kind.
    conditions = "&".join(tag[2] for tag in proof.tags if len(tag) > 2 and tag[0] == "auth")
    clause = _KIND_CLAUSE.search(conditions)
    return get_attested_owner(attrs.evolve(proof, kind=int(clause[1])) if clause else proof)
