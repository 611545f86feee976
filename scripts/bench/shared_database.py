"""An agent that answers from a large PostgreSQL database. Run it under scripts/with-postgres.

Only a sample of the training workspaces is encoded. Each further row repeats one of its texts with
a unique ticket id, and has a mixture of that text's vectors, another's and noise.

If `BENCH_DATABASE_PREFIX` is set, the filled database is kept on the server, under a name with that
prefix, and later runs reuse it: drop it when the schema or the encoder changes.
"""

import contextlib
import itertools
import json
import os
import random
import secrets
import statistics
import struct
import time
from pathlib import Path
from urllib.parse import quote, urlsplit

import attrs
import numpy as np
import trio

from scripts.bench.harness import open_harness, report_duration, report_latencies, report_value
from silobuzz.domain.memory import Kind, Memory
from silobuzz.domain.sync import ChannelListing, Tombstone
from silobuzz.models.builtin import ENCODER_NAME, load_models
from silobuzz.models.message_encoder import DIMENSIONS
from silobuzz.models.vectors import normalize_vectors
from silobuzz.nlp.protocols import Turn

_DATA_DIRECTORY = Path(__file__).parents[1] / "training/data"
_SAMPLE_COUNT = 1500
_QUESTION_COUNT = 60
_NEAREST_COUNT = 10
_BATCH_SIZE = 5000
_CHANNELS = [f"channel-{index}" for index in range(20)]
_MINORITY_PERIOD = 50
"""One row in this many is written by the journal `minor`, and the others by `major`."""
_SCOPES = {
    "all rows": ("reader", _CHANNELS),
    "8 channels of 20": ("reader", _CHANNELS[:8]),
    "4 channels of 20": ("reader", _CHANNELS[:4]),
    "1 channel of 20": ("reader", _CHANNELS[:1]),
    f"1 row in {_MINORITY_PERIOD}": ("major", _CHANNELS),
}
"""The reader's journal, whose rows a search skips, and the channels that are public."""
_COLUMN_TYPES = {
    **dict.fromkeys(("bucket", "workspace", "kind", "origin", "support", "credit"), "text"),
    **dict.fromkeys(("id", "event", "remote_id", "text", "channel", "author"), "text"),
    **dict.fromkeys(("sources", "journals", "terms"), "text[]"),
    "by_bot": "int4",
    "created_at": "int8",
    "context": "int8[]",
    "labels": "float4[]",
    **dict.fromkeys(("embedding", "token_signs"), "bytea"),
}


async def benchmark_shared_database(message_count, seed):
    if not (server_url := os.environ.get("SILOBUZZ_TEST_DATABASE_URL")):
        print("Skipped: run it under scripts/with-postgres.")
        return
    texts, questions = _load_sample(random.Random(seed))
    async with _open_filled_database(server_url, texts, message_count, seed) as url:
        with _connect_database(url) as db:
            await measure_database(url, db, questions, seed)


async def fill_database(url, db, texts, message_count, seed):
    await _set_public_channels(url, _CHANNELS)
    db.execute("UPDATE store SET embedder = %s", [ENCODER_NAME])
    db.execute("SET maintenance_work_mem = '3GB'; SET max_parallel_maintenance_workers = 0")
    indexes = db.execute(
        "SELECT indexname, indexdef FROM pg_indexes WHERE indexname LIKE 'memories\\_by\\_%'"
    ).fetchall()
    for name, _ in indexes:
        db.execute(f"DROP INDEX {name}")
    with report_duration("load the rows"):
        _copy_rows(db, texts, message_count, np.random.default_rng(seed))
    with report_duration("build the indexes"):
        for _, definition in indexes:
            db.execute(definition)
        db.execute("VACUUM ANALYZE memories")


