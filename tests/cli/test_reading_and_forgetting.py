import pytest

from silobuzz.domain.audience import get_bucket_channel
from silobuzz.domain.memory import Kind
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import outbox
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle import review
from silobuzz.testing.node import serve_node
from silobuzz.transports.buzz.codec import BuzzCodec
from tests.archive.packages import build_item, write_package
from tests.chat import DECISION, QUESTION, UNKNOWN
from tests.shell import Shell


async def test_the_operator_reads_every_channel_while_the_agent_runs(workspace):
    eng, legal, shell = (
        workspace.create_channel("eng"),
        workspace.create_channel("legal", private=True),
        Shell(workspace.settings),
    )
    message = workspace.post_message(workspace.alice, eng, DECISION)
    workspace.post_message(workspace.bob, legal, "we decided to settle the \x1b[2Jlawsuit\nquietly")
    await workspace.start_agent()
    await workspace.wait_until_idle()

    [found] = await shell.get_json("recall", "payments", "migration")
    assert (found["text"], found["event"], found["author_name"]) == (DECISION, message.id, "alice")
    listing = await shell.get_output("memories", "--channel", "#Legal")
    assert "[Decision] we decided to settle the [2Jlawsuit quietly\n   bob in legal" in listing
    assert "payments" not in listing
    assert len(await shell.get_json("memories")) == 2
    assert await shell.get_json("recall", "zeppelin") == []
    assert "No channel is called “sales”" in await shell.get_error("memories", "--channel", "sales")


async def test_forget_scrubs_the_files_before_it_returns_and_the_agent_retracts_answers(
    workspace,
):
    eng, shell = workspace.create_channel("eng"), Shell(workspace.settings)
    await workspace.start_agent()
    message = workspace.post_message(workspace.alice, eng, DECISION)
    answer = await workspace.wait_for_answer(workspace.post_message(workspace.bob, eng, QUESTION))

    assert "Nothing was forgotten" in await shell.get_error("forget", message.id, "00000000")
    assert await shell.recall_texts("payments") == [DECISION]
    assert await shell.get_json("forget", message.id) == {
        "forgotten": [message.id[:16]],
        "remote": None,
    }
    assert b"behind the flag" not in workspace.read_stored_bytes()
    await workspace.relay.wait_until(
        lambda: any(e.get_tag_value("e") == answer.id for e in workspace.relay.published)
    )
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN


async def test_forget_reports_the_deletion_of_a_remote_copy(workspace):
    eng, shell = workspace.create_channel("eng"), Shell(workspace.settings)
    async with serve_node() as node:
        await workspace.start_agent(SILO_MODE="node", DISTILL_MODE="rules", **node.settings)
        note = workspace.post_message(workspace.alice, eng, "!remember the vault is on floor three")
        await workspace.wait_until_idle()
        await shell.get_output("backup", workspace.directory / "saved.db")
        await workspace.stop_agent()
        # A journal that was rebuilt learns of the copy from the backup.
        shell = Shell.for_directory(workspace.directory / "rebuilt")
        (workspace.directory / "rebuilt/.silo").mkdir(parents=True)
        (workspace.directory / "rebuilt/.silo/journal.db").touch()
        await shell.get_output("memories")
        await shell.get_output("restore", workspace.directory / "saved.db")
        output = await shell.get_output("forget", note.id[:8])
        assert "deleting its copy in the node too. That waits until the agent runs." in output
        await workspace.start_agent(**shell.settings)
        await workspace.relay.wait_until(lambda: not node.list_memories())
        await workspace.stop_agent()


async def test_forget_reports_no_deletion_from_a_store_that_is_no_longer_used(tmp_path):
    note = review.build_submission(
        review.OPERATOR, Kind.EXPLICIT, "floor three", get_bucket_channel("default"), 1
    )
    with Journal(tmp_path / ".silo/journal.db") as journal:
        journal.write_blocking(review.add_submission, MemoryWriter(codec=BuzzCodec()), note, 1)
        journal.write_blocking(
            lambda db: outbox.enqueue_content(db, "the node", "default", note, 1, found_at="7")
        )
    output = await Shell.for_directory(tmp_path).get_output("forget", note.id)
    assert output.endswith("which I no longer use: its owner can delete it.\n")


@pytest.mark.parametrize("line", ["recall x", "memories", "forget 1", "retry", "export", "backup"])
async def test_no_command_makes_a_journal_by_accident(tmp_path, line):
    file = [tmp_path / "out"] if line in ("export", "backup") else []
    assert "There is no journal" in await Shell.for_directory(tmp_path).get_error(
        *line.split(), *file
    )
    assert list(tmp_path.iterdir()) == []


async def test_a_channel_is_named_by_an_id_that_has_capitals(tmp_path):
    shell, file = Shell.for_directory(tmp_path), tmp_path / "a.silo"
    await shell.get_output(
        "import", write_package(file, [build_item(DECISION, buzz=True, channel="TeamEng")])
    )
    assert [m["text"] for m in await shell.get_json("memories", "--channel", "TeamEng")] == [
        DECISION
    ]


async def test_every_command_reads_a_bucket_as_the_settings_do(tmp_path):
    shell, file = (
        Shell.for_directory(tmp_path),
        write_package(tmp_path / "a.silo", [build_item(DECISION)]),
    )
    for command in (["import", file], ["grant", "ci"]):
        assert "No such bucket" in await shell.get_error(*command, "--bucket", "“default”")
        await shell.get_output(*command, "--bucket", "@Default")
    assert [memory["channel"] for memory in await shell.get_json("memories")] == ["bucket:default"]
    assert "ci: read in bucket default" in await shell.get_output("grant")
