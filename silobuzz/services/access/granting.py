"""Creating, listing and revoking grants. Invalid input raises `OperatorError`."""

import enum
import re
import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace
from silobuzz.common.time_zones import get_workspace_zone
from silobuzz.domain.audience import Audience, get_bucket_channel
from silobuzz.domain.channels import MembershipStatus
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Bucket
from silobuzz.journal.tables import audit, grants
from silobuzz.journal.tables.grants import Access, Grant, GrantLimits
from silobuzz.services.access.expiry import parse_expiry
from silobuzz.services.lifecycle.review import Principal

REQUESTS_PER_MINUTE_MAX = 60_000
_NAME_PATTERN = re.compile(r"\w[\w.-]{0,39}", re.ASCII)


@attrs.frozen(kw_only=True)
class GrantRequest:
    name: str
    bucket: Bucket
    access: Access
    key: UserId | None = None
    """None for a token."""
    expiry: str | None = None
    channels: Sequence[str] = ()
    """Names or ids."""
    requests_per_minute: int | None = None


class GrantStatus(enum.StrEnum):
    ACTIVE = "active"
    EXPIRED = "expired"
    NO_BUCKET = "no such bucket"


@attrs.frozen
class GrantView:
    grant: Grant
    status: GrantStatus
    channel_names: Sequence[str]


def create_grant(
    db: sqlite3.Connection,
    audience: Audience,
    operator: Principal,
    request: GrantRequest,
    now: float,
) -> tuple[GrantView, str | None]:
    """Return the grant and its token, if it has one. It replaces an expired one of its name."""
    name, bucket, token = request.name, request.bucket, None
    if not _NAME_PATTERN.fullmatch(name):
        raise OperatorError("A name is up to 40 letters, digits, dots, dashes and underscores.")
    if bucket not in (configured_buckets := audience.buckets.list_configured()):
        raise OperatorError(f"No such bucket. The settings name: {', '.join(configured_buckets)}.")
    if request.key and request.access is not Access.WRITE:
        raise OperatorError("A key's grant must be write: its channels let it read and propose.")
    limits = _resolve_limits(audience, request, now)
    if existing := _find_grant(db, name):
        if not existing.is_expired(now):
            raise OperatorError(f"{name} has a grant. End it first: silobuzz grant {name} --revoke")
        grants.revoke_grant(db, existing)
    if request.key:
        grant = grants.grant_key_access(db, name, bucket, request.key, now, limits)
    else:
        grant, token = grants.issue_token(db, name, bucket, request.access, now, limits)
    _add_audit_record(db, operator, "grant", grant, now)
    return _describe_grant(grant, audience, now), token


def revoke_grant(db: sqlite3.Connection, operator: Principal, name: str, now: float) -> None:
    if not (grant := _find_grant(db, name)):
        raise OperatorError("No grant has that name. `silobuzz grant` lists them.")
    grants.revoke_grant(db, grant)
    _add_audit_record(db, operator, "revoke", grant, now)


def list_grants(db: sqlite3.Connection, audience: Audience, now: float) -> list[GrantView]:
    return [_describe_grant(grant, audience, now) for grant in grants.list_grants(db)]


def _describe_grant(grant: Grant, audience: Audience, now: float) -> GrantView:
    status = GrantStatus.EXPIRED if grant.is_expired(now) else GrantStatus.ACTIVE
    if grant.bucket not in audience.buckets.list_configured():
        status = GrantStatus.NO_BUCKET
    names = {channel.id: channel.name for channel in audience.channels.values()}
    return GrantView(grant, status, [names.get(id_) or id_ for id_ in grant.limits.channels])


def _resolve_limits(audience: Audience, request: GrantRequest, now: float) -> GrantLimits:
    rate, expiry = request.requests_per_minute, request.expiry
    if rate is not None and not 1 <= rate <= REQUESTS_PER_MINUTE_MAX:
        raise OperatorError(
            f"The rate limit must be 1 to {REQUESTS_PER_MINUTE_MAX:,} requests a minute."
        )
    channels = (_resolve_channel(audience, request, text) for text in request.channels)
    return GrantLimits(
        expires_at=None if expiry is None else parse_expiry(expiry, now, get_workspace_zone()),
        channels=tuple(dict.fromkeys(channels)),
        requests_per_minute=rate,
    )


def _resolve_channel(audience: Audience, request: GrantRequest, text: str) -> ChannelId:
    quoted, name = f"“{collapse_whitespace(text)[:70]}”", text.strip().removeprefix("#").casefold()
    named = [
        channel
        for channel in audience.channels.values()
        if channel.membership is MembershipStatus.JOINED
        and name in (channel.id.casefold(), channel.name.casefold())
    ]
    match [channel for channel in named if audience.get_bucket(channel.id) == request.bucket]:
        case [channel] if request.key or channel.is_open:
            return channel.id
        case [_]:
            raise OperatorError(f"{quoted} is private, and a token reads only open channels.")
        case [_, *_]:
            raise OperatorError(f"Several channels are called {quoted}. Give the id.")
    if named:
        bucket = audience.get_bucket(named[0].id)
        raise OperatorError(f"{quoted} is in bucket {bucket}, not in {request.bucket}.")
    raise OperatorError(f"The agent is in no channel called {quoted}.")


def _find_grant(db: sqlite3.Connection, name: str) -> Grant | None:
    return next((grant for grant in grants.list_grants(db) if grant.name == name), None)


def _add_audit_record(
    db: sqlite3.Connection, operator: Principal, operation: str, grant: Grant, now: float
) -> None:
    record = operator.build_audit_record(f"{operation} {grant.name} ({grant.access})", now)
    audit.add_record(db, attrs.evolve(record, place=get_bucket_channel(grant.bucket)))
