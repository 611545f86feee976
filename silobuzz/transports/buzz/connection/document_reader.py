"""Reads notes and repository events: live, and in a periodic sweep from each stream's cursor.

They need no inbox. A cursor moves only after its events are stored, and a repeat has no effect.
"""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable, Sequence

import attrs
import structlog
import trio

from actors import AddressGroup
from silobuzz.agent.messages import JournalChanged
from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.common.errors import describe_failure, is_poison
from silobuzz.common.health import HealthRegistry
from silobuzz.domain.documents import DocumentEvent, DocumentHeader, DocumentPublished
from silobuzz.domain.ids import UserId
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import documents
from silobuzz.journal.tables.channels import OVERLAP_SECONDS
from silobuzz.journal.tables.documents import Stream
from silobuzz.services.ingest.documents import (
    DocumentPreview,
    apply_document_events,
    select_applicable,
)
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.buzz import kinds, pagination
from silobuzz.transports.buzz.codec import build_proof
from silobuzz.transports.buzz.connection.pager import Pager
from silobuzz.transports.buzz.connection.retries import SENTINEL_FILTER
from silobuzz.transports.buzz.documents import decode_preview
from silobuzz.transports.buzz.event_text import extract_text, mask_event
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.relay_http import Filter
from silobuzz.transports.buzz.session import ReadFailed, Session

log = structlog.get_logger()

_KINDS = {
    Stream.NOTES: {kinds.NOTE},
    Stream.REPOSITORIES: {kinds.REPOSITORY},
    Stream.ITEMS: {kinds.ISSUE, kinds.PULL_REQUEST},
    Stream.COMMENTS: kinds.ITEM_COMMENTS,
    Stream.DELETIONS: {kinds.DELETION},
}
_FIRST_PAGE_SIZE = 20
_EVENTS_PER_COMMIT = 20
_LIVE_EVENTS_MAX = 256
_RETRY_SECONDS = 5


