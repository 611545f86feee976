"""Encoded workspaces with their labelled topics."""

import collections
import sqlite3

import attrs

from scripts.training.journals import open_encoded_journal
from scripts.training.workspaces import LabelledWorkspace, load_workspaces
from silobuzz.domain.memory import Memory
from silobuzz.journal.tables import rows
from silobuzz.search.engine import SearchEngine
from silobuzz.search.topics.tagger import is_rare_word


@attrs.frozen
class EncodedWorkspace:
    labels: LabelledWorkspace
    db: sqlite3.Connection
    memories: list[Memory]
    """In the order of `labels.messages`."""
    engine: SearchEngine = attrs.Factory(SearchEngine)

    @property
    def channels(self) -> frozenset[str]:
        return frozenset(channel.name for channel in self.labels.channels)

    def list_queries(self) -> dict[str, set[str]]:
        """Return the ids of the expected members, by the name that is asked for.

        A name is a label with at least 3 messages, or a rare word that several labels share.
        """
        by_label = collections.defaultdict(set)
        for message, memory in zip(self.labels.messages, self.memories, strict=True):
            for topic in message.topics:
                by_label[topic.replace("-", " ")].add(memory.id)
        word_counts = collections.Counter(word for label in by_label for word in label.split())
        names = [label for label, ids in by_label.items() if len(ids) >= 3]
        names += [word for word, count in word_counts.items() if count > 1 and is_rare_word(word)]
        return {
            name: {
                id_ for label, ids in by_label.items() if f" {name} " in f" {label} " for id_ in ids
            }
            for name in names
        }


def load_encoded_workspaces(*splits: str) -> list[EncodedWorkspace]:
    journals = ((w, open_encoded_journal(w)) for w in load_workspaces() if w.split in splits)
    return [
        EncodedWorkspace(workspace, db, rows.select_memories(db, "1 ORDER BY seq"))
        for workspace, db in journals
    ]
