"""How much a reader who missed a message needs it, from its labels and the replies that it got."""

import collections
import math
import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain.memory import Kind, Memory, Origin, get_memory_id
from silobuzz.journal.memory_cache import MemoryCache
from silobuzz.journal.tables import encodings
from silobuzz.nlp.protocols import Labels
from silobuzz.nlp.text.strikethrough import is_fully_struck, is_retraction

_IMPORTANCE_MIN = 0.4
_FINALITY_MIN = 0.45
_CHANGE_PROBABILITY_MIN = 0.3
_SELF_CONTAINED_BYTES = 60
_FRAGMENT_WEIGHT = 0.55
_BOT_WEIGHT = 0.3
_REPLIES_FOR_FULL_WEIGHT = 4
_ATTENTION_MAX = 0.6
_REPLY_IMPORTANCE_MIN = 0.3
_NO_LABELS = Labels()
_LABELS_BY_KIND = {
    Kind.DECISION: Labels(decision=0.7),
    Kind.ACTION_ITEM: Labels(action_item=0.7),
    Kind.PREFERENCE: Labels(preference=0.7),
    Kind.FACT: Labels(fact=0.7),
    Kind.EXPLICIT: Labels(fact=0.9),
    Kind.HANDOFF: Labels(fact=0.9),
}
"""What a kind implies if a person or a language model gave it, and the encoder would not."""


@attrs.frozen
class ScoredMemory:
    memory: Memory
    importance: float
    """From 0 to 1."""
    finality: float
    """The probability that it decides, changes or completes something."""
    is_change: bool

    @property
    def is_notable(self) -> bool:
        return self.importance >= _IMPORTANCE_MIN

    @property
    def is_outcome(self) -> bool:
        return self.finality >= _FINALITY_MIN


def score_memories(db: sqlite3.Connection, memories: Sequence[Memory]) -> list[ScoredMemory]:
    """Score `memories`, in order. Struck-through ones are omitted."""
    return add_attention(score_individually(db, memories))


def score_individually(db: sqlite3.Connection, memories: Sequence[Memory]) -> list[ScoredMemory]:
    """As `score_memories`, without regard to replies."""
    return list(filter(None, _SCORES.get_values(db, memories)))


def load_scores(db: sqlite3.Connection, seqs: Sequence[int]) -> list[ScoredMemory]:
    """As `score_individually`, and faster than loading the memories of `seqs` first."""
    return [scored for _, scored in _SCORES.load_values(db, seqs) if scored]


def add_attention(individual: Sequence[ScoredMemory]) -> list[ScoredMemory]:
    """Raise the importance of one message in each thread of `individual`, by its length."""
    scored = {entry.memory.id: entry for entry in individual}
    threads = collections.defaultdict(list)
    for entry in scored.values():
        if entry.memory.thread and not entry.memory.by_bot:
            threads[entry.memory.channel, get_memory_id(entry.memory.thread)].append(entry)
    # A long thread is news even if no message in it is, as when people discuss an alert.
    for (_, root_id), replies in threads.items():
        best = max(replies, key=lambda entry: entry.importance + entry.finality)
        best = best if best.importance >= _REPLY_IMPORTANCE_MIN else scored.get(root_id, best)
        attention = _ATTENTION_MAX * min(len(replies) / _REPLIES_FOR_FULL_WEIGHT, 1)
        importance = 1 - (1 - best.importance) * (1 - attention)
        scored[best.memory.id] = attrs.evolve(best, importance=importance)
    return list(scored.values())


def measure_completeness(memory: Memory) -> float:
    """Return a weight that rises with the length of the text, to 1 for a whole sentence."""
    share = len(memory.text.encode(errors="replace")) / _SELF_CONTAINED_BYTES
    return 1 - (1 - _FRAGMENT_WEIGHT) * max(1 - share, 0)


def _compute_scores(
    db: sqlite3.Connection, memories: Sequence[Memory]
) -> list[ScoredMemory | None]:
    labels = encodings.load_labels(db, (memory.id for memory in memories))
    return [
        None
        if is_fully_struck(m.text) or (m.kind is Kind.TALK and is_retraction(m.text))
        else _score_memory(m, labels.get(m.id, _NO_LABELS))
        for m in memories
    ]


_SCORES = MemoryCache(_compute_scores, 6000)


def _score_memory(memory: Memory, labels: Labels) -> ScoredMemory:
    kind = labels.kind
    implied = _NO_LABELS if memory.kind is kind else _LABELS_BY_KIND.get(memory.kind, _NO_LABELS)
    is_decision = Kind.DECISION in (memory.kind, kind)
    decision = max(labels.decision, implied.decision)
    signals = (
        # Small talk often gets a low decision probability, so that is discounted.
        decision if is_decision else decision**2,
        0.8 * max(labels.fact, implied.fact),
        # The label means little on a word or two, which could follow anything.
        0.8 * labels.update * measure_completeness(memory),
        0.8 * labels.blocker,
        0.5 * labels.completion,
        0.7 * max(labels.action_item, implied.action_item),
        0.7 * max(labels.preference, implied.preference),
    )
    content = 1 - math.prod(1 - signal for signal in signals)
    # A fragment such as "bin those" means little unless its support is quoted with it.
    content *= 1 if memory.support else measure_completeness(memory)
    if memory.by_bot and memory.kind in (Kind.TALK, Kind.FACT, Kind.ACTION_ITEM):
        content *= _BOT_WEIGHT if memory.origin is Origin.MESSAGE else 1
    if memory.kind not in (Kind.TALK, Kind.FACT) and not memory.by_bot:
        content = max(content, _IMPORTANCE_MIN)
    finality = max(decision if is_decision else 0, labels.update, labels.completion)
    return ScoredMemory(
        memory,
        content,
        0 if memory.by_bot else finality,
        is_change=labels.update >= _CHANGE_PROBABILITY_MIN,
    )
