"""Other users' answers while a long job runs. The target is under 200 ms at p95.

Each job has an agent of its own, on a fresh copy of one journal.
"""

import contextlib
import socket
import time

import httpx
import trio

from scripts.bench.harness import open_harness, report_duration
from scripts.bench.large_journal import fill_journal
from scripts.bench.slack_export import write_export
from silobuzz.journal import file_scrub
from silobuzz.journal.tables import authored, encodings, meta
from silobuzz.models.builtin import ENCODER_NAME
from tests.chat import DAY

_ADDED_MESSAGES_MAX = 20_000
_SAMPLING_SECONDS = 15
"""For work that would take hours to finish."""
_TIMEOUT_SECONDS = 3600


async def benchmark_contention(message_count, seed):
    for measure in (
        _measure_history,
        _measure_rebuild,
        _measure_import,
        _measure_forget_me,
        _measure_http_during_forget_me,
    ):
        async with open_harness(20, seed) as harness:
            await fill_journal(harness, message_count)
            await measure(harness, message_count)


@contextlib.asynccontextmanager
async def _run_idle_agent(harness):
    async with harness.run_agent():
        await harness.wait_until_settled()
        yield


async def _measure_history(harness, message_count):
    workspace, count = harness.workspace, min(message_count, _ADDED_MESSAGES_MAX)
    channels = [
        workspace.create_channel(f"archive-{index}", harness.users, with_agent=False)
        for index in range(10)
    ]
    events = harness.build_events(count, at=time.time() - 300 * DAY, channels=channels)
    for event, channel in events:
        workspace.relay.accept_event(event, channel)
    async with _run_idle_agent(harness):
        async with harness.report_concurrent_questions("question, with no job"):
            await trio.sleep(_SAMPLING_SECONDS)
        async with harness.report_concurrent_questions("question, while history loads"):
            with report_duration(f"history of {count:,} messages, until searchable"):
                for channel in channels:
                    workspace.relay.add_member(channel, workspace.agent.public, "bot")
                await harness.wait_until_applied(events[:100])


async def _measure_rebuild(harness, _):
    """The stored vectors are another encoder's, as after a change of `EMBEDDING_MODEL`."""
    with harness.open_journal() as db:
        meta.set_value(db, "encoder", f"{ENCODER_NAME}+removed")
    async with harness.run_agent():
        await harness.time_questions(1)  # The part `restart` measures the first answer.
        async with harness.report_concurrent_questions("question, while the index is rebuilt"):
            with report_duration("rebuild, until the old vectors are deleted"):
                await _wait_for_journal(
                    harness, lambda db: encodings.get_encoder_name(db) == ENCODER_NAME
                )
            await trio.sleep(_SAMPLING_SECONDS)


async def _measure_import(harness, message_count):
    path, count = (
        harness.workspace.directory / "export.zip",
        min(message_count, _ADDED_MESSAGES_MAX),
    )
    await trio.to_thread.run_sync(write_export, path, count, harness.seed)
    async with (
        _run_idle_agent(harness),
        harness.report_concurrent_questions("question, while a Slack export is imported"),
    ):
        with report_duration(f"import of {count:,} messages, before indexing"):
            await harness.run_shell_command("import", path, "--no-index")


async def _measure_http_during_forget_me(harness, message_count):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    harness.workspace.settings["SILOBUZZ_LISTEN"] = address
    token = (await harness.run_shell_command("grant", "bench", "--rate-limit", "60000")).strip()
    headers = {"Authorization": f"Bearer {token}"}
    async with httpx.AsyncClient(headers=headers, trust_env=False, timeout=60) as http:

        async def send_question(question):
            response = await http.post(f"http://{address}/v1/ask", json={"question": question})
            response.raise_for_status()

        await _measure_forget_me(harness, message_count, "POST /v1/ask", send_question)


async def _measure_forget_me(harness, _, name="question", send_question=None):
    """The user wrote every tenth message, so some of the others' answers would quote them."""
    user = harness.users[0]
    with harness.open_journal() as db:
        db.execute("UPDATE memories SET author = ? WHERE seq % 10 = 0", (user.public,))
        count = len(authored.list_ids(db, user.public, int(time.time())))
    async with _run_idle_agent(harness):
        await harness.ask_agent("!forget me", harness.channels[0], user)
        async with harness.report_concurrent_questions(
            f"{name}, while !forget me runs", send_question
        ):
            with report_duration(f"!forget me of {count:,} messages, until scrubbed"):
                await harness.ask_agent("!forget me confirm", harness.channels[0], user)
                await _wait_for_journal(harness, lambda db: not file_scrub.get_request_token(db))


async def _wait_for_journal(harness, predicate):
    with harness.open_journal() as db:
        await harness.workspace.relay.wait_until(lambda: predicate(db), _TIMEOUT_SECONDS)
