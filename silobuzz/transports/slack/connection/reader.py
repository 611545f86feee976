"""Schedules the reads of each channel: its gap, its history, a periodic sweep and a full rescan."""

import functools
import time
from collections.abc import Awaitable, Callable, Collection, Set

import attrs
import structlog
import trio

from silobuzz.common.errors import Outage
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.tables import channels, slack_messages
from silobuzz.transports.slack.connection.conversations import Page
from silobuzz.transports.slack.connection.message_recorder import MICROSECONDS
from silobuzz.transports.slack.connection.scan import Scan, ScanDependencies
from silobuzz.transports.slack.web_api import SlackError
from silobuzz.transports.timing import READ_RETRY_MAX_SECONDS, READ_RETRY_MIN_SECONDS, PollIntervals

log = structlog.get_logger()

_RECENT_MESSAGES = 100
"""A sweep covers this many top-level messages, to find their edits, deletions and new replies."""
_RESTRICTED_PAGE_SIZE = 15
"""An app that is distributed outside the Marketplace gets one such page a minute."""
_RESTRICTED_RECENT_MESSAGES = 10
_SHORT_HISTORY_THREADS_MAX = 20
_CONCURRENT_FULL_SCANS_MAX = 2
_SWEEPS_PER_RATE_WINDOW = 10
_SWEEPS_PER_RESCAN = 864
_PROGRESS_INTERVAL_PAGES = 20
_UNREADABLE_ERRORS = ("not_in_channel", "channel_not_found", "is_archived", "access_denied")


@attrs.define
class _ChannelState:
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    background_scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    is_urgent: bool = False
    """A live event or a reply waits behind the gap."""
    sweep_requested: trio.Event = attrs.Factory(trio.Event)
    rescan_requested: trio.Event = attrs.Factory(trio.Event)


