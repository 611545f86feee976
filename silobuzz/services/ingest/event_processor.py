"""Applies a batch of one channel's events in order, in one `ChannelSegmenter` transaction."""

import sqlite3
from collections.abc import Container, Iterable, Mapping

import attrs
import structlog

from silobuzz.domain.answers import Answer
from silobuzz.domain.audience import InChannel
from silobuzz.domain.channels import MembershipStatus, replace_channel_ids
from silobuzz.domain.events import (
    AuthoredText,
    DocumentSaved,
    MessageDeleted,
    MessageEdited,
    MessagePosted,
    ReactionAdded,
)
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Kind, Memory, MemoryId, get_memory_id
from silobuzz.domain.segmentation import SegmentationLimits
from silobuzz.domain.transport import MentionMatcher, Renderer, ReplyBuilder
from silobuzz.journal import file_scrub, transcripts
from silobuzz.journal.queues import inbox, replies, requests
from silobuzz.journal.queues.inbox import InboxEntry, InboxQueue
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables import (
    amendments,
    channels,
    conversation,
    huddles,
    listings,
    people,
    rows,
)
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.nlp.intent.commands import Command, CommandName, parse_command
from silobuzz.nlp.intent.invocation import parse_invocation
from silobuzz.nlp.protocols import Intent, Labels
from silobuzz.services.answers.formatting import shorten_id
from silobuzz.services.answers.reply_queue import queue_reply
from silobuzz.services.commands import dispatch, intents
from silobuzz.services.commands.context import build_chat_context
from silobuzz.services.feedback import recording
from silobuzz.services.ingest import reactions, turns
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.ingest.password_replies import mask_request_text, record_request
from silobuzz.services.ingest.quotations import build_quotation_entry
from silobuzz.services.lifecycle.prototype_import import forget_by_prototype_id

log = structlog.get_logger()

PENDING_REQUESTS_MAX = 500
_MISSED_REQUEST_SECONDS_MAX = 86400
_CLOCK_SKEW_SECONDS_MAX = 900
_BOT_REQUESTS_MAX = 5
_BOT_WINDOW_SECONDS = 600
_THREAD_REQUESTS_MAX = 50
_ID_COMMANDS = (
    *(CommandName.SUMMARIZE, CommandName.HISTORY, CommandName.DONE, CommandName.REOPEN),
    *(CommandName.REPLACE, CommandName.KEEP, CommandName.FORGET),
)
"""Those that take the id of a message, for which its link may stand."""


@attrs.frozen
class IngestConfig:
    """The dependencies and settings that every channel's `EventProcessor` shares."""

    agent_id: UserId
    renderer: Renderer
    reply_builder: ReplyBuilder
    mentions: MentionMatcher
    limits: SegmentationLimits
    memory_writer: MemoryWriter
    approvers: frozenset[UserId] = frozenset()
    process_agent_ids: Container[UserId] = frozenset()
    """The identities of all workspaces in this process. Their messages are ignored."""


@attrs.define
class Effects:
    """What a transaction changed, which determines the actors to notify after it commits."""

    added_count: int = 0
    closed_episode: bool = False
    asker_ids: set[UserId] = attrs.Factory(set)
    changed_journal: bool = False


class ClassificationNeeded(Exception):
    """Rolls back a batch whose messages to the agent, `texts`, have no labels yet.

    No model runs in a write transaction, so the caller classifies them and repeats the batch.
    """

    def __init__(self, texts: Mapping[MessageId, str]) -> None:
        self.texts = texts


