"""Notes, and the issues and pull requests of a channel's repository."""

import time

import attrs

from silobuzz.journal.tables.rows import select_column
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.event_text import extract_text, mask_event
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.timing import PollIntervals
from tests.chat import DAY, UNKNOWN
from tests.shell import Shell
from tests.waiting import wait_for_result

TOKEN = "ghp_" + "aB3dE6gH9" * 4
NOW = int(time.time())
OLD = NOW - 30 * DAY


def publish_event(workspace, author, kind, text="", at=None, *, deliver=True, **tags):
    event = sign_event(author, kind, text, [list(tag) for tag in tags.items()], at=at)
    workspace.relay.accept_event(event, deliver=deliver)
    return event


def announce_repository(workspace, owner, name, channel, at=None):
    publish_event(workspace, owner, kinds.REPOSITORY, at=at, d=name, **{"buzz-channel": channel})
    return f"{kinds.REPOSITORY}:{owner.public}:{name}"


async def wait_for_documents(workspace, expected, column="event"):
    """Wait until `expected` are the values of `column` among the documents' memories."""

    query = f"SELECT {column} FROM memories WHERE credit != '' ORDER BY 1"
    await wait_for_result(
        lambda: workspace.tree.journal.read(select_column, query), sorted(expected).__eq__
    )
    await workspace.wait_until_idle()


def test_title_labels_a_secret_in_the_body():
    note = sign_event(Keys.generate(), kinds.NOTE, "hunter2Xq9z", [["title", "VPN password"]])
    assert extract_text(mask_event(note)) == "VPN password.\n[secret]"


async def test_note_is_read_masked_replaced_and_deleted(workspace):
    eng, sales = workspace.create_channel("eng"), workspace.create_channel("sales")
    alice, bob, tags = workspace.alice, workspace.bob, {"d": "kiln", "title": f"Kiln guide {TOKEN}"}
    first = publish_event(workspace, alice, kinds.NOTE, "it is in zanzibarquux", OLD, **tags)
    forged = sign_event(bob, kinds.NOTE, "signed", [["d", "forged"]])
    workspace.relay.accept_event(attrs.evolve(forged, content="the kiln is sold"))
    await workspace.start_agent(SILO_CHANNEL_MAP="sales=shop")
    await wait_for_documents(workspace, [first.id])
    answer = await workspace.wait_for_answer(workspace.post_message(bob, eng, "!recall kiln guide"))
    assert "zanzibarquux" in answer.content and "alice, workspace note" in answer.content
    assert "buzz://" not in answer.content
    assert await workspace.ask_agent(bob, sales, "!recall kiln guide") == UNKNOWN
    assert TOKEN.encode() not in workspace.read_stored_bytes()

    second = publish_event(workspace, alice, kinds.NOTE, "it is in quillfeather", NOW, **tags)
    await wait_for_documents(workspace, [second.id])
    assert answer not in workspace.relay.list_events(eng)
    assert b"zanzibarquux" not in workspace.read_stored_bytes()

    await workspace.stop_agent()
    publish_event(workspace, alice, kinds.DELETION, a=f"{kinds.NOTE}:{alice.public}:kiln")
    await workspace.start_agent()
    await wait_for_documents(workspace, [])
    assert b"quillfeather" not in workspace.read_stored_bytes()