class Reader:
    def __init__(
        self,
        dependencies: ScanDependencies,
        nursery: trio.Nursery,
        intervals: PollIntervals,
        request_check: Callable[[Collection[ChannelId]], None],
        on_missed_message: Callable[[], None],
    ) -> None:
        """`on_missed_message` is called when a sweep finds what should have arrived live."""
        self._dependencies = dependencies
        self._recorder = dependencies.recorder
        self._nursery = nursery
        self._intervals = intervals
        self._request_check = request_check
        self._on_missed_message = on_missed_message
        self._states: dict[ChannelId, _ChannelState] = {}
        self._early_urgent: set[ChannelId] = set()
        self._full_scan_semaphore = trio.Semaphore(_CONCURRENT_FULL_SCANS_MAX)
        self._is_restricted = False

    def follow_channels(self, joined: Collection[ChannelId]) -> None:
        """Read the channels in `joined`, and stop reading all others."""
        # A channel that was just joined may begin with a request, as a DM does.
        is_new_join = bool(self._recorder.gaps.followed)
        added, removed = self._recorder.gaps.set_followed(joined)
        for channel in removed:
            self._states.pop(channel).scope.cancel()
        for channel in added:
            state = _ChannelState(is_urgent=is_new_join or channel in self._early_urgent)
            self._states[channel] = state
            self._nursery.start_soon(self._follow_channel, channel, state)
        self._early_urgent.clear()

    def resume_channels(self, checked: Set[ChannelId]) -> None:
        """Close the gaps that waited for the members of `checked`, which have now been read."""
        resumed = self._recorder.outdated_rosters & checked
        self._recorder.outdated_rosters.difference_update(resumed)
        self.prioritize_channels(resumed)
        for state in filter(None, map(self._states.get, resumed)):
            state.sweep_requested.set()

    def prioritize_channels(self, urgent: Collection[ChannelId]) -> None:
        """Close the gaps of `urgent` first, with the quota that background reads leave."""
        for channel in urgent:
            if not (state := self._states.get(channel)):
                self._early_urgent.add(channel)
            elif channel in self._recorder.gaps.lagging and not state.is_urgent:
                state.is_urgent = True
                state.background_scope.cancel()

    def request_sweep(self) -> None:
        for state in self._states.values():
            state.sweep_requested.set()

    def request_rescan(self) -> None:
        self.request_sweep()
        for state in self._states.values():
            state.rescan_requested.set()

    async def sweep_channels(self) -> None:
        """Look for events that were never delivered, with a small part of the quota."""
        intervals, sweep_count = self._intervals, 0
        next_sweep_at = trio.current_time() + intervals.sweep_seconds
        while True:
            await trio.sleep_until(next_sweep_at)
            next_sweep_at = trio.current_time() + intervals.sweep_seconds
            sweep_count += 1
            for state in list(self._states.values()):
                state.sweep_requested.set()
                if sweep_count % _SWEEPS_PER_RESCAN == 0:
                    state.rescan_requested.set()
                await trio.sleep(intervals.rate_window_seconds / _SWEEPS_PER_RATE_WINDOW)

    async def _follow_channel(self, channel: ChannelId, state: _ChannelState) -> None:
        structlog.contextvars.bind_contextvars(channel=channel)
        with state.scope:
            async with trio.open_nursery() as nursery:
                cursor = await self._dependencies.journal.read(channels.get_cursor, channel)
                await self._catch_up(channel, state, is_sweep=False)
                # A channel's first read is itself a full scan.
                is_new = cursor.history_until == cursor.joined_at
                nursery.start_soon(self._run_full_scans, channel, state, is_new)
                while True:
                    await state.sweep_requested.wait()
                    await self._catch_up(channel, state, is_sweep=True)

    async def _catch_up(self, channel: ChannelId, state: _ChannelState, *, is_sweep: bool) -> None:
        """Scan the recent messages of `channel`, and close its gap."""
        state.sweep_requested = trio.Event()
        started_at, is_complete = int(time.time()), None
        while is_complete is None:
            state.background_scope = trio.CancelScope()
            with state.background_scope:
                scan = functools.partial(self._scan_recent, channel, not state.is_urgent, is_sweep)
                is_complete = await self._retry_read(channel, scan)
        await self._recorder.close_gap(channel, started_at if is_complete else None)
        state.is_urgent = False

    async def _scan_recent(self, channel: ChannelId, background: bool, is_sweep: bool) -> None:
        dependencies, was_restricted = self._dependencies, self._is_restricted
        create_scan = functools.partial(Scan, dependencies, is_full=False, background=background)
        cursor = await dependencies.journal.read(channels.get_cursor, channel)
        if cursor.history_until == cursor.joined_at and not (is_sweep or was_restricted):
            # A question should see a short history, and should not wait for a long one.
            scan = create_scan(channel, is_full=True)
            if _is_short_history(page := await scan.fetch_page()):
                await scan.record_page(page)
                await self._recorder.record_history_progress(channel, None)
                return
        count = _RESTRICTED_RECENT_MESSAGES if was_restricted else _RECENT_MESSAGES
        recent = await dependencies.journal.read(slack_messages.list_recent_roots, channel, count)
        scan = create_scan(channel, min([cursor.gap_since * MICROSECONDS, *recent]))
        while True:
            page = await scan.fetch_page()
            await scan.record_page(page)
            if not page.next_cursor:
                break
            if len(page.messages) == _RESTRICTED_PAGE_SIZE and not was_restricted:
                self._is_restricted = True
                await self._scan_recent(channel, background, is_sweep)
                break
        if is_sweep and scan.missed_count:
            self._on_missed_message()

    async def _run_full_scans(self, channel: ChannelId, state: _ChannelState, is_new: bool) -> None:
        """Read the history of `channel`, then rescan it for what changed during the downtime."""
        await self._retry_read(channel, functools.partial(self._read_history, channel))
        if not is_new:
            state.rescan_requested.set()
        while True:
            await state.rescan_requested.wait()
            state.rescan_requested = trio.Event()
            await self._retry_read(channel, functools.partial(self._read_history, channel))
            scan = Scan(self._dependencies, channel, is_full=True)
            await self._retry_read(channel, functools.partial(self._finish_scan, scan))

    async def _finish_scan(self, scan: Scan) -> None:
        while (await self._read_page(scan)).next_cursor:
            pass

    async def _read_history(self, channel: ChannelId) -> None:
        cursor = await self._dependencies.journal.read(channels.get_cursor, channel)
        if cursor.history_until is None:
            return
        log.info("Reading history")
        is_new = cursor.history_until == cursor.joined_at
        latest = None if is_new else cursor.history_until * MICROSECONDS
        scan, page_count = Scan(self._dependencies, channel, None, latest, is_full=True), 0
        while (await self._read_page(scan)).next_cursor:
            page_count += 1
            if scan.resume_at:
                until = min(scan.resume_at // MICROSECONDS + 1, cursor.history_until)
                await self._recorder.record_history_progress(channel, until)
                if page_count % _PROGRESS_INTERVAL_PAGES == 0:
                    log.info("Reading history", back_to=time.strftime("%F", time.gmtime(until)))
        await self._recorder.record_history_progress(channel, None)
        log.info("Read history to its end")

    async def _read_page(self, scan: Scan) -> Page:
        async with self._full_scan_semaphore:
            page = await scan.fetch_page()
            await scan.record_page(page)
        return page

    async def _retry_read(self, channel: ChannelId, read: Callable[[], Awaitable[None]]) -> bool:
        """Call `read` until it succeeds. Return False if the agent cannot read `channel`."""
        retry_seconds = READ_RETRY_MIN_SECONDS
        while True:
            try:
                await read()
            except (Outage, SlackError) as failure:
                if isinstance(failure, SlackError) and failure.code in _UNREADABLE_ERRORS:
                    self._request_check([channel])
                    return False
                log.warning("Could not read a channel; trying again", cause=str(failure))
                await trio.sleep(retry_seconds)
                retry_seconds = min(2 * retry_seconds, READ_RETRY_MAX_SECONDS)
            else:
                return True


def _is_short_history(first_page: Page) -> bool:
    thread_count = sum(bool(message.get("reply_count")) for message in first_page.messages.values())
    return not first_page.next_cursor and thread_count <= _SHORT_HISTORY_THREADS_MAX
