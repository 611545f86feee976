"""Names, owners and bots, from profiles."""

import sqlite3
from collections.abc import Mapping

import attrs

from silobuzz.domain.channels import Channel
from silobuzz.domain.events import UserUpdated
from silobuzz.domain.ids import UserId
from silobuzz.journal.tables import meta


@attrs.frozen
class People:
    names: Mapping[UserId, str]
    owners: Mapping[UserId, UserId]
    agents: frozenset[UserId]

    def is_bot(self, key: UserId, channel: Channel) -> bool:
        return key in self.agents or channel.roles.get(key) == "bot"


@meta.cache_by_version("people")
def get_people(db: sqlite3.Connection) -> People:
    rows = db.execute("SELECT key, name, owner, is_agent FROM people").fetchall()
    return People(
        names={key: name for key, name, _, _ in rows if name},
        owners={key: owner for key, _, owner, _ in rows if owner},
        agents=frozenset(key for key, _, _, is_agent in rows if is_agent),
    )


def apply_update(db: sqlite3.Connection, event: UserUpdated) -> None:
    """Store `event`. An older profile never replaces a newer one, and `is_agent` is never unset."""
    db.execute("INSERT OR IGNORE INTO people (key) VALUES (?)", (event.user,))
    if event.is_agent:
        db.execute("UPDATE people SET is_agent = 1 WHERE key = ?", (event.user,))
    if event.name is not None:
        db.execute(
            "UPDATE people SET name = ?1, owner = ?2, profile_at = ?3"
            " WHERE key = ?4 AND profile_at <= ?3",
            (event.name, event.owner, event.created_at, event.user),
        )
    meta.bump_version(db, "people")
