import json
import shutil
from contextlib import closing

import pytest

from silobuzz.app import directory_lock
from silobuzz.app.startup import open_agent
from silobuzz.domain.audience import Buckets, get_bucket_channel
from silobuzz.domain.channels import Channel
from silobuzz.domain.memory import Kind
from silobuzz.journal import deletion_log
from silobuzz.journal.database import Journal, open_connection
from silobuzz.journal.tables import channels
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle import review
from silobuzz.settings import model
from silobuzz.settings.identity import load_identity
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.codec import BuzzCodec
from tests.archive.packages import read_package
from tests.chat import DECISION, QUESTION, UNKNOWN
from tests.shell import Shell

LUNCH = "we decided that lunch is at the harbour"
OFFSITE = "we decided to hold the offsite in Lisbon"


async def test_a_live_restore_keeps_newer_messages_and_tombstones(workspace):
    eng, shell, saved = (
        workspace.create_channel("eng"),
        Shell(workspace.settings),
        workspace.directory / "saved.db",
    )
    await workspace.start_agent()
    decision = workspace.post_message(workspace.alice, eng, DECISION)
    workspace.post_message(workspace.alice, eng, "the first plan for the roof", kind=kinds.CANVAS)
    await workspace.wait_until_idle()
    assert (await shell.get_json("backup", saved))["memories"] == 2
    assert saved.stat().st_mode & 0o777 == 0o600
    workspace.post_message(workspace.bob, eng, OFFSITE)
    workspace.post_message(workspace.alice, eng, "the second plan for the roof", kind=kinds.CANVAS)
    await workspace.ask_agent(workspace.alice, eng, f"!forget {decision.id[:8]}")

    assert (await shell.get_json("restore", saved))["restored"] == 0
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
    assert "Lisbon" in await workspace.ask_agent(workspace.bob, eng, "@silo where is the offsite?")
    assert await shell.recall_texts("roof") == ["the second plan for the roof"]


async def test_a_live_journal_gains_what_only_the_backup_has(workspace):
    eng, shell, saved = (
        workspace.create_channel("eng"),
        Shell(workspace.settings),
        workspace.directory / "saved.db",
    )
    await workspace.start_agent()
    decision, lunch = (
        workspace.post_message(workspace.alice, eng, DECISION),
        workspace.post_message(workspace.bob, eng, LUNCH),
    )
    await workspace.wait_until_idle()
    await shell.get_output("forget", lunch.id)
    await shell.get_output("backup", saved)
    await workspace.stop_agent()
    shutil.rmtree(workspace.directory / ".silo")
    workspace.relay.store.remove_event(decision.id)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
    assert await shell.recall_texts("harbour") == [LUNCH]

    assert (await shell.get_json("restore", saved))["restored"] == 1
    assert decision.id in await workspace.ask_agent(workspace.bob, eng, QUESTION)
    assert await shell.recall_texts("harbour") == []


@pytest.mark.parametrize("journal_state", ["lost", "damaged"])
async def test_a_replaced_journal_catches_up_and_neither_answers_again_nor_remembers(
    workspace, journal_state
):
    eng, shell, saved = (
        workspace.create_channel("eng"),
        Shell(workspace.settings),
        workspace.directory / "saved.db",
    )
    journal, deletion_record = (
        workspace.directory / ".silo/journal.db",
        workspace.directory / ".silo/forgotten.json",
    )
    await workspace.start_agent()
    decision, lunch = (
        workspace.post_message(workspace.alice, eng, DECISION),
        workspace.post_message(workspace.bob, eng, LUNCH),
    )
    await workspace.wait_until_idle()
    await shell.get_output("backup", saved)
    workspace.post_message(workspace.bob, eng, OFFSITE)
    asked = [
        workspace.post_message(workspace.bob, eng, QUESTION),
        workspace.post_message(workspace.bob, eng, "@silo where is the offsite?"),
    ]
    await workspace.wait_until_idle()
    asked.append(workspace.post_message(workspace.alice, eng, f"!forget {decision.id[:8]}"))
    await workspace.wait_until_idle()
    await shell.get_output("forget", lunch.id)
    await workspace.stop_agent()
    assert set(json.loads(deletion_record.read_text())["tombstones"]) == {
        decision.id[:16],
        lunch.id[:16],
    }
    workspace.delete_journal()
    if journal_state == "damaged":
        journal.write_bytes(b"rubbish" * 1000)
        assert "is damaged" in await shell.get_error("recall", "payments")
        with directory_lock.acquire_lock(journal.parent):
            assert "Stop the agent" in await shell.get_error("restore", saved)

    restored = await shell.get_json("restore", saved)
    assert (restored["replaced"], restored["restored"]) == (True, 0)
    assert (
        b"harbour" not in workspace.read_stored_bytes()
        and b"behind the flag" not in workspace.read_stored_bytes()
    )
    damaged_contents = [path.read_bytes() for path in journal.parent.glob("*.damaged-*")]
    assert damaged_contents == ([b"rubbish" * 1000] if journal_state == "damaged" else [])
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert "Lisbon" in await workspace.ask_agent(workspace.bob, eng, "@silo where is the offsite?")
    assert [len(workspace.list_answers(request)) for request in asked] == [1, 1, 1]
    assert list(journal.parent.glob("*.damaged-*")) == []


