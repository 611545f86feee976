"""Parsers for One Silo's responses. Its docs and its server differ, so both shapes are read.

It publishes no error codes, so errors are classified by their message. A message may quote a
memory, so it is never propagated.
"""

import email.utils
import re
import time
from collections.abc import Mapping
from typing import Any

import attrs
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND, CallToolResult, TextContent

from silobuzz.common.errors import Outage, StoreRefused
from silobuzz.common.json_codec import from_json, to_json
from silobuzz.common.text import sanitize_text
from silobuzz.domain.memory import Bucket
from silobuzz.stores.protocol import Outcome, Receipt

_RETRY_SECONDS_MAX = 3600
_TRANSIENT_ERROR = re.compile(
    r"rate.?limit|too many|quota|try again|retry|temporar|timed?.?out|unavailable|internal"
)
_PERMANENT_ERRORS = {
    "it has no such tool": re.compile(r"(unknown|no such) tool|tool.{0,40}not found"),
    "the connection has no grant for that": re.compile(
        r"grant|permission|forbidden|denied|read.only|read.write"
    ),
}
_HTTP_REASONS = {
    402: "One Silo's plan limit has been reached",
    403: "One Silo forbade the call: check the connection in its dashboard",
    429: "One Silo's rate limit has been reached",
}


@attrs.frozen
class Row:
    id: str
    content: str = attrs.field(repr=False)
    kind: object = None


def parse_payload(tool: str, arguments: Mapping[str, Any], result: CallToolResult) -> Any:
    text = next((block.text for block in result.content if isinstance(block, TextContent)), "")
    if result.is_error:
        raise _classify_error(
            tool, arguments, f"{text} {result.structured_content}", is_permanent=True
        )
    if result.structured_content is not None:
        return result.structured_content
    try:
        parsed = from_json(text)
    except ValueError:
        return text
    return parsed if isinstance(parsed, dict | str) else text


def build_rpc_error(tool: str, arguments: Mapping[str, Any], code: int, message: str) -> Exception:
    return _classify_error(
        tool, arguments, message, is_permanent=code in (METHOD_NOT_FOUND, INVALID_PARAMS)
    )


def build_http_outage(status: int, retry_after: str | None) -> Outage:
    reason = _HTTP_REASONS.get(status, "One Silo, or the network path to it, is not working")
    return Outage(
        f"{reason} (HTTP {status})", retry_after_seconds=_parse_retry_after(retry_after or "")
    )


def parse_receipt(payload: Any) -> Receipt:
    match payload:
        case {"status": "requires_confirmation"}:
            return Receipt(Outcome.HELD)
        case {"status": "stored"}:
            remote_id = payload.get("id") or payload.get("memory_id")
            return Receipt(Outcome.STORED, str(remote_id) if remote_id else None)
        case {"status": str(status)} if _TRANSIENT_ERROR.search(status.lower()):
            raise Outage("One Silo put off the write")
    return Receipt(Outcome.QUEUED)


def parse_rows(payload: Any) -> list[Row]:
    match payload:
        case {"context": {"memories": list(rows)}} | {"memories": list(rows)}:
            return [
                Row(str(row["id"]), row["content"], row.get("type"))
                for row in rows
                if isinstance(row, dict) and row.get("id") and isinstance(row.get("content"), str)
            ]
    return []


def check_deletion(payload: Any) -> None:
    match payload:
        case {"status": "requires_confirmation"}:
            raise StoreRefused("One Silo is holding the deletion for its owner to confirm")
        case {"deleted_memory_ids": list()} | {"deleted": list()} | {"not_found_ids": list()}:
            return
    raise StoreRefused("One Silo did not confirm the deletion")


def parse_prose(payload: Any) -> str:
    match payload:
        case str(text) | {"answer": str(text)} | {"response": str(text)}:
            return sanitize_text(text).strip()
    return ""


def parse_overview(payload: Any) -> str:
    """Return the prose in `payload`, or else its JSON, since the shape is undocumented."""
    return parse_prose(payload) or (sanitize_text(to_json(payload).decode()) if payload else "")


def get_scope_warning(scope: Any, bucket: Bucket) -> str | None:
    if bucket.lower() in ("default", "@default"):
        return None
    match scope:
        case {"silos": list(silos)}:
            for silo in silos:
                if not isinstance(silo, dict):
                    continue
                if str(silo.get("silo_id") or silo.get("id")).lower() == bucket.lower():
                    if {"read", "read_only"} & {str(silo.get(key)) for key in ("access", "mode")}:
                        return (
                            f"Silo {bucket} is granted read-only, so nothing can be stored in it."
                        )
                    return None
    return f"Silo {bucket} is not granted to this connection. Grant it in One Silo's dashboard."


def _classify_error(
    tool: str, arguments: Mapping[str, Any], message: str, *, is_permanent: bool
) -> Exception:
    for value in arguments.values():  # An echoed argument must not match a pattern.
        if isinstance(value, str):
            message = message.replace(value, " ")
    message = message[:2000].lower()
    if _TRANSIENT_ERROR.search(message):
        return Outage(f"One Silo put off {tool}: it is busy, or over a limit")
    for reason, pattern in _PERMANENT_ERRORS.items():
        if pattern.search(message):
            return StoreRefused(f"One Silo refused {tool}: {reason}")
    return (
        StoreRefused(f"One Silo refused {tool}")
        if is_permanent
        else Outage(f"One Silo failed {tool}")
    )


def _parse_retry_after(retry_after: str) -> float:
    try:
        seconds = float(retry_after)
    except ValueError:
        date = email.utils.parsedate_tz(retry_after)
        seconds = email.utils.mktime_tz(date) - time.time() if date else 0
    return min(seconds, _RETRY_SECONDS_MAX) if seconds > 0 else 0
