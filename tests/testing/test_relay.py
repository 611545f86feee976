"""The fake relay is as strict as Buzz, seen from a bare WebSocket client."""

import contextlib
import json
import socket
import time

import attrs
import httpx
import pytest
import trio
import trio_websocket

from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.relay import NEW, OLD, Behavior, Faults, Quota, serve_relay
from silobuzz.transports.buzz.attestation import create_attestation
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.http_auth import build_authorization
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.buzz.threads import build_reply_tags

AGENT = Keys.generate()
AGENT_KEY = AGENT.public
both_versions = pytest.mark.parametrize("version", [OLD, NEW], ids=["old", "new"])


@attrs.define
class Client:
    connection: trio_websocket.WebSocketConnection
    url: str

    async def send(self, *frame):
        await self.connection.send_message(json.dumps(frame))

    async def receive(self):
        with trio.fail_after(WAIT_SECONDS):
            return json.loads(await self.connection.get_message())

    async def log_in(self, *tags, url=None):
        _, challenge = await self.receive()
        tags = [["relay", url or self.url], ["challenge", challenge], *tags]
        await self.send("AUTH", sign_event(AGENT, 22242, tags=tags).to_wire())
        return (await self.receive())[2:]

    async def drain_frames(self):
        """Return all queued frames, by reading up to the NOTICE that an invalid frame causes."""
        await self.send("MARK")
        frames = []
        while "unknown verb" not in str(frame := await self.receive()):
            frames.append(frame)
        return frames

    async def send_request(self, *filters, name="s"):
        await self.send("REQ", name, *filters)
        return await self.drain_frames()

    async def publish_event(self, kind=9, *tags, text="hello", keys=AGENT, at=None):
        await self.send("EVENT", sign_event(keys, kind, text, tags, at=at).to_wire())
        return (await self.drain_frames())[-1]

    async def wait_for_close_code(self):
        with pytest.raises(trio_websocket.ConnectionClosed) as closed:
            while True:
                await self.receive()
        return closed.value.reason.code


@contextlib.asynccontextmanager
async def open_client(relay, *, log_in=True):
    async with trio_websocket.open_websocket_url(relay.url, message_queue_size=100) as opened:
        client = Client(opened, relay.url)
        if log_in:
            assert await client.log_in() == [True, ""]
        yield client


@pytest.fixture
async def relay():
    async with serve_relay() as relay:
        yield relay


@pytest.fixture
async def client(relay):
    async with open_client(relay) as client:
        yield client


@pytest.fixture
def alice(relay):
    return relay.create_user("alice")


@pytest.fixture
def eng(relay, alice):
    return relay.create_channel("eng", {alice.public: "owner", AGENT_KEY: "bot"})


def build_chat_filter(*channels, **extra_fields):
    return {"kinds": [9], "#h": list(channels), **extra_fields}


def get_event_fields(name, frames):
    return [frame[2][name] for frame in frames if frame[0] == "EVENT"]


async def test_nothing_is_served_before_a_login_which_gets_one_attempt(relay, eng):
    async with open_client(relay, log_in=False) as client:
        assert await client.log_in(url="ws://127.0.0.1:1") == [
            False,
            "auth-required: verification failed",
        ]
        notice, closed = await client.send_request(build_chat_filter(eng))
        assert (notice[0], closed[2]) == ("NOTICE", "auth-required: not authenticated")
        await client.send("AUTH", sign_event(AGENT, 22242).to_wire())
        assert (await client.receive())[3] == "auth-required: authentication already failed"


async def test_a_client_that_misses_the_login_deadline_is_closed(relay):
    relay.behavior = Behavior(auth_seconds=0.01)
    async with open_client(relay, log_in=False) as client:
        assert await client.wait_for_close_code() == 1008


async def test_a_plain_relay_challenges_only_with_a_refusal(relay, eng):
    relay.behavior = Behavior(late_challenge=True)
    async with open_client(relay, log_in=False) as client:
        assert await client.drain_frames() == []
        assert [frame[0] for frame in await client.send_request(build_chat_filter(eng))][1:] == [
            "AUTH",
            "CLOSED",
        ]


@pytest.mark.parametrize("by_attestation", [True, False])
async def test_a_closed_relay_admits_a_members_agent_only_if_told_to(relay, alice, by_attestation):
    relay.behavior = Behavior(closed_relay=True, admits_by_attestation=by_attestation)
    async with open_client(relay, log_in=False) as client:
        accepted, reason = await client.log_in(create_attestation(alice, AGENT_KEY, "kind=1"))
    assert accepted == by_attestation
    assert reason == ("" if accepted else "restricted: not a relay member")


