"""`silobuzz forget`."""

import sqlite3
import time
from collections.abc import Sequence

import click
import trio

from silobuzz.app import directory_lock
from silobuzz.cli.operating import finish_erasure, open_recall_service
from silobuzz.cli.output import json_option, print_report
from silobuzz.common.errors import OperatorError
from silobuzz.common.text import sanitize_text
from silobuzz.domain.memory import MemoryId
from silobuzz.journal.erasure import ErasureResult
from silobuzz.journal.tables import meta
from silobuzz.services.answers.formatting import shorten_id
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.commands import mutations
from silobuzz.services.commands.context import build_operator_context
from silobuzz.services.commands.errors import CommandDeclined
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.settings import model
from silobuzz.transports.links import replace_message_links
from silobuzz.transports.rendering import MarkdownRenderer


@click.command("forget")
@click.argument("ids", nargs=-1, required=True)
@json_option
def command(ids: tuple[str, ...], as_json: bool) -> None:
    """Erase memories permanently, by their ids, or by their messages' ids or links."""
    settings = model.load_settings()
    with open_recall_service(settings) as recall_service:
        memory_ids, result = trio.run(
            _forget_ids_and_scrub_files, recall_service, [*map(replace_message_links, ids)]
        )
        store = recall_service.journal.read_blocking(meta.get_value, meta.STORE_IN_USE)
    description = mutations.describe_remote_erasure(result.outbox_entries, store)
    remote_notice = MarkdownRenderer().render_paragraph(description).strip()
    is_reachable = all(entry.store == store for entry in result.outbox_entries)
    if (
        remote_notice
        and is_reachable
        and directory_lock.get_lock_time(settings.silobuzz_data_dir) is None
    ):
        remote_notice += " That waits until the agent runs."
    erased_ids = dict.fromkeys([*memory_ids, *(memory.id for memory in result.memories)])
    document = {"forgotten": list(erased_ids), "remote": remote_notice or None}
    print_report(
        as_json,
        document,
        f"Forgotten (id {', '.join(map(shorten_id, memory_ids))}).",
        remote_notice,
    )


async def _forget_ids_and_scrub_files(
    recall_service: RecallService, id_texts: Sequence[str]
) -> tuple[list[MemoryId], ErasureResult]:
    journal = recall_service.journal
    result = await trio.to_thread.run_sync(
        journal.write_blocking, _erase_memories, recall_service.memory_writer, id_texts
    )
    await finish_erasure(journal)
    return result


def _erase_memories(
    db: sqlite3.Connection, memory_writer: MemoryWriter, id_texts: Sequence[str]
) -> tuple[list[MemoryId], ErasureResult]:
    context = build_operator_context(db, memory_writer, time.time())
    try:
        memories = [context.find_memory(sanitize_text(id_text)) for id_text in id_texts]
    except CommandDeclined as error:
        reason = MarkdownRenderer().render_paragraph(error.reason)
        raise OperatorError(f"{reason} Nothing was forgotten.") from None
    return mutations.erase_memories(context, memories)
