"""Runs the agent process in a generated workspace, and reports timings."""

import contextlib
import itertools
import statistics
import tempfile
import time
import uuid
from pathlib import Path

import psutil
import trio

from scripts.bench.chat_generator import ChatGenerator
from silobuzz.journal.database import open_connection
from silobuzz.journal.queues import inbox
from silobuzz.testing.workspace import open_workspace
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.buzz.reply_events import ANSWERS_TAG
from tests.process import run_agent_process, run_command

_BURST_SIZE = 20_000
_QUESTION_INTERVAL_SECONDS = 0.25


def report_value(name, value, unit=""):
    print(
        f"{name:58}{value:>12,.{0 if value >= 100 else 1 if value >= 2 else 2}f} {unit}", flush=True
    )


def compute_percentiles(seconds):
    """Return the p50 and the p95 of `seconds`, in milliseconds."""
    quantiles = statistics.quantiles(seconds, n=20, method="inclusive")
    return 1000 * quantiles[9], 1000 * quantiles[18]


def report_latencies(name, seconds):
    p50, p95 = compute_percentiles(seconds)
    print(
        f"{name:58}{p50:>12,.1f} ms p50 {p95:>9,.1f} ms p95"
        f" {1000 * max(seconds):>7,.0f} ms max of {len(seconds)}",
        flush=True,
    )


@contextlib.contextmanager
def report_duration(name):
    start_time = time.perf_counter()
    yield
    report_value(name, time.perf_counter() - start_time, "s")


class Harness:
    def __init__(self, workspace, channel_count, seed):
        self.workspace = workspace
        self.generator = ChatGenerator(seed)
        self.seed = seed
        # The same ids in each run, so that a saved journal can be reused.
        self.users = [
            workspace.relay.create_user(f"person{index}", Keys((index + 1).to_bytes(32)))
            for index in range(50)
        ]
        self.channels = [
            workspace.create_channel(
                f"room-{index}",
                [workspace.bob, *self.users],
                channel_id=str(uuid.UUID(int=index + 1, version=4)),
            )
            for index in range(channel_count)
        ]
        self.sent_count = 0
        self.process = None
        self.journal_path = workspace.directory / ".silo/journal.db"

    @contextlib.asynccontextmanager
    async def run_agent(self):
        async with run_agent_process(self.workspace, listening=False) as process:
            self.process = psutil.Process(process.pid)
            await self.workspace.wait_until_listening(120)
            yield
            process.terminate()
            await process.wait()

    def build_events(self, count, *, at=None, channels=None):
        """Return `count` pairs of a signed event and its channel, ten per channel in turn."""
        events, channels = [], channels or self.channels
        for index in range(self.sent_count, self.sent_count + count):
            channel = channels[index // 10 % len(channels)]
            tags = [["h", channel], ["nonce", str(index)]]
            author, text = (
                self.users[index * 7 % len(self.users)],
                self.generator.generate_message(),
            )
            events.append(
                (sign_event(author, kinds.MESSAGE, text, tags, at=at and at + index), channel)
            )
        self.sent_count += count
        return events

    def skip_messages(self, count):
        """Advance the generator, so that it does not repeat the messages of a saved journal."""
        self.build_events(count)

    async def ingest_messages(self, count):
        """Send `count` live messages, and return the seconds until the last can be recalled."""
        seconds = 0
        for start in range(0, count, _BURST_SIZE):
            events = self.build_events(min(_BURST_SIZE, count - start))
            start_time = time.perf_counter()
            for index, (event, channel) in enumerate(events):
                # Not stored by the relay: a million events would exhaust this process's memory.
                self.workspace.relay.send_live(event, channel)
                if index % 200 == 0:
                    await self.workspace.relay.wait_until_drained()
            await self.wait_until_applied(events[-1:])
            seconds += time.perf_counter() - start_time
        return seconds

    async def wait_until_applied(self, events):
        """Wait until `events`, and all earlier ones, can be recalled."""
        pending_ids = [event.id for event, _ in events]

        def is_done(db):
            if pending_ids and not inbox.filter_unseen(db, pending_ids[-1:]):
                pending_ids[:] = inbox.filter_unseen(db, pending_ids)
            return not pending_ids and not db.execute("SELECT 1 FROM inbox LIMIT 1").fetchall()

        with self.open_journal() as db:
            await self.workspace.relay.wait_until(lambda: is_done(db), 3600)

    def open_journal(self):
        return contextlib.closing(open_connection(self.journal_path))

    async def ask_agent(self, text, channel=None, user=None):
        """Post `text`, and return the answer and its latency in seconds."""
        relay, start_time = self.workspace.relay, time.perf_counter()
        published_count = len(relay.published)
        request = self.workspace.post_message(
            user or self.workspace.bob,
            channel or self.channels[published_count % len(self.channels)],
            text,
        )

        def list_answers():
            return [
                e
                for e in relay.published[published_count:]
                if e.get_tag_value(ANSWERS_TAG) == request.id
            ]

        await relay.wait_until(list_answers, 120)
        return list_answers()[0].content, time.perf_counter() - start_time

    async def time_questions(self, count=100, channel=None):
        return [
            (await self.ask_agent(f"@silo {self.generator.generate_question()}", channel))[1]
            for _ in range(count)
        ]

    @contextlib.asynccontextmanager
    async def report_concurrent_questions(self, name, send_question=None):
        """Ask questions at a fixed rate during the block, and report their latencies.

        No question waits for the previous answer, so a stall counts for each one that it delays.
        The askers rotate. `users[0]` never asks, and is free for the block to use.
        `send_question` sends a question through another interface than chat.
        """
        seconds, is_finished = [], False

        async def time_question(user):
            question, start_time = self.generator.generate_question(), time.perf_counter()
            if send_question:
                await send_question(question)
                seconds.append(time.perf_counter() - start_time)
            else:
                seconds.append((await self.ask_agent(f"@silo {question}", user=user))[1])

        async def start_questions():
            start_time = trio.current_time()
            for count, user in enumerate(itertools.cycle(self.users[1:])):
                await trio.sleep_until(start_time + count * _QUESTION_INTERVAL_SECONDS)
                if is_finished and count >= 2:  # Percentiles need two samples.
                    return
                nursery.start_soon(time_question, user)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(start_questions)
            yield
            is_finished = True
        report_latencies(name, seconds)

    async def run_shell_command(self, *arguments):
        done = await run_command(
            self.workspace.directory, self.workspace.settings, *arguments, timeout_seconds=3600
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def wait_until_cpu_idle(self):
        """Wait until the agent uses at most 0.05 CPU seconds in 1.5 seconds."""
        previous_seconds = -1
        while self.get_cpu_seconds() - previous_seconds > 0.05:
            previous_seconds = self.get_cpu_seconds()
            await trio.sleep(1.5)

    async def wait_until_settled(self):
        """Wait until the models and the index are loaded, and background work has ended."""
        await self.time_questions(1)
        await self.wait_until_cpu_idle()

    def get_cpu_seconds(self):
        return sum(self.process.cpu_times()[:4])  # Includes verifier subprocesses that have exited.

    def get_rss_megabytes(self):
        return self.process.memory_info().rss / 1e6


@contextlib.asynccontextmanager
async def open_harness(channel_count, seed):
    with tempfile.TemporaryDirectory() as directory:
        async with open_workspace(Path(directory)) as workspace:
            yield Harness(workspace, channel_count, seed)
