"""The evidence of a memory's authorship: a blob that only its transport decodes."""

import sqlite3

from silobuzz.domain.memory import MemoryId
from silobuzz.journal.tables.rows import select_column


def load_proof(db: sqlite3.Connection, memory_id: MemoryId) -> bytes | None:
    proofs = select_column(db, "SELECT proof FROM memories WHERE id = ?", memory_id)
    return proofs[0] if proofs else None


def save_proof(db: sqlite3.Connection, memory_id: MemoryId, proof: bytes) -> None:
    db.execute("UPDATE memories SET proof = ? WHERE id = ?", (proof, memory_id))
