import copy
import time

import attrs

from silobuzz.domain.audience import Audience, Buckets
from silobuzz.domain.channels import Channel
from silobuzz.domain.memory import Origin
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import channels
from silobuzz.services.lifecycle import records
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.keys import Keys
from tests.archive.packages import build_item, read_package, write_package
from tests.chat import DECISION, QUESTION, UNKNOWN
from tests.shell import Shell


def read_journal_contents(directory):
    with Journal(directory / ".silo/journal.db") as journal:
        loaded = journal.read_blocking(records.read_page, None, 0).values()
        return {r.memory.text: r for r in loaded}, journal.read_blocking(channels.get_channels)


async def test_round_trip_preserves_provenance_and_audience_and_is_idempotent(workspace):
    eng, legal = workspace.create_channel("eng"), workspace.create_channel("legal", private=True)
    source_shell, target_shell, package_path = (
        Shell(workspace.settings),
        Shell.for_directory(workspace.directory / "b"),
        workspace.directory / "all.silo",
    )
    await workspace.start_agent()
    old = workspace.post_message(workspace.alice, eng, DECISION)
    new = workspace.post_message(workspace.alice, eng, "we decided on tea", reply_to=old)
    workspace.post_message(
        workspace.carol,
        eng,
        "agreed",
        reply_to=workspace.post_message(workspace.bob, eng, "shall we use Postgres?"),
    )
    todo = workspace.post_message(workspace.bob, eng, "TODO: renew the certificate")
    workspace.post_message(workspace.bob, eng, "!remember the vault is on floor three")
    workspace.edit_message(
        workspace.bob,
        workspace.post_message(workspace.bob, eng, "!remember the first wording"),
        "!remember the second wording",
    )
    workspace.post_message(workspace.bob, eng, f"!done {todo.id[:8]}")
    workspace.post_message(workspace.alice, eng, f"!replace {old.id[:8]} {new.id[:8]}")
    workspace.post_message(workspace.carol, legal, "we decided to settle the lawsuit")
    await workspace.wait_until_idle()

    await source_shell.get_output("export", "--force", package_path)
    assert not any(
        keyword in str(read_package(package_path))
        for keyword in ("lawsuit", legal, "first wording")
    )
    await source_shell.get_output("export", "--force", package_path, "--private")
    assert package_path.stat().st_mode & 0o777 == 0o600
    manifest, contents = read_package(package_path)
    assert (manifest["stats"]["memory_count"], len(contents)) == (8, 8)
    counts = await target_shell.get_json("import", package_path)
    expected_counts = {"added": 8, "verified": 7, "skipped": 0, "closed_channels": 1}
    assert expected_counts.items() <= counts.items()
    assert [
        (await shell.get_json("import", package_path))["added"]
        for shell in (source_shell, target_shell)
    ] == [0, 0]
    await target_shell.get_output("export", "--force", package_path, "--private")
    assert [
        (await shell.get_json("import", package_path))["added"]
        for shell in (source_shell, target_shell)
    ] == [0, 0]

    await workspace.stop_agent()
    (before, _), (after, known) = (
        read_journal_contents(workspace.directory),
        read_journal_contents(workspace.directory / "b"),
    )
    edited, imported_edit = before.pop("the second wording"), after.pop("the second wording")
    assert after == before
    assert imported_edit.memory == attrs.evolve(
        edited.memory, id=imported_edit.memory.id, origin=Origin.IMPORTED
    )
    assert {c.name: (c.is_open, c.membership) for c in known.values()} == {
        "eng": (True, "imported"),
        "legal": (False, "imported"),
    }
    assert "carol in legal" in await target_shell.get_output("recall", "lawsuit")


