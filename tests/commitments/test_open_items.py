"""Owners, closings and blockers, on a real journal with the real models."""

import time

import pytest

from silobuzz.domain.audience import InChannel
from silobuzz.domain.memory import Kind, ResultItem
from silobuzz.journal import erasure
from silobuzz.journal.tables import rows, work_items
from silobuzz.services.commitments import filters, open_items
from silobuzz.services.lifecycle.retention import expire_memories
from tests.nlp.talk import DAY

TASK = "I'll renew the TLS certificate for the billing API"
REPORT = "the TLS certificate for the billing API is renewed, done"


async def load_result(team, message):
    [stored] = team.journal.read_blocking(rows.load_memories, [message.id])
    return await team.service.build_result(team.readers, [ResultItem(stored)])


async def test_lists_each_person_their_own_items(team):
    own = team.add_message("I'll send Bob the vendor contract")
    given = team.add_message("@noor will update the deployment runbook")
    ambiguous = team.add_message("Sam, can you book the conference room for the audit")

    assert await team.list_todos("ann") == [own]
    assert await team.list_todos("noor") == [given]
    for key in ("bob", "sam1", "sam2"):
        assert await team.list_todos(key) == []
    assert ambiguous in await team.list_todos()


async def test_lists_overdue_items_first(team):
    overdue = team.add_message("I'll send the vendor contract by Friday")
    team.now = int(time.time()) - DAY
    upcoming = team.add_message("I'll write the release notes next week", after_seconds=60)
    undated = team.add_message("I'll order a new office printer", after_seconds=7200)

    assert await team.list_todos() == [overdue, upcoming, undated]


async def test_a_report_closes_only_its_own_item_until_it_is_deleted(team):
    task, other = team.add_message(TASK), team.add_message("I'll write the onboarding guide")
    report = team.add_message(REPORT)

    assert await team.list_todos() == [other]
    result = await load_result(team, task)
    assert result.items[0].closed_by.id == report.id
    assert task.id in result.display_names.done

    team.journal.write_blocking(erasure.forget_memories, [report.id], 0)
    assert await team.list_todos() == [other, task]


async def test_a_hidden_report_closes_nothing(team):
    task = team.add_message(TASK)
    team.add_message(REPORT, channel="board")

    assert await team.list_todos() == [task]
    assert await team.list_todos(readers=InChannel("board")) == []
    result = await load_result(team, task)
    assert not result.items[0].closed_by and not result.display_names.done


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("is the TLS certificate for OPS-412 renewed yet?", {"by": "bob"}),
        ("the TLS certificate for OPS-412 is not renewed yet, still working on it", {}),
        ("the TLS certificate for OPS-977 is renewed, done", {}),
        ("the TLS certificate for OPS-412 is renewed, done", {"by": "ci", "by_bot": True}),
    ],
)
async def test_a_similar_message_does_not_close_an_item(team, text, fields):
    task = team.add_message("I'll renew the TLS certificate for OPS-412")
    team.add_message(text, **fields)

    assert task in await team.list_todos()


async def test_a_short_reply_by_the_owner_closes_an_item(team):
    task = team.add_message(TASK)
    team.add_message("done", replying_to=task)

    assert await team.list_todos() == []


async def test_only_a_later_report_closes_a_reopened_item(team):
    task = team.add_message(TASK)
    team.add_message(REPORT)
    team.journal.write_blocking(work_items.reopen_items, [task.id], team.now)
    assert await team.list_todos() == [task]

    team.add_message(f"{REPORT} this time")
    assert await team.list_todos() == []


async def test_an_acceptance_stands_for_its_request(team):
    request = team.add_message("bob can you renew the domain by Friday?")
    acceptance = team.add_message("on it", by="bob", replying_to=request, after_seconds=60)

    assert await team.list_todos("bob") in ([acceptance], [request])


async def test_a_handover_moves_an_item_to_its_new_owner(team):
    task = team.add_message("I'll run the quarterly access review")
    handover = team.add_message("I'm out next month, so Noor is taking over the access review")

    assert await team.list_todos("ann") == []
    assert await team.list_todos("noor") in ([task], [handover])


@pytest.mark.parametrize(
    ("blocked", "cleared"),
    [
        (
            "the migration is blocked until ops opens the firewall",
            "ops opened the firewall, the migration is no longer blocked",
        ),
        pytest.param(
            "the payments launch is blocked until legal signs the contract",
            "legal signed the contract, the payments launch is unblocked",
            marks=pytest.mark.xfail(reason="Both models score this pair below their thresholds"),
        ),
    ],
)
async def test_lists_a_blocker_until_a_readable_message_clears_it(team, blocked, cleared):
    blocker = team.add_message(blocked)
    team.add_message("the cafeteria has a new menu")
    team.add_message(cleared, by="bob", channel="board")

    assert await team.list_blockers() == [blocker]
    assert await team.list_blockers(InChannel("board")) == []


async def test_retention_keeps_a_closing_message(team):
    team.add_message(TASK)
    report, talk = team.add_message(REPORT), team.add_message("haha nice weather today")
    await team.index_all()

    await expire_memories(team.service, 1, team.now + 9 * DAY)

    stored = team.journal.read_blocking(rows.load_memories, [report.id, talk.id])
    assert [memory.id for memory in stored] == [report.id]
    assert await team.list_todos() == []


@pytest.mark.parametrize(
    ("text", "person", "channels", "subject_terms"),
    [
        ("what do I owe Bob?", "ann", [], ["bob"]),
        ("what does noor owe me?", "noor", [], []),
        ("show me Sam Roy's tasks", "sam2", [], []),
        ("show me what's open in #ops", None, ["ops"], []),
        ("what is still open for the launch?", None, [], ["launch"]),
        ("what does Dana owe?", None, [], ["dana"]),
    ],
)
def test_parses_the_filter_of_a_question(team, text, person, channels, subject_terms):
    readable = frozenset({"eng", "ops"})
    parsed = team.journal.read_blocking(filters.parse_filter, readable, text, "ann", 0)
    assert (parsed.person, [*parsed.channels], [*parsed.subject_terms]) == (
        person,
        channels,
        subject_terms,
    )


def test_a_hidden_name_fails_like_an_absent_one(team):
    def get_error(argument):
        with pytest.raises(filters.PersonNotFound) as error:
            team.journal.read_blocking(
                filters.parse_argument, frozenset({"eng"}), argument, "ann", 0
            )
        return str(error.value)

    assert get_error("dana") == get_error("zed") == get_error("#board") != get_error("sam")


async def test_the_due_date_comes_from_the_sentence_that_names_the_owner(team):
    text = "The board meets by Friday. Noor, can you send the slides by Thursday?"
    team.add_message(text, kind=Kind.ACTION_ITEM)
    await team.index_all()

    [item] = (await open_items.list_open_items(team.service, team.readers, "noor")).items
    assert item.commitment.due.strftime("%A") == "Thursday"


async def test_standup_notes_clear_no_blocker(team):
    blocker = team.add_message("the SSO rollout is blocked until Nordvik sends their metadata")
    team.add_message("standup\n- ann: SSO rollout, Nordvik metadata\n- bob: done\n- noor: shipped")
    await team.index_all()

    assert not (await load_result(team, blocker)).items[0].closed_by
