"""Grants: the access that a token or a user's key has to a bucket."""

import enum
import hashlib
import json
import secrets
import sqlite3
from collections.abc import Sequence
from typing import Any

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Bucket
from silobuzz.journal import erasure
from silobuzz.journal.tables.rows import encode_list

_TOKEN_PREFIX = "sbz_"


class Access(enum.StrEnum):
    READ = "read"
    PROPOSE = "propose"
    """Read, and submit memories for a person to approve."""
    WRITE = "write"
    """Read, and submit memories that are kept at once."""


@attrs.frozen
class GrantLimits:
    expires_at: int | None = None
    channels: tuple[ChannelId, ...] = ()
    """Empty for the whole bucket. They limit what a token reads, and where any holder writes."""
    requests_per_minute: int | None = None
    """None for the server's default."""


NO_LIMITS = GrantLimits()


@attrs.frozen
class Grant:
    id: str
    holder: UserId
    """For a token, a random id that has no secret key. It starts with the grant's `id`."""
    name: str
    bucket: Bucket
    access: Access
    created_at: int
    is_token: bool
    limits: GrantLimits

    def is_expired(self, now: float) -> bool:
        return self.limits.expires_at is not None and self.limits.expires_at <= now


def issue_token(
    db: sqlite3.Connection,
    name: str,
    bucket: Bucket,
    access: Access,
    now: float,
    limits: GrantLimits = NO_LIMITS,
) -> tuple[Grant, str]:
    """Return a new grant and its token. Only the token's hash is stored."""
    holder, token = UserId(secrets.token_hex(32)), _TOKEN_PREFIX + secrets.token_hex(32)
    grant = Grant(holder[:16], holder, name, bucket, access, int(now), is_token=True, limits=limits)
    _insert_grant(db, grant, _hash_token(token))
    return grant, token


def grant_key_access(
    db: sqlite3.Connection,
    name: str,
    bucket: Bucket,
    key: UserId,
    now: float,
    limits: GrantLimits = NO_LIMITS,
) -> Grant:
    grant = Grant(
        secrets.token_hex(8),
        key,
        name,
        bucket,
        Access.WRITE,
        int(now),
        is_token=False,
        limits=limits,
    )
    _insert_grant(db, grant, None)
    return grant


def revoke_grant(db: sqlite3.Connection, grant: Grant) -> None:
    db.execute("DELETE FROM grants WHERE id = ?", (grant.id,))
    erasure.add_tombstones(db, [grant.id])


def list_grants(db: sqlite3.Connection) -> list[Grant]:
    """Return the grants that are not revoked, including expired ones."""
    return _select_grants(db, "TRUE")


def get_token_grant(db: sqlite3.Connection, token: str) -> Grant | None:
    return next(iter(_select_grants(db, "token_hash = ?", _hash_token(token))), None)


def list_key_grants(db: sqlite3.Connection, key: UserId) -> list[Grant]:
    return _select_grants(db, "holder = ? AND token_hash IS NULL", key)


def _insert_grant(db: sqlite3.Connection, grant: Grant, token_hash: bytes | None) -> None:
    row = (
        grant.id,
        grant.holder,
        grant.name,
        grant.bucket,
        grant.access.value,
        grant.created_at,
        token_hash,
        grant.limits.expires_at,
        encode_list(grant.limits.channels),
        grant.limits.requests_per_minute,
    )
    db.execute(f"INSERT INTO grants VALUES (?{', ?' * 9})", row)


def _select_grants(db: sqlite3.Connection, condition: str, *parameters: object) -> list[Grant]:
    query = f"SELECT * FROM grants WHERE {condition} AND id NOT IN tombstones ORDER BY rowid"
    return [_parse_row(row) for row in db.execute(query, parameters)]


def _parse_row(row: Sequence[Any]) -> Grant:
    id_, holder, name, bucket, access, created_at, token_hash, expires_at, channels, rate = row
    limits = GrantLimits(expires_at, tuple(json.loads(channels)), rate)
    is_token = token_hash is not None
    return Grant(id_, holder, name, bucket, Access(access), created_at, is_token, limits)


def _hash_token(token: str) -> bytes:
    """Return the SHA-256 of `token`. It is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).digest()
