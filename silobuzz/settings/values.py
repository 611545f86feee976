"""Parsers for setting values. Each raises a `ValueError` that says what was expected."""

import enum
import json
from collections.abc import Callable
from urllib.parse import SplitResult, urlsplit

from silobuzz.common.network import is_loopback
from silobuzz.common.time_zones import parse_tz_variable
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Bucket
from silobuzz.transports.users import parse_user_id

_QUOTES = set('`“”‘’"')
_BOOLEANS = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}


def build_integer_parser(minimum: int, maximum: int = 10**9) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if not (
            text.isascii() and text.isdigit() and len(text) < 11 and minimum <= int(text) <= maximum
        ):
            raise ValueError(f"expected a whole number from {minimum} to {maximum}")
        return int(text)

    return parse_integer


def build_enum_parser[E: enum.StrEnum](choices: type[E]) -> Callable[[str], E]:
    def parse_enum(text: str) -> E:
        try:
            return choices(text.lower())
        except ValueError:
            raise ValueError(f"expected one of {', '.join(choices)}") from None

    return parse_enum


def parse_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("expected 1 or 0")
    return _BOOLEANS[text.lower()]


def parse_handle(text: str) -> str:
    name = text.removeprefix("@")
    if not name or len(name) > 64 or not name.isprintable() or _QUOTES & set(name):
        raise ValueError("expected a name of up to 64 characters")
    return name


def parse_token(text: str) -> str:
    if not (text.isascii() and text.isprintable()) or " " in text:
        raise ValueError("expected one word of printable ASCII")
    return text


def build_token_parser(prefix: str, description: str) -> Callable[[str], str]:
    def parse_prefixed_token(text: str) -> str:
        if not text.startswith(prefix):
            raise ValueError(f"expected {description}, which starts with {prefix}")
        return parse_token(text)

    return parse_prefixed_token


parse_slack_bot_token = build_token_parser("xoxb-", "the app's Bot User OAuth Token")
parse_slack_app_token = build_token_parser("xapp-", "an app-level token")


def parse_relay_url(text: str) -> str:
    """Return the WebSocket URL for `text`, which may also be an HTTP URL or a bare host."""
    if "://" not in text:
        text = f"{'ws' if is_loopback(f'//{text}') else 'wss'}://{text}"
    url = _parse_url(text, "ws", "wss", "http", "https")
    return url._replace(scheme=url.scheme.replace("http", "ws")).geturl()


def parse_http_url(text: str) -> str:
    return _parse_url(text, "http", "https").geturl()


def parse_origin(text: str) -> str:
    """Return the URL `text` as a browser writes it in an `Origin` header."""
    url = _parse_url(text, "https", "http")
    if url.path or url.query or url.fragment or not url.netloc.isascii():
        raise ValueError("expected an ASCII address with no path, such as https://silo.example.com")
    default_port = ":443" if url.scheme == "https" else ":80"
    return f"{url.scheme}://{url.netloc.lower().removesuffix(default_port)}"


def parse_loopback_urls(text: str) -> tuple[str, ...]:
    urls = () if text == "none" else tuple(parse_http_url(url.strip()) for url in text.split(","))
    if not all(map(is_loopback, urls)):
        raise ValueError("expected addresses on this machine, or none")
    return urls


def parse_database_url(text: str) -> str:
    if not text.startswith(("postgresql://", "postgres://")):
        raise ValueError("expected a URL that starts with postgresql://")
    return text


def parse_address(text: str) -> tuple[str, int]:
    url = urlsplit(f"//{text}")
    if not url.hostname or url.port is None or url.path:
        raise ValueError("expected a host and a port, such as 127.0.0.1:8767")
    return url.hostname, url.port


def parse_channel_ids(text: str) -> frozenset[ChannelId]:
    ids = [part.strip() for part in text.split(",") if part.strip()]
    if any(len(id_.split()) > 1 or ";" in id_ for id_ in ids):
        raise ValueError("expected channel ids with commas between them")
    return frozenset(ChannelId(id_.lower() if len(id_) == 36 else id_) for id_ in ids)


def parse_public_keys(text: str) -> frozenset[UserId]:
    return frozenset(map(parse_user_id, text.replace(",", " ").split()))


def parse_channel_map(text: str) -> dict[str, Bucket]:
    buckets: dict[str, Bucket] = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        channel, _, silo = (part.strip() for part in entry.partition("="))
        if not channel.lstrip("#") or not silo or "=" in silo:
            raise ValueError(f"expected channel=silo, and found {entry!r}")
        buckets[channel.removeprefix("#").lower()] = parse_bucket(silo)
    return buckets


def parse_bucket(text: str) -> Bucket:
    if _QUOTES & set(text):
        raise ValueError("expected no quotation marks but plain ones around the whole value")
    return normalize_bucket(text)


def normalize_bucket(text: str) -> Bucket:
    """Return the canonical name of `text`. One Silo accepts several spellings of `default`."""
    return Bucket("default" if text.lower().removeprefix("@") == "default" else text)


def parse_attestation(text: str) -> list[str]:
    try:
        tag = json.loads(text)
    except ValueError:
        tag = None
    match tag:
        case ["auth", str(), str(), str()]:
            return list(tag)
    raise ValueError('expected ["auth","<owner>","<conditions>","<signature>"]')


def _parse_url(text: str, *schemes: str) -> SplitResult:
    url = urlsplit(text.rstrip("/"))
    is_well_formed = text.isprintable() and not set(text) & set(" \"'<>") and not url.username
    if url.scheme not in schemes or not url.hostname or url.port == 0 or not is_well_formed:
        raise ValueError(
            f"expected a URL that starts with {' or '.join(f'{s}://' for s in schemes[:2])}"
        )
    return url


def parse_time_zone(text: str) -> str:
    parse_tz_variable(text)
    return text
