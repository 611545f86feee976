"""The headers of documents, the repositories that they belong to, and how far each was read."""

import enum
import sqlite3
from collections.abc import Iterable, Mapping

import attrs

from silobuzz.domain.documents import (
    DocumentHeader,
    DocumentType,
    ItemState,
    RepositoryAnnounced,
    get_document_type,
)
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import Memory
from silobuzz.journal.tables import channels, people
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column


class Stream(enum.StrEnum):
    """In the order in which they are applied: each may refer to those before it."""

    NOTES = enum.auto()
    REPOSITORIES = enum.auto()
    ITEMS = enum.auto()
    COMMENTS = enum.auto()
    DELETIONS = enum.auto()


@attrs.frozen
class DocumentRow:
    header: DocumentHeader
    channel: ChannelId


def add_document(db: sqlite3.Connection, header: DocumentHeader, channel: ChannelId) -> None:
    query = "INSERT OR IGNORE INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
    db.execute(query, (*attrs.astuple(header), channel))


def get_document(db: sqlite3.Connection, id_: str | None) -> DocumentRow | None:
    return next(iter(_select_documents(db, "id = ?", id_)), None)


def list_versions(db: sqlite3.Connection, address: str) -> list[DocumentRow]:
    """Return the versions of a note, newest first. Of one second, the lowest id is the newest."""
    condition = "address = ? AND type = ? ORDER BY created_at DESC, id"
    return _select_documents(db, condition, address, DocumentType.NOTE)


def list_state_changes(db: sqlite3.Connection, root: MessageId) -> list[DocumentHeader]:
    """Return the comments that give `root` a state, newest first."""
    condition = "root = ? AND state IS NOT NULL ORDER BY created_at DESC, id"
    return [row.header for row in _select_documents(db, condition, root)]


def clear_state(db: sqlite3.Connection, id_: MessageId) -> None:
    db.execute("UPDATE documents SET state = NULL WHERE id = ?", (id_,))


def get_items(
    db: sqlite3.Connection, memories: Iterable[Memory]
) -> dict[MessageId, DocumentHeader]:
    """Return, by id, the issues and pull requests that `memories` are or comment on."""
    if not (ids := [m.thread or m.event for m in memories if get_document_type(m)]):
        return {}
    found = _select_documents(
        db, f"id {IN_LIST} AND type != ?", encode_list(ids), DocumentType.NOTE
    )
    return {row.header.id: row.header for row in found}


def delete_items(db: sqlite3.Connection, repository: str) -> list[MessageId]:
    """Delete the rows of `repository`'s items and their comments, and return their ids."""
    items = "SELECT id FROM documents WHERE address = ?1"
    query = f"DELETE FROM documents WHERE address = ?1 OR root IN ({items}) RETURNING id"
    return select_column(db, query, repository)


def find_repository(db: sqlite3.Connection, address_or_id: str) -> RepositoryAnnounced | None:
    query = "SELECT id, address, owner, created_at, channel FROM repositories"
    row = db.execute(f"{query} WHERE ? IN (address, id)", (address_or_id,)).fetchone()
    return RepositoryAnnounced(*row) if row else None


def save_repository(db: sqlite3.Connection, repository: RepositoryAnnounced) -> None:
    db.execute(
        "INSERT INTO repositories VALUES (?1, ?2, ?3, ?4, ?5, 0) ON CONFLICT DO UPDATE"
        " SET id = ?1, created_at = ?4, channel = ?5, is_followed = is_followed AND channel IS ?5",
        attrs.astuple(repository),
    )


def get_repository_channels(db: sqlite3.Connection) -> dict[str, ChannelId]:
    """Map each repository of a joined channel to that channel.

    Anyone can name any channel in an announcement, so a private one must have the owner as member.
    """
    joined, owners = channels.get_joined_channels(db), people.get_people(db).owners
    return {
        address: id_
        for address, owner, id_ in db.execute("SELECT address, owner, channel FROM repositories")
        if (channel := joined.get(id_))
        and (channel.is_open or owner in channel.roles or owners.get(owner) in channel.roles)
    }


def get_followed_repositories(db: sqlite3.Connection) -> set[str]:
    return set(select_column(db, "SELECT address FROM repositories WHERE is_followed"))


def update_followed_repositories(db: sqlite3.Connection) -> None:
    """Follow `get_repository_channels`. For a new one, items are read again from the beginning."""
    addresses = get_repository_channels(db).keys()
    if addresses - get_followed_repositories(db):
        rewind_cursors(db, (Stream.ITEMS, Stream.COMMENTS), 0)
    db.execute(
        f"UPDATE repositories SET is_followed = address {IN_LIST}", (encode_list(addresses),)
    )


def get_cursors(db: sqlite3.Connection) -> dict[Stream, int]:
    return {Stream(name): time for name, time in db.execute("SELECT * FROM document_cursors")}


def initialize_cursors(db: sqlite3.Connection, now: int) -> None:
    """A relay returns no deleted event, so the deletions before `now` are not needed."""
    cursors = [(stream, now if stream is Stream.DELETIONS else 0) for stream in Stream]
    db.executemany("INSERT OR IGNORE INTO document_cursors VALUES (?, ?)", cursors)


def advance_cursors(db: sqlite3.Connection, read: Mapping[Stream, int], through: int) -> None:
    """Move each cursor of `read` to `through`, unless it was rewound since it was read."""
    db.executemany(
        "UPDATE document_cursors SET complete_through = ?"
        " WHERE stream = ? AND complete_through = ?",
        [(through, stream, previous) for stream, previous in read.items()],
    )


def rewind_cursors(db: sqlite3.Connection, streams: Iterable[Stream], time: int) -> None:
    db.executemany(
        "INSERT INTO document_cursors VALUES (?1, iif(?1 = ?3, ?2, 0))"
        " ON CONFLICT DO UPDATE SET complete_through = min(complete_through, ?2)",
        [(stream, time, Stream.DELETIONS) for stream in streams],
    )


def _select_documents(
    db: sqlite3.Connection, condition: str, *parameters: object
) -> list[DocumentRow]:
    rows = db.execute(f"SELECT * FROM documents WHERE {condition}", parameters)
    return [
        DocumentRow(
            DocumentHeader(
                id_, DocumentType(type_), author, at, address, root, state and ItemState(state)
            ),
            channel,
        )
        for id_, type_, author, at, address, root, state, channel in rows
    ]
