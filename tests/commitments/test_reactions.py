"""Agreement, notes and feedback, applied to a real journal."""

import contextlib
import hashlib
import sqlite3

import pytest

from silobuzz.domain.audience import InChannel
from silobuzz.domain.events import DeletionAuthority, MessageDeleted, MessageEdited, ReactionAdded
from silobuzz.domain.memory import Kind, get_memory_id
from silobuzz.domain.reactions import ReactionKind
from silobuzz.journal import erasure
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables import amendments, feedback, rows
from silobuzz.journal.tables.feedback import Feedback, FeedbackKind, RatedRequest
from silobuzz.nlp.intent.commands import Command, CommandName
from silobuzz.services.feedback.recording import record_declined, record_feedback
from silobuzz.services.feedback.report import build_report
from silobuzz.services.ingest import reactions
from silobuzz.services.lifecycle import restore
from silobuzz.services.lifecycle.retention import expire_memories
from tests.nlp.talk import DAY, build_message

PROPOSAL = "how about we move the standup to 10am?"


def create_id(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def add_reaction(team, sender, message, kind=ReactionKind.APPROVE):
    event_id = create_id(sender, message.id, kind)
    event = ReactionAdded(event_id, message.channel, sender, team.now + 1, message.event, kind)
    team.journal.write_blocking(reactions.add_reaction, team.service.memory_writer, event, team.now)
    return event_id


def delete_event(team, sender, target):
    event = MessageDeleted(
        create_id(sender, target), "eng", sender, 0, target, DeletionAuthority.AUTHOR
    )
    team.journal.write_blocking(amendments.record_deletion, event, target)
    team.journal.write_blocking(reactions.erase_if_deleted, team.service.memory_writer, target, 0)


async def get_kind(team, message):
    await team.index_all()
    return team.journal.read_blocking(rows.load_memories, [message.id])[0].kind


async def test_a_proposal_is_a_decision_while_somebody_else_agrees(team):
    proposal = team.add_message(PROPOSAL)
    add_reaction(team, "ann", proposal)
    assert await get_kind(team, proposal) is Kind.TALK

    first, second = (add_reaction(team, sender, proposal) for sender in ("bob", "noor"))
    delete_event(team, "bob", first)
    delete_event(team, "bob", second)
    assert await get_kind(team, proposal) is Kind.DECISION

    delete_event(team, "noor", second)
    assert await get_kind(team, proposal) is Kind.TALK


async def test_reactions_apply_in_any_order(team):
    proposal, other = (
        build_message(PROPOSAL, at=team.now + DAY),
        build_message("shall we drop IE11?", at=team.now + 2 * DAY),
    )
    add_reaction(team, "bob", proposal)
    delete_event(team, "bob", create_id("bob", other.id, ReactionKind.APPROVE))
    add_reaction(team, "bob", other)
    assert [team.add_message(m.text) for m in (proposal, other)] == [proposal, other]

    assert [await get_kind(team, m) for m in (proposal, other)] == [Kind.DECISION, Kind.TALK]


async def test_a_thumbs_up_on_news_decides_nothing(team):
    news = team.add_message("the coffee machine on the second floor works again")
    add_reaction(team, "bob", news)

    assert await get_kind(team, news) is not Kind.DECISION


async def test_an_edit_withdraws_agreement_and_keeps_a_note(team):
    proposal, note = team.add_message(PROPOSAL), team.add_message("lol the lift is slow")
    add_reaction(team, "bob", proposal)
    add_reaction(team, "bob", note, ReactionKind.KEEP)
    await team.index_all()
    for message, text in (
        (proposal, "how about we cancel the standup?"),
        (note, "@bob use the stairs lol"),
    ):
        edit = MessageEdited(create_id(text), "eng", "ann", team.now + 9, message.event, text, text)
        team.journal.write_blocking(amendments.record_edit, edit, message.event)
        team.journal.write_blocking(team.service.memory_writer.reconcile_messages, [message.id], 0)

    assert await get_kind(team, proposal) is Kind.TALK
    assert team.journal.read_blocking(rows.load_memories, [note.id])[0].text.startswith("@bob")


async def test_a_kept_message_does_not_expire(team):
    retained, released = team.add_message("haha the lift is slow"), team.add_message("nice weather")
    add_reaction(team, "bob", retained, ReactionKind.KEEP)
    reaction = add_reaction(team, "bob", released, ReactionKind.KEEP)
    assert await get_kind(team, released) is Kind.EXPLICIT
    delete_event(team, "bob", reaction)

    await expire_memories(team.service, 1, team.now + 9 * DAY)

    stored = team.journal.read_blocking(rows.load_memories, [retained.id, released.id])
    assert [(memory.id, memory.kind) for memory in stored] == [(retained.id, Kind.EXPLICIT)]


async def test_forgetting_and_opting_out_reach_reactions_even_after_a_restore(team):
    proposal = team.add_message(PROPOSAL)
    add_reaction(team, "bob", proposal)
    assert await get_kind(team, proposal) is Kind.DECISION
    with contextlib.closing(sqlite3.connect(":memory:", check_same_thread=False)) as backup:
        team.journal.read_blocking(lambda db: db.backup(backup))

        team.journal.write_blocking(erasure.forget_person, "bob", team.now + 9, team.now)
        team.journal.write_blocking(erasure.start_opt_out, "noor", team.now)
        add_reaction(team, "noor", proposal)
        assert await get_kind(team, proposal) is Kind.TALK

        team.delete_message(proposal)
        await restore.merge_backup(team.journal, team.service.memory_writer.codec, backup, int)
    assert await get_kind(team, proposal) is Kind.TALK


def decline_question(team, text, asker="bob", channel="eng"):
    command = Command(CommandName.RECALL, text)
    request = Request(
        create_id(text), channel, asker, False, False, None, team.now, command, team.now
    )
    team.journal.write_blocking(record_declined, request, team.now)
    return request.id


async def list_questions(team, channel="eng"):
    report = await build_report(team.service, InChannel(channel), 20)
    return sorted(entry.request.question for entry in report.entries)


async def test_a_declined_question_is_listed_only_for_its_readers(team):
    decline_question(team, "who is our auditor?")
    decline_question(team, "when are the layoffs?", channel="board")

    assert await list_questions(team) == ["who is our auditor?"]
    assert len(await list_questions(team, "board")) == 2


@pytest.mark.parametrize("cause", ["deletion", "forget me", "channel", "retention"])
async def test_a_declined_question_is_erased(team, cause):
    request = decline_question(team, "who is our auditor?")
    delete_event(team, "noor", request)
    assert await list_questions(team) == ["who is our auditor?"]

    match cause:
        case "deletion":
            delete_event(team, "bob", request)
        case "forget me":
            team.journal.write_blocking(erasure.forget_person, "bob", team.now, team.now)
        case "channel":
            team.journal.write_blocking(erasure.forget_channel, "eng", team.now)
        case "retention":
            await expire_memories(team.service, 1, team.now + 2 * DAY)

    assert await list_questions(team) == []


def add_correction(team, question, text, channel="eng"):
    request_id = decline_question(team, question, channel=channel)
    note = team.add_message(text, kind=Kind.EXPLICIT, channel=channel)
    request = RatedRequest(channel, request_id, None, "bob", question)
    entry = Feedback(note.id, FeedbackKind.CORRECTED, "ann", team.now, request)
    team.journal.write_blocking(record_feedback, entry, team.now)
    return note


async def test_a_readable_correction_leads_for_its_question(team):
    question = "who is our tax auditor?"
    note = add_correction(team, question, "it's Harlow")
    add_correction(team, question, "it's Quillfeather", channel="board")
    team.journal.write_blocking(feedback.prune_feedback, team.now + 400 * DAY)

    assert await team.recall_texts("Who's our tax auditor") == [note.text]

    newer = team.add_message("Our tax auditor is now Pemberton")
    assert (await team.recall_texts(question))[0] == newer.text


async def test_no_question_is_stored_after_an_opt_out_or_about_forgotten_text(team):
    team.journal.write_blocking(erasure.start_opt_out, "noor", team.now)
    decline_question(team, "where is my payslip?", asker="noor")
    secret = team.add_message("we are acquiring Quillfeather", channel="board")
    decline_question(team, "who is our auditor?")
    decline_question(team, "what is Quillfeather?")

    team.journal.write_blocking(erasure.forget_memories, [get_memory_id(secret.event)], team.now)
    decline_question(team, "is Quillfeather gone?", channel="board")

    assert await list_questions(team, "board") == ["", "", "who is our auditor?"]
