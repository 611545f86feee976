import contextlib

import attrs
import pytest
import trio

from silobuzz.common.errors import Outage, StoreRefused
from silobuzz.domain.memory import Episode, Kind
from silobuzz.stores.node import NodeAddress, open_node
from silobuzz.stores.onesilo.store import open_one_silo, open_one_silo_through_node
from silobuzz.stores.onesilo.tokens import create_credentials
from silobuzz.stores.protocol import Outcome, Receipt, is_silo
from silobuzz.testing.node import serve_node
from silobuzz.testing.onesilo import serve_one_silo
from tests.stores.contract import (
    BUCKET,
    OTHER_BUCKET,
    StoreContract,
    build_memory,
    get_texts,
    strip_text,
    write_memories,
)
from tests.waiting import DEADLINE_SECONDS, expire_deadline, wait_until

FRIDAY = build_memory("Payments ship on Friday")
GRANTS = {OTHER_BUCKET: "read_write", "archive": "read_only"}


def open_store(silo, **options):
    return open_one_silo(silo.url, create_credentials(silo.url, None, silo.api_key), **options)


@contextlib.asynccontextmanager
async def open_store_through(gateway):
    address = NodeAddress(gateway.admin_url, gateway.lan_url, gateway.admin_token)
    async with (
        open_node(address) as node,
        open_one_silo_through_node(address.lan_url, node.credentials) as store,
    ):
        yield store


@pytest.fixture
async def silo():
    async with serve_one_silo(grants=GRANTS) as silo:
        yield silo


@pytest.fixture
async def store(silo):
    async with open_store(silo) as store:
        yield store


class TestOneSilo(StoreContract):
    @pytest.fixture
    async def store(self, silo):
        async with open_store(silo) as store:
            yield store


class TestThroughAGatewayWithEveryOtherShape(StoreContract):
    @pytest.fixture
    async def store(self, home):
        async with (
            serve_one_silo(grants=GRANTS, sse=True) as silo,
            serve_node(gateway_to=silo) as gateway,
            open_store_through(gateway) as store,
        ):
            silo.tools.structured, silo.tools.as_documented = False, True
            silo.tools.absent = {"silo_search_memories"}
            yield store
            assert gateway.node_key.encode() not in silo.received


async def test_opening_sends_nothing_and_a_server_without_sessions_works():
    async with serve_one_silo(stateless=True) as silo, open_store(silo) as store:
        assert is_silo(store)
        assert silo.received == b""
        await write_memories(store, FRIDAY)
        assert await store.ask_question(BUCKET, "When do payments ship?") == FRIDAY.text


async def test_a_bucket_that_cannot_be_written_is_warned_of_and_refused(store):
    read_only, unknown = await store.check_buckets(["@Default", "archive", "secret"])
    assert "archive is granted read-only" in read_only
    assert "secret is not granted" in unknown
    with pytest.raises(StoreRefused, match="no grant"):
        await write_memories(store, FRIDAY, bucket="archive")
    with pytest.raises(StoreRefused, match="no grant"):
        await store.delete_memories("archive", ["some-id"])


async def test_receipts_are_true_and_a_held_write_is_never_confirmed(silo, store):
    silo.tools.holds_writes = True
    assert await write_memories(store, FRIDAY) == [Receipt(Outcome.HELD)]
    assert [set(arguments) for _, arguments in silo.tools.calls] == [{"silo_id", "content"}]
    silo.tools.holds_writes = False
    assert await write_memories(store, FRIDAY) == [Receipt(Outcome.QUEUED)]
    silo.tools.reports_stored = True
    assert await write_memories(store, FRIDAY) == [
        Receipt(Outcome.STORED, silo.tools.get_rows(BUCKET)[-1].id)
    ]


async def test_a_purge_finds_every_statement_of_its_event_and_kind(store):
    others = [
        build_memory(kind, event=FRIDAY.event, kind=kind) for kind in (Kind.DECISION, Kind.FACT)
    ]
    await write_memories(store, FRIDAY, *others)
    await store.delete_memories(BUCKET, await store.locate_memory(BUCKET, strip_text(FRIDAY)))
    assert get_texts(await store.list_recent(BUCKET, 5)) == ["fact"]


async def test_a_transcript_is_located_without_its_text_and_is_no_statement(silo, store):
    episode = Episode((), (build_memory("Friday or Monday?"), build_memory("Friday works")))
    assert await store.write_transcript(BUCKET, episode) == Receipt(Outcome.QUEUED)
    emptied = Episode((), tuple(map(strip_text, episode.turns)))
    assert await store.locate_transcript(BUCKET, emptied) == [silo.tools.get_rows(BUCKET)[0].id]
    assert await store.locate_transcript(BUCKET, Episode((), episode.turns[:1])) == []
    assert await store.list_recent(BUCKET, 5) == []
    [found] = await store.search_memories(BUCKET, "Monday", 5)
    assert (found.memory.kind, found.memory.channel) == (Kind.TALK, "eng")


