"""Finds the stored messages that hold a password whose label is in a neighbouring message.

A reply is judged by the turns before it, whether it or its prompt is stored first.
"""

import sqlite3
from collections.abc import Iterable

import attrs

from silobuzz.domain.memory import Kind, Memory, Origin
from silobuzz.journal.tables import neighbors, password_prompts, people, rows
from silobuzz.journal.tables.neighbors import PAUSE_SECONDS_MAX
from silobuzz.journal.tables.rows import MemoryRow
from silobuzz.nlp.text.secret_replies import Prompt, mask_reply, parse_prompt

_LAST_SEQ = 2**63 - 1
_REQUEST_SECONDS_MAX = 600


def list_masked_replies(db: sqlite3.Connection, changed: Iterable[Memory]) -> list[Memory]:
    """Record the prompts in `changed`. Return, masked, the replies in it or after those prompts."""
    messages = [memory for memory in changed if memory.origin is Origin.MESSAGE]
    candidates: list[MemoryRow] = []
    if prompt_ids := [memory.id for memory in messages if parse_prompt(memory.text)]:
        for row in rows.load_rows(db, prompt_ids):
            password_prompts.add_prompt(db, row.memory)
            candidates += neighbors.get_next_turns(db, row, neighbors.CONTEXT_TURNS_MAX)
            candidates += neighbors.get_thread_replies(db, row.memory)
    if prompts := password_prompts.list_prompts(db, messages, PAUSE_SECONDS_MAX):
        candidates += rows.load_rows(
            db, [m.id for m in messages if any(p.precedes(m, PAUSE_SECONDS_MAX) for p in prompts)]
        )
    return [
        attrs.evolve(row.memory, text=text)
        for row in {row.seq: row for row in candidates}.values()
        if (text := _mask_in_context(db, row)) != row.memory.text
    ]


def record_request(db: sqlite3.Connection, message: Memory) -> None:
    """Record `message`, which addresses the agent, if a colleague may reply with a password."""
    if parse_prompt(message.text):
        password_prompts.add_prompt(db, message, is_request=True)


def mask_request_text(db: sqlite3.Connection, message: Memory, text: str) -> str:
    """Mask `text`, which is what `message`, the channel's newest, says to the agent."""
    if mask_reply(text, None) == text:
        return text
    return _mask_in_context(db, MemoryRow(_LAST_SEQ, attrs.evolve(message, text=text)))


def _mask_in_context(db: sqlite3.Connection, row: MemoryRow) -> str:
    memory = row.memory
    # A `credit` marks a document or a quotation, which is not a reply.
    if memory.credit or mask_reply(memory.text, Prompt.ANNOUNCEMENT) == memory.text:
        return memory.text
    context = neighbors.get_context(db, MemoryRow(row.seq, attrs.evolve(memory, kind=Kind.TALK)))
    prompts = [parse_prompt(turn.memory.text) for turn in context]
    follows_request = any(
        prompt.is_request and prompt.precedes(memory, _REQUEST_SECONDS_MAX)
        for prompt in password_prompts.list_prompts(db, [memory], _REQUEST_SECONDS_MAX)
    )
    if not (any(prompts) or follows_request):
        return memory.text
    adjacent_prompt = prompts[0] if prompts else Prompt.QUESTION
    if adjacent_prompt is Prompt.ANNOUNCEMENT and context[0].memory.author != memory.author:
        adjacent_prompt = None  # An announcement is completed by its own author.
    full_names = [name.lower() for name in people.get_people(db).names.values()]
    return mask_reply(
        memory.text, adjacent_prompt, {w for name in full_names for w in name.split()}
    )
