"""Puts a correction first when its question, or its answer's top hit, comes up again."""

import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain.memory import ResultItem
from silobuzz.journal import erasure
from silobuzz.journal.tables import conversation, feedback, overrides, rows
from silobuzz.nlp.intent.commands import extract_topic
from silobuzz.nlp.text.terms import extract_terms, split_words
from silobuzz.search.engine import SearchRequest

_QUESTION_WORDS = frozenset({"who", "when", "where", "why", "how"})


def lead_with_correction(
    db: sqlite3.Connection, request: SearchRequest, items: Sequence[ResultItem]
) -> list[ResultItem] | None:
    """Return `items` after the latest correction that applies, or None if none does.

    One that is older than the top hit does not, nor one that `!keep` or `!replace` overrules.
    """
    if not (questions := feedback.get_corrected_questions(db, request.channels)):
        return None
    top_hit = items[0].memory if items else None
    terms = _extract_question_terms(request.text)
    ids = {
        id_ for id_, asked in questions.items() if terms and _extract_question_terms(asked) == terms
    }
    reply_ids = {m.id for m in conversation.get_answer_replies(db, top_hit)} if top_hit else set()
    ids |= reply_ids & questions.keys()
    ids -= erasure.filter_tombstoned(db, ids)
    corrections = [
        row
        for row in rows.load_rows(db, ids)
        if row.memory.text
        and request.memory_filter.matches(row.memory)
        and (not top_hit or row.memory.created_at >= top_hit.created_at)
    ]
    if not corrections or (top_hit and top_hit.id in overrides.get_overrides(db, [top_hit.id])):
        return None
    latest = max(corrections, key=lambda row: (row.memory.created_at, row.seq)).memory
    others = [item for item in items if item.memory.id != latest.id]
    if latest.id in reply_ids:
        others[0] = attrs.evolve(others[0], replaced_by=latest)
    return [ResultItem(latest), *others]


def _extract_question_terms(question: str) -> set[str]:
    """Question words count, since "when is standup" is not "where is standup"."""
    topic = extract_topic(question)
    terms = set(extract_terms(topic))
    return terms and terms | _QUESTION_WORDS.intersection(split_words(topic))
