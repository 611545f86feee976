"""The time zones that people have chosen."""

import sqlite3
from collections.abc import Mapping
from datetime import tzinfo

from silobuzz.common.time_zones import get_workspace_zone, load_zone
from silobuzz.domain.ids import UserId
from silobuzz.journal.tables import meta

_VERSION_KEY = "time zones"


def get_time_zone(db: sqlite3.Connection, person: UserId | None) -> tzinfo:
    """Return the zone that `person` chose, or else the workspace's."""
    return (get_personal_zones(db).get(person) if person else None) or get_workspace_zone()


@meta.cache_by_version(_VERSION_KEY)
def get_personal_zones(db: sqlite3.Connection) -> Mapping[UserId, tzinfo]:
    rows = db.execute("SELECT person, zone FROM time_zones WHERE zone IS NOT NULL")
    return {person: zone for person, name in rows if (zone := load_zone(name))}


def set_time_zone(db: sqlite3.Connection, person: UserId, zone: tzinfo | None, at: int) -> None:
    """Store `zone`, unless `person` chose one after the time `at`. None resets it."""
    db.execute(
        "INSERT INTO time_zones VALUES (?1, ?2, ?3)"
        " ON CONFLICT DO UPDATE SET zone = ?2, set_at = ?3 WHERE set_at <= ?3",
        (person, str(zone) if zone else None, at),
    )
    meta.bump_version(db, _VERSION_KEY)


def erase_time_zone(db: sqlite3.Connection, person: UserId, through: int) -> None:
    """Delete the choice that `person` made up to the time `through`."""
    db.execute("DELETE FROM time_zones WHERE person = ? AND set_at <= ?", (person, through))
    meta.bump_version(db, _VERSION_KEY)
