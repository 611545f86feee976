"""Benchmarks through the relay: intake, answers, history, growth and idling."""

import time

import trio

from scripts.bench.harness import open_harness, report_duration, report_latencies, report_value
from scripts.bench.restart import measure_restart
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.signatures import verify_signature
from tests.chat import DAY, extract_ids

_GROWTH_SAMPLE_MAX = 20_000
_IDLE_SECONDS = 100
"""One period of the sweep for dropped events."""


async def benchmark_chat(message_count, seed):
    async with open_harness(20, seed) as harness:
        start_time = time.perf_counter()
        async with harness.run_agent():
            report_value("first start, to listening", time.perf_counter() - start_time, "s")
            await harness.wait_until_cpu_idle()
            report_value("memory, idle", harness.get_rss_megabytes(), "MB")
            await _measure_intake(harness, message_count)
            report_latencies("question", await harness.time_questions())
            await _measure_commands(harness)
            await _measure_flood(harness)
            report_value("memory, loaded", harness.get_rss_megabytes(), "MB")
        await measure_restart(harness)


async def benchmark_history(message_count, seed):
    async with open_harness(20, seed) as harness:
        events = harness.build_events(message_count, at=time.time() - 300 * DAY)
        for event, channel in events:
            harness.workspace.relay.accept_event(event, channel)
        start_time = time.perf_counter()
        async with harness.run_agent():
            await harness.wait_until_applied(events[:200])
            report_value(
                "history on joining, start included",
                message_count / (time.perf_counter() - start_time),
                "messages/s",
            )


async def benchmark_growth(message_count, seed):
    """500 channels, of which five have a bucket of their own: their readers see 1% of memory."""
    async with open_harness(500, seed) as harness:
        harness.workspace.settings["SILO_CHANNEL_MAP"] = ",".join(
            f"{c}=few" for c in harness.channels[:5]
        )
        async with harness.run_agent():
            await harness.wait_until_cpu_idle()
            sample_count = min(_GROWTH_SAMPLE_MAX, message_count // 2)
            first = await _measure_intake(harness, sample_count)
            await harness.ingest_messages(message_count - 2 * sample_count)
            await harness.wait_until_cpu_idle()
            report_value(
                f"intake of the last {sample_count:,}, as a share of the first",
                await _measure_intake(harness, sample_count) / first,
            )
            report_latencies("question", await harness.time_questions(channel=harness.channels[-1]))
            report_latencies(
                "question, by a reader who sees 1%",
                await harness.time_questions(channel=harness.channels[0]),
            )
            await _measure_commands(harness)
            report_value("memory", harness.get_rss_megabytes(), "MB")
        await measure_restart(harness)
        report_value("journal", harness.journal_path.stat().st_size / 1e6, "MB")


async def benchmark_idle(message_count, seed):
    async with open_harness(500, seed) as harness, harness.run_agent():
        await harness.ingest_messages(message_count)
        await harness.workspace.wait_until_idle(3600)
        await harness.wait_until_cpu_idle()
        relay, seconds = harness.workspace.relay, _IDLE_SECONDS
        start_cpu_seconds, frames = (
            harness.get_cpu_seconds(),
            relay.request_count + len(relay.published),
        )
        await trio.sleep(seconds)
        report_value(
            "idle in 500 channels, CPU",
            100 * (harness.get_cpu_seconds() - start_cpu_seconds) / seconds,
            "% of a core",
        )
        frame_count = relay.request_count + len(relay.published) - frames
        report_value(
            "idle in 500 channels, quota", 100 * frame_count / (seconds * 10), "% of Buzz's default"
        )


async def _measure_intake(harness, message_count):
    start_cpu_seconds = harness.get_cpu_seconds()
    rate = message_count / await harness.ingest_messages(message_count)
    await harness.wait_until_cpu_idle()
    report_value("live intake", rate, "messages/s")
    report_value("live intake, as a share of the verify rate", rate / _measure_verify_rate(harness))
    report_value(
        "fully indexed",
        message_count / (harness.get_cpu_seconds() - start_cpu_seconds),
        "messages/CPU-s",
    )
    return rate


async def _measure_commands(harness):
    async def measure_command(name, texts, **options):
        answers = [await harness.ask_agent(text, harness.channels[-1], **options) for text in texts]
        report_latencies(name, [seconds for _, seconds in answers])
        return [id_ for answer, _ in answers for id_ in extract_ids(answer)[:1]]

    for command in (
        "!memories",
        "!digest",
        "!decisions",
        "!todos",
        "!todos mine",
        "!status",
        "!help",
    ):
        await measure_command(command, [command] * 10)
    notes = await measure_command(
        "!remember", [f"!remember {harness.generator.generate_message()}" for _ in range(10)]
    )
    for command in ("!history", "!keep", "!forget"):
        await measure_command(command, [f"{command} {note}" for note in notes])
    old = [
        extract_ids(
            (await harness.ask_agent(f"!recall {harness.generator['name']}", harness.channels[-1]))[
                0
            ]
        )
        for _ in range(12)
    ]
    await measure_command(
        "!forget, of an old message",
        [f"!forget {ids[0]}" for ids in old if ids],
        user=harness.workspace.olga,
    )
    await harness.ask_agent("!forget me", user=harness.users[0])
    with report_duration(f"!forget me, of {harness.sent_count // len(harness.users):,} messages"):
        await harness.ask_agent("!forget me confirm", user=harness.users[0])


async def _measure_flood(harness):
    for _ in range(400):
        harness.workspace.post_message(
            harness.workspace.alice,
            harness.channels[0],
            f"@silo {harness.generator.generate_question()}",
        )
    report_latencies(
        "question, behind someone else's 400", await harness.time_questions(20, harness.channels[1])
    )
    await harness.wait_until_cpu_idle()


def _measure_verify_rate(harness):
    event, start_time = sign_event(harness.workspace.alice, kinds.MESSAGE), time.process_time()
    for _ in range(5000):
        verify_signature(event.pubkey, event.id, event.sig)
    return 5000 / (time.process_time() - start_time)
