"""A steady load: each second twenty messages, two questions and a note, and a forget each five.

The message count sets the duration: 24,000 messages take 20 minutes.
"""

import itertools
import statistics

import attrs
import trio

from scripts.bench.harness import compute_percentiles, open_harness
from tests.chat import extract_ids

_MESSAGES_PER_SECOND = 20
_WINDOW_COUNT = 10
_POOLED_FILE_COUNT = 4
"""The journal opens its last two readers, with two files each, only once reads overlap."""


@attrs.frozen
class Window:
    rss_megabytes: float
    file_count: int
    answer_seconds: list[float]


async def benchmark_soak(message_count, seed):
    window_seconds = max(message_count // (_MESSAGES_PER_SECOND * _WINDOW_COUNT), 1)
    async with open_harness(50, seed) as harness, harness.run_agent():
        await harness.wait_until_settled()
        wal_path = harness.journal_path.with_name("journal.db-wal")
        columns = "second", "messages", "MB", "files", "WAL MB", "p50 ms", "p95 ms"
        print("".join(f"{column:>10}" for column in columns))
        windows, start_time = [], trio.current_time()
        all_seconds = range(1, window_seconds * _WINDOW_COUNT + 1)
        for seconds in itertools.batched(all_seconds, window_seconds, strict=True):
            answer_seconds, wal_bytes = [], 0
            for second in seconds:
                answer_seconds += await _run_step(harness, second)
                wal_bytes = max(wal_bytes, wal_path.stat().st_size)
                await trio.sleep_until(start_time + second)
            window = Window(harness.get_rss_megabytes(), harness.process.num_fds(), answer_seconds)
            windows.append(window)
            values = (
                *(trio.current_time() - start_time, harness.sent_count),
                *(window.rss_megabytes, window.file_count, wal_bytes / 1e6),
                *compute_percentiles(answer_seconds),
            )
            print("".join(f"{value:>10,.0f}" for value in values), flush=True)
    _report_trends(windows)


async def _run_step(harness, second):
    """Send one second's load, and return the latencies of its questions."""
    for event, channel in harness.build_events(_MESSAGES_PER_SECOND):
        harness.workspace.relay.accept_event(event, channel)
    answer_seconds = await harness.time_questions(2)
    reply, _ = await harness.ask_agent(f"!remember {harness.generator.generate_message()}")
    if second % 5 == 0:
        await harness.ask_agent(f"!forget {extract_ids(reply)[0]}")
    return answer_seconds


def _report_trends(windows):
    """Compare the last fifth of the run with the second. Caches fill during the first."""
    quintile_length = len(windows) // 5
    early, late = (
        _summarize_windows(windows[quintile_length : 2 * quintile_length]),
        _summarize_windows(windows[-quintile_length:]),
    )
    file_limit = _POOLED_FILE_COUNT / early[1]
    growth_limits = {"memory, MB": 0.05, "open files": file_limit, "p50, ms": 0.2, "p95, ms": 0.2}
    for (name, limit), before, after in zip(growth_limits.items(), early, late, strict=True):
        growth = after / before - 1
        result = "flat" if growth <= limit else "GROWING"
        print(
            f"{name:12}{before:8,.1f} to{after:8,.1f}{growth:+8.1%} (limit {limit:+.0%}): {result}"
        )


def _summarize_windows(windows):
    return (
        statistics.fmean(window.rss_megabytes for window in windows),
        statistics.fmean(window.file_count for window in windows),
        *compute_percentiles([s for window in windows for s in window.answer_seconds]),
    )
