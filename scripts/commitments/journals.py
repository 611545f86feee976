"""An encoded workspace with its labelled action items, blockers, closings and handovers."""

import sqlite3

import attrs

from scripts.training.journals import open_encoded_journal
from scripts.training.workspaces import LabelledMessage, LabelledWorkspace
from silobuzz.domain.memory import Memory
from silobuzz.journal.tables import channels, rows
from silobuzz.search.engine import SearchEngine
from silobuzz.services.commitments.states import CommitmentReader
from silobuzz.transports.buzz.codec import BuzzCodec


@attrs.frozen
class EncodedWorkspace:
    db: sqlite3.Connection
    reader: CommitmentReader
    """It reads every channel."""
    messages: dict[str, LabelledMessage]
    """By key, like `memories`."""
    memories: dict[str, Memory]

    @property
    def action_items(self) -> dict[Memory, LabelledMessage]:
        return {self.memories[k]: m for k, m in self.messages.items() if m.kind == "action_item"}

    @property
    def blockers(self) -> dict[Memory, LabelledMessage]:
        return {self.memories[k]: m for k, m in self.messages.items() if m.is_blocked}

    def get_closing(self, message: LabelledMessage) -> Memory | None:
        """An item that was handed over or postponed closes with the item that replaced it."""
        while not message.closed_by and message.superseded_by:
            message = self.messages[message.superseded_by]
        return self.memories.get(message.closed_by)

    def get_handover(self, message: LabelledMessage) -> Memory | None:
        successor = self.messages.get(message.superseded_by)
        is_handover = successor and successor.owner not in (None, message.owner)
        return self.memories[successor.key] if is_handover else None


def open_workspace(workspace: LabelledWorkspace) -> EncodedWorkspace:
    db = open_encoded_journal(workspace)
    stored = rows.select_memories(db, "1 ORDER BY seq")
    messages = {message.key: message for message in workspace.messages}
    reader = CommitmentReader(
        db, SearchEngine(), BuzzCodec(), frozenset(channels.get_channels(db)), 0
    )
    return EncodedWorkspace(db, reader, messages, dict(zip(messages, stored, strict=True)))