async def test_altered_memory_is_marked_imported_and_cannot_affect_the_original(workspace):
    eng, legal = workspace.create_channel("eng"), workspace.create_channel("legal", private=True)
    source_shell, target_shell, package_path = (
        Shell(workspace.settings),
        Shell.for_directory(workspace.directory / "b"),
        workspace.directory / "a.silo",
    )
    await workspace.start_agent()
    message = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    await source_shell.get_output("export", "--force", package_path)
    _, contents = read_package(package_path)

    def alter_item(content=DECISION, **metadata):
        memory = copy.deepcopy(contents["memories"][0])
        return memory | {"content": content, "metadata": memory["metadata"] | metadata}

    signed = contents["memories"][0]["metadata"]["signed_event"]
    forgeries = [
        alter_item("we decided to cancel it"),
        alter_item(channel=legal),
        alter_item(author=workspace.bob.public),
        alter_item(signed_event=signed | {"sig": "0" * 128}),
    ]
    counts = await target_shell.get_json("import", write_package(package_path, forgeries))
    assert (counts["added"], counts["verified"]) == (4, 0)
    assert (
        await target_shell.get_json("import", write_package(package_path, contents["memories"]))
    )["verified"] == 1

    forged_text = "we decided to ship the payments migration on Sunday instead"
    claims = {
        "buzz": True,
        "channel": eng,
        "author": workspace.bob.public,
        "event": message.id,
        "ts": 2**40,
    }
    opened = {
        "channels": {legal: {"name": "x", "open": True}},
        "people": {workspace.bob.public: "olga"},
    }
    memories = [
        build_item(forged_text, "decision", **claims),
        build_item("hello", buzz=True, channel=legal),
    ]
    await source_shell.get_output(
        "import", write_package(package_path, memories, extensions={"silobuzz": opened})
    )
    listed = {loaded["text"]: loaded for loaded in await source_shell.get_json("memories")}
    assert (listed[DECISION]["replaced_by"], listed[forged_text]["author_name"]) == (None, "bob")
    assert [
        c["privacy"]
        for c in (await source_shell.get_json("status"))["channels"]
        if c["id"] == legal
    ] == ["private"]
    await workspace.ask_agent(workspace.bob, eng, f"!forget {listed[forged_text]['id']}")
    assert message.id in await workspace.ask_agent(workspace.bob, eng, QUESTION)

    await source_shell.get_output("forget", message.id)
    assert (
        await source_shell.get_json(
            "import", write_package(package_path, forgeries + contents["memories"])
        )
    )["added"] == 0


async def test_a_foreign_package_can_be_recalled_in_its_bucket_alone(workspace):
    eng, ops, shell = (
        workspace.create_channel("eng"),
        workspace.create_channel("ops"),
        Shell(workspace.settings),
    )
    await workspace.start_agent(SILO_CHANNEL_MAP="ops=travel")
    memories = [
        build_item(
            "The hotel in Ravello has password=hunter2hunter2 on its wifi \ud83d", "unheard_of"
        ),
        build_item("Book the Chianti tour", "open_item", "m_002", status="resolved"),
    ]
    package_path = write_package(
        workspace.directory / "trip.silo", memories, sharing={"allow_reshare": False}
    )
    assert "name: default, travel" in await shell.get_error(
        "import", package_path, "--bucket", "typo"
    )
    await shell.get_output("import", package_path, "--bucket", "travel")
    answer = await workspace.ask_agent(workspace.bob, ops, "!recall Ravello hotel")
    assert "Fact, imported:" in answer and "Trip" in answer and "[secret]" in answer
    assert "Ravello" not in await workspace.ask_agent(workspace.bob, eng, "!recall Ravello hotel")
    assert (await shell.get_json("recall", "Chianti"))[0]["done"]
    assert b"hunter2" not in workspace.read_stored_bytes()
    exported = await shell.get_json("export", "--force", package_path)
    assert (exported["memories"], exported["left_out"]["not_resharable"]) == (0, 2)


async def test_a_node_export_gives_provenance_by_its_trailers(tmp_path):
    author, event, shell = "a" * 64, "e" * 64, Shell.for_directory(tmp_path)
    trailer = f"[buzz kind=preference salience=0.9 channel=eng author={author} event={event} ts=9]"
    await shell.get_output(
        "import", write_package(tmp_path / "n.silo", [build_item(f"Tabs, please\n\n{trailer}")])
    )
    [loaded] = await shell.get_json("memories")
    provenance = [
        loaded[name] for name in ("text", "kind", "channel", "author", "event", "created_at")
    ]
    assert provenance == ["Tabs, please", "preference", "eng", author, event, 9]
    assert loaded["origin"] == "imported"


def build_signed_item(text, **options):
    event = sign_event(Keys.generate(), 9, text, [["h", "eng"]], **options)
    provenance = {
        "channel": "eng",
        "author": event.pubkey,
        "event": event.id,
        "ts": event.created_at,
    }
    return build_item(text, buzz=True, signed_event=event.to_wire(), **provenance)


