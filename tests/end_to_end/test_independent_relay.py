"""The agent against rust-nostr's relay: a plain one, which challenges late and keeps no members."""

import functools
import subprocess
import sys

import trio

from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.relay_http import RelayInfo
from silobuzz.transports.buzz.session import open_session
from silobuzz.transports.timing import Timeouts
from tests.chat import DECISION, QUESTION, extract_citations
from tests.process import find_free_port, read_log, run_agent_process

RELAY = """
import asyncio, sys
import nostr_sdk as nostr

async def main():
    builder = nostr.LocalRelayBuilder().addr("127.0.0.1").port(int(sys.argv[1]))
    both = nostr.LocalRelayBuilderNip42Mode.BOTH
    builder = builder.nip42(nostr.LocalRelayBuilderNip42(mode=both))
    relay = builder.rate_limit(nostr.RateLimit(max_reqs=500, notes_per_minute=10_000)).build()
    await relay.run()
    print("ready", flush=True)
    await asyncio.sleep(120)

asyncio.run(main())
"""


async def test_it_logs_in_reads_history_and_answers(workspace, nursery):
    port = find_free_port()
    command = [sys.executable, "-c", RELAY, str(port)]
    relay = await nursery.start(
        functools.partial(trio.run_process, command, stdout=subprocess.PIPE)
    )
    await relay.stdout.receive_some()
    url, received_events = f"ws://127.0.0.1:{port}", []
    workspace.settings |= {"BUZZ_RELAY_URL": url, "BUZZ_CHANNEL_IDS": "eng"}

    async def post_message(text):
        event = sign_event(workspace.alice, kinds.MESSAGE, text, [["h", "eng"]])
        while not await alice.publish_event(event):
            pass
        return event

    async def receive_event(event):
        received_events.append(event)

    async with open_session(
        url, Identity(workspace.alice, ["alice"]), RelayInfo(), Timeouts()
    ) as alice:
        source = await post_message(DECISION)
        replies = {"kinds": [kinds.MESSAGE], "authors": [workspace.agent.public]}
        async with alice.open_subscription([replies], receive_event), run_agent_process(workspace):
            await workspace.relay.wait_until(lambda: "Connected to" in read_log(workspace))
            await post_message(QUESTION)
            await workspace.relay.wait_until(lambda: received_events)
    assert extract_citations(received_events[0].content) == [source.id]
