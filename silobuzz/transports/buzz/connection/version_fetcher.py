"""Reads an earlier version of a message from the relay when a later edit is deleted."""

import sqlite3
import time

import structlog
import trio

from actors import AddressGroup
from silobuzz.agent.messages import JournalChanged
from silobuzz.domain.memory import get_memory_id
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import version_fetches
from silobuzz.journal.queues.version_fetches import VersionFetch
from silobuzz.journal.tables import amendments, proofs, rows
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.codec import build_proof
from silobuzz.transports.buzz.event_text import extract_text, mask_event
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.relay_http import Filter
from silobuzz.transports.buzz.session import ReadFailed, Session

log = structlog.get_logger()

_POLL_SECONDS = 0.25


class VersionFetcher:
    def __init__(
        self,
        journal: Journal,
        memory_writer: MemoryWriter,
        workers: AddressGroup[JournalChanged],
        session: Session,
    ) -> None:
        self._journal = journal
        self._memory_writer = memory_writer
        self._workers = workers
        self._session = session

    async def run(self) -> None:
        journal = self._journal
        while True:
            while fetch := await journal.read_inline(version_fetches.get_next_fetch, time.time()):
                if event := await self._fetch_event(fetch):
                    await journal.write(self._restore_version, fetch, mask_event(event))
                else:
                    log.warning(
                        "The relay did not return an earlier version of a message; will retry",
                        event_id=fetch.target_event,
                    )
                    await journal.write(version_fetches.postpone_fetch, fetch, time.time())
                self._workers.try_send(JournalChanged())
            await trio.sleep(_POLL_SECONDS)

    async def _fetch_event(self, fetch: VersionFetch) -> Event | None:
        try:
            events = await self._session.query_events([_build_filter(fetch)])
        except ReadFailed:
            return None
        matching = (event for event in events if get_memory_id(event.id) == fetch.version)
        return next((event for event in matching if event.is_authentic()), None)

    def _restore_version(self, db: sqlite3.Connection, fetch: VersionFetch, event: Event) -> None:
        text = extract_text(event)
        is_restored = amendments.restore_version(db, fetch.target, fetch.version, text)
        if is_restored and fetch.version == fetch.target:
            for memory in rows.load_memories(db, [fetch.target]):
                proofs.save_proof(db, memory.id, build_proof(event, memory.author, memory.text))
        self._memory_writer.reconcile_messages(db, [fetch.target], time.time())


def _build_filter(fetch: VersionFetch) -> Filter:
    """The journal has only a prefix of an edit's id, so an edit is selected by its timestamp."""
    if fetch.version == fetch.target:
        message_kinds = sorted(kinds.CHAT | {kinds.CANVAS})
        return {"kinds": message_kinds, "#h": [fetch.channel], "ids": [fetch.target_event]}
    return {
        "kinds": [kinds.EDIT],
        "#h": [fetch.channel],
        "#e": [fetch.target_event],
        "since": fetch.created_at,
        "until": fetch.created_at,
    }
