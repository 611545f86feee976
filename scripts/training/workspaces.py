"""The labelled workspaces in `data/`: their format and splits, and loading one into a journal."""

import hashlib
import json
import sqlite3
import tomllib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

import attrs
import cattrs

from silobuzz.domain.memory import Kind, Memory, get_memory_id
from silobuzz.journal.migrations import migrate_schema
from silobuzz.journal.tables import memories, rows

DATA_DIRECTORY = Path(__file__).parent / "data"


@attrs.frozen
class LabelledChannel:
    name: str
    type: Literal["stream", "forum"]
    private: bool
    members: list[str] | None = None


@attrs.frozen
class LabelledMessage:
    key: str
    channel: str
    author: str
    at: str
    text: str
    topics: list[str]
    kind: Literal["decision", "action_item", "fact", "proposal", "question", "other"] | None
    """None in a workspace of exchanges, where only replacements and answers are labelled."""
    reply_to: str | None = None
    superseded_by: str | None = None
    owner: str | None = None
    closed_by: str | None = None
    is_blocked: bool = False

    @property
    def timestamp(self) -> int:
        return int(datetime.fromisoformat(self.at).timestamp())


@attrs.frozen
class LabelledQuestion:
    category: str
    text: str
    topics: list[str]
    expected_first: list[str]
    channel: str = ""
    asker: str = ""
    paraphrases: list[str] = attrs.Factory(list)
    outdated: list[str] = attrs.Factory(list)
    """Keys of messages that are outdated for this question, whatever `superseded_by` says."""


@attrs.frozen
class LabelledWorkspace:
    name: str
    split: str
    """`train`, or a key of `splits.toml`."""
    channels: list[LabelledChannel]
    bots: list[str]
    messages: list[LabelledMessage]
    questions: list[LabelledQuestion]

    @property
    def open_channels(self) -> frozenset[str]:
        return frozenset(channel.name for channel in self.channels if not channel.private)

    @property
    def has_kinds(self) -> bool:
        return self.messages[0].kind is not None

    def find_errors(self) -> Iterator[str]:
        """Yield each reference that names nothing, or that points the wrong way in time."""
        index_by_key = {message.key: index for index, message in enumerate(self.messages)}
        for index, message in enumerate(self.messages):
            if message.reply_to and index_by_key.get(message.reply_to, index) >= index:
                yield f"reply_to of {message.key} is no earlier message"
            if message.superseded_by and index_by_key.get(message.superseded_by, index) <= index:
                yield f"superseded_by of {message.key} is no later message"
        for question in self.questions:
            if unknown := set(question.expected_first) - index_by_key.keys():
                yield f"expected_first of {question.text!r} has unknown keys {sorted(unknown)}"


def get_split(name: str) -> str:
    named_splits = tomllib.loads((DATA_DIRECTORY / "splits.toml").read_text())
    return next((split for split, names in named_splits.items() if name in names), "train")


def load_workspaces() -> list[LabelledWorkspace]:
    """Load every written workspace. Raise ValueError if one is inconsistent."""
    workspaces = []
    for path in sorted(DATA_DIRECTORY.glob("*.json")):
        fields = json.loads(path.read_text()) | {"name": path.stem, "split": get_split(path.stem)}
        workspace = cattrs.structure(fields, LabelledWorkspace)
        if errors := list(workspace.find_errors()):
            raise ValueError(f"{path.name}: {'; '.join(errors)}")
        workspaces.append(workspace)
    return workspaces


def build_journal(workspace: LabelledWorkspace) -> tuple[sqlite3.Connection, list[rows.MemoryRow]]:
    """Return an in-memory journal and its rows, in the order of `workspace.messages`.

    A channel's or an author's id is its name.
    """
    events = {m.key: hashlib.sha256(m.key.encode()).hexdigest() for m in workspace.messages}
    roots: dict[str, str] = {}
    stored = []
    for message in workspace.messages:
        roots[message.key] = roots[message.reply_to] if message.reply_to else message.key
        memory = Memory(
            id=get_memory_id(events[message.key]),
            kind=Kind.TALK,
            text=message.text,
            channel=message.channel,
            author=message.author,
            created_at=message.timestamp,
            event=events[message.key],
            thread=message.reply_to and events[roots[message.key]],
            parent=message.reply_to and events[message.reply_to],
            by_bot=message.author in workspace.bots,
        )
        stored.append(memories.MemoryEntry(memory))
    db = sqlite3.connect(":memory:", isolation_level=None)
    migrate_schema(db)
    memories.add_memories(db, stored)
    return db, rows.load_rows(db, (entry.memory.id for entry in stored))
