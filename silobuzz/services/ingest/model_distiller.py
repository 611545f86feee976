"""Labeling an episode with a language model.

The model's statements go only to a store of statements. The journal keeps the messages themselves.
"""

import sqlite3
from collections.abc import Mapping, Sequence

import attrs

from silobuzz.domain.audience import InChannel
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Episode, Kind, Memory
from silobuzz.journal import file_scrub
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import model_labels
from silobuzz.models.labelers import DetailedLabels, LanguageModelClassifier
from silobuzz.nlp.intent.owners import resolve_owner
from silobuzz.nlp.protocols import ChangeDetector, Turn
from silobuzz.nlp.text.terms import extract_terms
from silobuzz.search.engine import SearchEngine
from silobuzz.services.ingest.annotations import Annotations, LabeledTurn, ReplacementLabel
from silobuzz.services.ingest.distillers import Distillation, Distiller
from silobuzz.services.ingest.memory_writer import MemoryWriter

_TOPIC_PREDECESSORS_MAX = 3

type _Pairs = dict[tuple[Memory, Memory], tuple[Turn, Turn]]


@attrs.frozen(kw_only=True)
class ModelDistiller:
    _classifier: LanguageModelClassifier
    _change_detector: ChangeDetector
    _list_splitter: Distiller | None
    """None if a store is sent the statements, which must then be the model's."""
    _runs_at_store: bool
    """If true, the model reads only the channels that may be replicated to the store."""
    _journal: Journal
    _engine: SearchEngine
    _memory_writer: MemoryWriter
    batch_max: int = 1

    @property
    def name(self) -> str:
        return self._classifier.model.name

    async def distill_episode(self, episode: Episode, names: Mapping[UserId, str]) -> Distillation:
        known = (*episode.context, *episode.turns)
        turns = [
            Turn(
                turn.text,
                tuple(m.text for m in reversed(known[:index])),
                names.get(turn.author, ""),
            )
            for index, turn in enumerate(episode.turns, len(episode.context))
        ]
        labels = await self._classifier.classify_turns(turns)
        labeled = [
            _build_labeled_turn(turn, label, known, names)
            for turn, label in zip(episode.turns, labels, strict=True)
            if label.kind is not Kind.TALK
        ]
        annotations = Annotations(self.name, labeled, await self._judge_updates(labeled, names))
        if self._list_splitter:
            split = await self._list_splitter.distill_episode(episode, names)
            return Distillation(split.statements, annotations)
        statements = [attrs.evolve(t.memory, text=t.statement) for t in labeled if t.statement]
        return Distillation(statements, annotations)

    async def _judge_updates(
        self, labeled: Sequence[LabeledTurn], names: Mapping[UserId, str]
    ) -> list[ReplacementLabel]:
        if not any(turn.is_update for turn in labeled):
            return []
        pairs = await self._journal.read(self._find_pairs, labeled, names)
        scores = await self._change_detector.score_replacements(list(pairs.values()))
        return [
            ReplacementLabel(older, newer, is_replaced=bool(score))
            for (older, newer), score in zip(pairs, scores, strict=True)
            if score in (0, 1)
        ]

    def _find_pairs(
        self, db: sqlite3.Connection, labeled: Sequence[LabeledTurn], names: Mapping[UserId, str]
    ) -> _Pairs:
        """Pair each update with the earlier memories that are similar or have its topic."""
        from silobuzz.search.versions import find_version_pairs  # Imports numpy.

        if file_scrub.has_pending_erasures(db):
            return {}
        audience = self._memory_writer.get_audience(db)
        readable = audience.get_readable_channels(InChannel(labeled[0].memory.channel))
        if self._runs_at_store:
            readable = frozenset(filter(audience.can_replicate, readable))
        pairs: _Pairs = {}
        for index, turn in enumerate(labeled):
            if not turn.is_update:
                continue
            newer = turn.memory
            similar = find_version_pairs(db, self._engine, [newer], readable, is_later=False)
            pairs |= {(pair.older, newer): pair.turns for pair in similar}
            if not turn.topic:
                continue
            same_topic = [other.memory for other in labeled[:index] if other.topic == turn.topic]
            same_topic += model_labels.list_by_topic(
                db, turn.topic, readable, newer.created_at, _TOPIC_PREDECESSORS_MAX
            )
            paired_ids = {pair.older.id for pair in similar}
            for older in same_topic:
                if older.id not in paired_ids:
                    paired_ids.add(older.id)
                    pairs[older, newer] = _build_turn(older, names), _build_turn(newer, names)
        return pairs


def _build_turn(memory: Memory, names: Mapping[UserId, str]) -> Turn:
    return Turn(memory.text, author_name=names.get(memory.author, ""))


def _build_labeled_turn(
    turn: Memory, label: DetailedLabels, known: Sequence[Memory], names: Mapping[UserId, str]
) -> LabeledTurn:
    basis = [other for other in known if other.id != turn.id and other.text in label.basis]
    foreign_terms = set(extract_terms(label.topic)).difference(extract_terms(turn.text))
    return LabeledTurn(
        attrs.evolve(turn, kind=label.kind, support=tuple(other.id for other in basis)),
        statement=label.statement,
        owner=resolve_owner(label.owner_name, [turn, *basis], names),
        topic=label.topic,
        topic_sources=[m for m in known if foreign_terms.intersection(extract_terms(m.text))],
        is_update=bool(label.update),
    )