@both_versions
async def test_history_is_newest_first_and_only_new_honours_the_cursor(
    relay, client, alice, eng, version
):
    relay.behavior = attrs.evolve(version, page_max=3)
    posted = [relay.post_message(alice, eng, str(n), at=1000 + n // 4) for n in range(8)]
    ordered = [event.id for event in sorted(posted, key=lambda e: (-e.created_at, e.id))]
    assert (
        get_event_fields("id", await client.send_request(build_chat_filter(eng, limit=500)))
        == ordered[:3]
    )
    second = await client.send_request(build_chat_filter(eng, until=1001, before_id=ordered[2]))
    assert get_event_fields("id", second) == (ordered[3:6] if version is NEW else ordered[:3])
    assert (
        get_event_fields(
            "id", await client.send_request(build_chat_filter(eng, since=1000, until=1000))
        )
        == ordered[4:7]
    )


@both_versions
async def test_live_delivery_depends_on_how_the_request_is_scoped(
    relay, client, alice, eng, version
):
    relay.behavior = version
    ops = relay.create_channel("ops", {AGENT_KEY: "bot"})
    await client.send_request(build_chat_filter(eng), name="one")
    await client.send_request(build_chat_filter(eng, ops), name="several")
    await client.send_request({"kinds": [9]}, name="unscoped")
    await client.send_request(build_chat_filter(eng), {"kinds": [0]}, name="mixed")
    await client.send_request({"kinds": [39002], "#d": [eng]}, name="by d")
    relay.post_message(alice, eng, "hello")
    relay.add_member(eng, Keys.generate().public)
    received = [frame[1] for frame in await client.drain_frames()]
    assert received == (["one", "several", "by d"] if version is NEW else ["one"])
    assert relay.is_listening(AGENT_KEY, ops) == (version is NEW)


async def test_reads_are_rejected_with_the_real_relays_messages(relay, client, alice):
    secret = relay.create_channel("secret", {alice.public: "owner"}, private=True)
    for event_filter, reason in [
        (build_chat_filter(secret), "restricted: not a channel member"),
        (build_chat_filter(*map(str, range(129))), "restricted: too many explicit channels"),
        ({"authors": [AGENT_KEY]}, "restricted: p-gated events require #p matching your pubkey"),
    ]:
        assert await client.send_request(event_filter) == [["CLOSED", "s", reason]]
    for filters in [[{"kinds": [0]}] * 11, [{"kinds": "9"}], [{"since": -1}], [7]]:
        [[verb, reason]] = await client.send_request(*filters)
        assert (verb, reason.split(":")[0]) == ("NOTICE", "invalid message")


async def test_listings_leave_out_private_and_unlisted_channels(relay, client, alice, eng):
    secret = relay.create_channel("secret", {alice.public: "owner"}, private=True)
    quiet = relay.create_channel("quiet", {alice.public: "owner"}, unlisted=True)
    listed = await client.send_request({"kinds": [39000]})
    named = await client.send_request({"kinds": [39000], "#d": [secret, quiet]})
    assert [tags[0][1] for tags in get_event_fields("tags", listed + named)] == [eng, quiet]


async def test_writes_are_rejected_with_the_real_relays_messages(relay, client, alice, eng):
    root = relay.post_message(alice, eng, "root")
    reply = relay.post_message(alice, eng, "reply", tags=build_reply_tags(root.id, root.id))
    h = ["h", eng]
    for arguments, options, reason in [
        ((9, h), {"keys": alice}, "invalid: event pubkey does not match"),
        ((1111, h), {}, "restricted: unknown event kind"),
        ((9, h), {"at": time.time() - 1000}, "invalid: event timestamp too far"),
        ((9, h), {"text": "x" * 262_145}, "invalid: content exceeds maximum size"),
        ((9,), {}, "invalid: channel-scoped events must include an h tag"),
        ((9, ["h", "nowhere"]), {}, "restricted: not a channel member"),
        ((9, h, *build_reply_tags(reply.id, reply.id)), {}, "invalid: root tag does not match"),
        ((9, h, *build_reply_tags("0" * 64, "0" * 64)), {}, "invalid: reply parent not found"),
        ((40003, h, ["e", root.id]), {}, "invalid: edit target not found or not editable"),
        ((9005, h, ["e", root.id]), {}, "invalid: the target is not yours"),
        ((5, h), {}, "invalid: deletion events must reference exactly one"),
    ]:
        _, _, accepted, posted = await client.publish_event(*arguments, **options)
        assert (accepted, posted[: len(reason)]) == (False, reason)
    assert relay.published == []
    valid, now = (9, h, *build_reply_tags(root.id, reply.id)), time.time()
    assert (await client.publish_event(*valid, at=now))[2:] == [True, ""]
    assert (await client.publish_event(*valid, at=now))[2:] == [True, "duplicate:"]
    assert len(relay.published) == 1
    relay.archive_channel(eng)
    assert (await client.publish_event(9, h))[3] == "invalid: channel is archived"


async def test_a_deleted_message_leaves_history_and_does_not_return(relay, client, alice, eng):
    first, second = (
        relay.post_message(alice, eng, "first"),
        relay.post_message(alice, eng, "second"),
    )
    await client.send_request({"kinds": [5, 9005, 40099], "#h": [eng]})
    relay.accept_event(sign_event(alice, 5, tags=[["e", first.id]]))
    relay.post_message(alice, eng, "", kind=9005, tags=[["e", second.id]])
    relay.accept_event(first)
    assert get_event_fields("kind", await client.drain_frames()) == [5, 9005, 40099]
    assert relay.list_events(eng, [9]) == []


async def test_removal_closes_then_describes_then_notifies(relay, client, eng):
    await client.send_request(build_chat_filter(eng))
    await client.send_request({"kinds": [44100, 44101], "#p": [AGENT_KEY]}, name="notices")
    relay.remove_member(eng, AGENT_KEY)
    closed, notice = await client.drain_frames()
    assert closed == ["CLOSED", "s", "restricted: channel access revoked"]
    assert notice[2]["kind"] == 44101
    assert (
        get_event_fields("id", await client.send_request({"kinds": [39002], "#p": [AGENT_KEY]}))
        == []
    )


@pytest.mark.parametrize("private", [True, False])
async def test_on_another_node_only_a_private_channel_stops(relay, client, alice, private):
    relay.behavior = Behavior(closes_on_removal=False)
    channel = relay.create_channel("eng", {AGENT_KEY: "bot"}, private=private)
    await client.send_request(build_chat_filter(channel))
    relay.remove_member(channel, AGENT_KEY)
    relay.post_message(alice, channel, "after")
    assert get_event_fields("content", await client.drain_frames()) == (
        [] if private else ["after"]
    )


async def test_a_deleted_channel_vanishes_without_a_notice(relay, client, eng):
    await client.send_request({"kinds": [40099], "#h": [eng]})
    relay.delete_channel(eng)
    assert await client.drain_frames() == []
    assert await client.send_request({"kinds": [39000, 39002]}) == [["EOSE", "s"]]


@both_versions
async def test_quota_frames_and_counting_depend_on_version(relay, client, eng, version):
    relay.behavior = attrs.evolve(version, event_quota=Quota(2, 60), request_quota=Quota(4, 60))
    await client.publish_event(20001, text="online")
    responses = [await client.publish_event(9, ["h", eng], text=str(n)) for n in range(3)]
    assert len(relay.published) == (3 if version is NEW else 2)
    assert responses[-1][0] == ("OK" if version is NEW else "NOTICE")
    assert responses[-1][-1].startswith("rate-limited: quota exceeded; retry in ")
    [[verb, _, reason]] = await client.send_request(build_chat_filter(eng))
    assert (verb, reason[:13]) == ("CLOSED", "rate-limited:")


async def test_an_unbounded_queue_delivers_a_burst_in_order(relay, client, alice, eng):
    await client.send_request(build_chat_filter(eng))
    posted = [relay.post_message(alice, eng, str(n)).id for n in range(1500)]
    assert get_event_fields("id", await client.drain_frames()) == posted
    await relay.wait_until_drained()


async def test_a_full_queue_drops_frames_and_at_last_the_socket(relay, client, alice, eng):
    relay.behavior = Behavior(outgoing_frames_max=5)
    for n in range(10):
        relay.post_message(alice, eng, str(n))
    await client.send("REQ", "s", build_chat_filter(eng))
    assert {(await client.receive())[0] for _ in range(5)} == {"EVENT"}
    assert await client.drain_frames() == []
    for n in range(20):
        relay.post_message(alice, eng, f"more {n}")
    assert await client.wait_for_close_code() == 1008


async def test_each_fault_is_injected(relay, client, alice, eng):
    relay.post_message(alice, eng, "stored")
    relay.faults = Faults(fail_read=1)
    assert await client.send_request(build_chat_filter(eng)) == [["EOSE", "s"]]
    relay.faults = Faults(drop_history=1)
    assert ["EOSE", "s"] not in await client.send_request(build_chat_filter(eng))
    relay.faults = Faults(repeat=1)
    relay.post_message(alice, eng, "twice")
    assert get_event_fields("content", await client.drain_frames()) == ["twice", "twice"]
    relay.faults = Faults(drop_live=1, drop_ok=1)
    await client.send("EVENT", sign_event(AGENT, 9, "unheard", [["h", eng]]).to_wire())
    assert await client.drain_frames() == []
    assert [event.content for event in relay.published] == ["unheard"]


async def test_a_silent_relay_answers_no_ping(relay, client):
    await client.connection.ping()
    relay.faults = Faults(silent=True)
    with trio.move_on_after(0.05) as waiting:
        await client.connection.ping()
    assert waiting.cancelled_caught
    relay.faults = Faults()


async def test_a_client_that_answers_no_ping_is_closed(relay):
    relay.behavior = Behavior(ping_seconds=0.01)
    port = int(relay.url.rpartition(":")[2])
    async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
        await stream.send_all(
            b"GET / HTTP/1.1\r\nHost: relay\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        received = b"".join([data async for data in stream])
    assert received.count(b"\x89\x00") == 2


async def test_an_oversized_frame_closes_the_socket(relay, client):
    relay.behavior = OLD
    await client.send("EVENT", "x" * 70_000)
    assert (await client.receive())[1].startswith("error: frame too large")
    assert await client.wait_for_close_code() == 1008


async def test_a_restart_keeps_the_port_and_the_events(relay, client, alice, eng):
    url = relay.url
    await relay.stop()
    assert await client.wait_for_close_code() == 1012
    relay.post_message(alice, eng, "while down")
    address = "127.0.0.1", int(url.rpartition(":")[2])
    with socket.socket() as rival, pytest.raises(OSError, match="in use"):
        rival.bind(address)
    await relay.start()
    async with open_client(relay) as again:
        assert get_event_fields("content", await again.send_request(build_chat_filter(eng))) == [
            "while down"
        ]
        relay.abort_connections()
        assert await again.wait_for_close_code() == 1006
    await relay.wait_until(lambda: not relay.is_listening(AGENT_KEY, eng))
    assert relay.url == url


async def test_http_serves_the_document_and_each_signed_query_once(relay, alice, eng):
    relay.behavior = OLD
    first, second = sorted(relay.post_message(alice, eng, text, at=1000).id for text in "ab")
    url = relay.url.replace("ws", "http") + "/query"
    body = json.dumps([build_chat_filter(eng, until=1000, before_id=first)]).encode()
    headers = {"Authorization": build_authorization(AGENT, "POST", url, body)}
    async with httpx.AsyncClient(verify=False, trust_env=False) as http:
        document = (await http.get(url.removesuffix("query"))).json()
        page = await http.post(url, content=body, headers=headers)
        replay = await http.post(url, content=body, headers=headers)
    assert (document["self"], document["limitation"]["max_limit"]) == (relay.keys.public, 10_000)
    assert [event["id"] for event in page.json()] == [second]
    assert (replay.status_code, replay.json()) == (401, {"error": "NIP-98: replay detected"})


async def test_wait_until_raises_on_timeout(relay):
    with pytest.raises(TimeoutError):
        await relay.wait_until(lambda: False, seconds=0)


async def test_a_change_repeated_within_a_second_gives_a_second_notice_with_a_true_date(workspace):
    eng = workspace.create_channel("eng")
    for _ in range(3):
        workspace.relay.remove_member(eng, workspace.bob.public)
        workspace.relay.add_member(eng, workspace.bob.public)
    notices = [
        e
        for e in workspace.relay.list_events(None, {44100})
        if e.get_tag_value("p") == workspace.bob.public
    ]
    assert len(notices) == 4
    assert max(notice.created_at for notice in notices) <= time.time()


async def test_member_list_is_replaced_within_one_second(relay):
    relay.behavior = Behavior(closed_relay=True)
    for _ in range(20):
        relay.admit_key(Keys.generate().public)
        (member_list,) = relay.list_events(None, {13534})
        assert set(member_list.get_tag_values("member")) == relay.admitted
