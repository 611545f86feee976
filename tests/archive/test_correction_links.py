"""The link from a reply to the memory that the agent's answer cited."""

import time

from silobuzz.journal.database import Journal
from silobuzz.journal.tables import channels, conversation
from tests.archive.packages import read_package
from tests.chat import DAY, DECISION, QUESTION
from tests.shell import Shell


async def test_correction_link_is_exported_and_restored_but_never_changes_existing_memory(
    workspace,
):
    eng, support, shell = (
        workspace.create_channel("eng"),
        workspace.create_channel("support"),
        Shell(workspace.settings),
    )
    original = workspace.post_message(workspace.alice, eng, DECISION, at=time.time() - 2 * DAY)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await shell.get_output("export", workspace.directory / "before.silo")
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, support, QUESTION)
    )
    correction = workspace.post_message(
        workspace.alice, support, "no, it moved to Monday", reply_to=answer
    )
    await workspace.wait_until_idle()
    await shell.get_output("export", workspace.directory / "after.silo")
    await shell.get_output("backup", workspace.directory / "after.db")

    async def load_links(name, *commands):
        target = Shell.for_directory(workspace.directory / name)
        for command, file_name in commands:
            await target.get_output(command, workspace.directory / file_name)
        with Journal(workspace.directory / name / ".silo/journal.db") as journal:
            return await journal.read(conversation.get_quoted_ids, [correction.id[:16]])

    expected = {correction.id[:16]: original.id[:16]}
    before, after = ("import", "before.silo"), ("import", "after.silo")
    assert await load_links("imported", after) == expected
    imported = Shell.for_directory(workspace.directory / "imported")
    assert (await imported.recall_texts("payments migration"))[0] == "no, it moved to Monday"
    assert await load_links("merged", before, ("restore", "after.db")) == expected
    assert await load_links("existing", before, after) == {}


async def test_link_to_an_unexported_channel_is_omitted(workspace):
    legal, eng = workspace.create_channel("legal"), workspace.create_channel("eng")
    original = workspace.post_message(workspace.alice, legal, DECISION, at=time.time() - 2 * DAY)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    answer = await workspace.wait_for_answer(workspace.post_message(workspace.bob, eng, QUESTION))
    workspace.post_message(workspace.alice, eng, "no, it moved to Monday", reply_to=answer)
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    with Journal(workspace.directory / ".silo/journal.db") as journal:
        await journal.write(channels.leave_channel, legal)
    await Shell(workspace.settings).get_output("export", workspace.directory / "open.silo")
    exported = str(read_package(workspace.directory / "open.silo"))
    assert "Monday" in exported
    assert original.id[:16] not in exported
