"""Turns what Slack shows of a message into the inbox events that the journal lacks.

Live events repeat and come in any order, and history shows only a message's current state. Each is
therefore compared with the message's row in `slack_messages`.
"""

import collections
import itertools
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Mapping
from typing import cast

import attrs

from silobuzz.common.text import sanitize_text
from silobuzz.domain.channels import Channel
from silobuzz.domain.events import MessageEvent, ReactionAdded
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import get_memory_id
from silobuzz.journal.queues import inbox
from silobuzz.journal.tables import channels, people, reactions, slack_messages
from silobuzz.journal.tables.slack_messages import KnownMessage
from silobuzz.nlp.text.reactions import parse_reaction
from silobuzz.transports.slack import ids, messages
from silobuzz.transports.slack.fields import (
    JsonObject,
    get_object,
    get_string,
    list_objects,
    list_strings,
)
from silobuzz.transports.slack.markup import MentionNames
from silobuzz.transports.slack.message_text import extract_mrkdwn
from silobuzz.transports.slack.reply_messages import record_answer

MICROSECONDS = 1_000_000
_SETTLED_AFTER_SECONDS = 2


@attrs.frozen
class Change:
    event: MessageEvent
    position: int
    """Its order among missed events, in microseconds."""
    is_deferrable: bool = False
    """It only adds to a message that the journal lacked, so it may wait with the history."""


