"""Closes the imported channels that are no longer public. The agent gets no events for them."""

import itertools
import math
import sqlite3

import attrs
import structlog
import trio

from silobuzz.common.errors import Outage
from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import channels
from silobuzz.journal.tables.rows import select_column
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.connection.users import Users
from silobuzz.transports.slack.directory import parse_conversation
from silobuzz.transports.slack.fields import get_object
from silobuzz.transports.slack.web_api import SlackError, WebApi

log = structlog.get_logger()

_RECHECKS_PER_INTERVAL = 10
_SAMPLED_AUTHORS_MAX = 100
_MEMBER_ROLES = frozenset({"member", "admin", "owner"})


@attrs.frozen
class ImportedChannels:
    _api: WebApi
    _journal: Journal
    _users: Users
    _checked_at: dict[ChannelId, float] = attrs.field(init=False, factory=dict)

    async def run(self, interval_seconds: float) -> None:
        """Check each new channel, and the least recently checked ones, each `interval_seconds`."""
        while True:
            candidates = await self._journal.read(_list_open_imported)
            candidates.sort(key=lambda channel: self._checked_at.get(channel.id, -math.inf))
            new_count = sum(channel.id not in self._checked_at for channel in candidates)
            try:
                for channel in itertools.islice(candidates, new_count + _RECHECKS_PER_INTERVAL):
                    if await self._is_restricted(channel):
                        await self._journal.write(_close_channel, channel.id)
                    self._checked_at[channel.id] = trio.current_time()
            except Outage as outage:
                log.warning("Could not check an imported channel; trying again", cause=str(outage))
            await trio.sleep(interval_seconds)

    async def _is_restricted(self, channel: Channel) -> bool:
        try:
            result = await self._api.call_method(
                "conversations.info", background=True, channel=channel.id
            )
        except SlackError as error:
            # Slack says the same of a private channel, a deleted one and another workspace's.
            # Only the last has no author who is a member of this workspace.
            authors = await self._journal.read(_list_authors, channel.id)
            roles = self._users.build_roster(authors, is_dm=True).roles.values()
            return error.code == "channel_not_found" and not _MEMBER_ROLES.isdisjoint(roles)
        return not parse_conversation(get_object(result, "channel")).is_open


def _list_open_imported(db: sqlite3.Connection) -> list[Channel]:
    return [
        channel
        for channel in channels.get_channels(db).values()
        if channel.membership is MembershipStatus.IMPORTED
        and channel.is_open
        and ids.is_slack_channel_id(channel.id)
    ]


def _list_authors(db: sqlite3.Connection, channel_id: ChannelId) -> list[UserId]:
    query = "SELECT DISTINCT author FROM memories WHERE channel = ? LIMIT ?"
    return select_column(db, query, channel_id, _SAMPLED_AUTHORS_MAX)


def _close_channel(db: sqlite3.Connection, channel_id: ChannelId) -> None:
    channel = channels.get_channels(db).get(channel_id)
    if channel and channel.membership is MembershipStatus.IMPORTED:
        channels.save_channel(db, attrs.evolve(channel, is_open=False))
        log.info("An imported channel is no longer public", channel=channel_id)
