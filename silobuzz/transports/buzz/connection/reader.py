"""Reads each channel: live, the gap since it was last read, its history, and a periodic sweep."""

import collections
import contextlib
import functools
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence

import attrs
import structlog
import trio

from silobuzz.common.errors import Outage
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import inbox
from silobuzz.journal.tables import channels
from silobuzz.journal.tables.channels import Cursor
from silobuzz.transports.buzz import kinds, pagination
from silobuzz.transports.buzz.connection.intake import Intake
from silobuzz.transports.buzz.connection.pager import Pager
from silobuzz.transports.buzz.connection.recorder import PageProgress, Recorder
from silobuzz.transports.buzz.connection.retries import read_confirming_empty
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.pagination import Position
from silobuzz.transports.buzz.session import ReadFailed, Session
from silobuzz.transports.timing import READ_RETRY_MAX_SECONDS, READ_RETRY_MIN_SECONDS

log = structlog.get_logger()

# A relay drops frames beyond 1,000 in its queue, so all the pages in flight stay under that.
_FIRST_PAGE_SIZE = 100
_CONCURRENT_FIRST_PAGES_MAX = 3
_CONCURRENT_HISTORY_PAGES_MAX = 2
_SWEEP_PAGE_SIZE = 40
_SWEEP_CHANNELS_PER_READ = 10

_PROGRESS_INTERVAL_PAGES = 20


@attrs.define
class _ChannelState:
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    may_have_gap: trio.Event = attrs.Factory(trio.Event)
    has_history: trio.Event = attrs.Factory(trio.Event)


