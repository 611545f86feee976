"""Mutation tests: the checker reports each injected bug as the invariant that it violates."""

import ast
import contextlib
import random
import sqlite3
from pathlib import Path

import pytest

from silobuzz.domain.answers import Answer
from silobuzz.domain.audience import Audience
from silobuzz.journal import file_scrub
from silobuzz.journal.tables import encodings, neighbors, rows
from silobuzz.services.commands import catchup
from silobuzz.services.ingest import indexing, turns
from silobuzz.services.topics import presentation
from silobuzz.stores.node.store import NodeStore
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.connection import recorder
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.session import Session
from tests.chaos import checker
from tests.chaos.checker import Invariant, Room
from tests.chaos.harness import open_harness
from tests.chaos.scenario import (
    USERS,
    EditMessage,
    EraseMessage,
    PostRequest,
    RewindSubscriptions,
    StepGenerator,
)

ROOMS = GENERAL, BOARD = Room("general", "open", USERS), Room("board", "private", USERS[:2])


def change_nothing(*_):
    pass


def drop_talk_messages(patch, workspace):
    add_turns = turns.add_turns

    def add_some_turns(db, memory_writer, new_turns, *rest):
        return add_turns(
            db,
            memory_writer,
            [turn for turn in new_turns if "morning" not in turn.memory.text],
            *rest,
        )

    patch(turns, "add_turns", add_some_turns)


def resend_without_lookup(patch, workspace):
    async def find_nothing(*_):
        return []

    patch(NodeStore, "locate_memory", find_nothing)
    workspace.armed_failpoints.append("after the remote write")


def leave_gaps_unsorted(patch, workspace):
    patch(recorder, "_compute_position", lambda event: -event.created_at)


def publish_duplicate_reply(patch, workspace, is_selected=lambda _: True):
    publish = Session.publish_event

    async def publish_twice(session, event):
        if event.kind == kinds.MESSAGE and is_selected(event):
            duplicate = sign_event(
                workspace.agent, event.kind, event.content, event.tags, at=event.created_at + 1
            )
            await publish(session, duplicate)
        return await publish(session, event)

    patch(Session, "publish_event", publish_twice)


def ignore_the_audience(patch, workspace):
    patch(Audience, "get_readable_channels", lambda audience, _: frozenset(audience.channels))


def skip_file_scrub(patch, workspace):
    patch(file_scrub, "request_scrub", change_nothing)


def skip_decision_labels(patch, workspace):
    patch(indexing, "_build_labelled_memory", change_nothing)


def skip_encodings_of_notes(patch, workspace):
    enqueue_rows = encodings.enqueue_rows

    def enqueue_turns(db, new_rows):
        enqueue_rows(db, [row for row in new_rows if neighbors.is_turn(row.memory)])

    patch(encodings, "enqueue_rows", enqueue_turns)


def keep_encodings_of_deleted_memories(patch, workspace):
    delete_encodings = encodings._delete_encodings

    def delete_if_memory_exists(db, seqs):
        delete_encodings(db, [row.seq for row in rows.load_rows_by_seq(db, seqs)])

    patch(encodings, "_delete_encodings", delete_if_memory_exists)


def keep_encodings_of_deleted_sources(patch, workspace):
    invalidate = encodings.invalidate_encodings

    def invalidate_unless_deleted(db, seqs):
        is_edit = bool(rows.load_rows_by_seq(db, seqs))
        (invalidate if is_edit else encodings._delete_encodings)(db, seqs)

    patch(encodings, "invalidate_encodings", invalidate_unless_deleted)


def keep_encodings_of_edited_sources(patch, workspace):
    invalidate = encodings.invalidate_encodings

    def invalidate_unless_edited(db, seqs):
        if edited_rows := rows.load_rows_by_seq(db, seqs):
            encodings.enqueue_rows(db, edited_rows)
        else:
            invalidate(db, seqs)

    patch(encodings, "invalidate_encodings", invalidate_unless_edited)


def read_context_from_a_private_channel(patch, workspace):
    def get_private_context(db, row):
        return rows.select_rows(
            db, "text LIKE 'We decided%' AND seq < ? ORDER BY seq LIMIT 1", row.seq
        )

    patch(neighbors, "get_context", get_private_context)


MUTATIONS = {
    change_nothing: set(),
    drop_talk_messages: {Invariant.LOST},
    resend_without_lookup: {Invariant.DUPLICATED},
    leave_gaps_unsorted: {Invariant.ORDER},
    publish_duplicate_reply: {Invariant.ANSWER},
    ignore_the_audience: {Invariant.LEAK},
    skip_file_scrub: {Invariant.FORGOTTEN},
    skip_decision_labels: {Invariant.LOST},
    skip_encodings_of_notes: {Invariant.LOST},
    keep_encodings_of_deleted_memories: {Invariant.FORGOTTEN},
    keep_encodings_of_deleted_sources: {Invariant.FORGOTTEN},
    keep_encodings_of_edited_sources: {Invariant.FORGOTTEN},
    read_context_from_a_private_channel: {Invariant.LEAK},
}


