"""Submitted memories: added directly, or proposed and then approved or rejected."""

import secrets
import sqlite3

import attrs

from silobuzz.common.text import sanitize_text
from silobuzz.domain.ids import ChannelId, UserId, shorten_user_id
from silobuzz.domain.memory import Kind, Memory, MemoryId, Origin
from silobuzz.journal import erasure
from silobuzz.journal.tables import audit, proposals, rows
from silobuzz.journal.tables.audit import AuditRecord, Interface
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.services.ingest.memory_writer import MemoryWriter

PROPOSALS_PER_AUTHOR_MAX = 50
PROPOSALS_MAX = 1000
_RETRY_SECONDS = 600


class OptedOut(Exception):
    """The author has opted out, so nothing is stored."""


class TooManyProposals(Exception):
    """The backlog is at `PROPOSALS_PER_AUTHOR_MAX` or `PROPOSALS_MAX`."""


@attrs.frozen
class Principal:
    """A submitter or a reviewer. The operator has no key."""

    key: UserId
    name: str
    via: Interface

    @property
    def is_operator(self) -> bool:
        return (self.key, self.name) == (OPERATOR.key, OPERATOR.name)

    @property
    def credit(self) -> str:
        """The name with a key prefix, since names are not unique."""
        if self.key and self.name:
            return f"{self.name} ({shorten_user_id(self.key)})"
        return self.name or shorten_user_id(self.key)

    def build_audit_record(self, operation: str, now: float) -> AuditRecord:
        return AuditRecord(now, self.key, self.name, self.via, operation)


OPERATOR = Principal(UserId(""), "the operator", Interface.SHELL)


def describe_audited_caller(record: AuditRecord) -> str:
    return Principal(record.caller, record.name, record.via).credit or "a stranger"


def build_submission(
    author: Principal, kind: Kind, text: str, channel: ChannelId, now: float
) -> Memory:
    return Memory(
        id=MemoryId(secrets.token_hex(8)),
        kind=kind,
        text=mask_secrets(sanitize_text(text.strip())),
        channel=channel,
        author=author.key,
        created_at=int(now),
        origin=Origin.SUBMITTED,
        by_bot=True,
        credit=author.credit,
    )


def add_submission(
    db: sqlite3.Connection, memory_writer: MemoryWriter, submission: Memory, now: float
) -> Memory:
    """Add `submission`, unless it duplicates its author's latest one, as a retry does."""
    last = rows.select_memories(
        db,
        "channel = ? AND created_at > ? AND author = ? ORDER BY seq DESC LIMIT 1",
        *(submission.channel, now - _RETRY_SECONDS, submission.author),
    )
    if last and _is_duplicate(submission, last[0]):
        return last[0]
    memory = attrs.evolve(submission, credit=f"submitted by {submission.credit}")
    if not memory_writer.add_memories(db, [MemoryEntry(memory)], now):
        raise OptedOut
    return memory


def add_proposal(db: sqlite3.Connection, submission: Memory) -> Memory:
    """Queue `submission` for approval, unless a duplicate is already pending."""
    if not erasure.filter_allowed_memories(db, [submission]):
        raise OptedOut
    own_proposals = proposals.list_by_author(db, submission.author)
    if duplicate := next(
        (proposal for proposal in own_proposals if _is_duplicate(submission, proposal)), None
    ):
        return duplicate
    if (
        len(own_proposals) >= PROPOSALS_PER_AUTHOR_MAX
        or proposals.get_backlog(db)[0] >= PROPOSALS_MAX
    ):
        raise TooManyProposals
    proposal = attrs.evolve(submission, credit=f"proposed by {submission.credit}")
    proposals.add_proposal(db, proposal)
    return proposal


def approve_proposal(
    db: sqlite3.Connection,
    memory_writer: MemoryWriter,
    proposal: Memory,
    approver: Principal,
    now: float,
) -> None:
    credit = f"{proposal.credit}, approved by {approver.credit}"
    approved = attrs.evolve(proposal, credit=credit, by_bot=False)
    memory_writer.add_memories(db, [MemoryEntry(approved)], now)
    proposals.remove_approved(db, proposal)
    _add_audit_record(db, approver.build_audit_record("approve", now), proposal)


def reject_proposal(
    db: sqlite3.Connection, proposal: Memory, reviewer: Principal, now: float
) -> None:
    """Forget `proposal`, and retract the answers that quote it. The next scrub erases its text."""
    erasure.forget_memories(db, [proposal.id], now)
    _add_audit_record(db, reviewer.build_audit_record("reject", now), proposal)


def _add_audit_record(db: sqlite3.Connection, record: AuditRecord, proposal: Memory) -> None:
    audit.add_record(db, attrs.evolve(record, place=proposal.channel, memories=(proposal.id,)))


def _is_duplicate(new: Memory, old: Memory) -> bool:
    return (new.text, new.kind, new.channel) == (old.text, old.kind, old.channel)
