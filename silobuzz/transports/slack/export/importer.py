"""Adds the conversations of an export to the journal. Idempotent, and safe to interrupt."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import attrs

from silobuzz.domain.channels import Channel
from silobuzz.domain.events import MessageDeleted, MessagePosted, UserUpdated
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.journal.bulk_writes import BulkWriter
from silobuzz.journal.database import Journal
from silobuzz.nlp.intent.commands import parse_command
from silobuzz.services.ingest.archived_history import (
    ArchivedEvent,
    ArchivedMessage,
    ArchiveWriter,
    MessageCounts,
    finish_channels,
    merge_channel,
    save_channels,
)
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.export.file_tree import File
from silobuzz.transports.slack.export.layout import Conversation, Export
from silobuzz.transports.slack.markup import MentionNames
from silobuzz.transports.slack.messages import ParsedMessage, parse_message, parse_tombstone

_CREATED_AT_MAX = 2**32 - 1


@attrs.frozen
class Selection:
    """The conversations to import, and why the others are left out."""

    files: Sequence[tuple[Conversation, Sequence[File]]]
    private_count: int
    departed_count: int
    """Channels that the agent has left, or that were deleted."""

    def list_files(self) -> list[File]:
        return [file for _, files in self.files for file in files]


@attrs.define
class RowCounts:
    """The rows of an export that are never stored."""

    notices: int = 0
    """Joins, topic changes, edit logs and other rows that are not messages."""
    requests: int = 0
    """Commands, messages to the agent, and its answers."""
    invalid: int = 0


def select_conversations(
    export: Export, known: Mapping[ChannelId, Channel], *, includes_private: bool
) -> Selection:
    selected, private_count, departed_count = [], 0, 0
    for conversation in export.conversations:
        if not (files := conversation.list_day_files()):
            continue
        if not (channel := merge_channel(known, conversation.channel)):
            departed_count += 1
        elif channel.is_open or includes_private:
            selected.append((attrs.evolve(conversation, channel=channel), files))
        else:
            private_count += 1
    return Selection(selected, private_count, departed_count)


@attrs.define(kw_only=True)
class ExportImporter:
    _export: Export
    _journal: Journal
    _writer: ArchiveWriter
    _handles: Collection[str]
    """A bot with one of these names is the agent."""
    _agent_ids: Collection[UserId]
    """The bot user that this journal's agent has connected as, if any."""
    _is_journal_shared: Callable[[], bool]
    _report_progress: Callable[[int], None]
    """Gets the number of rows that have been read since the last call."""
    message_counts: MessageCounts = attrs.field(init=False, factory=MessageCounts)
    row_counts: RowCounts = attrs.field(init=False, factory=RowCounts)
    authors_by_channel: dict[ChannelId, set[UserId]] = attrs.field(init=False, factory=dict)

    async def import_selection(self, selection: Selection) -> None:
        export = self._export
        known = await self._journal.write(
            save_channels,
            [conversation.channel for conversation in export.conversations],
            {conversation.channel.id for conversation, _ in selection.files},
        )
        mentionable = {c.channel.id: c.channel for c in export.conversations} | dict(known)
        names = MentionNames({key: u.name or "" for key, u in export.users.items()}, mentionable)
        handles = {handle.casefold() for handle in self._handles}
        agents = {
            key
            for key, user in export.users.items()
            if user.is_agent and names.users[key].casefold() in handles
        }.union(self._agent_ids)
        bulk_writer = BulkWriter(self._journal, self._is_journal_shared)
        for conversation, files in selection.files:
            events = self._iterate_events(conversation, files, names, agents)
            for batch in bulk_writer.iterate_batches(events, _count_characters):
                self.message_counts += await bulk_writer.write_batch(
                    self._writer.add_events, conversation.channel.id, batch, time.time()
                )
        await self._journal.write(finish_channels, self.authors_by_channel)

    def _iterate_events(
        self,
        conversation: Conversation,
        files: Sequence[File],
        names: MentionNames,
        agents: set[UserId],
    ) -> Iterator[ArchivedEvent]:
        channel, counts = conversation.channel.id, self.row_counts
        authors = self.authors_by_channel[channel] = set()
        is_agent_dm = not agents.isdisjoint(conversation.dm_members)
        is_agent_dm &= len(conversation.dm_members) <= 2
        for file in files:
            for row in self._export.iterate_rows(file):
                self._report_progress(1)
                if not _is_valid_row(row):
                    counts.invalid += 1
                elif parsed := parse_message(row, channel, names):
                    if is_agent_dm or _involves_agent(parsed.posted, agents):
                        counts.requests += 1
                    elif parsed.posted.text.strip():
                        authors.add(parsed.posted.author)
                        yield self._build_message(parsed)
                    else:
                        counts.notices += 1
                else:
                    counts.notices += 1
                    if deletion := parse_tombstone(row, channel):
                        yield deletion

    def _build_message(self, parsed: ParsedMessage) -> ArchivedMessage:
        posted, users = parsed.posted, self._export.users
        involved = posted.author, *posted.tagged_users, *(r.sender for r in parsed.reactions)
        profiles: list[UserUpdated] = [users[user] for user in involved if user in users]
        if parsed.author_profile and posted.author not in users:
            profiles.append(parsed.author_profile)
        return ArchivedMessage(posted, parsed.edit, parsed.reactions, profiles)


def _is_valid_row(row: object) -> bool:
    ts = row.get("ts") if isinstance(row, dict) else None
    return ids.is_ts(ts) and ids.get_seconds(ts) <= _CREATED_AT_MAX


def _involves_agent(posted: MessagePosted, agents: set[UserId]) -> bool:
    """Return whether `posted` is a request or an answer, whose quotations could not be erased."""
    return (
        (posted.claims_agent_answer and posted.author != posted.sender)
        or posted.author in agents
        or not agents.isdisjoint(posted.tagged_users)
        or parse_command(posted.text) is not None
    )


def _count_characters(event: ArchivedEvent) -> int:
    return 0 if isinstance(event, MessageDeleted) else len(event.posted.text)
