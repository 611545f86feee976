"""The relay's HTTP API: its NIP-11 document, and the query that its WebSocket may lack."""

import contextlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import attrs
import httpx

from silobuzz.common.errors import Outage
from silobuzz.common.json_codec import from_json, to_json
from silobuzz.common.network import build_client_options
from silobuzz.domain.ids import UserId, is_hex_id
from silobuzz.transports.buzz.events import Event, MalformedEvent, parse_event
from silobuzz.transports.buzz.http_auth import build_authorization
from silobuzz.transports.buzz.identity import Identity

Filter = Mapping[str, Any]

_TIMEOUT_SECONDS = 10
_MEMBERSHIP_NIP = 43
_TRANSIENT_STATUSES = frozenset({408, 429, 502, 503, 504, *range(520, 531)})
"""The statuses that a relay or its reverse proxy returns during a restart or an overload."""


@attrs.frozen
class RelayInfo:
    key: UserId | None = None
    """The key that signs channel metadata and notices. None if the operator set no fixed key."""
    is_buzz: bool = False
    page_max: int = 500
    """Some relays advertise more than they serve, and none that we know serves less than this."""
    date: str | None = None
    """The relay's clock, as an HTTP date."""
    is_closed: bool | None = None
    """Whether it admits only the members in its NIP-43 list. None without a NIP-11 document."""


async def fetch_info(relay_url: str) -> RelayInfo:
    """Return the NIP-11 document at `relay_url`, or the defaults if there is none."""
    try:
        async with _create_client(relay_url) as client:
            response = await client.get(
                get_http_url(relay_url), headers={"Accept": "application/nostr+json"}
            )
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise build_unreachable_error(relay_url, error) from error
    except httpx.HTTPError:
        return RelayInfo()
    if response.status_code in _TRANSIENT_STATUSES:
        # The defaults would leave the whole connection without the relay's key.
        raise explain_status(relay_url, "the NIP-11 request", response.status_code)
    info = RelayInfo(date=response.headers.get("Date"))
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        document = response.json()
        key, limits = document.get("self") or "", document.get("limitation") or {}
        return attrs.evolve(
            info,
            key=UserId(key) if is_hex_id(key) else None,
            is_closed=_MEMBERSHIP_NIP in document["supported_nips"]
            if isinstance(document.get("supported_nips"), list)
            else None,
            is_buzz="buzz" in str(document.get("software")).lower(),
            page_max=max(1, min(int(limits.get("max_limit") or info.page_max), info.page_max)),
        )
    return info


async def query_events(
    relay_url: str, identity: Identity, query: Filter, *, is_buzz: bool
) -> list[Event] | None:
    """Run `query` over HTTP, which honors `before_id`. Return None if the relay has no such route.

    Buzz has the route, so with `is_buzz` a 404 or a dropped connection is an `Outage`.
    """
    url, body = f"{get_http_url(relay_url)}/query", to_json([query])
    headers = {"Authorization": build_authorization(identity.keys, "POST", url, body)}
    if identity.attestation:
        headers["x-auth-tag"] = to_json(identity.attestation).decode()
    try:
        async with _create_client(relay_url) as client:
            response = await client.post(
                url, content=body, headers=headers | {"Content-Type": "application/json"}
            )
        if response.status_code in (400, 405, 426) or (response.status_code == 404 and not is_buzz):
            return None
        page = list(from_json(response.raise_for_status().content))
    except httpx.HTTPStatusError as error:
        raise explain_status(relay_url, "POST /query", error.response.status_code) from error
    except (httpx.HTTPError, ValueError, TypeError) as error:
        if isinstance(error, httpx.RemoteProtocolError) and not is_buzz:
            return None  # A plain relay closes any connection that is not a WebSocket.
        raise Outage(f"the relay's /query failed: {type(error).__name__}") from error
    events = []
    for wire in page:
        with contextlib.suppress(MalformedEvent):
            events.append(parse_event(wire))
    return events


def get_http_url(relay_url: str) -> str:
    return "http" + relay_url.removeprefix("ws")


def build_unreachable_error(relay_url: str, cause: BaseException) -> Outage:
    return Outage(
        f"Cannot reach the relay at {relay_url} ({str(cause) or type(cause).__name__}). "
        "Check BUZZ_RELAY_URL, and that the relay is running."
    )


def explain_status(relay_url: str, request_name: str, status_code: int) -> Outage:
    if status_code == 404:
        remedy = (
            "Buzz selects the workspace by host name, and found none for"
            f" {urlsplit(relay_url).netloc}. Set BUZZ_RELAY_URL to the host and port of the relay's"
            " own RELAY_URL: localhost and 127.0.0.1 are different hosts. If they match, the"
            " relay's database may be down."
        )
    elif status_code in _TRANSIENT_STATUSES or status_code >= 500:
        remedy = "The relay is restarting or overloaded, or its reverse proxy cannot reach it."
    else:
        remedy = "Check BUZZ_RELAY_URL, and that any reverse proxy forwards such requests."
    return Outage(
        f"The relay at {relay_url} rejected {request_name} with HTTP {status_code}. {remedy}"
    )


def _create_client(relay_url: str) -> httpx.AsyncClient:
    options = build_client_options(
        get_http_url(relay_url), proxied=False
    )  # The socket has no proxy either.
    return httpx.AsyncClient(timeout=_TIMEOUT_SECONDS, **options)
