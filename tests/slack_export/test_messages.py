"""What an import stores, and what it never does."""

import sqlite3
import time

import pytest

from silobuzz.app.directory_lock import acquire_lock
from silobuzz.domain.audience import Audience, Buckets, InBucket
from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.journal import erasure, file_scrub
from silobuzz.journal.queues import inbox
from silobuzz.journal.tables import channels
from silobuzz.journal.tables.rows import select_column
from silobuzz.services.ingest.archived_history import ArchiveWriter
from silobuzz.transports.slack.ids import build_message_id, build_user_id
from tests.shell import Shell
from tests.slack_export.exports import (
    GENERAL,
    START_SECONDS,
    build_files,
    build_row,
    format_ts,
    get_channels,
    import_files,
    list_memories,
    list_texts,
    open_journal,
    write_zip,
)

DECISION = "we decided to ship the payments migration on Friday"
PRIVATE_FILES = {
    "groups.json": [{"id": "GBOARD", "name": "board", "members": ["UANA"]}],
    "board/2023-11-14.json": [build_row(1, "the layoffs start in May")],
    "dms.json": [{"id": "D1", "members": ["UANA", "UBEN"]}],
    "D1/2023-11-14.json": [build_row(2, "my salary is 90k")],
    "unlisted/2023-11-14.json": [build_row(3, "of unknown privacy")],
}


def read_stored_bytes(directory):
    return b"".join(path.read_bytes() for path in (directory / ".silo").iterdir())


def get_open_ids(directory):
    audience = Audience(get_channels(directory), Buckets())
    return audience.get_readable_channels(InBucket("default")) - {"bucket:default"}


async def test_import_then_recall_brings_names_threads_reactions_files_and_links(tmp_path, shell):
    file = {"name": "plan.pdf", "url_private": "https://files.test/plan.pdf?t=xoxe-12-34"}
    files = build_files(
        build_row(0, "<@UANA> has joined the channel", subtype="channel_join"),
        build_row(1, DECISION, reactions=[{"name": "+1", "users": ["UBEN"], "count": 1}]),
        build_row(2, "<@UANA> see this", "UBEN", thread_ts=format_ts(1), files=[file]),
        build_row(3, "use ghp_" + "a1B2" * 9, "UGUEST", user_profile={"real_name": "Gil"}),
        build_row(4, "cut off \ud83d"),
        {"text": "no timestamp"},
    )
    report = await shell.get_json("import", write_zip(tmp_path / "e.zip", files))
    assert (report["added"], report["notices"], report["invalid"]) == (4, 1, 1)
    top_hit = (await shell.get_json("recall", "when do we ship the payments migration?"))[0]
    assert (top_hit["text"], top_hit["kind"]) == (DECISION, "decision")
    assert (top_hit["author_name"], top_hit["channel_name"]) == ("Ana", "general")
    assert top_hit["agreed_by"] == [build_user_id("UBEN")]
    assert top_hit["link"] == "https://slack.com/archives/CGENERAL/p1700000001000100"
    root, reply, masked, _ = list_memories(tmp_path)
    assert reply.thread == root.event
    assert reply.text == "@Ana see this\nAttachment: plan.pdf https://files.test/plan.pdf"
    assert masked.text == "use [secret]"
    assert "Gil" in await shell.get_output("recall", "--author", "Gil")
    assert not any(text in read_stored_bytes(tmp_path) for text in (b"xoxe", b"ghp_"))


async def test_second_import_adds_nothing_and_forgotten_stays_forgotten(tmp_path, shell):
    files = build_files(
        build_row(0, DECISION), build_row(1, "marmalade"), build_row(1, "marmalade")
    )
    assert (await import_files(shell, tmp_path, files))["added"] == 2
    await shell.get_output("forget", list_memories(tmp_path)[1].id)
    assert (await import_files(shell, tmp_path, files))["added"] == 0
    (tmp_path / ".silo/journal.db").unlink()  # The deletion log outlives the journal.
    assert (await import_files(shell, tmp_path, files))["added"] == 1
    assert b"marmalade" not in read_stored_bytes(tmp_path)


async def test_later_export_applies_edits_and_deletions_and_an_older_one_undoes_none(
    tmp_path, shell
):
    older = build_files(
        build_row(0, "port 8080", edited={"ts": format_ts(5)}), build_row(1, "marmalade")
    )
    newer = build_files(
        build_row(0, "port 9090", edited={"ts": format_ts(9)}),
        build_row(1, "This message was deleted.", subtype="tombstone"),
        build_row(9, "port 8080", subtype="message_changed"),
    )
    for name, order in (("a", (older, newer, older)), ("b", (newer, older))):
        (directory := tmp_path / name).mkdir()
        for files in order:
            await import_files(Shell.for_directory(directory), directory, files)
        assert list_texts(directory) == ["port 9090"]
        assert not any(text in read_stored_bytes(directory) for text in (b"8080", b"marmalade"))


async def test_private_conversations_are_left_out_unless_asked_for(tmp_path, shell):
    files = build_files(build_row(0, "see <#GBOARD>")) | PRIVATE_FILES
    report = await import_files(shell, tmp_path, files)
    assert (report["omitted_private_channels"], report["omitted_directories"]) == (2, 1)
    assert list_texts(tmp_path) == ["see #GBOARD"]
    assert b"board" not in read_stored_bytes(tmp_path)
    report = await import_files(shell, tmp_path, files, "--include-private")
    assert (report["added"], report["closed_channels"]) == (2, 2)
    assert get_open_ids(tmp_path) == {"CGENERAL"}


