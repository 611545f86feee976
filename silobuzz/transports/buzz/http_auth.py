"""NIP-98: a signed event as the Authorization header of one HTTP request."""

import base64
import hashlib
import secrets
from collections.abc import Sequence

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event, parse_event, sign_event
from silobuzz.transports.buzz.keys import Keys

CLOCK_TOLERANCE_SECONDS = 60


class BadAuthorization(ValueError):
    """The header does not prove who sent this request."""


def build_authorization(
    keys: Keys, method: str, url: str, body: bytes, attestation: Sequence[str] | None = None
) -> str:
    """Return a header value that is valid for one request. A retry needs a new one."""
    tags = [["u", url], ["method", method], ["payload", hashlib.sha256(body).hexdigest()]]
    if attestation:
        tags.append(list(attestation))
    proof = sign_event(keys, kinds.HTTP_AUTH, tags=[*tags, ["nonce", secrets.token_hex(16)]])
    return f"Nostr {base64.b64encode(to_json(proof.to_wire())).decode()}"


def check_authorization(header: str, method: str, url: str, body: bytes, now: float) -> Event:
    """Return the event in `header`. The caller must reject an event id that was already used."""
    try:
        proof = parse_event(from_json(base64.b64decode(header.removeprefix("Nostr "))))
    except ValueError:
        raise BadAuthorization("the header holds no event") from None
    if proof.kind != kinds.HTTP_AUTH or not proof.is_authentic():
        raise BadAuthorization("the signature does not verify")
    if abs(proof.created_at - now) > CLOCK_TOLERANCE_SECONDS:
        raise BadAuthorization("the signature is too old, or a clock is wrong")
    if proof.get_tag_value("u") != url or proof.get_tag_value("method") != method:
        raise BadAuthorization("the signature is for another request")
    if body and proof.get_tag_value("payload") != hashlib.sha256(body).hexdigest():
        raise BadAuthorization("the signature is for another body")
    return proof
