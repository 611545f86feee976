"""A database that a release wrote opens without loss."""

import psycopg

from silobuzz.testing.workspace import open_workspace
from tests.released.fixtures import OPEN_TEXTS, RELEASE_DIRECTORY
from tests.waiting import wait_for_result


async def test_schema_1_keeps_its_rows_and_answers(database, tmp_path, long_store_timeouts):
    with psycopg.connect(database.url) as db:
        db.execute((RELEASE_DIRECTORY / "postgres.sql").read_text())
    tombstones = set(database.select_column("SELECT subject FROM tombstones"))
    async with open_workspace(tmp_path) as workspace:
        channel = workspace.create_channel("support")
        await workspace.start_agent(SILO_DATABASE_URL=database.url)
        await wait_for_result(
            lambda: workspace.ask_agent(workspace.bob, channel, "!recall vendor contract"),
            lambda answer: "November" in answer,
            every_seconds=0.3,
        )
    assert set(database.list_texts()) == OPEN_TEXTS
    assert tombstones
    assert set(database.select_column("SELECT subject FROM tombstones")) == tombstones
