"""A node's empty completions and UUIDs, and access to One Silo's own memories."""

import time

import pytest

from silobuzz.testing.node.rows import Row
from tests.chat import DAY, DECISION, UNKNOWN
from tests.end_to_end.test_unknown_copies import NOTE, store_as_onesilo_buzz
from tests.shell import Shell


async def test_episode_with_empty_completions_is_dead_lettered(workspace, remote):
    _, node = remote
    generate = node.generate
    node.generate = lambda prompt: generate(prompt) if "payments" in prompt else ""
    eng, shell = workspace.create_channel("eng"), Shell(workspace.settings)
    await workspace.start_agent(MEMORY_MODE="local")
    workspace.post_message(workspace.alice, eng, "we decided to repaint the lobby")
    await workspace.relay.wait_until(lambda: node.prompts)
    workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    assert ["payments" in memory for memory in node.list_memories()] == [True]
    (job,) = await shell.get_json("retry", "--list")
    assert (job["what"], "5 attempts" in job["error"]) == ("episode", True)


@pytest.mark.parametrize("writer", ["silobuzz", "onesilo-buzz"])
async def test_forget_accepts_a_node_uuid(workspace, remote, writer):
    _, node = remote
    eng = workspace.create_channel("eng")
    if writer == "onesilo-buzz":
        source = workspace.post_message(
            workspace.alice, eng, f"!remember {NOTE}", at=time.time() - DAY
        )
        await store_as_onesilo_buzz(remote, "local", NOTE, source)
    await workspace.start_agent(MEMORY_MODE="local")
    if writer == "silobuzz":
        await workspace.ask_agent(workspace.alice, eng, f"!remember {NOTE}")
    await workspace.wait_until_idle()
    (row,) = node.rows["default"]
    assert "Only its author" in await workspace.ask_agent(workspace.bob, eng, f"!forget {row.id}")
    assert "no memory" in await workspace.ask_agent(
        workspace.alice, eng, f"!forget {row.id[:-12]}{'0' * 12}"
    )
    assert "one id at a time" in await workspace.ask_agent(
        workspace.alice, eng, f"!forget {row.id} deadbeef"
    )
    assert "Forgotten" in await workspace.ask_agent(workspace.alice, eng, f"@silo forget {row.id}")
    await workspace.wait_until_idle()
    assert node.list_memories() == []
    assert await workspace.ask_agent(workspace.bob, eng, "!recall kiln") == UNKNOWN


async def test_node_uuid_of_a_private_channel_is_resolved_only_there(workspace, remote):
    _, node = remote
    eng, board = workspace.create_channel("eng"), workspace.create_channel("board", private=True)
    source = workspace.post_message(
        workspace.alice, board, f"!remember {NOTE}", at=time.time() - DAY
    )
    await store_as_onesilo_buzz(remote, "local", NOTE, source)
    await workspace.start_agent(MEMORY_MODE="local")
    (row,) = node.rows["default"]
    assert "no memory" in await workspace.ask_agent(workspace.alice, eng, f"!forget {row.id}")
    assert "Forgotten" in await workspace.ask_agent(workspace.alice, board, f"!forget {row.id}")
    await workspace.wait_until_idle()
    assert node.list_memories() == []


@pytest.mark.parametrize("has_history", [False, True])
async def test_dm_at_first_start_restricts_the_silo_only_with_history(
    workspace, remote, has_history
):
    remote[0].tools.get_rows("default").append(Row(NOTE))
    eng, dm = workspace.create_channel("eng"), workspace.create_dm(workspace.alice)
    if has_history:
        workspace.post_message(workspace.alice, dm, "my review is on Tuesday", at=time.time() - DAY)
    await workspace.start_agent(MEMORY_MODE="cloud")
    await workspace.ask_agent(workspace.alice, dm, "!help")
    await (
        workspace.restart_agent()
    )  # Reads the DM again: an empty page does not prove that its history is empty.
    await workspace.ask_agent(workspace.alice, dm, "!help")
    await workspace.wait_until_idle()
    if has_history:
        assert await workspace.ask_agent(workspace.bob, eng, "!recall kiln") == UNKNOWN
        assert "--no-inherited-data" in await workspace.ask_agent(workspace.bob, eng, "!status")
        assert (
            "--no-inherited-data" in (await Shell(workspace.settings).run_command("doctor")).output
        )
        await Shell(workspace.settings).get_output("retry", "--no-inherited-data")
    assert "annex" in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")
    assert "withheld" not in await workspace.ask_agent(workspace.bob, eng, "!status")


@pytest.mark.parametrize("predates_first_start", [False, True])
async def test_deletion_withholds_only_what_may_derive_from_it(
    workspace, remote, predates_first_start
):
    rows, eng = remote[0].tools.get_rows("default"), workspace.create_channel("eng")
    rows.append(Row(NOTE))
    offset_seconds = -DAY if predates_first_start else 60
    message = workspace.post_message(
        workspace.alice,
        eng,
        "we decided the hearing is on Tuesday",
        at=time.time() + offset_seconds,
    )
    await workspace.start_agent(MEMORY_MODE="cloud")
    await workspace.wait_until_idle()
    assert len(rows) == 2
    rows.append(Row("Alice has a hearing on Tuesday"))
    workspace.delete_message(workspace.alice, message)
    await workspace.wait_until_idle()
    assert await workspace.ask_agent(workspace.bob, eng, "!recall hearing") == UNKNOWN
    assert (
        "annex" in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")
    ) != predates_first_start
    assert "--cleaned" in await workspace.ask_agent(workspace.bob, eng, "!status")