async def test_late_and_rewritten_memories_are_read_with_no_provenance(silo, store):
    silo.tools.delays_ingestion = silo.tools.rewrites_text = True
    await write_memories(store, FRIDAY)
    assert await store.search_memories(BUCKET, "payments", 5) == []
    silo.tools.ingest_pending()
    [found] = await store.search_memories(BUCKET, "payments", 5)
    assert attrs.astuple(found.memory)[1:6] == (Kind.FACT, FRIDAY.text, "", "", 0)


async def test_the_overview_is_empty_where_the_tool_is_absent(silo, store):
    assert '"memory_count":0' in await store.get_overview(BUCKET)
    silo.tools.absent = {"silo_get_context"}
    assert await store.get_overview(BUCKET) == ""


async def test_an_expired_session_is_reopened_once_for_all_its_callers(silo, store):
    await store.check_buckets([BUCKET])
    silo.expire_sessions()
    async with trio.open_nursery() as nursery:
        for number in range(3):
            nursery.start_soon(write_memories, store, build_memory(f"Release {number}"))
    assert len(silo.list_memories()) == 3
    assert silo.received.count(b'"initialize"') == 2


async def test_an_interrupted_handshake_loses_no_write(silo, store):
    silo.fail_request(503, on="notifications/initialized")
    await write_memories(store, FRIDAY)
    assert len(silo.list_memories()) == 1


@pytest.mark.parametrize("on", ["initialize", "silo_remember"])
async def test_a_rate_limit_is_an_outage_that_says_how_long(silo, store, on):
    silo.fail_request(429, on=on, headers={"Retry-After": "7"})
    with pytest.raises(Outage, match="rate limit") as raised:
        await write_memories(store, FRIDAY)
    assert raised.value.retry_after_seconds == 7
    await write_memories(store, FRIDAY)
    assert len(silo.list_memories()) == 1


async def test_transient_failures_are_distinguished_from_permanent_ones(silo, store):
    for status in (200, 202, 307, 401, 403, 500):
        silo.fail_request(status, on="silo_remember")
        with pytest.raises(Outage):
            await write_memories(store, FRIDAY)
    silo.fail_request(413, on="silo_remember")
    with pytest.raises(StoreRefused):
        await write_memories(store, FRIDAY)
    silo.tools.errors = ["Monthly quota exceeded", "Cannot search for: our quota"]
    with pytest.raises(Outage):
        await write_memories(store, FRIDAY)
    with pytest.raises(StoreRefused, match=r"^One Silo refused silo_recall$"):
        await store.search_memories(BUCKET, "our quota", 5)
    assert silo.list_memories() == []


async def test_a_write_that_is_applied_and_times_out_is_not_resent(silo, store, clock, nursery):
    silo.stall_request(on="silo_remember", is_processed=True)
    nursery.start_soon(expire_deadline, clock, silo.list_memories)
    async with open_store(silo, timeout_seconds=DEADLINE_SECONDS) as short_timeout_store:
        with pytest.raises(Outage, match="did not answer"):
            await write_memories(short_timeout_store, FRIDAY)
    assert await store.locate_memory(BUCKET, FRIDAY) == [
        row.id for row in silo.tools.get_rows(BUCKET)
    ]
    assert len(silo.list_memories()) == 1


@pytest.mark.parametrize("on", ["initialize", "silo_ask"])
async def test_a_cancelled_caller_affects_no_other_caller(silo, store, on):
    silo.stall_request(on=on)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(store.ask_question, BUCKET, "When?")
        await wait_until(lambda: not silo.pending_fault_count)
        nursery.cancel_scope.cancel()
    assert await store.check_buckets([BUCKET]) == []


@pytest.mark.parametrize("stops", ["silo", "gateway"])
async def test_the_store_outlives_an_outage_of_either_hop(silo, home, stops):
    async with serve_node(gateway_to=silo) as gateway, open_store_through(gateway) as store:
        server = {"silo": silo, "gateway": gateway}[stops]
        for _ in ("before the handshake", "after it"):
            await server.stop()
            with pytest.raises(Outage):
                await write_memories(store, FRIDAY)
            await server.start()
            await write_memories(store, FRIDAY)
    assert len(silo.list_memories()) == 2


async def test_the_nodes_key_follows_no_proxy_or_redirect(silo, home, monkeypatch):
    async with serve_node(gateway_to=silo) as gateway, serve_node() as elsewhere:
        monkeypatch.setenv("all_proxy", elsewhere.lan_url)
        monkeypatch.setenv("no_proxy", "")
        async with open_store_through(gateway) as store:
            assert await store.check_buckets([BUCKET]) == []
            gateway.fail_request(307, on="get_scope", headers={"Location": elsewhere.lan_url})
            with pytest.raises(Outage, match="307"):
                await store.check_buckets([BUCKET])
        assert elsewhere.received == b""