@attrs.define(kw_only=True)
class DocumentReader:
    _journal: Journal
    _memory_writer: MemoryWriter
    _health: HealthRegistry
    _priority_gate: PriorityGate
    _workers: AddressGroup[JournalChanged]
    _session: Session
    _pager: Pager
    _request_profiles: Callable[[Iterable[UserId]], None]
    _reads_notes: bool
    _live_events: list[Event] = attrs.field(init=False, factory=list)
    _has_work: trio.Event = attrs.field(init=False, factory=trio.Event)
    _sweep_at: float = attrs.field(init=False, default=0)

    def request_check(self) -> None:
        """Look for repositories whose channel has been joined or left."""
        self._has_work.set()

    async def run(self, sweep_seconds: float) -> None:
        await self._journal.write_redoable(documents.initialize_cursors, int(time.time()))
        live_kinds = sorted(kind for s in self._list_streams() for kind in _KINDS[s])
        while True:
            live_filter = {"kinds": live_kinds, "since": _get_since(int(time.time())), "limit": 1}
            with contextlib.suppress(ReadFailed):
                async with self._session.open_subscription(
                    [live_filter], self._receive_event, background=True
                ) as (_, closed):
                    self._sweep_at = 0
                    while not closed.is_set():
                        await self._process_work(sweep_seconds)
            await trio.sleep(_RETRY_SECONDS)

    def _list_streams(self) -> list[Stream]:
        return [stream for stream in Stream if self._reads_notes or stream is not Stream.NOTES]

    async def _receive_event(self, event: Event) -> None:
        if len(self._live_events) < _LIVE_EVENTS_MAX:
            self._live_events.append(event)
        else:
            self._sweep_at = 0
        self._has_work.set()

    async def _process_work(self, sweep_seconds: float) -> None:
        with trio.move_on_at(self._sweep_at):
            await self._has_work.wait()
        events, self._live_events, self._has_work = self._live_events, [], trio.Event()
        for stream in self._list_streams():
            await self._apply_events([event for event in events if event.kind in _KINDS[stream]])
        if await self._update_repositories() or trio.current_time() >= self._sweep_at:
            self._sweep_at = trio.current_time() + sweep_seconds
            try:
                await self._sweep_streams()
            except ReadFailed as failure:
                log.warning("Could not read notes and repositories; will retry", cause=str(failure))
                self._sweep_at = min(self._sweep_at, trio.current_time() + _RETRY_SECONDS)
            self.request_check()

    async def _update_repositories(self) -> bool:
        """Return whether a repository has gained a joined channel."""
        journal = self._journal
        current = (await journal.read(documents.get_repository_channels)).keys()
        previous = await journal.read(documents.get_followed_repositories)
        if current != previous:
            await journal.write_redoable(documents.update_followed_repositories)
        return bool(current - previous)

    async def _sweep_streams(self) -> None:
        """Read the first page of every stream in one request, and further pages as needed."""
        journal, started_at = self._journal, int(time.time())
        stored_cursors = await journal.read(documents.get_cursors)
        has_repositories = bool(await journal.read(documents.get_followed_repositories))
        cursors = {
            stream: stored_cursors[stream]
            for stream in self._list_streams()
            if has_repositories or stream not in (Stream.ITEMS, Stream.COMMENTS)
        }
        # The relay applies an `#a` condition after the limit, so streams are read by kind alone.
        filters: dict[Stream, Filter] = {
            stream: {"kinds": sorted(_KINDS[stream]), "since": _get_since(cursor)}
            for stream, cursor in cursors.items()
        }
        page_size = min(_FIRST_PAGE_SIZE, self._pager.page_size)
        first_pages = [{**query, "limit": page_size} for query in filters.values()]
        found = await self._session.query_events([*first_pages, SENTINEL_FILTER], background=True)
        if not any(event.kind in SENTINEL_FILTER["kinds"] for event in found):
            raise ReadFailed("the relay skipped a filter")
        for stream, query in filters.items():
            page = [event for event in found if event.kind in _KINDS[stream]]
            position = pagination.get_next_position(page, page_size, None, _KINDS[stream])
            await self._apply_events(page)
            while position:
                page, position = await self._pager.fetch_matching_page(query, position)
                await self._apply_events([event for event in page if event.kind in _KINDS[stream]])
        await journal.write_redoable(documents.advance_cursors, cursors, started_at)

    async def _apply_events(self, events: Sequence[Event]) -> None:
        previews = [(event, preview) for event in events if (preview := decode_preview(event))]
        if not previews:
            return
        applicable_ids = await self._journal.read(select_applicable, [p for _, p in previews])
        applicable = [(event, preview) for event, preview in previews if event.id in applicable_ids]
        for index, batch in enumerate(
            itertools.batched(applicable, _EVENTS_PER_COMMIT, strict=False)
        ):
            if index:
                await self._priority_gate.yield_to_foreground()
            decoded = await trio.to_thread.run_sync(_decode_authentic, batch)
            self._health.counts["events_forged"] += len(batch) - len(decoded)
            await self._store_events(decoded)
            self._request_profiles(
                e.header.author for e in decoded if isinstance(e, DocumentPublished)
            )
            self._workers.try_send(JournalChanged())

    async def _store_events(self, events: Sequence[DocumentEvent]) -> None:
        """Store `events`, without one that fails by its own fault and would end the connection."""
        try:
            await self._journal.write(
                apply_document_events, self._memory_writer, events, time.time()
            )
        except Exception as failure:
            if not is_poison(failure):
                raise
            if len(events) == 1:
                log.error("Cannot store a document", cause=describe_failure(failure))
                return
            for event in events:
                await self._store_events([event])


def _get_since(complete_through: int) -> int:
    return max(complete_through - OVERLAP_SECONDS, 0)


def _decode_authentic(batch: Sequence[tuple[Event, DocumentPreview]]) -> list[DocumentEvent]:
    return [_decode_event(event, preview) for event, preview in batch if event.is_authentic()]


def _decode_event(event: Event, preview: DocumentPreview) -> DocumentEvent:
    if not isinstance(preview, DocumentHeader):
        return preview
    masked = mask_event(event)
    text = extract_text(masked)
    return DocumentPublished(preview, text, build_proof(masked, preview.author, text))