async def test_forgetting_reaches_the_damaged_journal_of_a_restore(tmp_path):
    shell, backup_path = Shell.for_directory(tmp_path), tmp_path / "saved.db"
    journal_path = tmp_path / ".silo/journal.db"
    submit_memory(tmp_path, LUNCH)
    await shell.get_output("backup", backup_path)
    journal_path.write_bytes(b"corrupt header!!" + journal_path.read_bytes()[16:])
    await shell.get_output("restore", backup_path)
    (damaged_path,) = journal_path.parent.glob("*.damaged-*")
    assert LUNCH.encode() in damaged_path.read_bytes()
    (memory,) = await shell.get_json("memories")
    await shell.get_output("forget", memory["id"])
    assert not any(LUNCH.encode() in path.read_bytes() for path in journal_path.parent.iterdir())


async def test_on_a_new_machine_the_relay_supplies_the_forgets_and_no_grant_survives(workspace):
    eng, shell, saved = (
        workspace.create_channel("eng"),
        Shell(workspace.settings),
        workspace.directory / "saved.db",
    )
    await workspace.start_agent()
    decision = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    with closing(open_connection(workspace.directory / ".silo/journal.db")) as db:
        db.execute(
            "INSERT INTO grants (id, holder, name, bucket, access, created_at)"
            " VALUES ('1', 'key', 'ci', 'default', 'read', 1)"
        )
    await shell.get_output("backup", saved)
    forget = workspace.post_message(workspace.alice, eng, f"!forget {decision.id[:8]}")
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    shutil.rmtree(workspace.directory / ".silo")

    await shell.get_output("restore", saved)
    await workspace.start_agent()
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
    assert len(workspace.list_answers(forget)) == 1
    with closing(open_connection(workspace.directory / ".silo/journal.db")) as db:
        assert db.execute("SELECT * FROM grants").fetchall() == []


async def test_a_rebuild_from_the_relay_respects_what_the_shell_forgot(workspace):
    eng, shell = workspace.create_channel("eng"), Shell(workspace.settings)
    decision = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await shell.get_output("forget", decision.id)
    await workspace.stop_agent()
    workspace.delete_journal()
    settings = model.parse_settings(workspace.settings)
    async with open_agent(
        settings, load_identity(settings, create=False), workspace.runtime_options
    ) as unstarted:
        assert (await unstarted.journal.read(deletion_log.read_from_journal)).tombstones == {
            decision.id[:16]
        }
    await workspace.start_agent()
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN


@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda b: b[: len(b) // 2], lambda b: b[:-10], lambda b: b"text", lambda b: b""],
)
async def test_a_damaged_backup_is_refused_and_nothing_changes(tmp_path, corrupt_bytes):
    shell, path, saved = (
        Shell.for_directory(tmp_path),
        tmp_path / ".silo/journal.db",
        tmp_path / "b",
    )
    with Journal(path):
        await shell.get_output("backup", saved)
    saved.write_bytes(corrupt_bytes(saved.read_bytes()))
    before = saved.read_bytes(), path.read_bytes()
    assert "Nothing was changed" in await shell.get_error("restore", saved)
    assert (saved.read_bytes(), path.read_bytes()) == before


