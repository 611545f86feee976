"""Tracks the agent's channels. A notice triggers a check; the member lists are authoritative."""

import functools
import sqlite3
import time
from collections.abc import Callable, Collection, Mapping, Sequence

import trio

from actors import Address
from silobuzz.agent.messages import ConnectionMessage, JournalChanged
from silobuzz.common.errors import Outage
from silobuzz.common.health import HealthRegistry
from silobuzz.domain.channels import Channel
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.journal import transcripts
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import replies
from silobuzz.journal.tables import channels, departures, meta
from silobuzz.services.answers.audience_lease import AudienceLease
from silobuzz.services.ingest.directory import apply_directory_events
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports import discovery
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.admission import explain_channel_admission
from silobuzz.transports.buzz.channel_limit import explain_channel_limit, select_excess_channels
from silobuzz.transports.buzz.connection.profiles import Profiles
from silobuzz.transports.buzz.connection.retries import read_confirming_empty, read_with_retries
from silobuzz.transports.buzz.connection.workspace_sync import WorkspaceSync
from silobuzz.transports.buzz.directory import (
    decode_description,
    get_described_channel,
    proves_absence,
)
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.listing import Listing, list_events
from silobuzz.transports.buzz.relay_http import Filter
from silobuzz.transports.buzz.relay_keys import RelayKeys
from silobuzz.transports.buzz.session import ReadFailed, Session
from silobuzz.transports.timing import CLOCK_SKEW_SECONDS

_CHANNELS_PER_READ = 400
_CHECK_INTERVAL_SECONDS_MIN = 0.4

_FollowChannels = Callable[[Collection[ChannelId]], None]