async def measure_database(url, db, questions, seed):
    [(size,)] = db.execute("SELECT pg_total_relation_size('memories')")
    report_value("size, with indexes", size / 1e6, "MB")
    await _measure_searches(url, db, questions)
    await _set_public_channels(url, _CHANNELS)
    async with open_harness(1, seed) as harness:
        harness.workspace.settings["SILO_DATABASE_URL"] = url
        async with harness.run_agent():
            await harness.wait_until_cpu_idle()
            answers = [await harness.ask_agent(f"@silo {question}") for question in questions]
    report_latencies("question in chat", [seconds for _, seconds in answers])
    cited_share = statistics.fmean("at bench.test" in text for text, _ in answers)
    report_value("answers that cite the database", 100 * cited_share, "%")
    async with _open_store(url, "minor") as store:
        await _measure_writes(store, questions)


async def _measure_searches(url, db, questions):
    scores, seqs, channels, journals = _score_all_rows(db, questions)
    for name, (journal, public_channels) in _SCOPES.items():
        await _set_public_channels(url, public_channels)
        is_readable = np.isin(channels, public_channels) & (journals != journal)
        seconds, recalls = [], []
        async with _open_store(url, journal) as store:
            limit = store.policy.candidate_limit
            for question, row_scores in zip(questions, scores, strict=True):
                start_time = time.perf_counter()
                found = await store.search_memories("default", question, limit)
                seconds.append(time.perf_counter() - start_time)
                indices = np.argsort(-row_scores[is_readable])[:_NEAREST_COUNT]
                recalls += np.isin(seqs[is_readable][indices], [i.seq for i in found]).tolist()
        report_latencies(f"search {name}", seconds)
        recall = statistics.fmean(recalls or [1])
        report_value(f"  found, of the exact {_NEAREST_COUNT} nearest", 100 * recall, "%")


def _score_all_rows(db, questions):
    """Return each question's exact score of each row, and the rows' seqs, channels and journals."""
    from silobuzz.stores.postgres.vectors import parse_vector

    vectors = np.array([load_models().encoder.encode_question(q).vectors for q in questions])
    scores, columns = [], []
    with db.transaction(), db.cursor("all_rows", binary=True) as cursor:
        cursor.execute(
            "SELECT seq, channel, journals[1], halfvec_send(embedding) FROM memories"
            " WHERE embedding IS NOT NULL"
        )
        while rows := cursor.fetchmany(_BATCH_SIZE):
            *others, embeddings = zip(*rows, strict=True)
            scores.append(vectors @ np.array(list(map(parse_vector, embeddings))).T)
            columns.append(list(map(np.array, others)))
    return np.hstack(scores), *map(np.concatenate, zip(*columns, strict=True))


async def _measure_writes(store, texts):
    events = [secrets.token_hex(32) for _ in range(256)]
    memories = [
        Memory(
            id=event[:16],
            kind=Kind.TALK,
            text=f"{text} {event[:6]}",
            channel=_CHANNELS[0],
            author="a" * 64,
            created_at=int(time.time()),
            event=event,
        )
        for event, text in zip(events, itertools.cycle(texts), strict=False)
    ]
    with report_duration(f"write {len(memories)} rows"):
        receipts = await store.write_memories("default", memories)
    with report_duration("encode and index them"):
        while await store.embed_pending_rows():
            await trio.lowlevel.checkpoint()
    with report_duration("forget one"):
        await store.add_tombstones([Tombstone(memories[0].id)])
    await store.delete_memories("default", [receipt.remote_id for receipt in receipts])


@contextlib.asynccontextmanager
async def _open_filled_database(server_url, texts, message_count, seed):
    """Yield its URL. It gets its final name once it is full, so a partial one is never reused."""
    from psycopg import sql

    def build_url(name):
        return urlsplit(server_url)._replace(path=f"/{quote(name)}").geturl()

    temporary_name = f"silobuzz_bench_{secrets.token_hex(6)}"
    prefix = os.environ.get("BENCH_DATABASE_PREFIX")
    name = f"{prefix}_{message_count}_{seed}" if prefix else temporary_name
    with _connect_database(server_url) as admin:
        try:
            if not admin.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
                admin.execute(f"CREATE DATABASE {temporary_name}")
                with _connect_database(url := build_url(temporary_name)) as db:
                    await fill_database(url, db, texts, message_count, seed)
                if prefix:
                    rename = sql.SQL("ALTER DATABASE {} RENAME TO {}")
                    admin.execute(rename.format(*map(sql.Identifier, (temporary_name, name))))
            yield build_url(name)
        finally:
            admin.execute(f"DROP DATABASE IF EXISTS {temporary_name} WITH (FORCE)")


