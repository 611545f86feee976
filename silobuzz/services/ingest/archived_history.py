"""Stores the messages of a chat system's archive as history. No command in it is run.

A message has the id that it has live and is marked as seen, so whichever arrives first is the one
memory, and one that has expired is not added again.
"""

import sqlite3
from collections.abc import Collection, Mapping, Sequence

import attrs

from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.domain.events import (
    MessageDeleted,
    MessageEdited,
    MessagePosted,
    ReactionAdded,
    UserUpdated,
)
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import MemoryId, get_memory_id
from silobuzz.domain.segmentation import SegmentationLimits
from silobuzz.journal import erasure
from silobuzz.journal.queues import episodes, inbox
from silobuzz.journal.tables import amendments, channels, people
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.services.ingest import reactions, turns
from silobuzz.services.ingest.memory_writer import MemoryWriter


@attrs.frozen
class ArchivedMessage:
    posted: MessagePosted
    """It has the text of `edit`, if there is one."""
    edit: MessageEdited | None = None
    reactions: Sequence[ReactionAdded] = ()
    profiles: Sequence[UserUpdated] = ()
    """Those of its author and of the other users that it involves."""


type ArchivedEvent = ArchivedMessage | MessageDeleted


@attrs.frozen
class MessageCounts:
    added: int = 0
    skipped: int = 0
    """Stored already, expired or forgotten, or by a user who has opted out."""

    def __add__(self, other: MessageCounts) -> MessageCounts:
        return MessageCounts(self.added + other.added, self.skipped + other.skipped)


def merge_channel(known: Mapping[ChannelId, Channel], archived: Channel) -> Channel | None:
    """Return the channel that the messages of `archived` belong to, or None if it was left.

    The transport's metadata prevails over an archive's. Of two archives, the private one does.
    """
    if not (channel := known.get(archived.id)):
        return archived
    if channel.membership is MembershipStatus.IMPORTED:
        return attrs.evolve(channel, is_open=channel.is_open and archived.is_open)
    return channel if channel.membership is MembershipStatus.JOINED else None


def save_channels(
    db: sqlite3.Connection, archived: Sequence[Channel], selected_ids: Collection[ChannelId]
) -> Mapping[ChannelId, Channel]:
    """Add the channels in `selected_ids`, restrict the known ones, and return every channel."""
    known = channels.get_channels(db)
    for channel in filter(None, (merge_channel(known, each) for each in archived)):
        if channel != known.get(channel.id) and (channel.id in known or channel.id in selected_ids):
            channels.save_channel(db, channel)
    return channels.get_channels(db)


def finish_channels(
    db: sqlite3.Connection, authors_by_channel: Mapping[ChannelId, Collection[UserId]]
) -> None:
    """List the authors of imported channels as members, and delete the open ones that are empty.

    Such a member gets no access, but names in filters and action items resolve to them.
    """
    known, names = channels.get_channels(db), people.get_people(db).names
    for channel in filter(None, map(known.get, authors_by_channel)):
        if channel.membership is not MembershipStatus.IMPORTED:
            continue
        roles = {user: "member" for user in authors_by_channel[channel.id] if user in names}
        if not roles.keys() <= channel.roles.keys():
            channels.save_channel(db, attrs.evolve(channel, roles={**roles, **channel.roles}))
        elif (
            channel.is_open
            and not authors_by_channel[channel.id]
            and not select_column(
                db, "SELECT 1 FROM memories WHERE channel = ? LIMIT 1", channel.id
            )
        ):
            channels.delete_channel(db, channel.id)


