"""`silobuzz import` of a generated Slack export, alone and beside a running agent."""

import datetime
import random
import resource
import tempfile
import time
import zipfile
from pathlib import Path

import orjson
import trio

from scripts.bench.chat_generator import ChatGenerator
from scripts.bench.harness import open_harness, report_latencies, report_value
from tests.process import run_command

_CHANNEL_COUNT = 50
_USER_COUNT = 500
_MESSAGES_PER_DAY = 40
_START_SECONDS = 1_600_000_000
_CONCURRENT_MESSAGES_MAX = 50_000
_TIMEOUT_SECONDS = 3600


async def benchmark_import(message_count, seed):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_export(directory / "export.zip", message_count, seed)
        for label in ("import, before indexing", "second import"):
            before, start_time = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            arguments = "import", "export.zip", "--no-index"
            done = await run_command(directory, {}, *arguments, timeout_seconds=_TIMEOUT_SECONDS)
            assert done.returncode == 0, done.stderr
            report_value(label, message_count / (time.perf_counter() - start_time), "messages/s")
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            report_value(label, message_count / cpu_seconds, "messages/CPU-s")
        report_value("import, peak memory", after.ru_maxrss / 1e3, "MB")
        report_value("journal", (directory / ".silo/journal.db").stat().st_size / 1e6, "MB")
    await _measure_concurrent_import(min(message_count, _CONCURRENT_MESSAGES_MAX), seed)


async def _measure_concurrent_import(message_count, seed):
    async with open_harness(5, seed) as harness, harness.run_agent():
        path = harness.workspace.directory / "export.zip"
        await trio.to_thread.run_sync(write_export, path, message_count, seed)
        await harness.ingest_messages(200)
        await harness.wait_until_cpu_idle()
        report_latencies("question, before the import", await harness.time_questions(30))
        async with harness.report_concurrent_questions("question, during the import"):
            start_time = time.perf_counter()
            await harness.run_shell_command("import", path)
            rate = message_count / (time.perf_counter() - start_time)
        report_value("import beside the agent", rate, "messages/s")


def write_export(path, message_count, seed):
    """Write rows as large as Slack's: 30% replies, 10% with reactions, 5% edited, 2% files."""
    generator, rng = ChatGenerator(seed), random.Random(seed)
    users = [f"U{index:08}" for index in range(_USER_COUNT)]
    channels = [{"id": f"C{n:08}", "name": f"room-{n}"} for n in range(_CHANNEL_COUNT)]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        profiles = [{"id": user, "real_name": f"Person {user[-3:]}"} for user in users]
        archive.writestr("users.json", orjson.dumps(profiles))
        archive.writestr("channels.json", orjson.dumps(channels))
        for file_index, start in enumerate(range(0, message_count, _MESSAGES_PER_DAY)):
            day, channel_index = divmod(file_index, _CHANNEL_COUNT)
            seconds, rows = _START_SECONDS + day * 86400, []
            date = datetime.datetime.fromtimestamp(seconds, datetime.UTC).date()
            for _ in range(min(_MESSAGES_PER_DAY, message_count - start)):
                seconds += rng.randrange(1, 500)
                rows.append(_build_row(generator, rng, users, seconds, rows))
            content = orjson.dumps(rows, option=orjson.OPT_INDENT_2)
            archive.writestr(f"{channels[channel_index]['name']}/{date}.json", content)


def _build_row(generator, rng, users, seconds, earlier_rows):
    user, text = rng.choice(users), generator.generate_message()
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
    row = {
        "type": "message",
        "user": user,
        "ts": f"{seconds}.{rng.randrange(10**6):06}",
        "text": f"<@{rng.choice(users)}> {text}" if rng.random() < 0.1 else text,
        "client_msg_id": rng.randbytes(18).hex(),
        "team": "T00000001",
        "user_profile": {
            "real_name": f"Person {user[-3:]}",
            "display_name": "",
            "image_72": f"https://avatars.example/2020-01-01/{user}_72.png",
            "is_restricted": False,
        },
        "blocks": [{"type": "rich_text", "block_id": "b1", "elements": [section]}],
    }
    if earlier_rows and rng.random() < 0.3:
        root = rng.choice(earlier_rows[-5:])
        row["thread_ts"] = root.get("thread_ts", root["ts"])
    if rng.random() < 0.1:
        name = rng.choice(["+1", "eyes", "tada", "white_check_mark"])
        row["reactions"] = [{"name": name, "users": rng.sample(users, 2), "count": 2}]
    if rng.random() < 0.05:
        row["edited"] = {"user": user, "ts": f"{seconds + 30}.000000"}
    if rng.random() < 0.02:
        url = f"https://files.example/{rng.randbytes(6).hex()}/notes.pdf?t=xoxe-1-2-3"
        row["files"] = [{"name": "notes.pdf", "url_private": url}]
    return row
