"""Cached inference follows its audience and every change, on a real journal with real models."""

import gc
import sqlite3
import weakref

import attrs
import pytest

from silobuzz.domain.audience import InChannel
from silobuzz.domain.memory import Kind
from silobuzz.journal import erasure, inference_cache
from silobuzz.journal.database import Journal
from silobuzz.journal.inference_cache import InferenceCache
from silobuzz.journal.memory_cache import MemoryCache, precompute_values
from silobuzz.journal.tables import memories, work_items
from silobuzz.nlp.text.periods import Period
from silobuzz.services.commitments import closed_items, open_items
from silobuzz.services.topics.listing import list_active_topics
from silobuzz.services.topics.status import get_topic_status
from tests.commitments.test_open_items import REPORT, TASK

BOARD = InChannel("board")
READABLE = frozenset({"eng"})


class Value:
    pass


async def list_done_ids(team, readers):
    await team.index_all()
    page = await closed_items.list_closed_items(team.service, readers)
    return [item.memory.id for item in page.result.items]


async def list_topic_texts(team, readers):
    await team.index_all()
    status = await get_topic_status(team.service, readers, "Kafka")
    return {message.memory.text for message in status.topic.messages}


async def test_a_cached_closing_is_not_served_to_another_audience(team):
    task = team.add_message(TASK)
    team.add_message(REPORT, channel="board")

    for _ in range(2):
        assert await list_done_ids(team, BOARD) == [task.id]
        assert await list_done_ids(team, team.readers) == []


@pytest.mark.parametrize("change", ["edit", "erasure", "reopening"])
async def test_a_cached_closing_does_not_outlive_a_change(team, change):
    task, report = team.add_message(TASK), team.add_message(REPORT)
    assert await list_done_ids(team, team.readers) == [task.id]

    if change == "edit":
        team.edit_message(report, "is anybody up for lunch?")
    elif change == "erasure":
        team.journal.write_blocking(erasure.forget_memories, [report.id], 0)
    else:
        team.journal.write_blocking(work_items.reopen_items, [task.id], team.now)

    assert await list_done_ids(team, team.readers) == []


async def test_a_cached_topic_follows_its_audience_and_edits(team):
    public = team.add_message("We decided to run Kafka with three brokers")
    private = team.add_message("The Kafka licence costs 90k a year", channel="board")

    assert await list_topic_texts(team, BOARD) == {public.text, private.text}
    assert await list_topic_texts(team, team.readers) == {public.text}
    team.edit_message(public, edited := "We decided to run Kafka with five brokers")
    assert await list_topic_texts(team, team.readers) == {edited}


@pytest.mark.parametrize("is_other_process", [False, True])
async def test_an_erasure_releases_cached_values(team, is_other_process):
    message, cache = team.add_message(TASK), InferenceCache(2)
    reference = weakref.ref(team.journal.read_blocking(cache.get_or_compute, READABLE, (), Value))
    assert team.journal.read_blocking(cache.get_or_compute, READABLE, (), Value) is reference()

    if is_other_process:
        with Journal(team.journal.path) as other:
            other.write_blocking(erasure.forget_memories, [message.id], 0)
        await team.journal.get_data_version()
    else:
        team.journal.write_blocking(erasure.forget_memories, [message.id], 0)

    gc.collect()
    assert reference() is None


async def test_every_table_that_inference_reads_changes_the_version(team, monkeypatch):
    read_tables = set()

    def record_read(action, table, *_):
        if action == sqlite3.SQLITE_READ:
            read_tables.add(table)
        return sqlite3.SQLITE_OK

    def compute_with_recording(_cache, db, _readable, _arguments, compute):
        db.set_authorizer(record_read)
        value = compute()
        db.set_authorizer(None)
        return value

    monkeypatch.setattr(inference_cache.InferenceCache, "get_or_compute", compute_with_recording)
    task = team.add_message(TASK)
    team.add_message("done", replying_to=task)
    team.add_message("We decided to use Vault for the TLS certificate")
    await list_done_ids(team, BOARD)
    await open_items.list_open_items(team.service, BOARD, "ann")
    await list_active_topics(team.service, BOARD, Period(0, 2**62), 5)
    await get_topic_status(team.service, BOARD, "TLS certificate")

    query = "SELECT tbl_name FROM sqlite_schema WHERE name LIKE 'version_%_on_delete'"
    versioned = team.journal.read_blocking(lambda db: {name for (name,) in db.execute(query)})
    derived = {"supports", "encoding_signs", "progress_labels"}  # Change with a versioned table.
    assert "memories" in read_tables
    assert read_tables - versioned - derived <= {"json_each", "meta", "channels", "people"}


def build_values(_db, memories):
    return [Value() for _ in memories]


async def test_a_memory_keeps_its_value_until_it_changes(team):
    cache = MemoryCache(build_values, 5)
    team.add_message(TASK)
    await team.index_all()

    def load_entry():
        return team.journal.read_blocking(cache.load_values, [1])[0]

    memory, value = load_entry()
    team.add_message("is anybody up for lunch?")
    await team.index_all()
    assert load_entry()[1] is value

    relabelled = attrs.evolve(memory, kind=Kind.DECISION)
    team.journal.write_blocking(memories.update_memory, relabelled)
    assert load_entry()[0] == relabelled and load_entry()[1] is not value
    assert team.journal.read_blocking(cache.get_values, [memory]) != [load_entry()[1]]


@pytest.mark.parametrize("change", ["edit", "erasure", "erasure by another process"])
async def test_a_change_releases_the_value_of_its_memory(team, change):
    message, cache = team.add_message(TASK), MemoryCache(build_values, 5)
    await team.index_all()
    reference = weakref.ref(team.journal.read_blocking(cache.load_values, [1])[0][1])
    assert reference()

    if change == "edit":
        team.edit_message(message, "is anybody up for lunch?")
    elif change == "erasure":
        team.journal.write_blocking(erasure.forget_memories, [message.id], 0)
    else:
        with Journal(team.journal.path) as other:
            other.write_blocking(erasure.forget_memories, [message.id], 0)
        await team.journal.get_data_version()

    assert reference() is None


async def test_a_cache_in_use_is_given_new_messages_ahead_of_time(team):
    computed_ids = []

    def record_ids(_db, memories):
        computed_ids.extend(memory.id for memory in memories)
        return memories

    team.journal.read_blocking(MemoryCache(record_ids, 5).load_values, [])
    team.journal.read_blocking(precompute_values, team.now)
    message = team.add_message(TASK)
    await team.index_all()
    team.journal.read_blocking(precompute_values, team.now)

    assert computed_ids == [message.id]
