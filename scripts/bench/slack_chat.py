"""Benchmarks through the fake Slack, with no rate limits: live intake and answers."""

import contextlib
import tempfile
import time
from pathlib import Path

import psutil

from scripts.bench.chat_generator import ChatGenerator
from scripts.bench.harness import report_latencies, report_value
from silobuzz.journal.database import open_connection
from silobuzz.testing.slack.workspace import open_slack_workspace
from tests.process import run_agent_process

_CHANNEL_COUNT = 20
_USER_COUNT = 50
_QUESTION_COUNT = 50
_BURST_SIZE = 200
_TIMEOUT_SECONDS = 3600


async def benchmark_slack_chat(message_count, seed):
    with tempfile.TemporaryDirectory() as directory:
        async with open_slack_workspace(Path(directory)) as workspace:
            chat = _SlackChat(workspace, seed)
            start_time = time.perf_counter()
            async with run_agent_process(workspace, listening=False) as process:
                await workspace.wait_until_listening(120)
                report_value("first start, to listening", time.perf_counter() - start_time, "s")
                agent = psutil.Process(process.pid)
                await _measure_intake(chat, agent, message_count)
                await workspace.wait_until_idle(_TIMEOUT_SECONDS)
                report_latencies("question", await chat.time_questions(chat.channels))
                report_latencies(
                    "question, in a guest's DM",
                    await chat.time_questions([chat.guest_dm], chat.guest),
                )
                report_value("memory, loaded", agent.memory_info().rss / 1e6, "MB")


class _SlackChat:
    def __init__(self, workspace, seed):
        self.workspace = workspace
        self.generator = ChatGenerator(seed)
        self.users = [workspace.slack.create_user(f"person{i}") for i in range(_USER_COUNT)]
        self.guest = workspace.slack.create_user("guest", is_restricted=True)
        self.channels = [
            workspace.create_channel(f"room-{index}", self.users) for index in range(_CHANNEL_COUNT)
        ]
        self.guest_channel = workspace.create_channel("vendor", [*self.users, self.guest])
        self.guest_dm = workspace.create_dm(self.guest)

    def post_message(self, index):
        channels = [*self.channels, self.guest_channel]
        self.workspace.post_message(
            self.users[index * 7 % len(self.users)],
            channels[index // 10 % len(channels)],
            self.generator.generate_message(),
        )

    async def time_questions(self, channels, user=None):
        seconds = []
        for index in range(_QUESTION_COUNT):
            text = f"@silo {self.generator.generate_question()}"
            start_time = time.perf_counter()
            await self.workspace.ask_agent(
                user or self.users[index % len(self.users)], channels[index % len(channels)], text
            )
            seconds.append(time.perf_counter() - start_time)
        return seconds


async def _measure_intake(chat, agent, message_count):
    """Time `message_count` live messages, each acknowledged, until the last can be recalled."""
    workspace, slack = chat.workspace, chat.workspace.slack
    start_time, start_cpu_seconds = time.perf_counter(), sum(agent.cpu_times()[:2])
    for index in range(message_count):
        chat.post_message(index)
        if index % _BURST_SIZE == 0:
            await slack.wait_until(lambda: slack.unacknowledged_count < _BURST_SIZE, 60)
    with contextlib.closing(open_connection(workspace.directory / ".silo/journal.db")) as db:
        await slack.wait_until(
            lambda: (
                not (slack.unacknowledged_count or db.execute("SELECT 1 FROM inbox").fetchone())
            ),
            _TIMEOUT_SECONDS,
        )
    report_value("live intake", message_count / (time.perf_counter() - start_time), "messages/s")
    cpu_seconds = sum(agent.cpu_times()[:2]) - start_cpu_seconds
    report_value("agent's CPU time for each message", 1000 * cpu_seconds / message_count, "ms")
