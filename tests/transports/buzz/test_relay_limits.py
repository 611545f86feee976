"""A relay that rejects requests, and an agent in more channels than a relay lets it follow."""

import contextlib

import attrs
import pytest
import trio

from silobuzz.common.errors import Outage
from silobuzz.common.json_codec import to_json
from silobuzz.journal.tables import channels
from silobuzz.testing.port import HOST, open_port
from silobuzz.testing.relay import NEW, Faults
from silobuzz.transports.buzz import kinds, relay_http
from silobuzz.transports.buzz.attestation import create_attestation
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.listing import list_events
from silobuzz.transports.buzz.relay_http import RelayInfo
from silobuzz.transports.buzz.session import open_session
from silobuzz.transports.timing import Timeouts
from tests.shell import Shell
from tests.waiting import wait_until


async def test_every_rejection_is_an_outage_that_doctor_explains(workspace):
    eng = workspace.create_channel("eng")
    workspace.relay.faults = Faults(http_status=502)
    await workspace.launch_agent()
    await wait_until(
        lambda: "NIP-11 request with HTTP 502" in workspace.get_component_status("relay").text
    )
    for status in (200, 301, 401, 503, 404):
        workspace.relay.faults = Faults(upgrade_status=status)
        await wait_until(
            lambda status=status: (
                f"upgrade with HTTP {status}" in workspace.get_component_status("relay").text
            )
        )
    doctor = await Shell(workspace.settings).run_command("doctor")
    assert doctor.exit_code == 1
    assert "localhost and 127.0.0.1 are different hosts" in doctor.stdout
    workspace.relay.faults = Faults()
    await workspace.wait_until_listening()
    assert await workspace.ask_agent(workspace.bob, eng, "!help")
    assert workspace.tree.health.counts["actor_crashes"] == 0


@pytest.mark.parametrize("response", [b"", b"SSH-2.0\r\n\r\n", b"HTTP/1.1 101 OK\r\n\r\n"])
async def test_an_invalid_handshake_is_an_outage(workspace, response):
    async def send_response(stream):
        with contextlib.suppress(trio.BrokenResourceError):
            await stream.receive_some()
            await stream.send_all(response)
        await stream.aclose()

    identity, timeouts = Identity(workspace.agent, ["silo"]), Timeouts(response_seconds=0.5)
    async with open_port(send_response) as port:
        with pytest.raises((Outage, ExceptionGroup)) as raised:
            url = f"ws://{HOST}:{port.number}"
            async with open_session(url, identity, RelayInfo(), timeouts) as session:
                await session.query_events([{"kinds": [kinds.PROFILE]}])
    assert ExceptionGroup("", [raised.value]).split(Outage)[1] is None


@pytest.mark.parametrize("status", [404, 503])
async def test_a_rejected_http_query_is_not_taken_for_a_missing_route(workspace, status):
    """A missing route makes the pager skip events permanently."""
    workspace.relay.faults = Faults(http_status=status)
    with pytest.raises(Outage, match=f"HTTP {status}"):
        await relay_http.query_events(
            workspace.relay.url, Identity(workspace.agent, ["silo"]), {}, is_buzz=True
        )


async def test_an_attested_agent_is_told_the_only_command_that_adds_it(workspace):
    workspace.settings["BUZZ_AUTH_TAG"] = to_json(
        create_attestation(workspace.alice, workspace.agent.public)
    ).decode()
    output = (await Shell(workspace.settings).run_command("doctor")).stdout
    assert f"add-member --channel CHANNEL_ID --pubkey {workspace.agent.public} --role bot" in output
    assert "In Buzz, add" not in output


async def test_channels_over_the_limit_are_reported_until_one_is_freed(workspace, monkeypatch):
    monkeypatch.setattr("silobuzz.transports.buzz.channel_limit.CHANNEL_COUNT_MAX", 2)
    first, second = workspace.create_channel("first"), workspace.create_channel("second")
    await workspace.start_agent()
    third = workspace.create_channel("third")
    warning = "The agent is in 3 channels and follows at most 2"
    await wait_until(lambda: warning in workspace.get_component_status("channel limit").text)
    assert not workspace.get_component_status("channel limit").ok
    assert warning in await Shell(workspace.settings).get_output("doctor")
    assert workspace.tree.journal.read_blocking(channels.get_joined_channels).keys() == {
        first,
        second,
    }
    workspace.relay.remove_member(first, workspace.agent.public)
    await workspace.relay.wait_until(
        lambda: workspace.relay.is_listening(workspace.agent.public, third)
    )
    assert workspace.get_component_status("channel limit").ok


@pytest.mark.parametrize(
    ("page_max", "per_second", "expected_count"),
    [(1000, 7, 1100), (500, 7, 1100), (500, 1100, 500)],
)
async def test_a_listing_reads_past_the_page_limit_or_says_that_it_is_incomplete(
    workspace, page_max, per_second, expected_count
):
    workspace.relay.behavior, eng = (
        attrs.evolve(NEW, page_max=page_max),
        workspace.create_channel("eng"),
    )
    for index in range(1100):
        workspace.post_message(workspace.alice, eng, "text", at=1000 + index // per_second)
    identity, info = Identity(workspace.agent, ["silo"]), RelayInfo(is_buzz=True)
    async with open_session(workspace.relay.url, identity, info, Timeouts()) as session:
        listing = await list_events(lambda query: session.query_events([query]), {"kinds": [9]})
    assert (len(listing.events), listing.is_complete) == (expected_count, expected_count == 1100)
