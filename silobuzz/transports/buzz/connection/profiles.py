"""Fetches the profiles of authors and members: their names, and which of them are bots."""

import itertools
import sqlite3
import time
from collections.abc import Iterable, Sequence

import trio

from actors import AddressGroup
from silobuzz.agent.messages import JournalChanged
from silobuzz.domain.ids import UserId
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import inbox
from silobuzz.services.ingest.directory import apply_directory_events
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.connection.retries import read_with_retries
from silobuzz.transports.buzz.directory import decode_profile
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.session import Session

_AUTHORS_PER_READ = 200


class Profiles:
    def __init__(
        self,
        journal: Journal,
        memory_writer: MemoryWriter,
        workers: AddressGroup[JournalChanged],
        session: Session,
        agent_id: UserId,
    ) -> None:
        self._journal = journal
        self._memory_writer = memory_writer
        self._workers = workers
        self._session = session
        self._requested_ids = {agent_id}
        self._pending_ids: set[UserId] = set()
        self._retry_ids: set[UserId] = set()
        self._received_events: list[Event] = []
        self._has_work = trio.Event()

    def request_profiles(self, user_ids: Iterable[UserId]) -> None:
        if new_ids := set(user_ids) - self._requested_ids:
            self._requested_ids |= new_ids
            self._pending_ids |= new_ids
            self._has_work.set()

    def receive_event(self, event: Event) -> None:
        self._received_events.append(event)
        self._has_work.set()

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work = trio.Event()
            await self._sync_profiles()

    async def fetch_profiles(self, user_ids: Iterable[UserId]) -> None:
        """Fetch `user_ids` now, and retry those whose read was empty, since it may have failed."""
        self.request_profiles(user_ids)
        self._pending_ids |= self._retry_ids
        self._retry_ids = set()
        await self._sync_profiles()

    async def _sync_profiles(self) -> None:
        events, self._received_events = self._received_events, []
        while authors := set(itertools.islice(self._pending_ids, _AUTHORS_PER_READ)):
            self._pending_ids -= authors
            query_filter = {"kinds": sorted(kinds.PEOPLE), "authors": sorted(authors)}
            if not (found := await read_with_retries(self._session, query_filter, background=True)):
                self._retry_ids |= authors
            events += found
        journal = self._journal
        unseen = (
            await journal.read(inbox.filter_unseen, [event.id for event in events])
            if events
            else ()
        )
        new_events = [
            e for e in events if e.id in unseen and e.kind in kinds.PEOPLE and e.is_authentic()
        ]
        has_owners = await journal.write(self._apply_profiles, new_events) if new_events else False
        if has_owners:
            self._workers.try_send(JournalChanged())

    def _apply_profiles(self, db: sqlite3.Connection, events: Sequence[Event]) -> bool:
        """Store `events`. Return whether any has an owner, whose amendments now apply."""
        updates = [decode_profile(event) for event in events]
        apply_directory_events(db, self._memory_writer, updates, time.time())
        inbox.mark_seen(db, (event.id for event in events))
        return any(update.owner for update in updates)
