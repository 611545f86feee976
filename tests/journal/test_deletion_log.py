"""Topic edits and ratings from outside the chat outlive the journal, without their text."""

import time

import pytest

from silobuzz.domain.memory import Kind, Memory, derive_id
from silobuzz.domain.topics import RuleAction
from silobuzz.journal import deletion_log, erasure
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import feedback, memories, topic_rules
from silobuzz.journal.tables.feedback import FeedbackKind
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.services.feedback import transfer
from silobuzz.services.feedback.recording import record_rating
from silobuzz.services.topics import editing
from tests.shell import Shell
from tests.waiting import wait_for_result

AUTHOR = "a" * 64
MESSAGES = [
    Memory(id=derive_id(text), kind=Kind.TALK, text=text, channel="C1", author="", created_at=1)
    for text in ("café with Nordvik", "NVK renewed", "nordvik and NVK signed")
]


def add_messages(db, messages=MESSAGES):
    memories.add_memories(db, [MemoryEntry(message) for message in messages])


def add_rule(db):
    return editing.record_rule(
        db,
        RuleAction.MERGE,
        ("NVK", "Nordvik"),
        rule_id=derive_id("rule"),
        channel="C1",
        author=AUTHOR,
        created_at=5,
    )


def add_rating(db):
    question = "who is Nordvik?"
    record_rating(db, FeedbackKind.DISLIKED, AUTHOR, "C1", question, MESSAGES[:1], time.time())


@pytest.fixture
def rebuilt(journal):
    """An empty journal that shares the deletion log of `journal`."""
    with Journal(journal.path.with_name("rebuilt.db")) as rebuilt:
        yield rebuilt


async def test_rule_returns_with_its_messages(journal, rebuilt):
    await journal.write(add_messages)
    rule = await journal.write(add_rule)
    await deletion_log.sync_file(journal)
    await journal.write(erasure.forget_memories, [MESSAGES[2].id], 9)  # Another message has "NVK".
    await deletion_log.sync_file(journal)
    assert b"ordvik" not in journal.path.with_name("forgotten.json").read_bytes()
    await deletion_log.sync_file(rebuilt)
    fingerprint = await rebuilt.read(deletion_log.get_fingerprint)
    await rebuilt.write(add_messages, MESSAGES[:2])
    assert await rebuilt.read(deletion_log.get_fingerprint) != fingerprint
    await deletion_log.sync_file(rebuilt)
    assert await rebuilt.read(topic_rules.list_rules, ["C1"]) == [rule]


async def test_forgotten_person_has_no_rule_or_rating(journal, rebuilt):
    for operation in (add_messages, add_rule, add_rating):
        await journal.write(operation)
    await deletion_log.sync_file(journal)
    await journal.write(erasure.forget_person, AUTHOR, int(time.time()) + 1, 9)
    await deletion_log.sync_file(journal)
    assert deletion_log.read_from_file(journal.path).ratings == set()
    await rebuilt.write(add_messages)
    await deletion_log.sync_file(rebuilt)
    assert await rebuilt.read(topic_rules.list_rules, ["C1"]) == []


async def test_rating_returns_and_a_backup_supplies_its_question(journal, rebuilt):
    await journal.write(add_messages)
    await journal.write(add_rating)
    await deletion_log.sync_file(journal)
    assert b"ordvik" not in journal.path.with_name("forgotten.json").read_bytes()
    await deletion_log.sync_file(rebuilt)
    await rebuilt.write(add_messages)
    [record] = await rebuilt.read(transfer.list_records, ["C1"])
    assert (record.entry.kind, record.cited_ids) == (FeedbackKind.DISLIKED, [MESSAGES[0].id])
    original = await journal.read(transfer.list_records, ["C1"])
    await rebuilt.write(transfer.add_records, original, time.time())
    assert await rebuilt.read(transfer.list_records, ["C1"]) == original


async def test_expired_rating_does_not_return(journal):
    await journal.write(add_rating)
    await deletion_log.sync_file(journal)
    await journal.write(feedback.expire_feedback, int(time.time()) + 1)
    await deletion_log.sync_file(journal)
    assert await journal.read(feedback.list_feedback, ["C1"]) == []


async def test_shell_topic_edit_survives_a_rebuild(workspace, eng):
    workspace.post_message(workspace.alice, eng, "NVK is short for Nordvik")
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    await Shell(workspace.settings).get_output("topics", "merge", "NVK", "Nordvik")
    workspace.delete_journal()
    await workspace.start_agent()
    journal = workspace.tree.journal
    [rule] = await wait_for_result(lambda: journal.read(topic_rules.select_rules, "TRUE"), bool)
    assert (rule.name, rule.target) == ("NVK", "Nordvik")
