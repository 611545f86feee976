"""Chat, the shell and the JSON API, with a running agent."""

import time

from silobuzz.journal.database import Journal
from silobuzz.journal.tables import work_items
from silobuzz.journal.tables.rows import select_column
from silobuzz.transports.buzz.keys import encode_npub
from tests.chat import DAY, UNKNOWN, extract_citations
from tests.server.conftest import api  # noqa: F401
from tests.shell import Shell


async def test_commitments_in_every_interface(workspace, api):  # noqa: F811
    eng, shell = workspace.create_channel("eng"), Shell(workspace.settings)
    alice, bob, carol = workspace.alice, workspace.bob, workspace.carol
    task, given, blocker = (
        workspace.post_message(author, eng, text, at=time.time() - days * DAY)
        for author, text, days in [
            (bob, "I'll renew the TLS certificate tomorrow", 9),
            (alice, f"nostr:{encode_npub(carol.public)} will update the runbook", 8),
            (alice, "the launch is blocked until legal signs the contract", 7),
        ]
    )
    await api.start_agent()
    await workspace.wait_until_idle()

    own_items = await workspace.ask_agent(bob, eng, "@silo what do I owe?")
    assert (
        extract_citations(own_items) == [task.id]
        and "overdue" in own_items
        and "owner: bob; due" in own_items
    )
    assert extract_citations(await workspace.ask_agent(bob, eng, "!todos carol")) == [given.id]
    assert extract_citations(await workspace.ask_agent(bob, eng, "@silo what's blocked?")) == [
        blocker.id
    ]
    assert [item["event"] for item in await shell.get_json("blocked")] == [blocker.id]

    report = workspace.post_message(
        bob, eng, "renewed the TLS certificate, done", at=time.time() - 60
    )
    assert not extract_citations(await workspace.ask_agent(bob, eng, "!todos mine"))
    closed = await workspace.ask_agent(bob, eng, f"!history {task.id[:8]}")
    assert "closed by" in closed and report.id in extract_citations(closed)
    await workspace.ask_agent(bob, eng, f"!reopen {task.id[:8]}")
    [item] = await shell.get_json("todos", "bob")
    assert (item["event"], item["owners"][0]["key"], item["is_overdue"]) == (
        task.id,
        bob.public,
        True,
    )

    package_path = workspace.directory / "out.silo"
    await shell.get_output("done", blocker.id[:8])
    await shell.get_output("export", package_path)
    await Shell.for_directory(workspace.directory / "other").get_output("import", package_path)
    with Journal(workspace.directory / "other/.silo/journal.db") as imported:
        assert await imported.read(work_items.get_reopening_times, [task.id[:16]])
        assert await imported.read(select_column, "SELECT id FROM closed_items") == [
            blocker.id[:16]
        ]

    await shell.get_output("done", task.id[:8])
    assert "no memory" in await shell.get_error("reopen", "00000000")
    reader, proposer = await api.issue_token("read"), await api.issue_token("propose", name="other")
    assert not (await api.call_operation(reader, "todos", person="bob"))["items"]
    for token in (reader, proposer):
        assert (await api.get_error(token, "done", memory_id=task.id))[0] == 403
    await api.call_operation(bob, "done", memory_id=task.id, reopen=True)
    [item] = (await api.call_operation(bob, "todos", person="me"))["items"]
    assert item["citation"]["event"] == task.id and item["due"]


async def test_reactions_and_feedback(workspace, eng):
    alice, bob, shell = workspace.alice, workspace.bob, Shell(workspace.settings)
    proposal = workspace.post_message(alice, eng, "how about we move the standup to 10am?")
    agreement = workspace.add_reaction(bob, proposal, "👍🏽")
    decisions = await workspace.ask_agent(bob, eng, "!decisions")
    assert extract_citations(decisions) == [proposal.id] and "agreed by bob" in decisions
    workspace.delete_message(bob, agreement)
    assert not extract_citations(await workspace.ask_agent(bob, eng, "!decisions"))

    assert await workspace.ask_agent(bob, eng, "@silo who is our tax auditor?") == UNKNOWN
    await workspace.ask_agent(alice, eng, "!remember the office wifi network is called Otter")
    question = workspace.post_message(bob, eng, "@silo what is the office wifi called?")
    answer = await workspace.wait_for_answer(question)
    dislike = workspace.add_reaction(alice, answer, ":thumbsdown:")
    rejection = workspace.post_message(bob, eng, "@silo that answer is wrong", reply_to=answer)
    acknowledgement = await workspace.wait_for_answer(rejection)
    correction = workspace.post_message(
        bob, eng, "@silo no, it's Beaver now", reply_to=acknowledgement
    )
    await workspace.wait_for_answer(correction)
    workspace.delete_message(alice, dislike)

    again = await workspace.ask_agent(alice, eng, "@silo what is the office wifi called?")
    assert extract_citations(again)[0] == correction.id
    entries = {e["question"]: e for e in (await shell.get_json("feedback"))["questions"]}
    disliked = entries["what is the office wifi called"]
    assert [person["name"] for person in disliked["disliked_by"]] == ["bob"]
    assert disliked["corrections"][0]["citation"]["event"] == correction.id
    assert "[Declined] who is our tax auditor?" in await shell.get_output("feedback")

    first = await shell.get_json("feedback", "-n", "1")
    second = await shell.get_json("feedback", "-n", "1", f"--cursor={first['next_cursor']}")
    assert [e["question"] for page in (first, second) for e in page["questions"]] == [*entries]
    assert not second.get("next_cursor")