class EventProcessor:
    def __init__(
        self,
        db: sqlite3.Connection,
        config: IngestConfig,
        channel: ChannelId,
        queue: InboxQueue,
        now: float,
        effects: Effects,
        labels: Mapping[MessageId, Labels],
    ) -> None:
        self._labels = labels
        self._unclassified: dict[MessageId, str] = {}
        self._db = db
        self._config = config
        self._memory_writer = config.memory_writer
        self._channel = channels.get_channels(db)[channel]
        self._is_huddle = huddles.is_huddle(db, channel)
        self._people = people.get_people(db)
        self._is_history = queue is InboxQueue.HISTORY
        self._is_live = queue is InboxQueue.LIVE
        self._now = now
        self._buffered_turns: list[MemoryEntry] = []
        self._effects = effects

    def process_entries(self, inbox_entries: Iterable[InboxEntry]) -> None:
        db = self._db
        for entry in inbox_entries:
            match event := entry.event:
                case MessagePosted():
                    self._process_message(event, entry.received_at)
                case DocumentSaved():
                    self._flush_turns()
                    self._save_document(event)
                case MessageEdited(target=target) if target:
                    self._flush_turns()
                    if self._is_huddle:  # An edit's time determines its message's segment.
                        transcripts.merge_transcript(db, self._channel.id)
                    self._reconcile_message(amendments.record_edit(db, event, target))
                case MessageDeleted(target=target) if target:
                    self._flush_turns()
                    inbox.delete_dead_letter(db, self._memory_writer.codec, event)
                    self._reconcile_message(amendments.record_deletion(db, event, target))
                    reactions.erase_if_deleted(db, self._memory_writer, target, self._now)
                case ReactionAdded() if not self._people.is_bot(event.sender, self._channel):
                    self._flush_turns()
                    reactions.add_reaction(db, self._memory_writer, event, self._now)
                    self._effects.changed_journal = True
        self._flush_turns()
        if self._unclassified:
            raise ClassificationNeeded(self._unclassified)
        if self._is_huddle:  # It may have ended while these events were queued.
            transcripts.split_transcript(db, self._channel.id)

    def _process_message(self, event: MessagePosted, received_at: float) -> None:
        message = self._build_memory(event)
        if message.by_bot and event.claims_agent_answer:
            return  # Another memory agent's answer: its quotations could never be deleted.
        if any(user in self._config.process_agent_ids for user in (event.sender, event.author)):
            return
        answer = self._find_parent_answer(message) or self._find_preceding_answer(event, message)
        command = parse_invocation(
            event,
            self._channel,
            self._config.agent_id,
            self._config.mentions,
            self._people.names,
            replies_to_agent=answer is not None,
            in_huddle=self._is_huddle,
        )
        # A question from before the agent joined gets no answer, so it needs no labels.
        if command and (command.possible_note or (command.is_free_text and not self._is_history)):
            if labels := self._labels.get(event.id):
                command = intents.route_message(
                    command, labels, replies_to_answer=bool(answer), in_thread=bool(event.thread)
                )
            else:
                self._unclassified[event.id] = command.possible_note or command.argument
        elif answer and not (command or self._is_history or event.id in self._labels):
            self._unclassified[event.id] = event.text  # It may reject or correct the answer.
        # Before the agent joined, a statement that mentioned it was an ordinary message.
        if (
            command
            and self._is_history
            and command.name is CommandName.REMEMBER
            and not parse_command(event.text)
        ):
            command = command if replies.is_answered(self._db, event.id) else None
        if command.includes_talk if command else event.text.strip():
            is_clock_plausible = abs(received_at - event.created_at) <= _CLOCK_SKEW_SECONDS_MAX
            arrival_time = int(received_at) if is_clock_plausible and self._is_live else None
            self._buffered_turns.append(MemoryEntry(message, event.proof, arrival_time))
        elif command and command.has_quotation and not answer:  # Else it quotes the answer.
            self._flush_turns()
            entry = build_quotation_entry(self._db, self._memory_writer, message, event.proof)
            self._buffered_turns += filter(None, [entry])
        if command:
            self._flush_turns()
            record_request(self._db, message)
            self._process_request(event, received_at, message, command)
        labels = self._labels.get(event.id)
        if labels and not message.by_bot:
            recording.record_reply(self._db, message, labels, answer, command, self._now)
        if answer and not (labels and labels.intent is Intent.REJECT_ANSWER):
            self._flush_turns()
            conversation.record_answer_reply(self._db, message.id, answer)

    def _find_parent_answer(self, message: Memory) -> MessageId | None:
        if message.parent or self._is_history or not self._channel.is_one_to_one:
            return message.parent if replies.is_answer(self._db, message.parent) else None
        # A DM has no threads, and the answer to a rejection asks for the right value.
        return recording.find_recent_answer(self._db, message, Intent.REJECT_ANSWER)

    def _find_preceding_answer(self, event: MessagePosted, message: Memory) -> MessageId | None:
        if self._is_history or not (event.has_flat_threads and event.thread):
            return None
        if any(entry.memory.thread == event.thread for entry in self._buffered_turns):
            return None
        return conversation.find_preceding_answer(self._db, message)

    def _build_memory(self, event: AuthoredText) -> Memory:
        return turns.build_turn(event, is_bot=self._people.is_bot(event.sender, self._channel))

    def _flush_turns(self) -> None:
        """Write the buffered messages in one batch. This is the hot path."""
        entries, self._buffered_turns = self._buffered_turns, []
        if entries:
            added_count, closed_episode = turns.add_turns(
                self._db,
                self._memory_writer,
                entries,
                self._config.limits,
                self._is_history,
                self._now,
            )
            self._effects.added_count += added_count
            self._effects.closed_episode |= closed_episode

    def _save_document(self, event: DocumentSaved) -> None:
        canvas = attrs.evolve(self._build_memory(event), kind=Kind.FACT)
        entries = [MemoryEntry(canvas, proof=event.proof)]
        for entry in turns.admit_entries(self._db, entries, self._is_history, self._now):
            turns.save_canvas(self._db, self._memory_writer, entry, self._now)
        self._effects.changed_journal = True

    def _reconcile_message(self, message: MemoryId) -> None:
        self._memory_writer.reconcile_messages(self._db, [message], self._now)
        reactions.apply_reactions(self._db, self._memory_writer, [message], self._now)
        self._effects.changed_journal = True

    def _process_request(
        self, event: MessagePosted, received_at: float, message: Memory, command: Command
    ) -> None:
        db = self._db
        # An answered request that arrives again predates a restore or a rebuild. If it took effect
        # then, it is applied again without a reply.
        was_answered = replies.is_answered(db, event.id)
        if self._is_history and not was_answered:
            if command.name is CommandName.FORGET:
                self._effects.changed_journal |= forget_by_prototype_id(
                    db, event.sender, command.argument, event.created_at, self._now
                )
            return
        if was_answered and replies.was_declined(db, event.id):
            return
        command = self._resolve_message_links(command)
        request = Request(
            id=event.id,
            channel=event.channel,
            asker=event.sender,  # A workflow's text does not have its owner's rights.
            by_bot=message.by_bot,
            in_forum=event.in_forum,
            thread=message.thread,
            created_at=event.created_at,
            command=self._resolve_channel_ids(self._mask_password(message, command)),
            received_at=received_at,
        )
        needs_answer = not was_answered and self._is_answerable(request)
        requests.add_request(db, request, needs_answer=needs_answer)
        log.debug("Heard a request", event_id=event.id, verb=command.name.value, owed=needs_answer)
        if not dispatch.has_required_arguments(command):
            self._queue_answer(request, self._build_usage_answer(message, command.name))
        elif needs_answer and self._needs_remote_lookup(command):
            self._effects.asker_ids.add(request.asker)
        elif dispatch.is_mutation(command.name):
            approvers = self._config.approvers
            context = build_chat_context(db, self._memory_writer, request, self._now, approvers)
            self._queue_answer(request, dispatch.execute_mutation(context))
        else:
            if command.name is CommandName.REMEMBER:
                note = attrs.evolve(message, kind=Kind.EXPLICIT, text=command.argument)
                proof = self._memory_writer.codec.rebase_proof(event.proof, message, note)
                notes = [MemoryEntry(note, proof=proof)]
                self._memory_writer.add_memories(
                    db, turns.admit_entries(db, notes, self._is_history, self._now), self._now
                )
                self._effects.changed_journal = True
            self._effects.asker_ids.add(request.asker)

    def _mask_password(self, message: Memory, command: Command) -> Command:
        """Mask the argument of `command` if it is the password that an earlier message asks for."""
        if not (command.is_free_text or command.name is CommandName.REMEMBER):
            return command
        argument = mask_request_text(self._db, message, command.argument)
        if argument == command.argument:
            return command
        file_scrub.request_scrub(self._db)  # Its text was stored in the inbox.
        return attrs.evolve(command, argument=argument)

    def _resolve_message_links(self, command: Command) -> Command:
        if command.name not in _ID_COMMANDS and command.intent is not Intent.SUMMARIZE_THREAD:
            return command
        argument = self._config.renderer.replace_message_links(command.argument)
        return attrs.evolve(command, argument=argument)

    def _resolve_channel_ids(self, command: Command) -> Command:
        """A transport leaves a private channel's `#id` in the text, since its name is private."""
        if "#" not in command.argument or command.name is CommandName.REMEMBER:
            return command
        audience = self._memory_writer.get_audience(self._db)
        readable = audience.get_readable_channels(InChannel(self._channel.id))
        named = [channel for channel in audience.channels.values() if channel.id in readable]
        return attrs.evolve(command, argument=replace_channel_ids(command.argument, named))

    def _needs_remote_lookup(self, command: Command) -> bool:
        """Return whether `command` forgets a remote store's id, which the Responder resolves."""
        route = self._memory_writer.route
        if not (route and route.policy.resolves_remote_ids and command.name is CommandName.FORGET):
            return False
        return (
            listings.parse_remote_id(command.argument) is not None
            and not listings.has_multiple_ids(command.argument)
            and not listings.find_by_id(self._db, command.argument, channels.get_channels(self._db))
        )

    def _build_usage_answer(self, message: Memory, command_name: CommandName) -> Answer:
        """Return the answer to a command with no argument. `!remember` may mean its parent."""
        if command_name is CommandName.REMEMBER and message.parent:
            for parent in rows.load_memories(self._db, [get_memory_id(message.parent)]):
                if parent.channel == message.channel:
                    return Answer.from_text(
                        f"I remember that message already (id {shorten_id(parent.id)})."
                    )
        return dispatch.build_usage_answer(command_name)

    def _queue_answer(self, request: Request, answer: Answer) -> None:
        rendered = self._config.renderer.render_answer(answer)
        queue_reply(self._db, self._config.reply_builder, request, rendered)
        self._effects.changed_journal = True

    def _is_answerable(self, request: Request) -> bool:
        if self._channel.membership is not MembershipStatus.JOINED:
            return False
        if self._now - request.created_at > _MISSED_REQUEST_SECONDS_MAX:
            return False
        if requests.count_pending_requests(self._db, request.asker) >= PENDING_REQUESTS_MAX:
            log.warning("Too many requests of one person are waiting", event_id=request.id)
            return False
        if not (request.by_bot or request.thread):
            return True
        recent_count, thread_count = requests.count_recent_requests(
            self._db, request, _BOT_WINDOW_SECONDS
        )
        # Not every bot declares itself, so the limit per thread applies to all users.
        if thread_count >= _THREAD_REQUESTS_MAX or (
            request.by_bot and max(recent_count, thread_count) >= _BOT_REQUESTS_MAX
        ):
            log.warning("Not answering what looks like a loop with a bot", event_id=request.id)
            return False
        return True
