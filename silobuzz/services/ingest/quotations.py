"""Stores what a request quotes or forwards. The request itself is never stored."""

import sqlite3

import attrs

from silobuzz.domain.audience import InChannel
from silobuzz.domain.memory import QUOTED, Memory
from silobuzz.journal.tables import listings
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.nlp.intent.commands import extract_quotation
from silobuzz.services.ingest.memory_writer import MemoryWriter


def build_quotation_entry(
    db: sqlite3.Connection, memory_writer: MemoryWriter, message: Memory, proof: bytes
) -> MemoryEntry | None:
    """Return a memory of the quotation in `message`, unless a readable memory has that text.

    Stored again, an old statement would count as newer than its correction.
    """
    text = extract_quotation(message.text)
    readable = memory_writer.get_audience(db).get_readable_channels(InChannel(message.channel))
    if not text or listings.has_recent_text(db, text, readable):
        return None
    quotation = attrs.evolve(message, text=text, credit=QUOTED)
    return MemoryEntry(quotation, memory_writer.codec.rebase_proof(proof, message, quotation))
