"""The store alone, as two journals use it."""

import contextlib

import attrs
import psycopg
import pytest
import trio

from silobuzz.common.errors import OperatorError, Outage, StoreRefused
from silobuzz.domain.filters import MemoryFilter
from silobuzz.domain.memory import Origin
from silobuzz.domain.sync import ChannelListing, Tombstone
from silobuzz.models.builtin import load_models
from silobuzz.nlp.protocols import Turn
from silobuzz.stores.postgres import keyword_search, vectors
from silobuzz.stores.postgres.migrations import acquire_write_lock
from silobuzz.stores.postgres.mutations import add_tombstones
from silobuzz.stores.postgres.store import open_postgres
from silobuzz.stores.protocol import SourceLocation
from tests.stores.contract import (
    ALICE,
    BUCKET,
    CHANNELS,
    StoreContract,
    build_memory,
    get_texts,
)

ENCODER = attrs.evolve(load_models().encoder, name="first")


def open_store(database, journal, *, model="m", loaded=lambda: None):
    return open_postgres(
        database.url,
        workspace="north.test",
        journal=journal,
        embedding_model=model,
        get_encoder=loaded,
    )


@pytest.fixture
def embedders():
    return {}


@pytest.fixture
async def a(database, embedders):
    async with open_store(database, "a", loaded=lambda: embedders.get("a")) as store:
        await store.publish_listings(
            "a", [ChannelListing(c, c, True, 1, b) for c, b in CHANNELS.items()], {}
        )
        yield store


@pytest.fixture
async def b(database, embedders):
    async with open_store(database, "b", loaded=lambda: embedders.get("b")) as store:
        yield store


@attrs.frozen
class WrittenByAnother:
    writer: object
    reader: object

    def __getattr__(self, name):
        return getattr(self.writer if name == "write_memories" else self.reader, name)


class TestPostgresStore(StoreContract):
    @pytest.fixture
    def store(self, a, b):
        return WrittenByAnother(a, b)


async def test_a_row_comes_with_its_names_to_journals_that_lack_it(a, b):
    source = build_memory("支払いは金曜日にリリースします")
    await a.write_memories(BUCKET, [source])
    await a.publish_listings("a", [], {ALICE: "Alice"})
    [found] = await b.search_memories(BUCKET, "金曜日", 5)
    assert (found.memory, found.location) == (source, SourceLocation("north.test", "eng", "Alice"))
    assert await a.search_memories(BUCKET, "金曜日", 5) == []


async def test_a_late_erasure_of_the_old_text_keeps_the_edit(a, b, database):
    old = build_memory("Ship on Friday", origin=Origin.MESSAGE)
    [receipt] = await b.write_memories(BUCKET, [old])
    await b.write_memories(
        BUCKET, [build_memory("Friday it is", event=old.event, support=(old.id,))]
    )
    await a.write_memories(BUCKET, [attrs.evolve(old, text="Ship on Monday")])
    await b.delete_memories(BUCKET, [receipt.remote_id])
    assert database.select_column("SELECT text FROM memories") == ["Ship on Monday"]


async def test_the_newest_channel_report_wins_and_a_channel_with_no_agent_is_hidden(a, b):
    await a.write_memories(BUCKET, [build_memory("Payments ship on Friday")])
    for agent, is_open, at, bucket, is_shown in [
        ("c", False, 2, BUCKET, False),  # Agent a is down, and still lists it as open.
        ("c", True, 3, BUCKET, True),
        ("c", True, 3, None, True),
        ("a", True, 1, None, False),
        ("a", True, 3, "another", False),
    ]:
        await a.publish_listings(agent, [ChannelListing("eng", "eng", is_open, at, bucket)], {})
        assert bool(await b.search_memories(BUCKET, "payments", 5)) == is_shown
        assert bool(await b.list_recent(BUCKET, 5)) == is_shown