async def test_a_backup_never_overwrites_the_journal_or_a_good_backup_with_a_bad_one(tmp_path):
    shell, path, saved = (
        Shell.for_directory(tmp_path),
        tmp_path / ".silo/journal.db",
        tmp_path / "b",
    )
    with Journal(path):
        await shell.get_output("backup", saved)
    assert "will not be overwritten" in await shell.get_error("backup", path)
    assert "No such file" in await shell.get_error("backup", tmp_path / "nowhere/b")
    valid_bytes = saved.read_bytes()
    path.write_bytes(path.read_bytes()[:-8192] + b"\xff" * 8192)
    assert "is damaged" in await shell.get_error("backup", saved, "--force")
    assert saved.read_bytes() == valid_bytes


@pytest.mark.parametrize("names_then", [["hr"], ["hr", "people"]])
async def test_a_renamed_channel_is_back_in_its_bucket_after_a_restore(tmp_path, names_then):
    lost, rebuilt, saved = tmp_path / "lost", tmp_path / "rebuilt", tmp_path / "saved.db"
    *former, name = names_then
    for location, channel in (
        (lost, Channel("c", name=name, former_names=tuple(former))),
        (rebuilt, Channel("c", name="people-ops")),
    ):
        with Journal(location / ".silo/journal.db") as journal:
            journal.write_blocking(channels.save_channel, channel)
    await Shell.for_directory(lost).get_output("backup", saved)
    for _ in range(2):
        await Shell.for_directory(rebuilt).get_output("restore", saved)
    with Journal(rebuilt / ".silo/journal.db") as journal:
        audience = journal.read_blocking(
            MemoryWriter(Buckets(by_channel={"hr": "staff"}), codec=BuzzCodec()).get_audience
        )
    assert audience.get_bucket("c") == "staff"
    assert audience.channels["c"] == Channel("c", name="people-ops", former_names=(*names_then,))


async def test_a_proposal_rejected_from_the_shell_does_not_return_with_a_backup(tmp_path):
    shell, path, saved = (
        Shell.for_directory(tmp_path),
        tmp_path / ".silo/journal.db",
        tmp_path / "b",
    )
    submission = review.build_submission(
        review.OPERATOR, Kind.FACT, LUNCH, get_bucket_channel("default"), 1
    )
    with Journal(path) as journal:
        journal.write_blocking(review.add_proposal, submission)
    await shell.get_output("backup", saved)
    await shell.get_output("reject", submission.id)
    path.unlink()
    await shell.get_output("restore", saved)
    assert await shell.get_json("pending") == []


async def test_an_import_into_a_new_journal_respects_what_was_forgotten(workspace):
    eng, shell = workspace.create_channel("eng"), Shell(workspace.settings)
    decision = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    await shell.get_output("export", workspace.directory / "all.silo")
    await shell.get_output("forget", decision.id)
    workspace.delete_journal()
    await shell.get_output("import", workspace.directory / "all.silo")
    assert b"payments" not in workspace.read_stored_bytes()


@pytest.mark.parametrize("command", ["backup", "export"])
@pytest.mark.parametrize("name", ["k.key", ".silo/journal.db-journal"])
async def test_no_agent_file_is_overwritten(workspace, command, name):
    key = workspace.directory / "k.key"
    key.write_text("the key")
    with Journal(workspace.directory / ".silo/journal.db"):
        shell = Shell(workspace.settings | {"AGENT_SECRET_KEY_PATH": str(key)})
        assert "will not be overwritten" in await shell.get_error(
            command, workspace.directory / name
        )
    assert key.read_text() == "the key"


async def test_a_command_that_was_refused_stays_refused_whatever_the_roles_are_by_now(workspace):
    eng, shell, saved = (
        workspace.create_channel("eng"),
        Shell(workspace.settings),
        workspace.directory / "saved.db",
    )
    await workspace.start_agent()
    decision = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    await shell.get_output("backup", saved)
    assert "Only its author" in await workspace.ask_agent(
        workspace.bob, eng, f"!forget {decision.id[:8]}"
    )
    await workspace.stop_agent()
    workspace.relay.add_member(eng, workspace.bob.public, "admin")
    workspace.delete_journal()
    await shell.get_output("restore", saved)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert "Friday" in await workspace.ask_agent(workspace.bob, eng, QUESTION)


