"""Applies live changes to channels and users.

A change that narrows an audience is applied in the transaction that receives it. Events may come in
any order, so each also has its channel or user read again, which is authoritative.

Every `ChannelUpdated` from Slack has `created_at` 0, so they apply in the order of their commits.
"""

import sqlite3
import time
from collections.abc import Iterable

import attrs

from silobuzz.domain.channels import Channel
from silobuzz.domain.events import ChannelDeleted, ChannelRestriction, ChannelRoster, ChannelUpdated
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.journal.tables import channels
from silobuzz.services.ingest.directory import apply_directory_events
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.connection.conversations import Conversations
from silobuzz.transports.slack.connection.users import Users
from silobuzz.transports.slack.fields import JsonObject, get_object, get_string

_PRIVATE_SUBTYPES = ("channel_convert_to_private", "group_convert_to_private")
_AUDIENCE_EVENTS = ("member_joined_channel", "member_left_channel", "channel_shared")
_METADATA_SUBTYPES = ("channel_convert_to_public", "channel_name", "group_name")


@attrs.define
class FollowUps:
    """What a batch of live events requires to be read."""

    channels: set[ChannelId] = attrs.Factory(set)
    """Those whose metadata or members may have changed."""
    joined_at: dict[ChannelId, int] = attrs.Factory(dict)
    held_channels: set[ChannelId] = attrs.Factory(set)
    """Those in which a live event waits behind a gap."""
    slack_user_ids: set[str] = attrs.Factory(set)
    needs_discovery: bool = False
    needs_rescan: bool = False
    has_changed_journal: bool = False


@attrs.frozen
class DirectoryEvents:
    _memory_writer: MemoryWriter
    _conversations: Conversations
    _users: Users
    _own_slack_id: str

    def apply_event(self, db: sqlite3.Connection, event: JsonObject, follow_ups: FollowUps) -> None:
        event_type, user = get_string(event, "type"), get_object(event, "user")
        match event_type:
            case "user_change" | "team_join":
                if self._users.record_change(db, user):
                    follow_ups.slack_user_ids.add(user["id"])
            case "tokens_revoked" | "app_uninstalled":
                follow_ups.needs_discovery = True  # It fails if the token was the agent's.
            case "app_rate_limited" | "channel_history_changed" | "group_history_changed":
                follow_ups.needs_rescan = True
            case "channel_id_changed":
                if channel := self._conversations.parse_channel_id(event.get("old_channel_id")):
                    self.record_id_change(db, channel, event.get("new_channel_id"))
                    follow_ups.channels.add(channel)
            case _:
                slack_id = get_object(event, "channel").get("id") or event.get("channel")
                if channel := self._conversations.parse_channel_id(slack_id):
                    self._apply_channel_event(db, channel, event, follow_ups)

    def inspect_message(
        self,
        db: sqlite3.Connection,
        channel_id: ChannelId,
        payload: JsonObject,
        follow_ups: FollowUps,
    ) -> None:
        """Apply what a message shows of its channel, since not every change has an event."""
        channel, event = channels.get_channels(db)[channel_id], get_object(payload, "event")
        subtype = event.get("subtype")
        is_private = subtype in _PRIVATE_SUBTYPES or event.get("channel_type") == "group"
        if is_private and channel.is_open:
            channels.apply_update(db, ChannelUpdated(channel_id, 0, ChannelRestriction()))
        if payload.get("is_ext_shared_channel") and not channel.is_external:
            _mark_external(db, channel_id)
        is_changed = channels.get_channels(db)[channel_id] != channel
        if is_changed or subtype in _METADATA_SUBTYPES:
            follow_ups.channels.add(channel_id)

    def has_unlisted_reader(self, channel: Channel, authors: Iterable[UserId]) -> bool:
        """Return whether the roster lacks one of `authors` who would narrow the audience."""
        return not channel.has_unlisted_readers and any(
            author not in channel.roles and (channel.is_dm or self._users.is_restricted(author))
            for author in authors
        )

    def record_id_change(
        self, db: sqlite3.Connection, channel: ChannelId, slack_id: object
    ) -> None:
        """Map `slack_id` to `channel`, and erase any copy that was read under the new id."""
        known_channels = channels.get_channels(db)
        new_id = self._conversations.parse_channel_id(slack_id)
        if new_id and new_id != channel and channel in known_channels:
            self._conversations.record_id_change(db, channel, new_id)
            if new_id in known_channels:
                self._delete_channel(db, new_id)

    def _apply_channel_event(
        self,
        db: sqlite3.Connection,
        channel_id: ChannelId,
        event: JsonObject,
        follow_ups: FollowUps,
    ) -> None:
        event_type, user = event.get("type"), get_string(event, "user")
        is_own, event_ts = user == self._own_slack_id, event.get("event_ts")
        channel = channels.get_joined_channels(db).get(channel_id)
        if event_type == "member_joined_channel" and is_own:
            if not channel and ids.is_ts(event_ts):
                follow_ups.joined_at[channel_id] = ids.get_seconds(event_ts)
        elif event_type in ("channel_deleted", "group_deleted"):
            if channel_id not in channels.get_channels(db):
                return
            self._delete_channel(db, channel_id)
            follow_ups.has_changed_journal = True
        elif not channel:
            # It may be being joined. Other events concern every public channel.
            if event_type not in _AUDIENCE_EVENTS:
                return
        elif event_type == "channel_shared":
            _mark_external(db, channel_id)
        elif event_type == "member_joined_channel" and user:
            self._change_roster(db, channel, added=[user])
        elif event_type == "member_left_channel" and user and not is_own:
            self._change_roster(db, channel, removed=[user])
        follow_ups.channels.add(channel_id)

    def _change_roster(
        self,
        db: sqlite3.Connection,
        channel: Channel,
        *,
        added: Iterable[str] = (),
        removed: Iterable[str] = (),
    ) -> None:
        joiners = self._users.build_roster(map(ids.build_user_id, added), is_dm=channel.is_dm)
        roles = {**channel.roles, **joiners.roles}
        for slack_id in removed:
            roles.pop(ids.build_user_id(slack_id), None)
        channels.apply_update(db, ChannelUpdated(channel.id, 0, ChannelRoster(roles)))

    def _delete_channel(self, db: sqlite3.Connection, channel: ChannelId) -> None:
        apply_directory_events(db, self._memory_writer, [ChannelDeleted(channel)], time.time())


def _mark_external(db: sqlite3.Connection, channel: ChannelId) -> None:
    channels.save_channel(db, attrs.evolve(channels.get_channels(db)[channel], is_external=True))