class Membership:
    def __init__(
        self,
        *,
        identity: Identity,
        journal: Journal,
        memory_writer: MemoryWriter,
        health: HealthRegistry,
        lease: AudienceLease,
        connection: Address[ConnectionMessage],
        session: Session,
        relay_keys: RelayKeys,
        profiles: Profiles,
        pinned_channels: frozenset[ChannelId],
        workspace_sync: WorkspaceSync,
    ) -> None:
        self._identity = identity
        self._journal = journal
        self._memory_writer = memory_writer
        self._health = health
        self._lease = lease
        self._connection = connection
        self._agent_id = self._identity.keys.public
        self._session = session
        self._relay_keys = relay_keys
        self._profiles = profiles
        self._pinned_channels = pinned_channels
        self._workspace_sync = workspace_sync
        self._added_at: dict[ChannelId, int] = {}
        self._verified_ids: set[MessageId] = set()
        self._followed: frozenset[ChannelId] = frozenset()
        self._excess: frozenset[ChannelId] = frozenset()
        self._check_requested = trio.Event()

    def request_check(self) -> None:
        self._check_requested.set()

    async def run(
        self,
        interval_seconds: float,
        follow_channels: _FollowChannels,
        *,
        task_status: trio.TaskStatus[None],
    ) -> None:
        last_discovery = await self._journal.read(discovery.get_last_discovery)
        filters: list[Filter] = [
            {
                "kinds": sorted(kinds.MEMBERSHIP),
                "#p": [self._agent_id],
                "since": last_discovery - CLOCK_SKEW_SECONDS,
                "limit": 500,
            },
            {
                "kinds": sorted({*kinds.PEOPLE, kinds.WORKSPACE_MEMBERS}),
                "since": int(time.time()) - channels.OVERLAP_SECONDS,
                "limit": 1,
            },
        ]
        try:
            async with self._session.open_subscription(filters, self._handle_event) as (
                missed,
                closed,
            ):
                for event in missed:
                    await self._handle_event(event)
                await self._discover_channels(follow_channels)
                task_status.started()
                while not closed.is_set():
                    with trio.move_on_after(interval_seconds):
                        await trio.sleep(_CHECK_INTERVAL_SECONDS_MIN)
                        await self._check_requested.wait()
                    await self._discover_channels(follow_channels)
        except ReadFailed as failure:
            raise Outage(f"The relay refused a subscription ({failure}).") from failure
        raise Outage("The relay ended the subscription to membership notices.")

    async def _handle_event(self, event: Event) -> None:
        if event.kind in kinds.PEOPLE:
            self._profiles.receive_event(event)
        elif (
            event.kind in {*kinds.MEMBERSHIP, kinds.WORKSPACE_MEMBERS}
            and event.is_authentic()
            and self._relay_keys.has_signed(event)
        ):
            if event.kind == kinds.MEMBER_ADDED and (channel := event.get_tag_value("h")):
                self._added_at[ChannelId(channel)] = max(
                    event.created_at, self._added_at.get(ChannelId(channel), 0)
                )
            self.request_check()

    async def _discover_channels(self, follow_channels: _FollowChannels) -> None:
        journal, started_at = self._journal, int(time.time())
        self._check_requested = trio.Event()
        await self._workspace_sync.refresh_members()
        previous = await journal.read(channels.get_joined_channels)
        listing = await self._list_rosters()
        listed = self._select_trusted(listing.events, [kinds.CHANNEL_MEMBERS])
        rosters = await self._fetch_missing(
            _index_by_channel(listed),
            kinds.CHANNEL_MEMBERS,
            self._pinned_channels or previous.keys(),
        )
        if departed := self._followed - self._select_member_channels(rosters):
            # Leaving drops the pending requests. Unsubscribe and check again, in case one
            # of them was made after the agent had been added back.
            follow_channels(self._followed - departed)
            rosters |= await self._fetch_missing({}, kinds.CHANNEL_MEMBERS, departed)
        member_channels = self._select_member_channels(rosters)
        self._report_channel_limit(len(member_channels), is_complete=listing.is_complete)
        self._excess = frozenset(select_excess_channels(member_channels, previous))
        member_channels -= self._excess
        metadata = await self._fetch_missing({}, kinds.CHANNEL_METADATA, member_channels)
        descriptions = [e for c, e in (*rosters.items(), *metadata.items()) if c in member_channels]
        new_descriptions = [
            e
            for e in descriptions
            if e.id not in self._verified_ids or get_described_channel(e) not in previous
        ]
        joined = await journal.write(
            self._record_membership,
            member_channels,
            member_channels - previous.keys(),
            new_descriptions,
            started_at,
        )
        self._lease.renew()
        self._verified_ids = {event.id for event in descriptions}
        if new_descriptions or member_channels != previous.keys():
            discovery.log_membership_changes(previous.keys(), joined.keys())
            self._connection.try_send(JournalChanged())
        await self._report_status(joined)
        described = {get_described_channel(event) for event in new_descriptions} & joined.keys()
        await self._profiles.fetch_profiles(
            key for channel in described for key in joined[channel].roles
        )
        self._followed = frozenset(joined)
        follow_channels(joined.keys())

    async def _list_rosters(self) -> Listing:
        if self._pinned_channels or not self._relay_keys.describes_channels:
            return Listing([], is_complete=True)
        query = {"kinds": [kinds.CHANNEL_MEMBERS], "#p": [self._agent_id]}
        return await list_events(functools.partial(read_with_retries, self._session), query)

    def _select_member_channels(self, rosters: Mapping[ChannelId, Event]) -> set[ChannelId]:
        if self._pinned_channels and not self._relay_keys.describes_channels:
            return set(self._pinned_channels)
        return {
            channel
            for channel, roster in rosters.items()
            if not proves_absence(roster, self._agent_id)
        }

    async def _fetch_missing(
        self, found: dict[ChannelId, Event], kind: int, expected: Collection[ChannelId]
    ) -> dict[ChannelId, Event]:
        """Fetch the `kind` event of each channel in `expected` that `found` lacks.

        It tries twice, since a failed read is indistinguishable from an empty one.
        """
        for confirm_empty in (False, True):
            missing = sorted(set(expected) - found.keys())
            for start in range(0, len(missing), _CHANNELS_PER_READ):
                batch = missing[start : start + _CHANNELS_PER_READ]
                found |= _index_by_channel(
                    await self._fetch_trusted_events(
                        {"kinds": [kind], "#d": batch}, confirm_empty=confirm_empty
                    )
                )
        return {
            channel: event
            for channel, event in found.items()
            if not self._pinned_channels or channel in self._pinned_channels
        }

    async def _fetch_trusted_events(
        self, query_filter: Filter, *, confirm_empty: bool = False
    ) -> list[Event]:
        if not self._relay_keys.describes_channels:
            return []
        events = await (read_confirming_empty if confirm_empty else read_with_retries)(
            self._session, query_filter
        )
        return self._select_trusted(events, query_filter["kinds"])

    def _select_trusted(
        self, events: Sequence[Event], expected_kinds: Collection[int]
    ) -> list[Event]:
        # Rehashing a known event is cheap; verifying its signature is not.
        return [
            event
            for event in events
            if event.kind in expected_kinds
            and (event.has_valid_id() if event.id in self._verified_ids else event.is_authentic())
            and self._relay_keys.has_signed(event)
        ]

    def _record_membership(
        self,
        db: sqlite3.Connection,
        member_channels: set[ChannelId],
        added_channels: set[ChannelId],
        new_descriptions: Sequence[Event],
        started_at: int,
    ) -> dict[ChannelId, Channel]:
        """Store the membership, and return the joined channels.

        Only `added_channels` are joined: any other of `member_channels` that is marked as left has
        just been deleted.
        """
        previous, last_discovery = (
            channels.get_joined_channels(db),
            discovery.get_last_discovery(db),
        )
        first_start = meta.get_value(db, meta.FIRST_START)
        departures.record_membership_change(
            db, previous.keys(), (previous.keys() & member_channels) | added_channels
        )
        for channel in previous.keys() - member_channels:
            channels.leave_channel(db, channel)
            transcripts.split_transcript(db, channel)
        # A loop of its own: it reads every channel, and each join invalidates their cache.
        for channel in added_channels:
            transcripts.merge_transcript(db, channel)
        for channel in sorted(added_channels):
            # Without a fresh notice, the only known bound is the last discovery.
            added_at = self._added_at.pop(channel, 0)
            is_recent = added_at >= last_discovery - CLOCK_SKEW_SECONDS
            channels.join_channel(
                db,
                channel,
                max(min(added_at, started_at), first_start) if is_recent else last_discovery,
            )
        apply_directory_events(
            db, self._memory_writer, map(decode_description, new_descriptions), started_at
        )
        replies.resume_retractions(db, map(get_described_channel, new_descriptions))
        discovery.set_last_discovery(db, started_at)
        return channels.get_joined_channels(db)

    def _report_channel_limit(self, channel_count: int, *, is_complete: bool) -> None:
        if warning := explain_channel_limit(channel_count, is_complete=is_complete):
            self._health.report_status("channel limit", warning, ok=False)
        else:
            self._health.statuses.pop("channel limit", None)

    async def _report_status(self, joined: Mapping[ChannelId, Channel]) -> None:
        if absent := sorted(self._pinned_channels - joined.keys() - self._excess):
            self._health.report_status(
                "channels",
                f"Not a member of {', '.join(absent)}, which BUZZ_CHANNEL_IDS names."
                f" {explain_channel_admission(self._identity, absent[0])}",
                ok=False,
            )
        else:
            remedy = (
                explain_channel_admission(self._identity)
                if self._relay_keys.describes_channels
                else "This relay keeps no member lists: name the channels in BUZZ_CHANNEL_IDS."
            )
            discovery.report_channel_count(self._health, len(joined), remedy)
        await discovery.report_bucket_status(self._journal, self._memory_writer, self._health)


def _index_by_channel(events: Sequence[Event]) -> dict[ChannelId, Event]:
    return {
        get_described_channel(event): event
        for event in sorted(events, key=lambda event: event.created_at)
    }