class MessageRecorder:
    """Collects the `changes` of one channel in one transaction."""

    def __init__(
        self, db: sqlite3.Connection, channel: ChannelId, agent_id: UserId, handle: str, now: float
    ) -> None:
        self.changes: list[Change] = []
        self.has_new_answer = False
        self.new_authors: set[UserId] = set()
        """The people who wrote or caused the new messages since the agent joined."""
        self._db = db
        self._channel = channel
        self._agent_id = agent_id
        self._now = now
        names = cast(dict[UserId, str], people.get_people(db).names)  # `ChainMap` only reads it.
        users = collections.ChainMap({agent_id: handle}, names)
        known_channels = channels.get_channels(db)
        self._joined_at = known_channels[channel].joined_at
        self._names = MentionNames(users, _select_nameable(known_channels, channel))

    def record_message_event(self, event: JsonObject) -> None:
        if not ids.is_ts(event_ts := get_string(event, "event_ts", "ts")):
            return
        position = ids.get_microseconds(event_ts)
        match event.get("subtype"), get_object(event, "message"):
            case "message_deleted", _ if ids.is_ts(ts := event.get("deleted_ts")):
                self.record_deletion(ids.get_microseconds(ts), position)
            case "message_changed", {"subtype": "tombstone", "ts": ts} if ids.is_ts(ts):
                self.record_deletion(ids.get_microseconds(ts), position)
            case "message_changed", message:
                if messages.parse_message_event(event, self._channel, self._names):
                    self._record_live_message(message, position)
            case subtype, _ if not event.get("hidden") and subtype != "message_replied":
                self._record_live_message(event, 0)

    def record_reaction_event(self, event: JsonObject) -> None:
        ts, name = get_object(event, "item").get("ts"), get_string(event, "reaction")
        user, event_ts = get_string(event, "user"), event.get("event_ts")
        if not (ids.is_ts(ts) and ids.is_ts(event_ts) and user and parse_reaction(name)):
            return
        position = ids.get_microseconds(event_ts)
        reaction = self._build_reaction(ts, user, name, ids.get_seconds(event_ts))
        if event["type"] == "reaction_added":
            self._add_change(Change(reaction, position))
        elif self._is_seen(reaction.id):
            self._add_change(Change(_build_removal(reaction), position))
        if known := slack_messages.get_message(self._db, self._channel, ids.get_microseconds(ts)):
            self._save_message(attrs.evolve(known, received_at=self._now))

    def record_deletion(self, ts: int, position: int = 0) -> None:
        slack_messages.delete_message(self._db, self._channel, ts)
        self._add_change(
            Change(messages.build_deletion(self._channel, ids.format_ts(ts)), position)
        )

    def record_fetched(self, fetched: Mapping[int, JsonObject], fetched_at: float) -> None:
        """Record messages from history, keyed by `ts`. Their absence is judged by the caller."""
        message_ids = {
            ts: ids.build_message_id(self._channel, m["ts"]) for ts, m in fetched.items()
        }
        stored_reactions = reactions.list_reaction_events(
            self._db, self._channel, message_ids.values()
        )
        for ts, message in sorted(fetched.items()):
            if message.get("subtype") == "tombstone":
                continue
            known = slack_messages.get_message(self._db, self._channel, ts)
            self._record_answer(message)
            if known and max(known.received_at, known.scanned_at) >= fetched_at:
                continue
            if not known and self._is_deleted(message):
                continue
            version = _select_version(known or KnownMessage(ts, ts), _get_edit_time(message))
            checksum, team = _compute_checksum(message), get_team(message)
            if known and not version and _has_unmarked_change(known, message, checksum):
                version = max(known.version, ts) + 1
            if not known or version:
                self._record_content(message, version, is_new=not known, is_deferrable=not known)
                root_ts = known.root_ts if known else _get_root_ts(message)
                received_at = known.received_at if known else 0
                self._save_message(
                    KnownMessage(ts, root_ts, version, received_at, fetched_at, checksum, team)
                )
            elif (known.checksum, known.team) != (checksum, team):
                self._save_message(attrs.evolve(known, checksum=checksum, team=team))
            stored = stored_reactions.get(message_ids[ts], ())
            self._reconcile_reactions(message, stored, is_deferrable=not known)

    def _record_live_message(self, message: JsonObject, version: int) -> None:
        """Record a new `message` if `version` is 0, and otherwise its edit at `version`."""
        if not ids.is_ts(message.get("ts")) or self._is_deleted(message):
            return
        ts = ids.get_microseconds(message["ts"])
        known = slack_messages.get_message(self._db, self._channel, ts)
        self._record_answer(message)
        if known and version <= known.version:
            return
        self._record_content(
            message, version, is_new=not known, is_deferrable=bool(version) and not known
        )
        root_ts, checksum = _get_root_ts(message), _compute_checksum(message)
        self._save_message(
            KnownMessage(ts, root_ts, version, self._now, 0, checksum, get_team(message))
        )

    def _record_content(
        self, message: JsonObject, version: int, *, is_new: bool, is_deferrable: bool
    ) -> None:
        author = "" if "bot_id" in message else get_string(message, "user")
        if is_new and author and ids.get_seconds(message["ts"]) >= self._joined_at:
            self.new_authors.add(ids.build_user_id(author))
        versioned = {**message, "edited": {"ts": ids.format_ts(version)} if version else None}
        parsed = messages.parse_message(versioned, self._channel, self._names)
        if not parsed or self._is_own(message):
            return
        ts = ids.get_microseconds(parsed.ts)
        if is_new:
            self._add_change(Change(parsed.posted, ts, is_deferrable))
            profile = parsed.author_profile
            if profile and profile.user not in people.get_people(self._db).names:
                people.apply_update(self._db, profile)
        if parsed.edit:
            # A new message has the edited text already, so its edit keeps its position.
            self._add_change(Change(parsed.edit, ts if is_new else max(version, ts), is_deferrable))

    def _record_answer(self, message: JsonObject) -> None:
        if self._is_own(message):
            self.has_new_answer |= record_answer(self._db, self._channel, message, self._now)

    def _reconcile_reactions(
        self, message: JsonObject, stored: Collection[ReactionAdded], *, is_deferrable: bool
    ) -> None:
        entries = [
            entry
            for entry in list_objects(message, "reactions")
            if parse_reaction(get_string(entry, "name"))
        ]
        ts, edited_at = ids.get_microseconds(message["ts"]), _get_edit_time(message)
        # History does not say when a reaction was added.
        created_at = edited_at // MICROSECONDS + 1 if edited_at else ts // MICROSECONDS
        current = [
            self._build_reaction(message["ts"], user, entry["name"], created_at)
            for entry in entries
            for user in list_strings(entry, "users")
        ]
        for reaction in current:
            self._add_change(Change(reaction, ts, is_deferrable))
        if all(entry.get("count") == len(list_strings(entry, "users")) for entry in entries):
            current_ids = {get_memory_id(reaction.id) for reaction in current}
            for reaction in stored:
                if get_memory_id(reaction.id) not in current_ids and not self._is_message(reaction):
                    self._add_change(Change(_build_removal(reaction), ts))

    def _is_message(self, rating: ReactionAdded) -> bool:
        first_ts = rating.created_at * MICROSECONDS
        same_second = slack_messages.list_timestamps(
            self._db, self._channel, first_ts, first_ts + MICROSECONDS - 1
        )
        message_ids = (ids.build_message_id(self._channel, ids.format_ts(ts)) for ts in same_second)
        return any(message_id.startswith(rating.id) for message_id in message_ids)

    def _build_reaction(self, ts: str, user: str, name: str, created_at: int) -> ReactionAdded:
        """Return the first generation of the reaction that has not been removed."""
        target = ids.build_message_id(self._channel, ts)
        generations = (
            messages.build_reaction(self._channel, target, user, name, created_at, generation)
            for generation in itertools.count()
        )
        return next(r for r in generations if not self._is_seen(_build_removal(r).id))

    def _add_change(self, change: Change) -> None:
        if not self._is_seen(change.event.id):
            inbox.mark_seen(self._db, [change.event.id])
            self.changes.append(change)

    def _save_message(self, message: KnownMessage) -> None:
        slack_messages.save_message(self._db, self._channel, message)

    def _is_seen(self, event_id: MessageId) -> bool:
        return not inbox.filter_unseen(self._db, [event_id])

    def _is_deleted(self, message: JsonObject) -> bool:
        return self._is_seen(messages.build_deletion(self._channel, message["ts"]).id)

    def _is_own(self, message: JsonObject) -> bool:
        return ids.build_user_id(get_string(message, "user")) == self._agent_id


