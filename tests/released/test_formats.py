"""Data stored by a release opens without loss."""

import contextlib
import json
import shutil
import sqlite3
import threading

import pytest

from silobuzz.journal.database import Journal
from silobuzz.search.engine import SearchEngine
from silobuzz.testing import WAIT_SECONDS
from tests.released.fixtures import FORGOTTEN_TEXT, OPEN_TEXTS, PRIVATE_TEXT, RELEASE_DIRECTORY
from tests.shell import Shell
from tests.waiting import wait_until

MEMORY_COLUMNS = "text, channel, author, created_at, event, thread, parent"
DURABLE_QUERIES = [
    f"SELECT id, {MEMORY_COLUMNS}, origin FROM memories",
    # An edited message's proof loses the original content.
    "SELECT id, proof FROM memories WHERE id NOT IN (SELECT target FROM amendments)",
    "SELECT id, name, is_open, roles, complete_through FROM channels",
    "SELECT key, name FROM people",
    "SELECT old, new FROM rulings",
    "SELECT id FROM closed_items",
    "SELECT id FROM tombstones",
    "SELECT person, since, until FROM silences",
    "SELECT id, request FROM answers",
    "SELECT name, bucket FROM grants",
    "SELECT id FROM seen",
]


def read_rows(path, query):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return set(db.execute(query))


@pytest.fixture
def released_directory(tmp_path):
    """A copy, since opening a database writes beside it."""
    return shutil.copytree(RELEASE_DIRECTORY, tmp_path / "released")


@pytest.fixture
def data_directory(tmp_path):
    (tmp_path / ".silo").mkdir(mode=0o700)
    return tmp_path / ".silo"


@pytest.fixture
def shell(data_directory):
    return Shell({"SILOBUZZ_DATA_DIR": str(data_directory)})


async def test_journal_keeps_every_durable_row(shell, released_directory, data_directory):
    for name in ("journal.db", "forgotten.json"):
        shutil.copy(released_directory / name, data_directory)
    assert "the vendor contract renews in November" in await shell.recall_texts("vendor contract")
    for query in DURABLE_QUERIES:
        expected = read_rows(released_directory / "journal.db", query)
        assert expected, query
        assert read_rows(data_directory / "journal.db", query) == expected, query
    for grant in await shell.get_json("grant"):
        limits = grant["expires_at"], grant["channels"], grant["requests_per_minute"]
        assert (grant["status"], limits) == ("active", (None, [], None))
    path, query = data_directory / "journal.db", "SELECT sum(count) FROM activity_counts"
    assert read_rows(path, query) == read_rows(path, "SELECT sum(origin = 'message') FROM memories")


async def test_running_agent_answers_while_it_reindexes_the_journal(
    workspace, released_directory, data_directory, monkeypatch
):
    path = shutil.copy(released_directory / "journal.db", data_directory)
    [(eng,)] = read_rows(path, "SELECT id FROM channels WHERE name = 'eng'")
    memory_seqs = read_rows(path, "SELECT seq FROM memories")
    workspace.create_channel("eng", channel_id=eng)
    started, resumed = threading.Event(), threading.Event()
    encode_pending = SearchEngine.encode_pending

    def encode_when_resumed(*arguments):
        started.set()
        resumed.wait(WAIT_SECONDS)
        return encode_pending(*arguments)

    async def get_first_entry(question):
        return (await workspace.ask_agent(workspace.bob, eng, f"@silo {question}")).splitlines()[1]

    monkeypatch.setattr(SearchEngine, "encode_pending", encode_when_resumed)
    # As in a large journal, the backlog is too long for a question to index.
    monkeypatch.setattr("silobuzz.services.ingest.indexing._FOREGROUND_BACKLOG_MAX", 0)
    await workspace.start_agent()
    await wait_until(started.is_set)
    assert "renews in November" in await get_first_entry("when does the vendor contract renew?")
    assert read_rows(path, "SELECT seq FROM encoding_queue") == memory_seqs

    resumed.set()
    await workspace.wait_until_idle()
    assert read_rows(path, "SELECT seq FROM encodings") == memory_seqs
    assert "dogs and cats are welcome" in await get_first_entry("can I bring my pet to work?")


