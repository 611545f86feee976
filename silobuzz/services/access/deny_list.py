"""The deny list: the stored keys, and those of `SILOBUZZ_DENIED_KEYS`."""

import sqlite3
from collections.abc import Collection

import attrs

from silobuzz.common.errors import OperatorError
from silobuzz.domain.ids import UserId, shorten_user_id
from silobuzz.journal.tables import audit, denied_keys, people
from silobuzz.services.lifecycle.review import Principal


@attrs.frozen
class DeniedKey:
    key: UserId
    name: str
    created_at: int | None
    """None if the key is in `SILOBUZZ_DENIED_KEYS`."""


def list_denied_keys(db: sqlite3.Connection, configured: Collection[UserId]) -> list[DeniedKey]:
    names = people.get_people(db).names
    times = denied_keys.get_denial_times(db) | dict.fromkeys(sorted(configured), None)
    return [DeniedKey(key, names.get(key, ""), created_at) for key, created_at in times.items()]


def is_any_denied(
    db: sqlite3.Connection, keys: Collection[UserId], configured: Collection[UserId]
) -> bool:
    stored = denied_keys.get_denial_times(db)
    return any(key in stored or key in configured for key in keys)


def deny_key(db: sqlite3.Connection, operator: Principal, key: UserId, now: float) -> None:
    """Add `key` to the stored list. Repeating it changes nothing."""
    if key not in denied_keys.get_denial_times(db):
        denied_keys.add_key(db, key, now)
        audit.add_record(db, operator.build_audit_record(f"deny {shorten_user_id(key)}", now))


def allow_key(
    db: sqlite3.Connection,
    operator: Principal,
    key: UserId,
    configured: Collection[UserId],
    now: float,
) -> None:
    """Remove `key` from the stored list. Raises `OperatorError` if that would not admit it."""
    if key in configured:
        raise OperatorError("That key is in SILOBUZZ_DENIED_KEYS. Remove it there, and restart.")
    if key not in denied_keys.get_denial_times(db):
        raise OperatorError("That key is not on the deny list.")
    denied_keys.remove_key(db, key)
    audit.add_record(db, operator.build_audit_record(f"allow {shorten_user_id(key)}", now))
