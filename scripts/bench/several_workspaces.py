"""Benchmarks of `silobuzz run` with several `[[workspace]]` tables."""

import contextlib
import tempfile
import time
from pathlib import Path

import psutil
import trio

from scripts.bench.harness import Harness, report_latencies, report_value
from tests.process import find_free_port
from tests.workspaces.deployment import open_deployment

_WORKSPACE_COUNT = 10
_CHANNEL_COUNT = 5
_IDLE_MESSAGES_MAX = 100
_IDLE_SECONDS = 10


async def benchmark_workspaces(message_count, seed):
    """Compare ten idle workspaces with one, and time questions during the others' backlog."""
    megabytes = {}
    for count in (1, _WORKSPACE_COUNT):
        async with _run_workspaces(count, seed) as harnesses:
            for harness in harnesses:
                await harness.ingest_messages(min(message_count, _IDLE_MESSAGES_MAX))
                await harness.workspace.wait_until_idle(3600)
                await harness.time_questions(5)
            first, *others = harnesses
            await first.wait_until_cpu_idle()
            cpu_seconds = first.get_cpu_seconds()
            await trio.sleep(_IDLE_SECONDS)
            cpu_share = (first.get_cpu_seconds() - cpu_seconds) / _IDLE_SECONDS
            megabytes[count] = first.get_rss_megabytes()
            report_value(f"{count} idle: memory", megabytes[count], "MB")
            report_value(f"{count} idle: CPU", 100 * cpu_share, "% of a core")
            report_latencies(f"{count} idle: question", await first.time_questions(50))
            if others:
                report_value(f"memory of {count} relative to 1", megabytes[count] / megabytes[1])
                await _time_questions_during_backlog(first, others, message_count)


async def _time_questions_during_backlog(asked, others, message_count):
    for harness in others:
        await harness.ingest_messages(max(message_count // len(others), 1))
    report_latencies("question, the others indexing a backlog", await asked.time_questions(50))
    start_time = time.perf_counter()
    await asked.ingest_messages(1)
    await asked.workspace.wait_until_idle(3600)
    report_value("a new message is indexed meanwhile in", time.perf_counter() - start_time, "s")


@contextlib.asynccontextmanager
async def _run_workspaces(count, seed):
    """Yield a `Harness` for each of `count` workspaces, which run in one subprocess."""
    with tempfile.TemporaryDirectory() as name:
        directory, names = Path(name), [f"team-{index}" for index in range(count)]
        async with open_deployment(directory, *names) as deployment:
            harnesses = [
                Harness(workspace, _CHANNEL_COUNT, seed + index)
                for index, workspace in enumerate(deployment.workspaces.values())
            ]
            deployment.top_level["SILOBUZZ_LISTEN"] = f"127.0.0.1:{find_free_port()}"
            async with deployment.run_subprocess() as process:
                for harness in harnesses:
                    harness.process = psutil.Process(process.pid)
                    await harness.workspace.wait_until_listening(120)
                yield harnesses