def has_unsettled_edit(known: KnownMessage) -> bool:
    """Return whether another edit may hide behind the same `edited.ts`, which counts seconds."""
    settled_at = max(known.received_at, known.version // MICROSECONDS + _SETTLED_AFTER_SECONDS)
    return known.version > 0 and known.scanned_at <= settled_at


def get_team(message: JsonObject) -> str:
    return sanitize_text(get_string(message, "user_team", "team"))


def adopt_memories(db: sqlite3.Connection, channel: ChannelId, timestamps: Iterable[int]) -> None:
    """Index the imported messages between the least and the greatest of `timestamps`."""
    seconds = sorted(ts // MICROSECONDS for ts in timestamps)
    for message, thread in slack_messages.list_memory_sources(db, channel, seconds[0], seconds[-1]):
        if ts := ids.get_message_ts(channel, message):
            root_ts = (thread and ids.get_message_ts(channel, thread)) or ts
            known = KnownMessage(ids.get_microseconds(ts), ids.get_microseconds(root_ts))
            if not slack_messages.get_message(db, channel, known.ts):
                slack_messages.save_message(db, channel, known)


def _select_nameable(
    known: Mapping[ChannelId, Channel], channel_id: ChannelId
) -> Mapping[ChannelId, Channel]:
    """Slack hides the names of other public channels from a guest or an external member."""
    channel = known[channel_id]
    if channel.has_unlisted_readers:
        return {channel_id: channel}
    if not (restricted_users := channel.restricted_users):
        return known
    return {c.id: c for c in known.values() if restricted_users <= c.roles.keys()}


def _select_version(known: KnownMessage, edited_at: int) -> int:
    """Return the version under which to record a fetched text, or 0 if it is not newer."""
    is_same_second = edited_at // MICROSECONDS == known.version // MICROSECONDS
    if edited_at > known.version or (is_same_second and has_unsettled_edit(known)):
        return max(edited_at, known.version + 1)
    return 0


def _compute_checksum(message: JsonObject) -> int | None:
    """Return None if only an edit can change `message`. 16 bits cannot identify an erased text."""
    if "bot_id" not in message and "files" not in message:
        return None
    return zlib.crc32(extract_mrkdwn(message).encode(errors="backslashreplace")) & 0xFFFF


def _has_unmarked_change(known: KnownMessage, message: JsonObject, checksum: int | None) -> bool:
    """Deleting a file and a bot's update may not set `edited`. A hidden file is no change."""
    has_deleted_file = any(f.get("mode") == "tombstone" for f in list_objects(message, "files"))
    if known.checksum is None:  # It was imported.
        return has_deleted_file
    return checksum != known.checksum and (has_deleted_file or "bot_id" in message)


def _build_removal(reaction: ReactionAdded) -> MessageEvent:
    """The journal stores only a prefix of a reaction's id, so a removal depends on no more."""
    padded_id = MessageId(get_memory_id(reaction.id).ljust(64, "0"))
    return messages.build_reaction_removal(attrs.evolve(reaction, id=padded_id))


def _get_edit_time(message: JsonObject) -> int:
    return (
        ids.get_microseconds(ts) if ids.is_ts(ts := get_object(message, "edited").get("ts")) else 0
    )


def _get_root_ts(message: JsonObject) -> int:
    thread_ts = message.get("thread_ts")
    return ids.get_microseconds(thread_ts if ids.is_ts(thread_ts) else message["ts"])
