"""Answers a message that says an answer was wrong. The ChannelSegmenter has recorded it."""

import sqlite3

from silobuzz.domain.answers import Answer, Code
from silobuzz.domain.memory import Memory, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.tables import feedback, rows
from silobuzz.nlp.text.sentences import is_question
from silobuzz.services.commands.context import QueryContext
from silobuzz.services.feedback.recording import get_top_hit_id


async def acknowledge_rejection(context: QueryContext, text: str) -> Answer | None:
    request, journal = context.request, context.recall_service.journal
    if not (entry := await journal.read(feedback.load_feedback, get_memory_id(request.id))):
        if is_question(text):
            return None
        if request.asker in await journal.read(erasure.get_opted_out_users):
            return Answer.from_text(
                t"Sorry. That is not recorded: you have opted out. {Code('!optin')} undoes that."
            )
        return Answer.from_text("I don't know which answer you mean. Say that in a reply to it.")
    readable = await context.recall_service.prepare_read(context.readers)

    def load_top_hit(db: sqlite3.Connection) -> tuple[Memory, ...]:
        top_hit_ids = filter(None, [get_top_hit_id(db, entry.request.id)])
        return tuple(m for m in rows.load_memories(db, top_hit_ids) if m.channel in readable)

    answer = Answer.from_text(
        "Sorry. I've recorded that the answer was wrong."
        " Reply with what is right, and I'll say that first next time."
    )
    # A reply to this answer is then linked to the rejected answer's top hit.
    return Answer(answer.blocks, quotes=await journal.read(load_top_hit))
