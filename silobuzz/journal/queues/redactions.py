"""Erasure of the text that an edit removed from requests, and from the answers that quote it."""

import re
import sqlite3
from collections.abc import Iterable

from silobuzz.domain.events import MessageEdited
from silobuzz.domain.ids import MessageId
from silobuzz.domain.memory import MemoryId, get_memory_id
from silobuzz.journal import file_scrub
from silobuzz.journal.queues import pages, replies
from silobuzz.journal.tables import feedback, subscriptions
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.nlp.intent.commands import CommandName, interpret_message

_WORD = re.compile(r"\w+")


def removes_words(old_text: str, new_text: str) -> bool:
    return not set(_WORD.findall(old_text.casefold())) <= set(_WORD.findall(new_text.casefold()))


def redact_answers(db: sqlite3.Connection, message: MemoryId, edited_at: int | None = None) -> None:
    """Retract the answers that quote `message`, and invalidate those being composed.

    A rebuilt journal replays old edits, so a recovered answer newer than `edited_at` stays.
    """
    _record_redaction(db, message)
    stale_requests = select_column(
        db,
        "DELETE FROM quotes WHERE memory = ?1 AND NOT EXISTS (SELECT 1 FROM recovered_answers"
        " WHERE recovered_answers.request = quotes.request AND created_at > ?2) RETURNING request",
        *(message, edited_at),
    )
    replies.retract_answers_to(db, stale_requests)


def redact_request(db: sqlite3.Connection, edit: MessageEdited, target: MessageId) -> None:
    """Apply `edit` to the request `target`, whose topic its answer's heading repeats."""
    own = (
        s
        for s in subscriptions.find_by_request(db, edit.channel, target)
        if s.subscriber == edit.sender
    )
    subscriptions.delete_subscriptions(db, [s for s in own if removes_words(s.topic, edit.text)])
    request = target, edit.channel, edit.sender
    condition = "id = ? AND channel = ? AND asker = ?"
    query = "SELECT question FROM feedback WHERE request = ? AND channel = ? AND asker = ?"
    if any(removes_words(question, edit.text) for question in select_column(db, query, *request)):
        feedback.blank_questions(db, [target])
    pages.erase_pages(db, select_column(db, f"SELECT id FROM requests WHERE {condition}", *request))
    query = f"SELECT topic, argument FROM requests WHERE {condition} AND verb != ?"
    # The argument of a pending `!forget` is an id, which an edit must not change.
    row = db.execute(query, (*request, CommandName.FORGET.value)).fetchone()
    if not row:
        return
    topic, argument = row
    if removes_words(topic, edit.text):
        replies.retract_answers_to(db, [target])
    if removes_words(argument, edit.text):
        query = "UPDATE requests SET argument = ? WHERE id = ?"
        db.execute(query, (interpret_message(edit.text).argument, target))
        _record_redaction(db, get_memory_id(target))
    file_scrub.request_scrub(db)


def get_latest_seq(db: sqlite3.Connection) -> int:
    seq: int = select_column(db, "SELECT ifnull(max(seq), 0) FROM redactions")[0]
    return seq


def find_redacted(
    db: sqlite3.Connection, ids: Iterable[MemoryId], after_seq: int = 0
) -> set[MemoryId]:
    """Return the `ids` that an edit redacted after `get_latest_seq` returned `after_seq`."""
    query = f"SELECT id FROM redactions WHERE seq > ? AND id {IN_LIST}"
    return set(select_column(db, query, after_seq, encode_list(ids)))


def _record_redaction(db: sqlite3.Connection, message: MemoryId) -> None:
    db.execute("INSERT OR REPLACE INTO redactions (id) VALUES (?)", (message,))
