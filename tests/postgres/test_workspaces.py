"""Workspaces of one process that have one database."""

import pytest

from tests.waiting import wait_for_result
from tests.workspaces.deployment import open_deployment

pytestmark = pytest.mark.usefixtures("long_store_timeouts")


async def test_only_the_tables_that_name_one_bucket_share_its_open_memory(
    database, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    async with open_deployment(tmp_path, "north", "south", "west") as deployment:
        north, south, west = deployment.workspaces.values()
        deployment.top_level["SILO_DATABASE_URL"] = database.url
        north.settings["SILO_ID"] = south.settings["SILO_ID"] = "company"
        eng, board = north.create_channel("eng"), north.create_channel("board", private=True)
        south_channel, west_channel = south.create_channel("sales"), west.create_channel("sales")

        def ask_south():
            return south.ask_agent(south.bob, south_channel, "!recall offsite")

        async with deployment.run_process_tree():
            for workspace in (north, south, west):
                await workspace.wait_until_listening()
            await north.ask_agent(north.alice, board, "!remember the offsite budget is 9000 euros")
            note = north.post_message(north.alice, eng, "!remember the offsite is in Lisbon")
            answer = await wait_for_result(ask_south, lambda answer: "Lisbon" in answer)
            assert "9000 euros" not in answer
            assert "Lisbon" not in await west.ask_agent(west.bob, west_channel, "!recall offsite")

            await north.ask_agent(north.alice, eng, f"!forget {note.id[:8]}")
            await wait_for_result(ask_south, lambda answer: "Lisbon" not in answer)
