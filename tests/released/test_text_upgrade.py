"""Text that an earlier release stored gets this release's masking and attachment names."""

import time

from silobuzz.journal.database import Journal
from silobuzz.journal.tables import meta, rows
from silobuzz.services.lifecycle import text_upgrade
from silobuzz.transports.buzz import codec, event_text
from tests.archive.packages import read_package
from tests.shell import Shell
from tests.waiting import wait_until

SECRET = "my dog has zanzibarquux"
URL = "https://media.test/abc.pdf"


async def test_stored_text_is_upgraded_in_the_journal_an_export_and_a_restore(
    workspace, monkeypatch
):
    alice, bob, eng = workspace.alice, workspace.bob, workspace.create_channel("eng")
    shell, directory = Shell(workspace.settings), workspace.directory
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(event_text, "mask_secrets", lambda text: text)
        earlier_release.setattr(codec, "extract_text", lambda event: event.content)
        earlier_release.setattr(text_upgrade, "start_if_outdated", lambda *_: None)
        await workspace.start_agent()
        workspace.post_message(alice, eng, f"grafana password: {SECRET}")
        await workspace.ask_agent(alice, eng, f"!remember the safe password: {SECRET}")
        edited = workspace.post_message(alice, eng, "wifi details to follow", at=time.time() - 9)
        workspace.edit_message(alice, edited, f"wifi password: {SECRET}")
        tags = [["imeta", f"url {URL}", "filename okapi-budget.pdf"]]
        workspace.post_message(alice, eng, "here is the file", tags=tags)
        await workspace.wait_until_idle()
        answer = await workspace.wait_for_answer(
            workspace.post_message(bob, eng, "!recall grafana")
        )
        assert SECRET in answer.content
        await workspace.stop_agent()
    expected = {
        "grafana password: [secret]",
        "the safe password: [secret]",
        "wifi password: [secret]",
        f"here is the file\nAttachment: okapi-budget.pdf {URL}",
    }

    await shell.get_output("export", directory / "old.silo")
    assert "zanzibar" not in str(read_package(directory / "old.silo"))
    await shell.get_output("backup", directory / "old.db")
    merged = Shell.for_directory(directory / "merged")
    (directory / "merged/.silo").mkdir(parents=True)
    with Journal(directory / "merged/.silo/journal.db") as journal:
        await merged.get_output("restore", directory / "old.db")
        assert {m.text for m in await journal.read(rows.select_memories, "TRUE")} == expected
    assert b"zanzibar" not in (directory / "merged/.silo/journal.db").read_bytes()

    await workspace.start_agent()
    journal = workspace.tree.journal
    await wait_until(lambda: journal.read_blocking(meta.get_value, "masking version"))
    await wait_until(lambda: not journal.read_blocking(text_upgrade.is_pending))
    await workspace.wait_until_idle()
    assert {m.text for m in await journal.read(rows.select_memories, "TRUE")} == expected
    assert b"zanzibar" not in workspace.read_stored_bytes()
    assert answer not in workspace.relay.list_events(eng, {answer.kind})
    assert "here is the file" in await workspace.ask_agent(bob, eng, "!recall okapi budget")
