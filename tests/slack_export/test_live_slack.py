"""An export beside a live connection to the same workspace."""

import pytest

from silobuzz.testing.slack.workspace import get_message_id, open_slack_workspace
from tests.shell import Shell
from tests.slack_export.exports import build_row, get_channels, import_files, list_texts
from tests.waiting import wait_until


@pytest.fixture
async def workspace(tmp_path):
    async with open_slack_workspace(tmp_path) as workspace:
        yield workspace


async def import_rows(workspace, rows_by_channel):
    files = {"channels.json": [{"id": channel, "name": channel} for channel in rows_by_channel]}
    files |= {f"{channel}/2023-11-14.json": rows for channel, rows in rows_by_channel.items()}
    return await import_files(Shell(workspace.settings), workspace.directory, files)


async def test_imported_and_live_message_are_one_memory_in_either_order(workspace):
    eng = workspace.create_channel("eng")
    first, deleted, second = (
        workspace.post_message(workspace.alice, eng, text) for text in ("one", "typo", "two")
    )
    rows = [message.to_json(workspace.slack.behavior) for message in (first, deleted, second)]
    assert (await import_rows(workspace, {eng: rows[:2]}))["added"] == 2
    workspace.edit_message(first, "one, edited")
    workspace.delete_message(deleted)
    await workspace.start_agent()
    await wait_until(lambda: list_texts(workspace.directory) == ["one, edited", "two"])
    assert (await import_rows(workspace, {eng: rows}))["added"] == 0
    assert list_texts(workspace.directory) == ["one, edited", "two"]


async def test_a_forgotten_message_stays_forgotten_under_a_new_channel_id(workspace):
    slack, eng = workspace.slack, workspace.create_channel("eng")
    retained, forgotten = (workspace.post_message(workspace.alice, eng, t) for t in ("one", "two"))
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await Shell(workspace.settings).get_output("forget", get_message_id(forgotten))
    new_id = slack.change_channel_id(eng)
    await slack.wait_until(lambda: not slack.unacknowledged_count)
    await import_rows(
        workspace, {new_id: [m.to_json(slack.behavior) for m in (retained, forgotten)]}
    )
    assert list_texts(workspace.directory) == ["one"]


async def test_channel_that_became_private_without_the_agent_is_closed(workspace):
    public = workspace.create_channel("public", with_agent=False)
    private = workspace.create_channel("private", with_agent=False, private=True)
    row = build_row(0, "hello", workspace.alice.id)
    foreign_row = build_row(0, "from another workspace", "UELSEWHERE")
    await import_rows(workspace, {"CFOREIGN": [foreign_row], public: [row], private: [row]})
    await workspace.start_agent()
    await wait_until(lambda: not get_channels(workspace.directory)[private].is_open)
    known = get_channels(workspace.directory)
    assert known[public].is_open
    assert known["CFOREIGN"].is_open
