"""Old versions of an edited message: their cost, and their removal from a format 1 journal."""

import contextlib
import json

import attrs

from silobuzz.domain.events import MessageEdited
from silobuzz.domain.memory import Kind, Memory
from silobuzz.journal.database import Journal, open_connection
from silobuzz.journal.migrations import load_migrations, migrate_schema
from silobuzz.journal.queues import inbox
from silobuzz.journal.tables import amendments, memories, rows
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle.scrubber import scrub_files
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.codec import BuzzCodec

EVENT_ID, AUTHOR = "a" * 64, "b" * 64
MESSAGE = Memory(
    id=EVENT_ID[:16],
    kind=Kind.TALK,
    text="kiln: barn",
    channel="eng",
    author=AUTHOR,
    created_at=100,
    event=EVENT_ID,
)


def test_cost_of_edit_is_independent_of_earlier_edits(tmp_path):
    def apply_edits(db, indexes):
        steps = []
        db.set_progress_handler(lambda: steps.append(None), 10)
        for index in indexes:
            text = f"step {index}"
            edit = MessageEdited(f"{index:016x}" * 4, "eng", AUTHOR, index, EVENT_ID, text, text)
            MemoryWriter(codec=BuzzCodec()).reconcile_messages(
                db, [amendments.record_edit(db, edit, EVENT_ID)], 0
            )
        db.set_progress_handler(None, 0)
        return len(steps)

    with Journal(tmp_path / "journal.db") as journal:
        journal.write_blocking(memories.add_memories, [memories.MemoryEntry(MESSAGE)])
        early_steps = journal.write_blocking(apply_edits, range(20))
        journal.write_blocking(apply_edits, range(20, 300))
        assert journal.write_blocking(apply_edits, range(300, 320)) < 1.2 * early_steps


async def test_migration_erases_old_versions_and_retracts_answers(tmp_path):
    path = tmp_path / "journal.db"
    tags = [["h", "eng"], ["imeta", "alt zanzibarquux"]]
    proof = json.dumps([9, tags, "sig", None, "!remember kiln: zanzibarquux"]).encode()
    with contextlib.closing(open_connection(path)) as db:
        migrate_schema(db, load_migrations()[:1])
        inbox.mark_seen(db, [EVENT_ID, "d" * 64])
        canvas = attrs.evolve(MESSAGE, id="e" * 16, credit="canvas")
        db.execute(
            f"INSERT INTO memories ({rows.COLUMNS}) VALUES (?{', ?' * 12})", rows.build_row(canvas)
        )
        db.execute(
            f"INSERT INTO memories ({rows.COLUMNS}, proof) VALUES (?{', ?' * 13})",
            (*rows.build_row(MESSAGE), proof),
        )
        db.executemany(
            f"INSERT INTO amendments VALUES (?, ?, 'eng', '{AUTHOR}', ?, ?, ?)",
            [
                (MESSAGE.id, MESSAGE.id, 0, 0, "kiln: zanzibarquux"),
                ("1" * 16, MESSAGE.id, kinds.EDIT, 101, "kiln: zanzibarquux 2"),
                ("2" * 16, MESSAGE.id, kinds.EDIT, 102, MESSAGE.text),
                ("3" * 16, "c" * 16, kinds.EDIT, 103, "an orphan zanzibarquux"),
            ],
        )
        quoted_ids = {
            "edited": MESSAGE.id,
            "old canvas": "d" * 16,
            "canvas": canvas.id,
            "remote": "f" * 16,
        }
        for request, memory_id in quoted_ids.items():
            db.execute("INSERT INTO quotes VALUES (?, ?, 'eng', NULL)", (memory_id, request))
            db.execute("INSERT INTO answers VALUES (?1, ?1, 'eng', 0, 0)", (request,))
    with Journal(path) as journal:
        assert await scrub_files(journal)
        await journal.write(MemoryWriter(codec=BuzzCodec()).reconcile_messages, [MESSAGE.id], 0)
        assert await journal.read(rows.load_memories, [MESSAGE.id]) == [MESSAGE]
        query = "SELECT id FROM answers WHERE to_retract"
        assert await journal.read(rows.select_column, query) == ["edited", "old canvas"]
    assert b"zanzibar" not in path.read_bytes()