def submit_memory(directory, text, bucket="default"):
    submission = review.build_submission(
        review.OPERATOR, Kind.FACT, text, get_bucket_channel(bucket), 1_700_000_000
    )
    with Journal(directory / ".silo/journal.db") as journal:
        return journal.write_blocking(
            review.add_submission, MemoryWriter(codec=BuzzCodec()), submission, 0
        )


@pytest.mark.parametrize(
    "restore_method", ["another bucket", "a restore", "a restore with no journal"]
)
async def test_what_was_forgotten_as_an_import_returns_under_no_other_id(tmp_path, restore_method):
    shell, package, saved = (
        Shell.for_directory(tmp_path),
        tmp_path / "all.silo",
        tmp_path / "saved.db",
    )
    submit_memory(tmp_path, LUNCH)
    submit_memory(tmp_path, OFFSITE)
    await shell.get_output("backup", saved)
    await shell.get_output("export", package)
    (tmp_path / ".silo/journal.db").unlink()
    await shell.get_output("import", package)
    [found] = await shell.get_json("recall", "harbour")
    await shell.get_output("forget", found["id"])
    if restore_method != "a restore":
        (tmp_path / ".silo/journal.db").unlink()
    if restore_method == "another bucket":
        await Shell.for_directory(tmp_path, SILO_ID="team").get_output("import", package)
    else:
        await shell.get_output("restore", saved)
    assert {memory["text"] for memory in await shell.get_json("memories")} == {OFFSITE}


async def test_the_deletion_log_may_have_a_bom_and_must_be_a_list(tmp_path):
    shell, saved, listing = (
        Shell.for_directory(tmp_path),
        tmp_path / "b",
        tmp_path / ".silo/forgotten.json",
    )
    lunch = submit_memory(tmp_path, LUNCH)
    await shell.get_output("backup", saved)
    (tmp_path / ".silo/journal.db").unlink()
    listing.write_text("null")
    assert "cannot be read" in await shell.get_error("restore", saved)
    listing.write_text(json.dumps({"tombstones": [lunch.id]}), "utf-8-sig")
    await shell.get_output("restore", saved)
    assert await shell.get_json("memories") == []


async def test_a_plain_export_leaves_out_the_bucket_of_a_private_channel(workspace):
    workspace.create_channel("board", private=True)
    await workspace.start_agent(SILO_CHANNEL_MAP="board=board")
    await workspace.stop_agent()
    submit_memory(workspace.directory, LUNCH)
    submit_memory(workspace.directory, OFFSITE, "board")
    for flags, expected in (([], {LUNCH}), (["--private"], {LUNCH, OFFSITE})):
        await Shell(workspace.settings).get_output(
            "export", workspace.directory / "all.silo", "--force", *flags
        )
        exported = str(read_package(workspace.directory / "all.silo"))
        assert {text for text in (LUNCH, OFFSITE) if text in exported} == expected


@pytest.mark.parametrize("method", ["restore", "restore over damage", "start over an older copy"])
async def test_denials_and_revocations_outlive_the_journal(workspace, method):
    shell, backup_path = Shell(workspace.settings), workspace.directory / "saved.db"
    journal_path = workspace.directory / ".silo/journal.db"
    journal_path.parent.mkdir(exist_ok=True)
    with Journal(journal_path):
        pass
    await shell.get_output("grant", "ci")
    await shell.get_output("deny", workspace.alice.public)
    await shell.get_output("backup", backup_path)
    await shell.get_output("deny", workspace.bob.public)
    await shell.get_output("deny", workspace.alice.public, "--remove")
    await shell.get_output("grant", "ci", "--revoke")

    workspace.delete_journal()
    if method == "start over an older copy":
        shutil.copy(backup_path, journal_path)
        await workspace.start_agent()
    else:
        if method == "restore over damage":
            journal_path.write_bytes(b"damaged" * 1000)
        await shell.get_output("restore", backup_path)
    assert [entry["key"] for entry in await shell.get_json("deny")] == [workspace.bob.public]
    assert await shell.get_json("grant") == []