@attrs.frozen
class ArchiveWriter:
    _memory_writer: MemoryWriter
    _limits: SegmentationLimits

    def add_events(
        self,
        db: sqlite3.Connection,
        channel_id: ChannelId,
        events: Sequence[ArchivedEvent],
        now: float,
    ) -> MessageCounts:
        """Apply `events`, which are of one channel that `save_channels` has stored."""
        messages = [event for event in events if isinstance(event, ArchivedMessage)]
        channel = channels.get_channels(db).get(channel_id)
        if not channel or channel.membership is MembershipStatus.LEFT:
            return MessageCounts(skipped=len(messages))
        stored_ids = _filter_stored(db, [get_memory_id(m.posted.id) for m in messages])
        added_ids = self._add_messages(db, channel, messages, stored_ids, now)
        # In a joined channel the transport is more recent than any archive.
        is_joined = channel.membership is MembershipStatus.JOINED
        amendable_ids = added_ids if is_joined else added_ids | stored_ids
        changes: list[MessageEdited | MessageDeleted | ReactionAdded] = [
            change
            for message in messages
            if (message.edit or message.reactions)
            and get_memory_id(message.posted.id) in amendable_ids
            for change in filter(None, (message.edit, *message.reactions))
        ]
        changes += [event for event in events if isinstance(event, MessageDeleted)]
        self._apply_changes(db, channel, changes, now)
        return MessageCounts(len(added_ids), len(messages) - len(added_ids))

    def _add_messages(
        self,
        db: sqlite3.Connection,
        channel: Channel,
        messages: Sequence[ArchivedMessage],
        stored_ids: Collection[MemoryId],
        now: float,
    ) -> set[MemoryId]:
        ids = [message.posted.id for message in messages]
        new_ids = inbox.filter_unseen(db, ids) - _filter_answers(db, ids)
        opted_out = erasure.get_opted_out_users(db)
        new = {
            memory_id: message
            for message in sorted(messages, key=lambda message: message.posted.created_at)
            if message.posted.id in new_ids
            and (memory_id := get_memory_id(message.posted.id)) not in stored_ids
            and message.posted.author not in opted_out
        }
        agents = {p.user for message in new.values() for p in message.profiles if p.is_agent}
        known_people = people.get_people(db)
        allowed = erasure.filter_allowed_memories(
            db,
            [
                turns.build_turn(
                    posted,
                    is_bot=posted.sender in agents or known_people.is_bot(posted.sender, channel),
                )
                for posted in (message.posted for message in new.values())
            ],
        )
        if not allowed:
            return set()
        profiles = {p.user: p for memory in allowed for p in new[memory.id].profiles}
        for user in profiles.keys() - known_people.names.keys():
            people.apply_update(db, profiles[user])
        inbox.mark_seen(db, (new[memory.id].posted.id for memory in allowed))
        entries = [MemoryEntry(memory, new[memory.id].posted.proof) for memory in allowed]
        turns.add_turns(db, self._memory_writer, entries, self._limits, True, now)
        episodes.close_window(db, channel.id, True, self._limits, now)
        return {memory.id for memory in allowed}

    def _apply_changes(
        self,
        db: sqlite3.Connection,
        channel: Channel,
        changes: Sequence[MessageEdited | MessageDeleted | ReactionAdded],
        now: float,
    ) -> None:
        unseen_ids = inbox.filter_unseen(db, (change.id for change in changes))
        inbox.mark_seen(db, unseen_ids)
        known_people, amended_ids = people.get_people(db), []
        for change in changes:
            if not (change.id in unseen_ids and change.target):
                continue
            match change:
                case MessageEdited():
                    amended_ids.append(
                        amendments.record_edit(db, change, change.target, was_queued=False)
                    )
                case MessageDeleted():
                    amended_ids.append(amendments.record_deletion(db, change, change.target))
                case ReactionAdded() if not known_people.is_bot(change.sender, channel):
                    reactions.add_reaction(db, self._memory_writer, change, now)
        self._memory_writer.reconcile_messages(db, amended_ids, now)
        reactions.apply_reactions(db, self._memory_writer, amended_ids, now)


def _filter_stored(db: sqlite3.Connection, ids: Sequence[MemoryId]) -> set[MemoryId]:
    return set(select_column(db, f"SELECT id FROM memories WHERE id {IN_LIST}", encode_list(ids)))


def _filter_answers(db: sqlite3.Connection, ids: Sequence[MessageId]) -> set[MessageId]:
    return set(select_column(db, f"SELECT id FROM answers WHERE id {IN_LIST}", encode_list(ids)))
