"""Tracks the agent's channels, their visibility and their members."""

import itertools
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Set

import attrs
import structlog
import trio

from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.messages import JournalChanged
from silobuzz.common.errors import Outage
from silobuzz.domain.channels import Channel
from silobuzz.domain.events import ChannelUpdated
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.queues import replies
from silobuzz.journal.tables import channels, meta
from silobuzz.transports import discovery
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.connection.conversations import Conversations
from silobuzz.transports.slack.connection.directory_events import DirectoryEvents
from silobuzz.transports.slack.connection.users import Users
from silobuzz.transports.slack.directory import parse_conversation
from silobuzz.transports.slack.fields import JsonObject, get_string
from silobuzz.transports.slack.web_api import SlackError
from silobuzz.transports.timing import CLOCK_SKEW_SECONDS

log = structlog.get_logger()

_ROSTERS_PER_DISCOVERY = 20
_CHECK_INTERVAL_SECONDS_MIN = 0.05


@attrs.frozen
class _Snapshot:
    conversation: JsonObject
    members: Collection[str] | None
    """None if they were not read."""


class Membership:
    def __init__(
        self,
        dependencies: ConnectionDependencies,
        conversations: Conversations,
        users: Users,
        directory_events: DirectoryEvents,
        workspace_url: str,
        agent_handle: str,
    ) -> None:
        self._dependencies = dependencies
        self._conversations = conversations
        self._users = users
        self._directory_events = directory_events
        self._workspace_url = workspace_url
        self._agent_handle = agent_handle
        self.on_checked: Callable[[Set[ChannelId]], None] = lambda _: None
        """Called with the channels of `request_check` once they have been read."""
        self._stale: set[ChannelId] = set()
        self._joined_at: dict[ChannelId, int] = {}
        self._confirmed: dict[ChannelId, None] = {}
        """The channels whose members this connection has read, least recently read first."""
        self._unlisted: set[ChannelId] = set()
        self._next_discovery_at = trio.current_time()
        self._check_requested = trio.Event()

    def request_check(
        self, stale: Collection[ChannelId], joined_at: Mapping[ChannelId, int] | None = None
    ) -> None:
        self._stale.update(stale)
        self._joined_at.update(joined_at or {})
        if stale:
            self._check_requested.set()

    def request_discovery(self) -> None:
        self._next_discovery_at = trio.current_time()
        self._check_requested.set()

    async def run(
        self,
        interval_seconds: float,
        follow_channels: Callable[[Collection[ChannelId]], None],
        *,
        task_status: trio.TaskStatus[None],
    ) -> None:
        """Start once every channel has been read. Until then, a failed read raises `Outage`."""
        follow_channels(await self._confirm_channels(interval_seconds))
        task_status.started()
        while True:
            await trio.sleep(_CHECK_INTERVAL_SECONDS_MIN)
            with trio.move_on_at(self._next_discovery_at):
                await self._check_requested.wait()
            try:
                follow_channels(await self._confirm_channels(interval_seconds))
            except Outage as outage:  # Live events still arrive, and the lease expires.
                self._dependencies.health.report_status("channels", str(outage), ok=False)
                await trio.sleep(interval_seconds / 10)
                self.request_discovery()

    async def _confirm_channels(self, interval_seconds: float) -> Collection[ChannelId]:
        """Return the joined channels, once none has changed while it was being read."""
        while True:
            stale, self._stale, self._check_requested = self._stale, set(), trio.Event()
            try:
                joined = await self._check_channels(set(stale), interval_seconds)
            except Outage:
                self._stale |= stale
                raise
            self.on_checked(stale - self._stale)
            if unconfirmed := joined - self._confirmed.keys():
                self._stale |= unconfirmed
                continue
            self._dependencies.lease.renew()
            await self._report_status(len(joined))
            return joined

    async def _check_channels(
        self, stale: set[ChannelId], interval_seconds: float
    ) -> set[ChannelId]:
        """Read `stale`, list all channels if that is due, and return those that are joined."""
        dependencies, started_at = self._dependencies, int(time.time())
        previous = await dependencies.journal.read(channels.get_joined_channels)
        listed: dict[ChannelId, JsonObject] = {}
        rotated: list[ChannelId] = []
        if is_discovery := self._next_discovery_at <= trio.current_time():
            self._next_discovery_at = trio.current_time() + interval_seconds
            listed = await self._list_channels()
            rotated = list(itertools.islice(self._confirmed, _ROSTERS_PER_DISCOVERY))
            # An archived channel stays joined without being listed, and is checked in its turn.
            unlisted = previous.keys() - listed.keys()
            stale |= (listed.keys() - previous.keys()) | (
                unlisted - self._unlisted.difference(rotated)
            )
        snapshots: dict[ChannelId, _Snapshot | None] = {}
        for channel in sorted(stale | listed.keys()):
            is_urgent = channel in stale or channel not in self._confirmed
            conversation = listed.get(channel) or await self._fetch_if_joined(channel, previous)
            if conversation and (is_urgent or channel in rotated):
                snapshots[channel] = await self._read_members(channel, conversation, is_urgent)
            else:
                snapshots[channel] = _Snapshot(conversation, None) if conversation else None
        joined = await dependencies.journal.write(
            self._record_snapshots, snapshots, started_at if is_discovery else None
        )
        for channel, snapshot in snapshots.items():
            if snapshot and snapshot.members is not None:
                self._confirmed.pop(channel, None)
                self._confirmed[channel] = None
        outdated = self._stale & snapshots.keys()
        self._confirmed = {c: None for c in self._confirmed if c in joined and c not in outdated}
        if is_discovery:
            self._unlisted = joined.keys() - listed.keys()
        discovery.log_membership_changes(previous.keys(), joined.keys())
        dependencies.own_address.try_send(JournalChanged())
        return set(joined)

    async def _list_channels(self) -> dict[ChannelId, JsonObject]:
        try:
            return await self._conversations.list_joined()
        except SlackError as error:
            raise Outage(str(error)) from error

    async def _fetch_if_joined(
        self, channel: ChannelId, previous: Collection[ChannelId]
    ) -> JsonObject | None:
        if not (conversation := await self._conversations.fetch_info(channel)):
            return None
        # Archiving a channel removes its apps, and its memory stays readable.
        is_archived = conversation.get("is_archived") and channel in previous
        is_dm = conversation.get("is_im") or conversation.get("is_mpim")
        return conversation if conversation.get("is_member", is_dm) or is_archived else None

    async def _read_members(
        self, channel: ChannelId, conversation: JsonObject, is_urgent: bool
    ) -> _Snapshot | None:
        """Return None if Slack refuses: without its members, a channel's audience is unknown."""
        try:
            if conversation.get("is_im") and (partner := get_string(conversation, "user")):
                members = [partner]
            else:
                members = await self._conversations.fetch_members(channel, background=not is_urgent)
        except SlackError as error:
            log.warning("Could not read a channel's members", channel=channel, cause=str(error))
            return None
        if parse_conversation(conversation).is_dm and not self._users.has_other_user(members):
            return None  # A DM of the agent alone would read every private channel.
        self._users.request_lookups(self._users.filter_unknown(members))
        return _Snapshot(conversation, members)

    def _record_snapshots(
        self,
        db: sqlite3.Connection,
        snapshots: Mapping[ChannelId, _Snapshot | None],
        listed_at: int | None,
    ) -> Mapping[ChannelId, Channel]:
        previous = channels.get_joined_channels(db)
        for channel, snapshot in snapshots.items():
            if snapshot:
                self._directory_events.record_id_change(
                    db, channel, snapshot.conversation.get("id")
                )
        for channel, snapshot in snapshots.items():
            if self._conversations.parse_channel_id(channel) not in (channel, None):
                continue  # It is the new id of a channel that was known.
            if not snapshot:
                if channel in previous:
                    channels.leave_channel(db, channel)
            elif channel in previous:
                self._record_snapshot(db, previous[channel], snapshot)
            elif snapshot.members is not None:
                channels.join_channel(db, channel, self._get_join_time(db, channel, snapshot))
                self._record_snapshot(db, channels.get_channels(db)[channel], snapshot)
        replies.resume_retractions(db, self._list_writable(snapshots))
        if listed_at:
            discovery.set_last_discovery(db, listed_at)
        return channels.get_joined_channels(db)

    def _record_snapshot(
        self, db: sqlite3.Connection, channel: Channel, snapshot: _Snapshot
    ) -> None:
        metadata = parse_conversation(snapshot.conversation, self._workspace_url)
        members = (
            None if snapshot.members is None else set(map(ids.build_user_id, snapshot.members))
        )
        if channel.id in self._stale and channel.roles:
            # An event has arrived since it was read, and its restriction must survive.
            metadata = attrs.evolve(
                metadata,
                is_open=metadata.is_open and channel.is_open,
                is_external=metadata.is_external or channel.is_external,
            )
            members = None
        channels.apply_update(db, ChannelUpdated(channel.id, 0, metadata))
        if members is not None:
            roster = self._users.build_roster(members, is_dm=metadata.is_dm)
            channels.apply_update(db, ChannelUpdated(channel.id, 0, roster))

    def _get_join_time(
        self, db: sqlite3.Connection, channel: ChannelId, snapshot: _Snapshot
    ) -> int:
        """Return the time from which requests in `channel` are answered."""
        earliest = discovery.get_last_discovery(db)
        if snapshot.conversation.get("is_im"):
            earliest -= CLOCK_SKEW_SECONDS  # Its first message is a request.
        joined_at: int = max(
            self._joined_at.pop(channel, earliest), meta.get_value(db, meta.FIRST_START)
        )
        return joined_at

    def _list_writable(
        self, snapshots: Mapping[ChannelId, _Snapshot | None]
    ) -> Iterable[ChannelId]:
        return (c for c, s in snapshots.items() if s and not s.conversation.get("is_archived"))

    async def _report_status(self, channel_count: int) -> None:
        dependencies = self._dependencies
        remedy = f"In Slack, type /invite @{self._agent_handle} in a channel."
        discovery.report_channel_count(dependencies.health, channel_count, remedy)
        await discovery.report_bucket_status(
            dependencies.journal, dependencies.memory_writer, dependencies.health
        )
