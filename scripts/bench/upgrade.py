"""The first start on a journal of release 0.1.0, and the re-indexing that follows it."""

import contextlib
import sqlite3
import time

import trio

from scripts.bench.harness import open_harness, report_value
from scripts.bench.large_journal import fill_journal
from silobuzz.journal.migrations import load_migrations, migrate_schema
from silobuzz.journal.tables import encodings

_SAMPLING_SECONDS = 15
_COPY_SCRIPT = """
INSERT INTO memories
SELECT seq, id, kind, text, channel, author, created_at, origin, event, thread, parent, support,
       by_bot, credit, proof
FROM source.memories;
INSERT INTO supports SELECT * FROM source.supports;
-- The released record also had a strand after `seq`, and a kind before `is_present`.
INSERT INTO search_entries
SELECT version, seq,
       CAST(substr(record, 1, 4) || zeroblob(4) || substr(record, 5, 26) || zeroblob(1)
            || substr(record, 31) AS BLOB),
       terms
FROM source.search_entries;
INSERT INTO search_vectors SELECT version, randomblob(64) FROM source.search_entries;
"""


async def benchmark_upgrade(message_count, seed):
    async with open_harness(20, seed) as harness:
        await fill_journal(harness, message_count)
        _downgrade_journal(harness.journal_path)
        start_time = time.perf_counter()
        async with harness.run_agent():
            report_value("upgrade, to listening", time.perf_counter() - start_time, "s")
            await harness.time_questions(1)
            report_value("upgrade, to the first answer", time.perf_counter() - start_time, "s")
            rate = await _measure_indexing_rate(harness)
            report_value("re-indexing", rate, "messages/s")
            report_value(
                "re-indexing of all messages, at that rate", message_count / rate / 60, "min"
            )
            async with harness.report_concurrent_questions("question, while re-indexing"):
                await trio.sleep(_SAMPLING_SECONDS)
            report_value("memory", harness.get_rss_megabytes(), "MB")


async def _measure_indexing_rate(harness):
    """Count encodings until the queue is empty, for at most `_SAMPLING_SECONDS`."""
    with harness.open_journal() as db:
        start_count, start_time = encodings.count_pending(db), time.perf_counter()
        with trio.move_on_after(_SAMPLING_SECONDS):
            await harness.workspace.relay.wait_until(lambda: not encodings.count_pending(db, 1), 60)
        return (start_count - encodings.count_pending(db)) / (time.perf_counter() - start_time)


def _downgrade_journal(path):
    """Replace the journal at `path` by one in the released format, with the same memories."""
    source_path = path.rename(path.with_name("source.db"))
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        migrate_schema(db, load_migrations()[:1])
        db.execute("ATTACH ? AS source", (str(source_path),))
        db.executescript(_COPY_SCRIPT)
        db.execute("PRAGMA main.journal_mode = WAL")
    source_path.unlink()
