"""A large journal. Only a sample is encoded: the other messages get variants of its vectors.

Each journal is built once a run, and then copied. If `BENCH_JOURNAL_DIRECTORY` is set, later runs
copy it from there too: empty that directory when the schema or the encoder changes.
"""

import contextlib
import itertools
import os
import secrets
import shutil
import sqlite3
import time
from pathlib import Path

import attrs
import numpy as np

from scripts.bench.chat_generator import find_template
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import encodings, memories, proofs, rows
from silobuzz.models.message_encoder import DIMENSIONS
from silobuzz.models.vectors import normalize_vectors
from silobuzz.search.index.vectors import load_encodings, pack_encoding

HISTORY_SECONDS = 90 * 86400
_SAMPLE_COUNT = 1000
_BATCH_SIZE = 5000
_NOISE_LENGTH = 0.45
"""Two variants of one unit vector then have a cosine of about 0.83."""


async def fill_journal(harness, message_count):
    """Leave the agent stopped, with `message_count` messages from the last `HISTORY_SECONDS`."""
    path, saved_path = harness.journal_path, _build_saved_path(harness, message_count)
    if saved_path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(saved_path, path)
        harness.skip_messages(_SAMPLE_COUNT)
        return
    async with harness.run_agent():
        await harness.ingest_messages(min(_SAMPLE_COUNT, message_count))
        await harness.workspace.wait_until_idle(3600)
    with Journal(path) as journal:
        sample = await journal.read(_load_sample)
        now, rng = int(time.time()), np.random.default_rng(harness.seed)
        indices = range(len(sample), message_count)
        for batch in itertools.batched(indices, _BATCH_SIZE, strict=False):
            times = [now - HISTORY_SECONDS + i * HISTORY_SECONDS // message_count for i in batch]
            sources = [sample[index % len(sample)] for index in batch]
            await journal.write_redoable(_add_variants, harness.generator, rng, sources, times)
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.move(shutil.copy(path, saved_path.with_suffix(".tmp")), saved_path)


def _build_saved_path(harness, message_count):
    directory = os.environ["BENCH_JOURNAL_DIRECTORY"]
    name = f"journal-{message_count}-{len(harness.channels)}-{harness.seed}.db"
    return Path(directory, name)


def _load_sample(db):
    found = rows.select_rows(db, "origin = 'message'")
    stored = load_encodings(db, (row.seq for row in found), has_extra=False)
    return [
        (memory, find_template(memory.text), proofs.load_proof(db, memory.id), stored[row.seq])
        for row in found
        for memory in [row.memory]
    ]


def _add_variants(db, generator, rng, sources, times):
    """Each variant has the template of its source, so that the labels still describe its text."""
    entries = []
    for (source, template, proof, _), created_at in zip(sources, times, strict=True):
        event, text = secrets.token_hex(32), template.format_map(generator)
        memory = attrs.evolve(
            source, id=event[:16], event=event, text=text, created_at=created_at, support=()
        )
        entries.append(memories.MemoryEntry(memory, proof))
    added = rows.load_rows(db, (memory.id for memory in memories.add_memories(db, entries)))
    originals = [encoding for *_, encoding in sources]
    parts = np.array([e.vectors for e in originals]).reshape(len(added), -1, DIMENSIONS)
    noise = normalize_vectors(rng.standard_normal((len(added), 1, DIMENSIONS), np.float32))
    variants = normalize_vectors(parts + _NOISE_LENGTH * noise).reshape(len(added), -1)
    encodings.save_encodings(
        db,
        [
            pack_encoding(row, (), attrs.evolve(encoding, vectors=vectors))
            for row, encoding, vectors in zip(added, originals, variants, strict=True)
        ],
    )
