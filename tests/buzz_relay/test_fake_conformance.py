"""Checks the fake relay's `BUZZ_0_2` preset against the real relay."""

import contextlib
import json
import time
import uuid

import attrs
import trio
import trio_websocket

from silobuzz.testing.relay import BUZZ_0_2
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.attestation import create_attestation
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.frames import parse_retry_seconds
from tests.buzz_relay.workspace import EDIT_CHANNEL


@attrs.frozen
class RawClient:
    socket: trio_websocket.WebSocketConnection

    async def exchange_frames(self, *frame):
        """Send `frame`, and return the frames up to and including its final response."""
        await self.socket.send_message(json.dumps(frame))
        frames = []
        while not frames or not (
            frames[-1][0] in ("OK", "NOTICE")
            or (frames[-1][0] in ("EOSE", "CLOSED") and frames[-1][1] == frame[1])
        ):
            frames.append(json.loads(await self.socket.get_message()))
        return frames

    async def drain_frames(self):
        """Return the frames that arrived before the response to a new request."""
        return (await self.exchange_frames("REQ", "drain", {"kinds": [0], "ids": ["0" * 64]}))[:-1]


@contextlib.asynccontextmanager
async def open_client(buzz, keys):
    async with trio_websocket.open_websocket_url(buzz.url) as socket:
        _, challenge = json.loads(await socket.get_message())
        client = RawClient(socket)
        await client.exchange_frames(
            "AUTH", buzz.get_identity(keys).sign_login(buzz.url, challenge).to_wire()
        )
        yield client


async def test_live_delivery(buzz):
    eng, ops = await buzz.create_channel("eng"), await buzz.create_channel("ops")
    async with open_client(buzz, buzz.bob) as client:
        await client.exchange_frames(
            "REQ", "by_d", {"kinds": [kinds.CHANNEL_METADATA], "#d": [eng]}
        )
        await client.exchange_frames("REQ", "multi", {"kinds": [kinds.MESSAGE], "#h": [eng, ops]})
        await client.exchange_frames("REQ", "ops", {"kinds": [kinds.SYSTEM], "#h": [ops]})
        await client.exchange_frames("REQ", "notices", {"kinds": [44101], "#p": [buzz.bob.public]})
        await buzz.post_message(buzz.alice, eng, "hello")
        for archived in ("true", "false"):
            await buzz.publish_event(
                buzz.alice, EDIT_CHANNEL, tags=[["h", eng], ["archived", archived]]
            )
        await buzz.delete_channel(ops)
        await buzz.remove_member(eng, buzz.agent)  # One more round trip, for late frames.
        frames = {(frame[0], frame[1]) for frame in await client.drain_frames()}
        rejection = await client.exchange_frames(
            "REQ", "gone", {"kinds": [kinds.MESSAGE], "#h": [ops]}
        )
    assert (("EVENT", "multi") in frames) == BUZZ_0_2.multi_channel_live
    assert (("EVENT", "by_d") in frames) == BUZZ_0_2.metadata_live_by_d
    assert (("CLOSED", "multi") in frames) == BUZZ_0_2.archiving_closes_subscriptions
    assert not {name for _, name in frames} & {"ops", "notices"}
    assert rejection == [["CLOSED", "gone", "restricted: not a channel member"]]


async def test_reads(buzz):
    eng, at = await buzz.create_channel("eng", visibility="open"), int(time.time())
    first_id, _ = sorted(
        [(await buzz.post_message(buzz.alice, eng, text, at=at)).id for text in "ab"]
    )
    query = {"kinds": [kinds.MESSAGE], "#h": [eng], "until": at, "before_id": first_id}
    assert (len(await buzz.query_events(buzz.bob, query)) == 1) == BUZZ_0_2.supports_before_id
    [metadata] = await buzz.query_events(buzz.bob, {"kinds": [kinds.CHANNEL_METADATA], "#d": [eng]})
    assert metadata.has_tag("closed") == BUZZ_0_2.closed_on_every_channel
    other_channels = [str(uuid.uuid4()) for _ in range(BUZZ_0_2.channels_per_request_max)]
    async with open_client(buzz, buzz.bob) as client:
        frames = await client.exchange_frames(
            "REQ", "s", {"kinds": [9], "#h": [eng, *other_channels]}
        )
    assert frames == [["CLOSED", "s", "restricted: too many explicit channels"]]


async def test_guest_writes(buzz):
    eng = await buzz.create_channel("eng", with_agent=False)
    await buzz.add_member(eng, buzz.agent, "guest")
    result = await buzz.send_event(buzz.agent, sign_event(buzz.agent, 9, "hello", [["h", eng]]))
    assert result.accepted != BUZZ_0_2.guests_read_only


async def test_throttling(buzz):
    async with open_client(buzz, buzz.bob) as client:
        for index in range(200):
            event = sign_event(buzz.bob, kinds.PRESENCE, "online", [["nonce", str(index)]])
            [response] = await client.exchange_frames("EVENT", event.to_wire())
            if response[-1].startswith("rate-limited: quota exceeded; retry in "):
                break
    assert (response[0] == "NOTICE") == BUZZ_0_2.throttles_by_notice


async def test_event_quota_of_an_attested_member(buzz):
    """A recorded owner doubles the quota of 60 events a minute."""
    buzz.settings["BUZZ_AUTH_TAG"] = json.dumps(create_attestation(buzz.alice, buzz.agent.public))
    accepted_count = 0
    async with open_client(buzz, buzz.agent) as client:
        while accepted_count <= 120:
            tags = [["nonce", str(accepted_count)]]
            event = sign_event(buzz.agent, kinds.PRESENCE, "online", tags)
            [response] = await client.exchange_frames("EVENT", event.to_wire())
            if (retry_seconds := parse_retry_seconds(response[-1])) is None:
                accepted_count += 1
            elif retry_seconds > 10:
                break
            else:
                await trio.sleep(retry_seconds)  # The separate quota of 50 frames in 5 s.
    assert BUZZ_0_2.presence_counts
    is_owner_recorded = BUZZ_0_2.records_owner_of_member or not buzz.owner
    assert accepted_count == (120 if is_owner_recorded else 60)
