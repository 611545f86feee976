"""Each plan that a large table would select returns the readable rows, and only those."""

import attrs
import numpy as np
import psycopg
import pytest

from silobuzz.domain.sync import ChannelListing
from silobuzz.stores.postgres import queries, search_scope, vector_search
from tests.postgres.test_store import ENCODER, encode_all_rows, open_store
from tests.stores.contract import BUCKET, OTHER_BUCKET, build_memory, get_texts

EXPECTED_TEXT = "We adopted a puppy in Portugal"


@pytest.fixture
async def writer(database):
    async with open_store(database, "a") as store:
        listings = [
            ChannelListing("eng", "eng", True, 1, BUCKET),
            ChannelListing("board", "board", False, 1, BUCKET),
            ChannelListing("sales", "sales", True, 1, OTHER_BUCKET),
        ]
        await store.publish_listings("a", listings, {})
        yield store


def search_rows(database, question, index_name, encoder=ENCODER):
    """Return the texts that the journal `b` finds, and whether `index_name` was scanned."""
    with psycopg.connect(database.url, options="-c search_path=silobuzz,public") as db:
        found = queries.find_candidates(db, BUCKET, "b", queries.parse_query(question), encoder, 5)
        [(count,)] = db.execute("SELECT pg_stat_get_xact_numscans(%s::regclass)", [index_name])
    return get_texts(found), count > 0


async def write_hidden_rows(writer):
    """They are nearer to each question than `EXPECTED_TEXT`, and each has another reason."""
    for index in range(5):
        text = f"Our dog in Portugal is number {index}"
        for store, bucket, channel in [
            (attrs.evolve(writer, journal_id="b"), BUCKET, "eng"),
            (attrs.evolve(writer, workspace="south.test"), BUCKET, "eng"),
            (writer, OTHER_BUCKET, "sales"),
            (writer, BUCKET, "board"),
            (writer, BUCKET, "unlisted"),
        ]:
            text += "!"
            await store.write_memories(bucket, [build_memory(text, channel=channel)])


async def test_every_plan_finds_a_row_behind_hidden_ones(writer, database, monkeypatch):
    await write_hidden_rows(writer)
    await writer.write_memories(BUCKET, [build_memory(EXPECTED_TEXT)])
    await encode_all_rows(attrs.evolve(writer, get_encoder=lambda: ENCODER))
    monkeypatch.setattr(search_scope, "_COUNTED_ROWS_MAX", 0)
    monkeypatch.setattr(vector_search, "_RESCORED_COUNT", 6)
    monkeypatch.setattr(vector_search, "_GRAPH_SEARCH_WIDTH", 2)
    monkeypatch.setattr(queries, "_NEAREST_COUNT", 1)
    expected = [EXPECTED_TEXT]

    assert search_rows(database, "dog", "memories_by_vector") == (expected, False)
    monkeypatch.setattr(search_scope, "SMALL_ROWS_MAX", 0)
    for visited_count in (10_000, 1):
        monkeypatch.setattr(vector_search, "_VISITED_ROWS_MAX", visited_count)
        assert search_rows(database, "dog", "memories_by_vector") == (expected, True)

    for share_max, keys_max in [(1, 64), (1, 0), (0, 64)]:
        monkeypatch.setattr(search_scope, "_SELECTIVE_SHARE_MAX", share_max)
        monkeypatch.setattr(search_scope, "_SCOPE_KEYS_MAX", keys_max)
        for word in ("Portugal", "Portgual"):
            assert search_rows(database, word, "memories_by_term", encoder=None)[0] == expected


class LunchEmbedder:
    """Puts every question next to the texts about lunch, unlike the built-in encoder."""

    name = "lunch"

    def embed_texts(self, texts):
        signs = [[1 if "lunch" in text else -1] * 1024 for text in texts]
        return np.array(signs, np.float32) / 32

    def embed_queries(self, texts):
        return self.embed_texts(["lunch" for _ in texts])


@pytest.mark.parametrize("small_rows_max", [0, 100])
async def test_the_extra_vector_selects_rows_too(writer, database, monkeypatch, small_rows_max):
    encoder = ENCODER.with_embedder(LunchEmbedder())
    await writer.write_memories(BUCKET, list(map(build_memory, [EXPECTED_TEXT, "lunch is at 12"])))
    await encode_all_rows(attrs.evolve(writer, get_encoder=lambda: encoder))
    monkeypatch.setattr(search_scope, "SMALL_ROWS_MAX", small_rows_max)
    monkeypatch.setattr(vector_search, "_RESCORED_COUNT", 1)
    monkeypatch.setattr(vector_search, "_GRAPH_ROW_COUNT", 1)
    monkeypatch.setattr(queries, "_NEAREST_COUNT", 1)
    found = search_rows(database, "dog", "memories_by_extra_vector", encoder)
    assert found == (["lunch is at 12"], not small_rows_max)