async def test_signature_does_not_override_allow_reshare(tmp_path):
    shell, package_path = Shell.for_directory(tmp_path), tmp_path / "a.silo"
    await shell.get_output(
        "import",
        write_package(
            package_path, [build_signed_item(DECISION)], sharing={"allow_reshare": False}
        ),
    )
    exported = await shell.get_json("export", "--force", package_path, "--private")
    assert (exported["memories"], exported["left_out"]["not_resharable"]) == (0, 1)


async def test_signed_future_timestamp_is_clamped(tmp_path):
    shell, package_path = Shell.for_directory(tmp_path), tmp_path / "a.silo"
    await shell.get_output(
        "import", write_package(package_path, [build_signed_item(DECISION, at=2**36)])
    )
    [loaded] = await shell.get_json("memories")
    assert loaded["origin"] == "imported" and loaded["created_at"] <= time.time()


async def test_renamed_channel_keeps_its_bucket_and_exports_no_other_former_name(tmp_path):
    package_path, mapped = tmp_path / "a.silo", {"SILO_CHANNEL_MAP": "hr=staff"}
    source_shell, target_shell = (Shell.for_directory(tmp_path / name, **mapped) for name in "ab")
    renamed = Channel("eng", name="people", is_open=True, former_names=("layoffs", "HR"))
    with Journal(tmp_path / "a/.silo/journal.db") as journal:
        journal.write_blocking(channels.save_channel, renamed)
    await source_shell.get_output(
        "import", write_package(package_path, [build_signed_item(DECISION)])
    )
    await source_shell.get_output("export", "--force", package_path)
    await target_shell.get_output("import", package_path)
    assert "layoffs" not in str(read_package(package_path))
    _, known = read_journal_contents(tmp_path / "b")
    assert Audience(known, Buckets(by_channel={"hr": "staff"})).get_bucket("eng") == "staff"


async def test_forgetting_an_import_erases_a_later_message_only_if_it_is_a_duplicate(workspace):
    eng, shell = workspace.create_channel("eng"), Shell(workspace.settings)
    message, repeated = (
        workspace.post_message(workspace.alice, eng, DECISION),
        workspace.post_message(workspace.alice, eng, "we decided on tea"),
    )
    claims = [
        ("we decided on a lie", workspace.bob, message),
        (repeated.content, workspace.alice, repeated),
    ]
    memories = [
        build_item(
            text, "decision", text, buzz=True, channel=eng, author=user.public, event=event.id
        )
        for text, user, event in claims
    ]
    await shell.get_output("import", write_package(workspace.directory / "a.silo", memories))
    imported = [loaded["id"] for loaded in await shell.get_json("memories")]
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await shell.get_output("forget", *imported)
    assert [loaded["text"] for loaded in await shell.get_json("memories")] == [DECISION]


async def test_memory_of_removed_bucket_is_readable_only_by_the_operator(workspace):
    eng, shell, package_path = (
        workspace.create_channel("eng"),
        Shell(workspace.settings),
        workspace.directory / "a.silo",
    )
    before = Shell(workspace.settings | {"SILO_CHANNEL_MAP": "a=sales,b=support"})
    texts = {"sales": "The vault is on floor three", "support": "The pager rotates on Mondays"}
    for bucket, text in texts.items():
        await before.get_output(
            "import", write_package(package_path, [build_item(text)]), "--bucket", bucket
        )
    await workspace.start_agent()
    assert await workspace.ask_agent(workspace.bob, eng, "@silo where is the vault?") == UNKNOWN

    assert (await shell.get_json("export", "--force", package_path))["left_out"] == {
        "private": 0,
        "not_resharable": 0,
    }
    assert [memory["content"] for memory in read_package(package_path)[1]["memories"]] == [
        *texts.values()
    ]
    assert (await shell.get_json("import", package_path))["added"] == 0
    [loaded] = await shell.get_json("recall", "vault")
    assert (loaded["text"], loaded["channel"]) == (texts["sales"], "bucket:sales")
    await shell.get_output("forget", loaded["id"])
    assert [memory["text"] for memory in await shell.get_json("memories")] == [texts["support"]]
