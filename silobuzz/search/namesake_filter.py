"""Keeps one person's messages from answering a question about another of the same name."""

import sqlite3
from collections.abc import Sequence

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Memory, get_memory_id
from silobuzz.domain.transport import EventCodec
from silobuzz.journal.tables import proofs
from silobuzz.nlp.intent.question import Question
from silobuzz.nlp.text.user_keys import find_user_keys
from silobuzz.search.candidates import Candidate


def filter_by_namesakes(
    db: sqlite3.Connection,
    codec: EventCodec | None,
    question: Question,
    candidates: Sequence[Candidate],
) -> list[Candidate]:
    """Omit the `candidates` that involve a namesake, and none of the people who are meant."""
    named_keys = {key for name in question.names for key in name.people}
    if not (namesakes := {key for name in question.names for key in name.namesakes} - named_keys):
        return list(candidates)

    def get_involved_users(memory: Memory) -> set[UserId]:
        proof = codec and memory.event and proofs.load_proof(db, get_memory_id(memory.event))
        tagged = codec.get_tagged_users(proof, memory) if codec and proof else ()
        return {memory.author, *find_user_keys(memory.text), *tagged}

    involved = ((item, get_involved_users(item.memory)) for item in candidates)
    return [item for item, users in involved if users & named_keys or not users & namesakes]