async def test_a_tombstoned_row_is_deleted_and_never_accepted_again(a, b):
    target, bob = build_memory("Payments ship on Friday"), "b2" * 32
    statement = build_memory("Payments are near", support=(target.id,))
    before, after = (
        build_memory(f"Payments at {at}", author=bob, created_at=at) for at in (10, 11)
    )
    await a.write_memories(BUCKET, [target, statement, before, after])
    await b.add_tombstones([Tombstone(target.id), Tombstone(bob, 10)])
    assert get_texts(await b.list_recent(BUCKET, 5)) == [after.text]
    await a.write_memories(
        BUCKET, [target, statement, build_memory("Unheard", author=bob, created_at=9)]
    )
    assert get_texts(await b.list_recent(BUCKET, 5)) == [after.text]


async def test_no_tombstone_commits_ahead_of_an_earlier_one(a, b, database):
    """A cursor that had passed the later one would never see the earlier."""
    with psycopg.connect(database.url, options="-c search_path=silobuzz") as slow:
        acquire_write_lock(slow)
        add_tombstones(slow, [Tombstone("first")])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(b.add_tombstones, [Tombstone("second")])
            await database.wait_for_rows(
                "SELECT locktype FROM pg_locks WHERE NOT granted", ["advisory"]
            )
            early = await a.read_sync_batch("a", 0)
            slow.commit()
    late = await a.read_sync_batch("a", early.cursor)
    assert (early.tombstones, late.tombstones) == ([], [Tombstone("first"), Tombstone("second")])


async def test_rows_get_their_vectors_once_any_agent_has_a_model(a, b, embedders):
    await a.write_memories(
        BUCKET, [build_memory("We adopted a puppy"), build_memory("Lunch is at noon")]
    )
    assert not await a.embed_pending_rows()
    embedders["b"] = ENCODER
    assert await b.search_memories(BUCKET, "dog", 1) == []
    assert [await b.embed_pending_rows(), await b.embed_pending_rows()] == [True, False]
    assert get_texts(await b.search_memories(BUCKET, "dog", 1)) == ["We adopted a puppy"]


async def test_vectors_of_two_embedders_are_never_mixed(a, b, embedders, database):
    embedders |= {"a": ENCODER, "b": attrs.evolve(ENCODER, name="second")}
    await a.write_memories(BUCKET, [build_memory("We adopted a puppy")])
    await a.embed_pending_rows()
    await a.write_memories(BUCKET, [build_memory("Lunch is at noon")])
    with pytest.raises(Outage, match="vectors of first, and this agent makes those of second"):
        await b.embed_pending_rows()
    assert await b.search_memories(BUCKET, "dog", 5) == []
    assert database.select_column("SELECT count(embedding) FROM memories") == [1]


def build_turn(text, index, **fields):
    return build_memory(text, origin=Origin.MESSAGE, created_at=1000 + index, **fields)


async def encode_all_rows(store):
    while await store.embed_pending_rows():
        pass


@pytest.mark.parametrize("change", ["edit", "tombstone", "expiry"])
async def test_a_turn_is_encoded_with_its_context_until_that_changes(
    a, b, embedders, database, change
):
    embedders |= {"a": ENCODER, "b": ENCODER}
    question, reply = build_turn("Where is the offsite?", 0), build_turn("Lisbon it is", 1)
    for memory in (reply, question):  # History arrives newest first.
        [receipt] = await a.write_memories(BUCKET, [memory])
        await encode_all_rows(a)
    found = {item.memory: item for item in await b.search_memories(BUCKET, "offsite", 5)}
    assert [turn.memory for turn in found[reply].context] == [question]
    expected = ENCODER.encode_turn(Turn(reply.text, (question.text,)))
    assert found[reply].encoding.vectors == pytest.approx(expected.vectors, abs=1e-3)
    assert found[reply].encoding.token_signs == expected.token_signs

    if change == "edit":
        await a.write_memories(BUCKET, [attrs.evolve(question, text="Where is lunch?")])
    elif change == "tombstone":
        await a.add_tombstones([Tombstone(question.id)])
    else:
        await a.delete_memories(BUCKET, [receipt.remote_id])
    query = (
        "SELECT count(embedding) + count(token_signs) + count(labels) + count(signs) FROM memories"
    )
    assert database.select_column(query) == [0]


