"""Restarts on a large journal, whose file is in the operating system's page cache."""

import statistics
import time

from scripts.bench.harness import open_harness, report_latencies, report_value
from scripts.bench.large_journal import fill_journal

_RESTART_COUNT = 3


async def benchmark_restart(message_count, seed):
    async with open_harness(20, seed) as harness:
        await fill_journal(harness, message_count)
        async with harness.run_agent():
            await harness.wait_until_settled()
            report_latencies("question", await harness.time_questions())
            report_value("memory", harness.get_rss_megabytes(), "MB")
        await measure_restart(harness)
        report_value("journal", harness.journal_path.stat().st_size / 1e6, "MB")


async def measure_restart(harness):
    """Report medians. The agent must be stopped, and is left stopped."""
    listening_seconds, answer_seconds = [], []
    for _ in range(_RESTART_COUNT):
        start_time = time.perf_counter()
        async with harness.run_agent():
            listening_seconds.append(time.perf_counter() - start_time)
            await harness.time_questions(1)
            answer_seconds.append(time.perf_counter() - start_time)
    report_value(
        "restart, to listening in every channel", statistics.median(listening_seconds), "s"
    )
    report_value("restart, to the first answer", statistics.median(answer_seconds), "s")
