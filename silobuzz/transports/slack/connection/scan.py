"""Compares a range of a channel's history, threads included, with what has been received.

Slack keeps no record of a deletion, so absence is its only sign. Retention policies and the free
plan also remove messages, always oldest first and never within a day. An absent message therefore
counts as deleted only if it is younger than that or an older one is still visible, and only if a
second read lacks it too. In a shared channel each workspace's messages have its own policy, so the
older one must be of the same workspace. Nothing here depends on the order of pages.
"""

import collections
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import attrs
import trio

from silobuzz.domain.ids import ChannelId
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import channels, slack_messages
from silobuzz.journal.tables.slack_messages import KnownMessage
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.connection.conversations import Conversations, Page
from silobuzz.transports.slack.connection.message_recorder import (
    MICROSECONDS,
    adopt_memories,
    get_team,
    has_unsettled_edit,
)
from silobuzz.transports.slack.connection.recorder import Recorder
from silobuzz.transports.slack.connection.users import Users
from silobuzz.transports.slack.fields import JsonObject, get_string
from silobuzz.transports.slack.markup import list_mentioned_users
from silobuzz.transports.slack.web_api import SlackError

_TS_MAX = 2**62
_RETENTION_SECONDS_MIN = 23 * 3600
"""The shortest policy is one day. The rest is a margin for the local clock."""
_HORIZON_PAGES_MAX = 3

type _Range = tuple[int, int]
"""The first and the last `ts`, in microseconds."""


@attrs.frozen
class ScanDependencies:
    journal: Journal
    conversations: Conversations
    users: Users
    recorder: Recorder
    settle_seconds: float
    """How long after its live event a message is certain to be in history."""