class Reader:
    def __init__(
        self,
        journal: Journal,
        session: Session,
        intake: Intake,
        recorder: Recorder,
        pager: Pager,
        nursery: trio.Nursery,
        request_membership_check: Callable[[], None],
    ) -> None:
        self._journal = journal
        self._session = session
        self._intake = intake
        self._recorder = recorder
        self._pager = pager
        self._nursery = nursery
        self._request_membership_check = request_membership_check
        self._first_page_size = min(_FIRST_PAGE_SIZE, pager.page_size)
        self._first_page_semaphore = trio.Semaphore(_CONCURRENT_FIRST_PAGES_MAX)
        self._history_semaphore = trio.Semaphore(_CONCURRENT_HISTORY_PAGES_MAX)
        self._channel_states: dict[ChannelId, _ChannelState] = {}

    def follow_channels(self, joined: Collection[ChannelId]) -> None:
        """Subscribe to the channels in `joined`, and unsubscribe from all others."""
        added, removed = self._recorder.gaps.set_followed(joined)
        for channel in removed:
            self._channel_states.pop(channel).scope.cancel()
        for channel in added:
            self._channel_states[channel] = state = _ChannelState()
            self._nursery.start_soon(self._follow_channel, channel, state)

    async def sweep_channels(self, interval_seconds: float) -> None:
        """Detect events that live delivery dropped, batching channels to conserve the quota."""
        next_sweep_at = trio.current_time() + interval_seconds
        while True:
            await trio.sleep_until(next_sweep_at)
            next_sweep_at = trio.current_time() + interval_seconds
            followed = [c for c in self._channel_states if c not in self._recorder.gaps.lagging]
            for start in range(0, len(followed), _SWEEP_CHANNELS_PER_READ):
                with contextlib.suppress(ReadFailed):
                    await self._probe_channels(followed[start : start + _SWEEP_CHANNELS_PER_READ])

    async def _probe_channels(self, channel_ids: Sequence[ChannelId]) -> None:
        started_at, limit = int(time.time()), min(_SWEEP_PAGE_SIZE, self._pager.page_size)
        cursors = await self._journal.read_inline(
            lambda db: {c: channels.get_cursor(db, c) for c in channel_ids}
        )
        filters = [
            pagination.build_channel_filter(channel, cursor.since, limit)
            for channel, cursor in cursors.items()
        ]
        page = await self._session.query_events(filters, background=True)
        # A deletion may carry no channel tag, and then could belong to any of them.
        counts = collections.Counter(event.get_tag_value("h") for event in page)
        unseen = await self._journal.read_inline(inbox.filter_unseen, [event.id for event in page])
        channels_with_unseen = {event.get_tag_value("h") for event in page if event.id in unseen}
        complete_channels = []
        for channel, cursor in cursors.items():
            count = counts[channel] + counts[None]
            if (
                channels_with_unseen & {channel, None}
                or count >= limit
                or (count and cursor.history_until)
            ):
                if state := self._channel_states.get(channel):
                    state.may_have_gap.set()
            elif counts[channel]:
                complete_channels.append(channel)
        if complete_channels:
            await self._journal.write(_mark_complete, complete_channels, started_at)

    async def _follow_channel(self, channel: ChannelId, state: _ChannelState) -> None:
        structlog.contextvars.bind_contextvars(channel=channel)
        retry_seconds = READ_RETRY_MIN_SECONDS
        with state.scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._read_history, channel, state)
                while True:
                    try:
                        await self._run_subscription(channel, state)
                        retry_seconds = READ_RETRY_MIN_SECONDS
                    except ReadFailed as failure:
                        log.warning("Could not read a channel; trying again", cause=str(failure))
                        retry_seconds = min(2 * retry_seconds, READ_RETRY_MAX_SECONDS)
                    self._recorder.gaps.lagging.add(channel)
                    self._request_membership_check()
                    await trio.sleep(retry_seconds)

    async def _run_subscription(self, channel: ChannelId, state: _ChannelState) -> None:
        """Subscribe to `channel` and close its gap. Return when the relay ends the subscription."""
        async with contextlib.AsyncExitStack() as stack:
            async with self._first_page_semaphore:
                started_at, cursor = int(time.time()), await self._intake.open_gap(channel)
                # One channel a subscription: some relays deliver nothing live for several.
                filters = [
                    pagination.build_channel_filter(channel, cursor.since, self._first_page_size),
                    {"kinds": sorted(kinds.CHANNEL_DESCRIPTION), "#h": [channel], "limit": 1},
                ]
                on_event = functools.partial(self._intake.receive_event, channel)
                page, closed = await stack.enter_async_context(
                    self._session.open_subscription(filters, on_event, background=True)
                )
                if not page:  # Not even the channel's metadata, so the read may have failed.
                    with contextlib.suppress(Outage):
                        page = await read_confirming_empty(
                            self._session, filters[0], background=True
                        )
                        # This page overlaps the live events so far, so they join the gap.
                        await self._intake.open_gap(channel)
            await self._close_gap(channel, state, cursor, started_at, page)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._close_later_gaps, channel, state)
                await closed.wait()
                nursery.cancel_scope.cancel()

    async def _close_later_gaps(self, channel: ChannelId, state: _ChannelState) -> None:
        while True:
            await state.may_have_gap.wait()
            state.may_have_gap = trio.Event()
            with contextlib.suppress(ReadFailed):  # The next sweep will try again.
                async with self._first_page_semaphore:
                    started_at = int(time.time())
                    cursor = await self._journal.read(channels.get_cursor, channel)
                    query_filter = pagination.build_channel_filter(
                        channel, cursor.since, self._first_page_size
                    )
                    page = await self._session.query_events([query_filter], background=True)
                await self._close_gap(channel, state, cursor, started_at, page)

    async def _close_gap(
        self,
        channel: ChannelId,
        state: _ChannelState,
        cursor: Cursor,
        started_at: int,
        page: list[Event],
    ) -> None:
        """Page backward from `page` until reaching the range that `cursor` marks as complete."""
        # An empty first page may be a failed read, so it moves no cursor.
        has_traffic = any(event.kind in kinds.CHANNEL_TRAFFIC for event in page)
        position = pagination.get_next_position(page, self._first_page_size, None)
        while position and position.until >= cursor.gap_since:
            await self._record_page(channel, page, PageProgress())
            page, position = await self._pager.fetch_page(channel, cursor.since, position)
        progress = PageProgress(
            end_of_gap=True,
            complete_through=started_at if has_traffic else None,
            end_of_history=has_traffic and not position,
        )
        await self._record_page(channel, page, progress)
        if position and cursor.history_until:
            state.has_history.set()

    async def _read_history(self, channel: ChannelId, state: _ChannelState) -> None:
        await state.has_history.wait()
        cursor = await self._journal.read(channels.get_cursor, channel)
        position = Position(cursor.history_until) if cursor.history_until else None
        log.info("Reading history")
        event_count = page_count = 0
        while position:
            try:
                count, position = await self._read_history_page(channel, position)
            except ReadFailed as failure:
                log.warning("Could not read history; trying again", cause=str(failure))
                await trio.sleep(1)
                continue
            event_count, page_count = event_count + count, page_count + 1
            if position and page_count % _PROGRESS_INTERVAL_PAGES == 0:
                log.info(
                    "Reading history",
                    events=event_count,
                    back_to=time.strftime("%F", time.gmtime(position.until)),
                )
        log.info("Read history to its end", events=event_count)

    async def _read_history_page(
        self, channel: ChannelId, position: Position
    ) -> tuple[int, Position | None]:
        """Record one history page, and return its event count and the next position."""
        async with self._history_semaphore:
            page, next_position = await self._pager.fetch_page(channel, 0, position)
            progress = PageProgress(
                is_history=True,
                history_until=next_position.until if next_position else None,
                end_of_history=not next_position,
            )
            await self._intake.record_page(channel, page, progress)
        return len(page), next_position

    async def _record_page(
        self, channel: ChannelId, page: list[Event], progress: PageProgress
    ) -> None:
        await self._intake.record_page(channel, page, progress)
        page.clear()  # Free the memory: each channel's task keeps a reference indefinitely.


def _mark_complete(
    db: sqlite3.Connection, complete_channels: Sequence[ChannelId], through: int
) -> None:
    for channel in complete_channels:
        channels.mark_complete(db, channel, through)