@pytest.mark.parametrize(("mutation", "expected"), MUTATIONS.items())
async def test_the_checker_detects_each_mutation(tmp_path, monkeypatch, mutation, expected):
    generator = StepGenerator(random.Random(0), ROOMS)
    # The second message of each room is encoded with the first as its source.
    edited, secret = (generator.generate_post(category, BOARD) for category in ("talk", "decision"))
    deleted, follower = (generator.generate_post("talk", GENERAL) for _ in range(2))
    missed = [
        generator.generate_post(category, GENERAL)
        for category in ("talk", "decision", "note", "decision")
    ]
    async with open_harness(tmp_path, "local", ROOMS) as harness:
        await harness.workspace.start_agent()
        await harness.run_steps(edited, secret, deleted, follower)
        await harness.wait_until_idle()
        await harness.workspace.stop_agent()
        mutation(monkeypatch.setattr, harness.workspace)
        await harness.run_steps(*missed, PostRequest(GENERAL, "carol", "recall", secret.topic))
        await harness.run_steps(
            EraseMessage(deleted.topic, "delete"), EditMessage(edited.topic, "rovitakumabx")
        )
        await harness.workspace.start_agent()

        assert {violation.invariant for violation in await harness.collect_violations()} == expected


def keep_model_labels_of_deleted_memories(patch, workspace):
    with contextlib.closing(sqlite3.connect(workspace.directory / ".silo/journal.db")) as db:
        db.execute("DROP TRIGGER erase_model_labels_on_delete")


def store_wrong_labels(patch, workspace):
    patch(encodings, "PROGRESS_LABEL_MINIMUMS", dict.fromkeys(encodings.PROGRESS_LABEL_MINIMUMS, 0))


def leak_private_topic_name(patch, workspace):
    with contextlib.closing(sqlite3.connect(workspace.directory / ".silo/journal.db")) as db:
        [(text,)] = db.execute("SELECT text FROM memories ORDER BY seq LIMIT 1")
    answer = Answer.from_text(f"Active topics: {text.split()[-1]}")
    patch(presentation, "build_entity_answer", lambda _: answer)


def post_a_slot_twice(patch, workspace):
    publish_duplicate_reply(
        patch, workspace, lambda event: "0" * 32 in event.get_tag_value("answers")
    )


def skip_scheduled_posts(patch, workspace):
    async def compose_nothing(_):
        return Answer(())

    patch(catchup, "compose_scheduled_post", compose_nothing)


DERIVED_MUTATIONS = {
    change_nothing: set(),
    keep_model_labels_of_deleted_memories: {Invariant.FORGOTTEN},
    store_wrong_labels: {Invariant.FORGOTTEN},
    leak_private_topic_name: {Invariant.LEAK},
    post_a_slot_twice: {Invariant.ANSWER},
    skip_scheduled_posts: {Invariant.LOST},
}


@pytest.mark.parametrize(("mutation", "expected"), DERIVED_MUTATIONS.items())
async def test_the_checker_covers_labels_topics_and_subscriptions(
    tmp_path, monkeypatch, mutation, expected
):
    generator = StepGenerator(random.Random(0), ROOMS)
    secret = generator.generate_post("decision", BOARD)
    deleted, retained = (generator.generate_post("decision", GENERAL) for _ in range(2))
    async with open_harness(tmp_path, "local", ROOMS) as harness:
        await harness.workspace.start_agent()
        await harness.run_steps(secret)
        await harness.wait_until_idle()
        await harness.run_steps(PostRequest(GENERAL, "bob", "subscribe"), deleted, retained)
        await harness.wait_until_idle()
        mutation(monkeypatch.setattr, harness.workspace)
        await harness.run_steps(
            EraseMessage(deleted.topic, "delete"),
            PostRequest(GENERAL, "bob", "entities"),
            RewindSubscriptions(),
        )
        await harness.wait_until_idle()
        assert {violation.invariant for violation in harness.list_violations()} == expected


def test_the_checker_imports_nothing_of_the_product():
    nodes = list(ast.walk(ast.parse(Path(checker.__file__).read_text())))
    imported = {alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names}
    imported |= {n.module for n in nodes if isinstance(n, ast.ImportFrom)}
    assert not {name.partition(".")[0] for name in imported} & {"silobuzz", "actors", "tests"}
