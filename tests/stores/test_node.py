import attrs
import pytest
import trio

from silobuzz.common.errors import ModelRefused, Outage, StoreRefused
from silobuzz.stores.node import NodeAddress, open_node
from silobuzz.testing.node import serve_node
from tests.stores.contract import (
    ALICE,
    BUCKET,
    StoreContract,
    build_memory,
    get_texts,
    strip_text,
    write_memories,
)
from tests.waiting import DEADLINE_SECONDS, expire_deadline

FRIDAY = build_memory("Payments ship on Friday")


def build_address(server, **changes):
    address = NodeAddress(server.admin_url, server.lan_url, server.admin_token, server.node_key)
    return attrs.evolve(address, **changes)


def save_secret(home, name, secret):
    (home / ".onesilo-node").mkdir(exist_ok=True)
    (home / ".onesilo-node" / name).write_text(f"{secret}\n")


@pytest.fixture
async def server(home):
    async with serve_node() as server:
        yield server


@pytest.fixture
async def node(server):
    async with open_node(build_address(server)) as node:
        yield node


class TestNode(StoreContract):
    @pytest.fixture
    async def store(self, node):
        return node.store


class TestNodeWithNoAdminToken(StoreContract):
    @pytest.fixture
    async def store(self, server):
        server.vector_search = True
        async with open_node(build_address(server, admin_token=None)) as node:
            yield node.store


async def test_rows_have_the_metadata_of_onesilo_buzz_and_keep_their_id(server, node):
    [receipt] = await write_memories(node.store, FRIDAY)
    [row] = server.rows[BUCKET]
    assert receipt.remote_id == row.id
    assert row.metadata == {
        "buzz": True,
        "id": FRIDAY.id,
        "kind": "decision",
        "salience": 0.9,
        "channel": "eng",
        "author": ALICE,
        "event": FRIDAY.event,
        "ts": FRIDAY.created_at,
    }
    assert [found.memory.id for found in await node.store.list_recent(BUCKET, 1)] == [FRIDAY.id]


async def test_a_write_that_is_applied_and_times_out_is_located_and_not_resent(
    server, node, clock, nursery
):
    server.stall_request(on="/remember", is_processed=True)
    nursery.start_soon(expire_deadline, clock, server.list_memories)
    async with open_node(
        build_address(server), timeout_seconds=DEADLINE_SECONDS
    ) as short_timeout_node:
        with pytest.raises(Outage, match="did not answer"):
            await write_memories(short_timeout_node.store, FRIDAY)
    assert await node.store.locate_memory(BUCKET, FRIDAY) == [row.id for row in server.rows[BUCKET]]
    assert len(server.list_memories()) == 1


async def test_a_purge_keeps_the_other_statements_of_its_event(node):
    sibling = build_memory("Payments use Stripe", event=FRIDAY.event)
    await write_memories(node.store, FRIDAY, sibling)
    await node.store.delete_memories(
        BUCKET, await node.store.locate_memory(BUCKET, strip_text(FRIDAY))
    )
    assert get_texts(await node.store.list_recent(BUCKET, 5)) == [sibling.text]


@pytest.mark.parametrize("bucket", ["..", "a?b#c", "100% 支"])
async def test_any_text_names_a_silo(server, node, bucket):
    await write_memories(node.store, FRIDAY, bucket=bucket)
    assert len(server.list_memories(bucket)) == 1


async def test_only_a_bad_request_is_final(server, node):
    server.fail_request(400, times=2)
    with pytest.raises(StoreRefused):
        await write_memories(node.store, FRIDAY)
    with pytest.raises(ModelRefused):
        await node.model.complete_prompt("Hello")
    for status in (401, 404, 500, 503):
        server.fail_request(status)
        with pytest.raises(Outage):
            await write_memories(node.store, FRIDAY)


async def test_the_model_answers_and_a_truncated_answer_is_an_outage(server, node):
    server.generate = str.upper
    assert await node.model.complete_prompt("hello") == "HELLO"
    server.generate = lambda prompt: ""
    with pytest.raises(Outage, match="stopped before"):
        await node.model.complete_prompt("hello")


async def test_readiness_follows_the_node_down_and_up(server, node):
    await write_memories(node.store, FRIDAY)
    await server.stop()
    assert "not answering" in await node.check_readiness(["memory"])
    await server.start()
    assert await node.check_readiness(["memory", "compute"]) is None
    assert get_texts(await node.store.list_recent(BUCKET, 1)) == [FRIDAY.text]


async def test_readiness_names_the_capability_that_is_missing(server, node):
    server.broken = {"compute"}
    assert await node.check_readiness(["memory"]) is None
    assert await node.check_readiness(["compute"]) == "the node's compute capability is not running"
    assert "gateway capability is switched off" in await node.check_readiness(["gateway"])
    server.broken = {"lan"}
    assert "lan capability is not running" in await node.check_readiness(["memory"])


async def test_readiness_with_no_admin_token_asks_the_lan_port(server):
    async with open_node(build_address(server, admin_token=None)) as node:
        assert await node.check_readiness(["memory"]) is None
        assert "NODE_ADMIN_TOKEN" in await node.check_readiness(["memory", "compute"])
        assert "gateway capability is not running" in await node.check_readiness(["gateway"])
        server.enabled = {"gateway", "lan"}
        assert await node.check_readiness(["gateway"]) is None
        assert "memory capability is not running" in await node.check_readiness(["memory"])


async def test_secrets_are_reloaded_when_the_node_is_set_up_later_or_again(server, home):
    async with open_node(build_address(server, admin_token=None, node_key=None)) as node:
        with pytest.raises(Outage, match="NODE_KEY is not set"):
            await node.store.check_buckets([BUCKET])
        save_secret(home, "node.key", server.node_key)
        assert await node.store.check_buckets([BUCKET]) == []
        save_secret(home, "admin.token", server.admin_token)
        server.node_key = "5e" * 32
        assert await node.store.check_buckets([BUCKET]) == []


@pytest.mark.parametrize("key", ["sécret", "sec\nret"])
async def test_a_malformed_secret_is_not_quoted(server, key):
    async with open_node(build_address(server, node_key=key)) as node:
        with pytest.raises(Outage, match="invalid character"):
            await node.store.check_buckets([BUCKET])


async def test_secrets_follow_no_proxy_or_redirect(server, monkeypatch):
    async with serve_node() as elsewhere:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, elsewhere.lan_url)
        monkeypatch.setenv("no_proxy", "")
        async with open_node(build_address(server)) as node:
            assert await node.check_readiness(["memory"]) is None
            server.fail_request(307, headers={"Location": f"{elsewhere.lan_url}/v1/memory/silos"})
            with pytest.raises(Outage, match="307"):
                await node.store.check_buckets([BUCKET])
        assert elsewhere.received == b""
    assert server.node_key.encode() in server.received


async def test_a_cancelled_call_leaves_the_client_usable(server, node):
    async def drop_connection(prompt):
        scope.cancel()
        await trio.sleep_forever()

    server.generate = drop_connection
    with trio.CancelScope() as scope:
        await node.model.complete_prompt("hello")
    assert await node.check_readiness(["compute"]) is None
