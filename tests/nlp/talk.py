"""Builders of messages for the tests of code that reads chat."""

import hashlib

import attrs

from silobuzz.domain.memory import Kind, Memory, get_memory_id

MONDAY = 1_788_775_200  # 2026-09-07, 10:00 UTC.
DAY = 86400


def build_message(text, *, by="ann", at=MONDAY, channel="eng", replying_to=None, **fields):
    event = hashlib.sha256(f"{channel}{by}{at}{text}".encode()).hexdigest()
    memory = Memory(
        id=get_memory_id(event),
        kind=Kind.TALK,
        text=text,
        channel=channel,
        author=by,
        created_at=at,
        event=event,
        thread=replying_to and (replying_to.thread or replying_to.event),
        parent=replying_to and replying_to.event,
    )
    return attrs.evolve(memory, **fields)