async def test_history_is_paged_and_a_sweep_finds_dropped_events(workspace, monkeypatch):
    monkeypatch.setattr("silobuzz.transports.buzz.connection.document_reader._FIRST_PAGE_SIZE", 2)
    workspace.runtime_options = attrs.evolve(
        workspace.runtime_options, poll_intervals=PollIntervals(sweep_seconds=0.3)
    )
    eng, alice = workspace.create_channel("eng"), workspace.alice
    notes = [
        publish_event(workspace, alice, kinds.NOTE, f"note {n}", OLD + n, d=str(n))
        for n in range(5)
    ]
    await workspace.start_agent()
    await wait_for_documents(workspace, [note.id for note in notes])

    await workspace.ask_agent(alice, eng, f"!forget {notes[0].id}")
    await workspace.ask_agent(workspace.carol, eng, "!optout")
    publish_event(workspace, workspace.carol, kinds.NOTE, "opted out", d="carol")
    publish_event(workspace, workspace.bob, kinds.DELETION, e=notes[1].id)  # Not its author.
    dropped = publish_event(workspace, alice, kinds.NOTE, "dropped", deliver=False, d="dropped")
    await wait_for_documents(workspace, [note.id for note in (*notes[1:], dropped)])


async def test_repository_items_have_the_audience_of_its_channel(workspace):
    alice, bob, carol = workspace.alice, workspace.bob, workspace.carol
    eng = workspace.create_channel("eng")
    vault = workspace.create_channel("vault", [alice, bob], private=True)
    repository = announce_repository(workspace, alice, "ledger", vault, OLD)
    unauthorized = announce_repository(workspace, carol, "spam", vault, OLD)
    publish_event(workspace, carol, kinds.ISSUE, "buy now", OLD, a=unauthorized, subject="Spam")
    issue = publish_event(
        workspace,
        bob,
        kinds.ISSUE,
        "totals differ",
        OLD,
        a=repository,
        subject="Okapi rounding bug",
    )
    publish_event(workspace, alice, kinds.TEXT_NOTE, "caused by floats", OLD + 1, e=issue.id)
    await workspace.start_agent()
    await wait_for_documents(workspace, ["open issue", "repository comment"], "credit")
    answer = await workspace.ask_agent(bob, vault, "!recall okapi rounding")
    assert f"(buzz://issue?id={issue.id}&owner={alice.public}&d=ledger)" in answer
    assert await workspace.ask_agent(bob, eng, "!recall okapi rounding") == UNKNOWN

    pull = publish_event(workspace, bob, kinds.PULL_REQUEST, a=repository, subject="Use decimals")
    publish_event(workspace, carol, kinds.STATUS_CLOSED, e=issue.id)  # Neither author nor owner.
    merge = publish_event(workspace, alice, kinds.STATUS_RESOLVED, e=pull.id)
    expected = ["open issue", "repository comment"]
    await wait_for_documents(workspace, [*expected, "merged pull request"], "credit")
    publish_event(workspace, alice, kinds.DELETION, e=merge.id)
    await wait_for_documents(workspace, [*expected, "open pull request"], "credit")
    publish_event(workspace, bob, kinds.DELETION, e=pull.id)
    await wait_for_documents(workspace, expected, "credit")

    announce_repository(workspace, alice, "ledger", eng)
    await wait_for_documents(workspace, [eng, eng], "channel")
    assert "totals differ" in await workspace.ask_agent(carol, eng, "!recall okapi rounding")


async def test_exported_documents_verify_and_follow_later_deletions(workspace, tmp_path):
    alice, eng = workspace.alice, workspace.create_channel("eng")
    repository = announce_repository(workspace, alice, "ledger", eng, OLD)
    note = publish_event(workspace, alice, kinds.NOTE, "body", OLD, d="kiln", title="Kiln guide")
    issue = publish_event(workspace, alice, kinds.ISSUE, "body", OLD, a=repository, subject="Bug")
    await workspace.start_agent()
    await wait_for_documents(workspace, [note.id, issue.id])
    await workspace.stop_agent()
    shell = Shell(workspace.settings)
    await shell.get_output("export", tmp_path / "all.silo")

    workspace.delete_journal()
    address = f"{kinds.NOTE}:{alice.public}:kiln"
    publish_event(workspace, alice, kinds.DELETION, at=OLD + DAY, a=address)
    assert (await shell.get_json("import", tmp_path / "all.silo"))["verified"] == 2
    await workspace.start_agent()
    await wait_for_documents(workspace, [issue.id])