async def test_statements_queued_for_the_embedded_store_are_kept(
    shell, released_directory, data_directory
):
    path = shutil.copy(released_directory / "journal.db", data_directory)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        query = "SELECT id, channel, author, created_at FROM memories WHERE text = ?"
        [(source, channel, author, created_at)] = db.execute(query, [min(OPEN_TEXTS)])
        [(forgotten_source,)] = db.execute("SELECT id FROM tombstones LIMIT 1")
        [(stale_id,)] = db.execute("SELECT id FROM memories WHERE text = ?", [PRIVATE_TEXT])
        for seq, (id_, text, support, state, to_erase, error) in enumerate(
            [
                ("a" * 16, "the zeppelin departs at noon", source, "pending", 0, None),
                ("b" * 16, "the submarine docks at dusk", source, "attempting", 0, "crashed"),
                ("c" * 16, "the glider is forgotten", forgotten_source, "attempting", 0, None),
                (stale_id, "", source, "attempting", 1, None),
            ],
            start=1000,
        ):
            row = [id_, "fact", text, channel, author, created_at, "statement"]
            payload = json.dumps([*row, None, None, None, support, 0, ""]).encode()
            db.execute(
                "INSERT INTO copies VALUES"
                " (?, 'the embedded store', 'default', ?, ?, ?, ?, ?, NULL, 0, 0, 0, ?)",
                (seq, channel, id_, payload, state, to_erase, error),
            )
            db.execute("INSERT INTO copy_sources VALUES (?, ?)", (support, seq))

    assert "the zeppelin departs at noon" in await shell.recall_texts("zeppelin")
    assert "the submarine docks at dusk" in await shell.recall_texts("submarine")
    assert not {("c" * 16,), (stale_id,)} & read_rows(path, "SELECT id FROM memories")
    assert (source, "a" * 16) in read_rows(path, "SELECT source, memory FROM supports")
    for table in ("copies", "copy_sources"):
        assert not read_rows(path, f"SELECT * FROM {table}")


async def test_backup_is_restored_without_what_was_forgotten(
    shell, released_directory, data_directory
):
    texts = "SELECT text FROM memories"
    assert (FORGOTTEN_TEXT,) in read_rows(released_directory / "backup.db", texts)
    shutil.copy(released_directory / "forgotten.json", data_directory)
    await shell.get_output("restore", released_directory / "backup.db")
    restored = {text for (text,) in read_rows(data_directory / "journal.db", texts)}
    assert restored == {*OPEN_TEXTS, PRIVATE_TEXT}


@pytest.mark.parametrize("is_merged", [False, True])
async def test_text_removed_by_edit_is_not_restored(
    shell, released_directory, data_directory, is_merged
):
    backup_path = released_directory / "backup.db"
    ((original_text,),) = read_rows(backup_path, "SELECT text FROM amendments WHERE id = target")
    if is_merged:
        with Journal(data_directory / "journal.db"):
            pass
    await shell.get_output("restore", backup_path)
    assert "the staging login is in the vault" in await shell.recall_texts("staging login")
    assert original_text.encode() not in (data_directory / "journal.db").read_bytes()


async def test_export_is_imported_whole(shell, released_directory, data_directory):
    await shell.get_output("import", released_directory / "export.silo")
    for query in (
        f"SELECT {MEMORY_COLUMNS} FROM memories",
        "SELECT old, new FROM rulings",
        "SELECT id FROM closed_items",
    ):
        expected = read_rows(released_directory / "journal.db", query)
        assert read_rows(data_directory / "journal.db", query) == expected, query