def _connect_database(url):
    import psycopg  # Needs the postgres extra, unlike the other benchmarks.

    options = "-c search_path=silobuzz,public -c jit=off"
    return psycopg.connect(url, autocommit=True, options=options)


async def _set_public_channels(url, public_channels):
    listings = [
        ChannelListing(name, name, name in public_channels, 1, "default") for name in _CHANNELS
    ]
    async with _open_store(url, "major") as store:
        await store.publish_listings("writer", listings, {})


def _open_store(url, journal):
    from silobuzz.stores.postgres.store import open_postgres

    return open_postgres(
        url,
        workspace="bench.test",
        journal=journal,
        embedding_model=ENCODER_NAME,
        get_encoder=lambda: load_models().encoder,
    )


def _load_sample(rng):
    texts, questions = [], []
    for path in sorted(_DATA_DIRECTORY.glob("*.json")):
        if len(texts) < _SAMPLE_COUNT:
            data = json.loads(path.read_text("utf-8"))
            texts += [message["text"] for message in data["messages"]]
            questions += [question["text"] for question in data["questions"]]
    return texts[:_SAMPLE_COUNT], rng.sample(questions, _QUESTION_COUNT)


def _copy_rows(db, texts, row_count, rng):
    from silobuzz.stores.postgres.mutations import extract_row_terms

    texts = texts[:row_count]
    turns = [Turn(text, tuple(texts[:index][:-4:-1])) for index, text in enumerate(texts)]
    encodings = list(map(load_models().encoder.encode_turn, turns))
    vectors = np.array([e.vectors for e in encodings]).reshape(len(texts), -1, DIMENSIONS)
    labels = [list(map(float, attrs.astuple(encoding.labels))) for encoding in encodings]
    terms, header = list(map(extract_row_terms, texts)), struct.pack(">hh", vectors[0].size, 0)
    first_time = int(time.time()) - 10 * row_count
    with db.cursor().copy(f"COPY memories ({', '.join(_COLUMN_TYPES)}) FROM STDIN BINARY") as copy:
        copy.set_types(list(_COLUMN_TYPES.values()))
        for start in range(0, row_count, _BATCH_SIZE):
            indices = np.arange(start, min(start + _BATCH_SIZE, row_count))
            noise = normalize_vectors(
                rng.standard_normal((len(indices), 1, DIMENSIONS), np.float32)
            )
            others = vectors[rng.integers(len(texts), size=len(indices))]
            is_variant = (indices >= len(texts))[:, None, None]
            mixed = vectors[indices % len(texts)] + is_variant * (0.7 * others + 0.3 * noise)
            for index, vector in zip(
                indices.tolist(), normalize_vectors(mixed).astype(">f2"), strict=True
            ):
                source, event, ticket = index % len(texts), secrets.token_hex(32), f"t{index}"
                journal = "major" if rng.integers(_MINORITY_PERIOD) else "minor"
                # The seq of the row at `index` is `index + 1`.
                previous = [index + 1 - step * len(_CHANNELS) for step in (1, 2, 3)]
                copy.write_row(
                    (
                        *("default", "bench.test", "talk", "message", "", ""),
                        *(event[:16], event, event[:16], f"{texts[source]} {ticket}"),
                        *(_CHANNELS[index % len(_CHANNELS)], f"{index % 47:064x}"),
                        *([event[:16]], [journal], [*terms[source], ticket]),
                        *(0, first_time + 10 * index, [seq for seq in previous if seq > 0]),
                        *(labels[source], header + vector.tobytes(), encodings[source].token_signs),
                    )
                )