class Scan:
    def __init__(
        self,
        dependencies: ScanDependencies,
        channel: ChannelId,
        oldest: int | None = None,
        latest: int | None = None,
        *,
        is_full: bool,
        background: bool = True,
    ) -> None:
        """`oldest` and `latest` are inclusive microseconds.

        A full scan reads every thread, since nothing in a root shows that a reply was edited. Any
        other scan reads only the threads that have changed, and opens a gap for what it finds.
        """
        self._dependencies = dependencies
        self._conversations = dependencies.conversations
        self._channel = channel
        self._oldest, self._latest = oldest, latest
        self._is_full = is_full
        self._background = background
        self._cursor = ""
        self._is_descending = False
        self._covered: _Range | None = None
        self._retained_from = (int(time.time()) - _RETENTION_SECONDS_MIN) * MICROSECONDS
        self._horizons: dict[str | None, int] = {}
        """By team, the `ts` after which no message is hidden or has expired. None is any team."""
        self.missed_count = 0

    @property
    def resume_at(self) -> int | None:
        """The `ts` after which the scan is complete. None unless pages come newest first."""
        return self._covered[0] if self._covered and self._is_descending else None

    async def fetch_page(self) -> Page:
        while True:
            try:
                return await self._conversations.fetch_history_page(
                    self._channel,
                    self._oldest,
                    self._latest,
                    self._cursor,
                    background=self._background,
                )
            except SlackError as error:
                if not (self._cursor and error.code == "invalid_cursor"):
                    raise
            # The cursor has expired, as it may while a page's threads are read.
            self._cursor, self._latest = "", self.resume_at or self._latest

    async def record_page(self, page: Page) -> None:
        """Record the result of `fetch_page`, with the threads and deletions in its range."""
        journal, known = self._dependencies.journal, list[KnownMessage]()
        self._lower_horizon(page)
        covered = self._extend_range(page)
        for first, last in _subtract_range(covered, self._covered):
            if self._is_full:
                await journal.write_redoable(adopt_memories, self._channel, (first, last))
            known += await journal.read(slack_messages.list_messages, self._channel, first, last)
        replies = collections.defaultdict[int, list[KnownMessage]](list)
        for message in known:
            if message.ts != message.root_ts:
                replies[message.root_ts].append(message)
        # Threads first: a request must not be released before the answer in its thread is known.
        for ts, root in page.messages.items():
            if self._needs_thread(root, replies.get(ts, ())):
                await self._read_thread(ts, replies.get(ts, ()))
        await self._record_messages(page)
        absent = [
            message
            for message in known
            if message.received_at < page.fetched_at
            and (message.root_ts not in page.messages or message.ts == message.root_ts)
            and not _is_present(page, message.ts)
        ]
        await self._record_absent_roots(absent, replies)
        self._cursor, self._covered = page.next_cursor, covered
        # With `oldest`, Slack may start at the oldest page, whatever the order within one.
        if len(timestamps := list(page.messages)) > 1 and not self._oldest:
            self._is_descending = timestamps[0] > timestamps[-1]

    def _extend_range(self, page: Page) -> _Range | None:
        """Return the range that `page` and the earlier pages cover."""
        bounds = [*page.messages, *(self._covered or ())]
        if not page.next_cursor:
            # What precedes the oldest visible message may be hidden, and is not compared.
            latest = self._latest or _TS_MAX
            bounds += self._oldest or min(self._retained_from, latest), latest
        return (min(bounds), max(bounds)) if bounds else None

    def _needs_thread(self, root: JsonObject, known_replies: Sequence[KnownMessage]) -> bool:
        reply_count = root.get("reply_count") or 0
        if not (reply_count or known_replies):
            return False
        if self._is_full or reply_count != len(known_replies):
            return True
        latest_reply = ids.format_ts(max(reply.ts for reply in known_replies))
        return root.get("latest_reply") != latest_reply or any(
            map(has_unsettled_edit, known_replies)
        )

    async def _read_thread(self, root_ts: int, known_replies: Sequence[KnownMessage]) -> None:
        thread = await self._fetch_thread(root_ts)
        await self._record_messages(thread)
        absent = [reply for reply in known_replies if reply.ts not in thread.messages]
        # Slack may not find the thread of a hidden root, whatever the age of its replies.
        if absent := await self._filter_deletable(
            absent, lambda reply: reply.ts if thread.messages else root_ts
        ):
            await self._wait_until_settled(absent)
            confirmed = await self._fetch_thread(root_ts)
            if bool(confirmed.messages) == bool(thread.messages):
                await self._record_deletions(m.ts for m in absent if m.ts not in confirmed.messages)

    async def _record_absent_roots(
        self, absent: Sequence[KnownMessage], replies: Mapping[int, Sequence[KnownMessage]]
    ) -> None:
        """`absent` holds top-level messages, and the replies whose root history does not list."""
        if not (absent := await self._filter_deletable(absent, lambda message: message.root_ts)):
            return
        await self._wait_until_settled(absent)
        roots = {message.root_ts for message in absent}
        confirmed = await self._conversations.fetch_history(
            self._channel, min(roots), max(roots), background=self._background
        )
        for root_ts in sorted((roots & replies.keys()) - confirmed.messages.keys()):
            await self._read_thread(root_ts, replies[root_ts])
        await self._record_deletions(
            m.ts for m in absent if m.ts == m.root_ts and not _is_present(confirmed, m.ts)
        )

    async def _filter_deletable(
        self, absent: Sequence[KnownMessage], get_ts: Callable[[KnownMessage], int]
    ) -> list[KnownMessage]:
        """Return those of `absent` that are too recent to be hidden or to have expired."""
        if not absent:
            return []
        known_channels = await self._dependencies.journal.read(channels.get_channels)
        is_shared = known_channels[self._channel].is_external

        def is_deletable(message: KnownMessage) -> bool:
            return get_ts(message) > self._get_horizon(message.team if is_shared else None)

        oldest, cursor = min(map(get_ts, absent)), ""
        for _ in range(_HORIZON_PAGES_MAX):
            if all(map(is_deletable, absent)):
                break
            page = await self._conversations.fetch_history_page(
                self._channel, None, oldest, cursor, background=self._background
            )
            self._lower_horizon(page)
            if not (cursor := page.next_cursor):
                break
        return list(filter(is_deletable, absent))

    def _get_horizon(self, team: str | None) -> int:
        return self._horizons.get(team, self._retained_from)

    def _lower_horizon(self, page: Page) -> None:
        for ts, message in page.messages.items():
            # A policy may spare a pinned message, or a root for as long as it has replies.
            if _is_present(page, ts) and not message.get("pinned_to"):
                latest_reply = message.get("latest_reply")
                last_ts = ids.get_microseconds(latest_reply) if ids.is_ts(latest_reply) else ts
                for team in (None, get_team(message) or None):
                    self._horizons[team] = min(self._get_horizon(team), last_ts)

    async def _wait_until_settled(self, absent: Iterable[KnownMessage]) -> None:
        settle_seconds = self._dependencies.settle_seconds
        age_seconds = time.time() - max(message.received_at for message in absent)
        await trio.sleep(min(max(settle_seconds - age_seconds, 0), settle_seconds))

    async def _fetch_thread(self, root_ts: int) -> Page:
        return await self._conversations.fetch_thread(
            self._channel, root_ts, background=self._background
        )

    async def _record_messages(self, page: Page, deleted: Collection[int] = ()) -> None:
        if not (page.messages or deleted):
            return
        users = self._dependencies.users
        unknown = users.filter_unknown(list_named_users(page.messages.values()))
        await users.look_up_users(unknown, background=self._background)
        self.missed_count += await self._dependencies.recorder.record_page(
            self._channel, page, deleted, opens_gap=not self._is_full
        )

    async def _record_deletions(self, deleted: Iterable[int]) -> None:
        await self._record_messages(Page({}, time.time()), list(deleted))


def list_named_users(messages: Iterable[JsonObject]) -> list[str]:
    """Return the Slack ids of the authors of `messages`, and of the users whom they mention."""
    return [
        user
        for message in messages
        for user in (
            get_string(message, "user"),
            *list_mentioned_users(get_string(message, "text")),
        )
    ]


def _subtract_range(outer: _Range | None, inner: _Range | None) -> list[_Range]:
    if not (outer and inner):
        return [outer] if outer else []
    remainders = (outer[0], inner[0] - 1), (inner[1] + 1, outer[1])
    return [(first, last) for first, last in remainders if first <= last]


def _is_present(page: Page, ts: int) -> bool:
    return ts in page.messages and page.messages[ts].get("subtype") != "tombstone"