async def test_channel_that_any_export_lists_as_private_stays_private(tmp_path, shell):
    public = build_files(build_row(0, DECISION))
    for files in (public, public | {"channels.json": [], "groups.json": [GENERAL]}, public):
        await import_files(shell, tmp_path, files)
    assert not get_open_ids(tmp_path)


async def test_live_metadata_prevails_over_the_export(tmp_path, shell):
    files = build_files(build_row(0, DECISION))
    live = Channel("CGENERAL", name="renamed", is_open=False)
    with open_journal(tmp_path) as journal:
        await journal.write(channels.save_channel, live)
        assert (await import_files(shell, tmp_path, files))["omitted_private_channels"] == 1
        assert (await import_files(shell, tmp_path, files, "--include-private"))["added"] == 1
        assert get_channels(tmp_path) == {"CGENERAL": live}
        await journal.write(channels.leave_channel, "CGENERAL")
    report = await import_files(
        shell, tmp_path, build_files(build_row(1, "more")), "--include-private"
    )
    assert (report["added"], report["omitted_departed_channels"]) == (0, 1)
    assert get_channels(tmp_path)["CGENERAL"].membership is MembershipStatus.LEFT


async def test_old_commands_mentions_and_answers_are_neither_run_nor_stored(tmp_path, shell):
    texts = ["!forget me", "!forget me confirm", "!optout", "<@USILO> what did we decide?"]
    files = build_files(
        build_row(0, DECISION),
        *(build_row(index, text) for index, text in enumerate(texts, 1)),
        build_row(9, "Here's what I remember: a forgotten text", "USILO", bot_id="B1"),
    )
    assert (await import_files(shell, tmp_path, files))["requests"] == 5
    assert list_texts(tmp_path) == [DECISION]
    command_id = build_message_id("CGENERAL", format_ts(1))
    with open_journal(tmp_path) as journal:
        for table in ("requests", "silences", "inbox", "tombstones"):
            assert not await journal.read(select_column, f"SELECT 1 FROM {table}")
        # An agent that was down when it was posted must still receive it.
        assert await journal.read(inbox.filter_unseen, [command_id])


async def test_opt_outs_apply(tmp_path, shell):
    reactions = [{"name": "+1", "users": ["UBEN"]}]
    with open_journal(tmp_path) as journal:
        await journal.write(erasure.start_opt_out, build_user_id("UBEN"), int(time.time()))
        await journal.write(erasure.forget_person, build_user_id("UANA"), START_SECONDS + 5, 0)
        files = build_files(
            build_row(0, "forgotten"),
            build_row(8, "opted out", "UBEN"),
            build_row(9, DECISION, reactions=reactions),
        )
        assert (await import_files(shell, tmp_path, files))["skipped"] == 2
        assert not await journal.read(select_column, "SELECT 1 FROM reactions")
    assert list_texts(tmp_path) == [DECISION]


async def test_retention_applies_and_expired_messages_do_not_return(tmp_path):
    shell = Shell.for_directory(tmp_path, RETENTION_DAYS="30")
    files = build_files(build_row(0, "what a lovely marmalade morning"), build_row(9000, DECISION))
    await shell.get_output("import", write_zip(tmp_path / "e.zip", files))
    assert (await import_files(shell, tmp_path, files))["added"] == 0
    assert list_texts(tmp_path) == [DECISION]
    assert b"marmalade" not in read_stored_bytes(tmp_path)


async def test_interrupted_import_can_be_repeated(tmp_path, shell, monkeypatch):
    files = build_files(build_row(0, DECISION)) | PRIVATE_FILES
    add_events = ArchiveWriter.add_events

    def fail_after_writing(writer, db, channel, *arguments):
        counts = add_events(writer, db, channel, *arguments)
        if channel == "GBOARD":
            raise sqlite3.InterfaceError
        return counts

    with monkeypatch.context() as patch:
        patch.setattr(ArchiveWriter, "add_events", fail_after_writing)
        with pytest.raises(sqlite3.InterfaceError):
            await import_files(shell, tmp_path, files, "--include-private")
    report = await import_files(shell, tmp_path, files, "--include-private")
    assert (report["added"], report["skipped"]) == (2, 1)


async def test_bucket_option_is_refused_for_an_export(tmp_path):
    shell = Shell.for_directory(tmp_path, SILO_CHANNEL_MAP="general=team")
    path = write_zip(tmp_path / "e.zip", build_files())
    assert "SILO_CHANNEL_MAP" in await shell.get_error("import", path, "--bucket", "team")


async def test_authors_are_listed_and_a_channel_without_messages_is_not_kept(tmp_path, shell):
    files = build_files(build_row(0, DECISION)) | {
        "channels.json": [GENERAL, {"id": "CEMPTY", "name": "empty"}],
        "empty/2023-11-14.json": [build_row(0, "joined", subtype="channel_join")],
    }
    assert (await import_files(shell, tmp_path, files))["channels"] == 1
    (channel,) = get_channels(tmp_path).values()
    assert list(channel.roles) == [build_user_id("UANA")]


async def test_beside_an_agent_only_removed_text_needs_a_scrub_which_the_agent_runs(
    tmp_path, shell
):
    with open_journal(tmp_path) as journal, acquire_lock(tmp_path / ".silo"):
        for text, edited_at, needs_scrub in (("port 8080", 5, False), ("port 9090", 9, True)):
            row = build_row(0, text, edited={"ts": format_ts(edited_at)})
            await import_files(shell, tmp_path, build_files(row))
            assert bool(await journal.read(file_scrub.get_request_token)) == needs_scrub