async def test_no_encoding_is_saved_for_a_context_that_was_forgotten_meanwhile(a, database):
    question, reply = build_turn("Where is the offsite?", 0), build_turn("Lisbon it is", 1)
    await a.write_memories(BUCKET, [question, reply])
    with psycopg.connect(database.url, options="-c search_path=silobuzz,public") as db:
        rows = vectors.encode_rows(ENCODER, vectors.get_pending_rows(db))
        add_tombstones(db, [Tombstone(question.id)])
        vectors.save_encodings(db, ENCODER.name, rows)
    assert database.select_column("SELECT embedding FROM memories") == [None]


async def test_common_terms_still_find_their_combination_and_the_newest_row(a, b, monkeypatch):
    monkeypatch.setattr(keyword_search, "_HOLDERS_MAX", 2)
    monkeypatch.setattr(keyword_search, "_NEWEST_ROW_COUNT", 1)
    texts = [f"{word} {index}" for word in ("deploy", "payments") for index in range(5)]
    texts += ["deploy payments", "unrelated", "deploy today"]
    await a.write_memories(BUCKET, [build_turn(text, i) for i, text in enumerate(texts)])
    found = get_texts(await b.search_memories(BUCKET, "deploy payments", 2))
    assert found == ["deploy payments", "deploy today"]


@pytest.mark.parametrize(
    "memory_filter",
    [MemoryFilter(author="b2" * 32), MemoryFilter(end=1001), MemoryFilter(channels={"ops"})],
)
async def test_a_filter_applies_before_the_limit(a, b, memory_filter):
    await a.publish_listings("a", [ChannelListing("ops", "ops", True, 1, BUCKET)], {})
    expected = build_turn("payments are late", 0, author="b2" * 32, channel="ops")
    await a.write_memories(BUCKET, [expected, build_turn("payments ship today", 1)])
    found = await b.search_memories(BUCKET, "payments ship", 1, memory_filter)
    assert get_texts(found) == [expected.text]


@pytest.mark.parametrize("word", ["kubernets", "kuberentes", "kubern"])
async def test_a_typo_or_a_prefix_finds_only_a_readable_word(a, b, word):
    await a.write_memories(BUCKET, [build_memory("Kubernetes is secret", channel="unlisted")])
    assert await b.search_memories(BUCKET, word, 5) == []
    await a.write_memories(BUCKET, [build_memory("Kubernetes is upgraded"), build_memory("Lunch")])
    assert get_texts(await b.search_memories(BUCKET, word, 5)) == ["Kubernetes is upgraded"]


async def test_agents_that_start_at_once_migrate_once_and_agree_on_one_model(database):
    admitted = []

    async def start_store(model):
        with contextlib.suppress(OperatorError):
            async with open_store(database, model, model=model):
                # Also after an outage, which is how a conflict would be reported.
                admitted.append(model)

    async with trio.open_nursery() as nursery:
        for model in "mnmn":
            nursery.start_soon(start_store, model)
    assert admitted == database.select_column("SELECT model FROM store WHERE version = 2") * 2


async def test_a_newer_schema_is_refused_at_start_and_by_a_running_agent(a, database):
    database.select_column("UPDATE store SET version = 99")
    with pytest.raises(Outage, match="format 99"):
        await a.write_memories(BUCKET, [build_memory("Payments ship on Friday")])
    with pytest.raises(OperatorError, match="Upgrade silobuzz"):
        async with open_store(database, "b"):
            pass


async def test_a_refusal_does_not_quote_the_row(a):
    with pytest.raises(StoreRefused) as refused:
        await a.write_memories(BUCKET, [build_memory("Payments \0 ship")])
    assert "Payments" not in str(refused.value)
