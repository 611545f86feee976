"""The direct members of a closed workspace, from the relay's latest kind 13534."""

import sqlite3
from collections.abc import Collection

from silobuzz.domain.ids import UserId
from silobuzz.journal.tables import console_credentials, meta

_MEMBERS_KEY = "workspace members"
_VERSION_KEY = "workspace members version"


@meta.cache_by_version(_VERSION_KEY)
def get_members(db: sqlite3.Connection) -> frozenset[UserId] | None:
    """Return None if the workspace is open, or its list has never been read."""
    stored = meta.get_value(db, _MEMBERS_KEY)
    return None if stored is None else frozenset(stored.split())


def set_members(db: sqlite3.Connection, members: Collection[UserId] | None) -> None:
    meta.set_value(db, _MEMBERS_KEY, None if members is None else " ".join(sorted(members)))
    meta.bump_version(db, _VERSION_KEY)
    if members is not None:
        console_credentials.delete_departed(db, members)
