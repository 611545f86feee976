"""The handler of `!status`. It reports on one channel and discloses nothing about any other."""

import sqlite3
from collections.abc import Iterator, Mapping

from silobuzz.common.health import ComponentStatus
from silobuzz.domain.answers import Answer, BulletList, Code, Paragraph
from silobuzz.domain.audience import InChannel
from silobuzz.domain.replication import Disclosure, ReplicationScope
from silobuzz.journal import erasure
from silobuzz.journal.queues import outbox, progress
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables import silo_access
from silobuzz.services.answers.formatting import format_count
from silobuzz.services.commands.context import QueryContext
from silobuzz.services.ingest.memory_writer import MemoryWriter

_REPLICATED_CONTENT = {
    ReplicationScope.STATEMENTS: "Distilled statements, notes and questions",
    ReplicationScope.TRANSCRIPTS: "Transcripts, notes and questions",
    ReplicationScope.EVERYTHING: "Messages, notes and questions",
}
# `ComponentStatus` messages are for the operator, and may name hosts and other channels.
_FAULT_TEXTS = {
    "search": "I can search by keyword only, and not by meaning.",
    "store": "The remote store is not answering; what it is owed waits on disk.",
    "distillation": "The model is not answering; episodes wait on disk.",
    "node": "The node is not ready; its work waits on disk.",
}


async def show_status(context: QueryContext, _argument: str) -> Answer:
    services = context.services
    lines = await context.recall_service.journal.read(
        _load_status_lines,
        context.recall_service.memory_writer,
        context.request,
        dict(services.health_registry.statuses),
        services.disclosure,
    )
    return Answer([BulletList([Paragraph.from_text(line) for line in lines])])


def _load_status_lines(
    db: sqlite3.Connection,
    memory_writer: MemoryWriter,
    request: Request,
    statuses: Mapping[str, ComponentStatus],
    disclosure: Disclosure,
) -> list[str | Paragraph]:
    lines = [
        *_describe_visibility(db, memory_writer, request, disclosure),
        *_describe_progress(db, request),
    ]
    lines += [
        text
        for component, text in _FAULT_TEXTS.items()
        if component in statuses and not statuses[component].ok
    ]
    if request.asker in erasure.get_opted_out_users(db):
        lines.append("You have opted out, so I keep nothing that you say.")
    return lines


def _describe_visibility(
    db: sqlite3.Connection, memory_writer: MemoryWriter, request: Request, disclosure: Disclosure
) -> Iterator[str | Paragraph]:
    audience, route = memory_writer.get_audience(db), memory_writer.route
    if audience.is_open(request.channel):
        yield (
            "This channel is open: what I remember of it can be quoted in any channel of its"
            " bucket."
        )
    else:
        yield (
            "This channel is not open: what I remember of it is quoted only here, and in DMs"
            " with its members."
        )
    channel = audience.channels[request.channel]
    if channel.has_unlisted_readers:
        yield "It is shared with another organisation, so I quote no other channel here."
    elif channel.restricted_users:
        yield "Guests or external members read it, so I quote only channels that they are all in."
    previous_stores = outbox.list_channel_stores(db, request.channel)
    if route and route.allows_channel(request.channel, audience):
        content = _REPLICATED_CONTENT[
            ReplicationScope.TRANSCRIPTS if disclosure.distills_at_store else route.scope
        ]
        yield f"{content} from here also go to {route.store}."
        previous_stores = [store for store in previous_stores if store != route.store]
        bucket = audience.get_bucket(request.channel)
        readable = audience.get_readable_channels(InChannel(request.channel))
        if route.policy.composes_prose and (
            restriction := silo_access.get_restriction(db, audience, route.store, bucket, readable)
        ):
            yield _parse_code_spans(restriction.value)
    else:
        yield "What is said here is stored only on the machine that I run on."
    for store in previous_stores:
        yield f"What was sent to {store} earlier is still there."
    if disclosure.model_is_remote:
        yield "It is also read by a language model on another machine."


def _parse_code_spans(text: str) -> Paragraph:
    """Convert the backtick-delimited parts of the constant `text` to `Code` spans."""
    parts = enumerate(text.split("`"))
    return Paragraph(tuple(Code(part) if index % 2 else part for index, part in parts))


def _describe_progress(db: sqlite3.Connection, request: Request) -> Iterator[str]:
    state = progress.get_channel_progress(db, request.channel)
    yield f"I hold {format_count(state.memories, 'memory', 'memories')} of it."
    if state.history_waiting:
        message_count = format_count(state.history_waiting, "message")
        yield f"I'm still reading its history: {message_count} to go."
    if backlog := [
        f"{queue} {work.count}" for queue, work in state.waiting.items() if queue != "requests"
    ]:
        yield f"Waiting: {', '.join(backlog)}."
    if state.held:
        yield f"The silo's owner has {format_count(state.held, 'write')} to confirm."
    if state.stranded:
        yield (
            f"The remote store may still hold"
            f" {format_count(state.stranded, 'forgotten item')}, which"
            " its owner must delete there."
        )
    dead_letters = progress.list_dead_letters(db)
    if dead_letter_count := sum(item.channel == request.channel for item in dead_letters):
        yield f"I have set {format_count(dead_letter_count, 'job')} aside for the operator."
