"""The web console's address, one-time sign-in links and sessions. Tokens are stored as hashes."""

import hashlib
import secrets
import sqlite3
from collections.abc import Collection

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.journal.tables import meta
from silobuzz.journal.tables.rows import IN_LIST, encode_list

CONSOLE_PATH = "/console"
SIGN_IN_PATH = f"{CONSOLE_PATH}/sign-in"
LINK_LIFETIME_SECONDS = 600
SESSION_LIFETIME_SECONDS = 12 * 3600

_ORIGIN_KEY = "console origin"
_TOKEN_PREFIX = "sbz_"
"""`mask_secrets` recognizes it, so a link that is pasted into a chat is not remembered."""
_COLUMNS = "id, member, channel, created_at, expires_at"


@attrs.frozen
class Credential:
    """A sign-in link or a session."""

    id: str
    member: UserId | None
    """None for the operator."""
    channel: ChannelId | None
    """The member's one-to-one DM, or the channel that the operator views as."""
    created_at: int
    expires_at: int


def get_origin(db: sqlite3.Connection) -> str | None:
    """Return the origin at which the agent last served the console, or None if it had no port."""
    origin: str | None = meta.get_value(db, _ORIGIN_KEY)
    return origin


def set_origin(db: sqlite3.Connection, origin: str | None) -> None:
    meta.set_value(db, _ORIGIN_KEY, origin)


def issue_link(
    db: sqlite3.Connection,
    origin: str,
    now: float,
    member: UserId | None = None,
    channel: ChannelId | None = None,
) -> str:
    """Return a URL that signs in `member` with the audience of `channel`, or else the operator."""
    db.execute("DELETE FROM console_credentials WHERE expires_at <= ?", (now,))
    token, expires_at = _generate_token(), int(now) + LINK_LIFETIME_SECONDS
    db.execute(
        f"INSERT INTO console_credentials ({_COLUMNS}, token_hash, is_session)"
        " VALUES (?, ?, ?, ?, ?, ?, FALSE)",
        (secrets.token_hex(8), member, channel, int(now), expires_at, _hash_token(token)),
    )
    return f"{origin}{SIGN_IN_PATH}?token={token}"


def get_link(db: sqlite3.Connection, token: str, now: float) -> Credential | None:
    return next(
        iter(_select_credentials(db, now, "NOT is_session AND token_hash = ?", _hash_token(token))),
        None,
    )


def redeem_link(db: sqlite3.Connection, link: Credential, now: float) -> str:
    """Convert `link` into a session, and return the session's token."""
    token = _generate_token()
    db.execute(
        "UPDATE console_credentials"
        " SET token_hash = ?, is_session = TRUE, created_at = ?, expires_at = ? WHERE id = ?",
        (_hash_token(token), int(now), int(now) + SESSION_LIFETIME_SECONDS, link.id),
    )
    return token


def get_session(db: sqlite3.Connection, token: str, now: float) -> Credential | None:
    return next(
        iter(_select_credentials(db, now, "is_session AND token_hash = ?", _hash_token(token))),
        None,
    )


def list_sessions(db: sqlite3.Connection, member: UserId | None, now: float) -> list[Credential]:
    """Return the sessions of `member`, or of the operator if that is None, newest first."""
    return _select_credentials(db, now, "is_session AND member IS ?", member)


def set_viewed_channel(db: sqlite3.Connection, session_id: str, channel: ChannelId | None) -> None:
    """Give the operator's session the audience of `channel`, or its own again if that is None."""
    query = "UPDATE console_credentials SET channel = ? WHERE id = ? AND member IS NULL"
    db.execute(query, (channel, session_id))


def delete_session(db: sqlite3.Connection, session_id: str) -> None:
    db.execute("DELETE FROM console_credentials WHERE id = ?", (session_id,))


def delete_by_member(db: sqlite3.Connection, member: UserId | None) -> None:
    """Delete the links and sessions of `member`, or of the operator if that is None."""
    db.execute("DELETE FROM console_credentials WHERE member IS ?", (member,))


def delete_departed(db: sqlite3.Connection, members: Collection[UserId]) -> None:
    """Delete the links and sessions of every member who is not in `members`."""
    query = f"DELETE FROM console_credentials WHERE member IS NOT NULL AND member NOT {IN_LIST}"
    db.execute(query, (encode_list(members),))


def delete_all(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM console_credentials")


def _select_credentials(
    db: sqlite3.Connection, now: float, condition: str, value: object
) -> list[Credential]:
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM console_credentials WHERE {condition} AND expires_at > ?"
        " ORDER BY created_at DESC",
        (value, now),
    )
    return [Credential(*row) for row in rows]


def _generate_token() -> str:
    return _TOKEN_PREFIX + secrets.token_hex(32)


def _hash_token(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
