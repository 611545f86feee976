"""Finds a query's candidates by keywords and by vectors, and then expands around the best."""

import sqlite3
from collections.abc import Iterable, Sequence

import attrs

from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Memory, get_memory_id
from silobuzz.journal.tables import conversation, encodings, neighbors, rows
from silobuzz.journal.tables.rows import MemoryRow
from silobuzz.journal.tables.search_entries import hash_term, hash_terms, load_terms
from silobuzz.models.message_encoder import ALONE, CONTEXTUAL, EXTRA, Encoding, MessageEncoder
from silobuzz.models.vectors import Flags, Floats
from silobuzz.nlp.intent.question import Question
from silobuzz.nlp.protocols import Turn
from silobuzz.nlp.text.strikethrough import is_fully_struck
from silobuzz.search.candidates import Candidate, Query
from silobuzz.search.expansion import TermExpander
from silobuzz.search.index.scan import Scan
from silobuzz.search.index.vectors import compute_cosines, load_encodings
from silobuzz.search.offered import OfferedMemory, build_offered_candidates
from silobuzz.search.on_demand import OnDemandEncoder
from silobuzz.search.token_matching import CONTEXT_LENGTH, match_tokens

_TERMS_MAX = 24
_KEYWORD_COUNT = 14
_VECTOR_COUNT = 14
_FACET_COUNT = 6
_LATER_COUNT = 3
_NEWEST_COUNT = 3
_SEED_COUNT = 4
_RESCORED_COUNT = 120
_NEAR_BEST_SHARE = 0.85


@attrs.define
class Retriever:
    """Serves one search, on one snapshot of the journal, within `channels`."""

    _db: sqlite3.Connection
    _scan: Scan
    _channels: frozenset[ChannelId]
    _encoder: MessageEncoder
    _has_encodings: bool = True
    """False while the stored encodings are those of another encoder."""
    _filter: MemoryFilter = NO_FILTER
    """Selects the results. The context of a result need not match it."""
    _encodings: dict[int, Encoding] = attrs.field(init=False, factory=dict)
    _texts: dict[int, str] = attrs.field(init=False, factory=dict)
    """Those of the candidates and of their context, by seq."""
    _on_demand_encoder: OnDemandEncoder = attrs.field(
        init=False,
        default=attrs.Factory(lambda self: OnDemandEncoder(self._encoder), takes_self=True),
    )

    def build_query(self, question: Question, extra: Sequence[OfferedMemory] = ()) -> Query:
        offered_rows = [item.term_hashes for item in extra]
        offered_terms = set[int]().union(*offered_rows)
        expander = TermExpander(self._scan, self._load_texts, self._encoder.is_dictionary_word)
        question, aliases = expander.expand_question(question, extra)
        scan = self._scan.with_aliases(aliases)
        terms = sorted(set(map(hash_term, question.words)), key=scan.count_holders)
        weights = scan.weigh_terms(terms[:_TERMS_MAX], offered_rows)
        total = sum(weights.values())
        absent = frozenset(term for term in weights if not scan.count_holders(term)) - offered_terms
        shares = {term: weight / total for term, weight in weights.items()}
        encoding = self._encoder.encode_question(question.text)
        query = Query(question, encoding, shares, absent, aliases)
        for item in extra:
            query.store_terms(item.memory.text, item.term_hashes)
        return query

    def retrieve_candidates(
        self, query: Query, extra: Sequence[OfferedMemory] = ()
    ) -> list[Candidate]:
        """Return the candidates for `query`, unordered. `extra` are those of a remote store."""
        scan = self._scan.with_aliases(query.aliases)
        weights, vector = query.term_weights, query.encoding.vectors
        by_terms = scan.find_by_terms(weights, _KEYWORD_COUNT)
        related = scan.match_related(vector, CONTEXTUAL) if self._has_encodings else None
        by_vectors = [
            self._find_nearest(vector, CONTEXTUAL, related),
            *(self._find_nearest(vector, part) for part in (ALONE, EXTRA)),
        ]
        by_tokens = self._select_by_tokens(query, [seq for near in by_vectors for seq, _ in near])
        seqs = [
            *by_terms[:_SEED_COUNT],
            *scan.find_newest_by_terms(weights, _NEWEST_COUNT),
            *by_terms,
            *(seq for nearest in by_vectors for seq, _ in nearest[:_VECTOR_COUNT]),
            *self._select_newest(by_vectors[0]),
            *by_tokens,
        ]
        if (subset := scan.match_facets(query.question)) is not None:
            seqs += scan.find_by_terms(weights, _FACET_COUNT, subset)
            seqs += [
                seq for seq, _ in self._find_nearest(vector, CONTEXTUAL, subset)[:_FACET_COUNT]
            ]
        if keys := [key for name in query.question.names for key in name.people]:
            mentions = scan.match_any([hash_term(key)] for key in keys)
            seqs += scan.find_by_terms(weights, _FACET_COUNT, mentions)
        found = self.load_rows(seqs)
        best = {*by_terms[:2], *by_tokens[:2]}
        best.update(seq for near in by_vectors for seq, _ in near[: _SEED_COUNT - 1])
        seeds = [row for row in found if row.seq in best]
        self._load_encodings(row.seq for row in found)
        found += [row for seed in seeds for row in self._expand_seed(seed, related)]
        known_ids = {row.memory.id for row in found}
        unknown = (item for item in extra if item.memory.id not in known_ids)
        offered = [item for item in unknown if self._filter.matches(item.memory)]
        candidates = self.build_candidates(found)
        for seq, term_hashes in load_terms(self._db, self._texts).items():
            query.store_terms(self._texts[seq], term_hashes)
        return candidates + build_offered_candidates(query, self._encoder, offered)

    def retrieve_newest(self, question: Question, count: int) -> list[Memory]:
        """Return the newest memories of the person, channel and period that `question` names."""
        seqs = self._scan.find_newest(count, self._scan.match_facets(question))
        return [row.memory for row in self.load_rows(seqs) if self._filter.matches(row.memory)]

    def retrieve_holders(self, text: str, count: int) -> list[MemoryRow]:
        """Return the `count` newest rows among those with the most of the terms of `text`."""
        weights = self._scan.weigh_terms(sorted(hash_terms(text))[:_TERMS_MAX])
        return self.load_rows(self._scan.find_newest_by_terms(weights, count))

    def retrieve_nearest(self, vector: Floats, count: int) -> list[MemoryRow]:
        """Return the `count` rows whose `CONTEXTUAL` vectors are nearest to that of `vector`."""
        return self.load_rows(seq for seq, _ in self._find_nearest(vector, CONTEXTUAL)[:count])

    def retrieve_versions(self, candidate: Candidate, *, is_later: bool) -> list[MemoryRow]:
        """Return the rows, mostly later or mostly earlier, that may share `candidate`'s subject."""
        time, seq = candidate.position
        subset = self._scan.match_later(time) if is_later else ~self._scan.match_later(time + 1)
        nearest = self._find_nearest(
            candidate.encoding.vectors, CONTEXTUAL, subset, _RESCORED_COUNT // 2, is_coarse=True
        )
        seqs = [other for other, _ in nearest[: 2 * _LATER_COUNT]]
        weights = self._scan.weigh_terms(sorted(hash_terms(candidate.memory.text))[:_TERMS_MAX])
        found = self.load_rows(seqs + self._scan.find_by_terms(weights, _LATER_COUNT, subset))
        if is_later:
            found += self._find_responses(MemoryRow(seq, candidate.memory))
        else:
            found += self.load_rows_by_memory(candidate.context)
        return found

    @property
    def scan(self) -> Scan:
        return self._scan

    def load_rows(self, seqs: Iterable[int]) -> list[MemoryRow]:
        """Return the readable rows in the order of `seqs`. The catalog may be ahead of `_db`."""
        return self._filter_readable(rows.load_rows_by_seq(self._db, dict.fromkeys(seqs)))

    def load_rows_by_memory(self, memories: Iterable[Memory]) -> list[MemoryRow]:
        return self._filter_readable(rows.load_rows(self._db, (memory.id for memory in memories)))

    def build_candidates(self, found: Iterable[MemoryRow]) -> list[Candidate]:
        """Of the rows that are not encoded yet, only the first few become candidates."""
        by_seq = {
            row.seq: row
            for row in self._filter_readable(found)
            if self._filter.matches(row.memory) and not is_fully_struck(row.memory.text)
        }
        self._load_encodings(by_seq)
        quoted_ids = conversation.get_quoted_ids(self._db, (r.memory.id for r in by_seq.values()))
        described = []
        for row in by_seq.values():
            quoted_id = quoted_ids.get(row.memory.id)
            quoted = (
                self._filter_readable(rows.load_rows(self._db, [quoted_id])) if quoted_id else []
            )
            # A reply to an answer continues the message that the answer quoted.
            turns = neighbors.get_context(self._db, (quoted or [row])[0])
            context = [*quoted, *self._filter_readable(turns)]
            self._texts |= {item.seq: item.memory.text for item in (row, *context)}
            described.append((row, context, bool(quoted)))
        self._load_encodings(
            turn.seq for _, context, _ in described for turn in context[:CONTEXT_LENGTH]
        )
        candidates = []
        on_demand = self._on_demand_encoder.encode_turns(
            {
                row.seq: Turn(row.memory.text, tuple(item.memory.text for item in context))
                for row, context, is_answer_reply in described
                if is_answer_reply or row.seq not in self._encodings
            }
        )
        self._encodings |= on_demand
        for row, context, is_answer_reply in described:
            encoding = (on_demand if is_answer_reply else self._encodings).get(row.seq)
            if encoding:
                memories = tuple(item.memory for item in context)
                position = self._compute_position(row, context, is_answer_reply=is_answer_reply)
                before = (self._encodings.get(turn.seq) for turn in context[:CONTEXT_LENGTH])
                signs = tuple(item.token_signs if item else b"" for item in before)
                candidates.append(Candidate(row.memory, memories, encoding, position, signs))
        return candidates

    def build_unstored_candidate(self, memory: Memory) -> Candidate:
        return Candidate(
            memory, (), self._encoder.encode_turn(Turn(memory.text)), (memory.created_at, 0)
        )

    def _expand_seed(self, seed: MemoryRow, related: Flags | None) -> list[MemoryRow]:
        """Return the turns around `seed`, and the later ones of `related` on its subject."""
        found = [*neighbors.get_context(self._db, seed)[:1], *self._find_responses(seed)]
        if encoding := self._encodings.get(seed.seq):
            later = self._scan.match_later(self._scan.get_times([seed.seq])[0] + 1)
            subset = later if related is None else later & related
            nearest = self._find_nearest(encoding.vectors, CONTEXTUAL, subset, _RESCORED_COUNT // 4)
            found += self.load_rows(seq for seq, _ in nearest[:_LATER_COUNT])
        return found

    def _find_responses(self, row: MemoryRow) -> list[MemoryRow]:
        """Return what may answer or change `row` without naming its subject."""
        return [
            *neighbors.get_next_turns(self._db, row, 2),
            *neighbors.get_thread_replies(self._db, row.memory, 1),
            *neighbors.get_thread_replies(self._db, row.memory, _NEWEST_COUNT, newest_first=True),
            *self.load_rows_by_memory(conversation.get_answer_replies(self._db, row.memory)[-3:]),
        ]

    def _find_nearest(
        self,
        vector: Floats,
        part: slice,
        subset: Flags | None = None,
        count: int = _RESCORED_COUNT,
        *,
        is_coarse: bool = False,
    ) -> list[tuple[int, float]]:
        """Return seqs with their cosines, nearest first."""
        if not self._has_encodings:
            return []
        seqs = self._scan.find_by_signs(vector, part, count, subset, is_coarse=is_coarse)
        cosines = compute_cosines(self._db, seqs, vector, part)
        return sorted(((s, cosines[s]) for s in seqs if s in cosines), key=lambda item: -item[1])

    def _select_by_tokens(self, query: Query, seqs: Sequence[int]) -> list[int]:
        """Return those of `seqs`, which are encoded, that best cover `query`'s tokens."""
        distinct = list(dict.fromkeys(seqs))
        stored = encodings.load_token_signs(self._db, distinct)
        signs = [stored[seq] for seq in distinct]
        scores = match_tokens(query.encoding, signs) @ query.encoding.token_shares
        return [distinct[index] for index in (-scores).argsort(stable=True)[:_VECTOR_COUNT]]

    def _select_newest(self, nearest: Sequence[tuple[int, float]]) -> list[int]:
        """Return the newest of the rows that are nearly as near as the first of `nearest`."""
        seqs = [seq for seq, cosine in nearest if cosine >= _NEAR_BEST_SHARE * nearest[0][1]]
        by_time = sorted(zip(self._scan.get_times(seqs), seqs, strict=True))
        return [seq for _, seq in by_time[-_NEWEST_COUNT:]]

    def _compute_position(
        self, row: MemoryRow, context: Sequence[MemoryRow], *, is_answer_reply: bool
    ) -> tuple[int, int]:
        """A reply comes after what it replies to, whatever the senders' clocks say."""
        ancestor_ids = {get_memory_id(e) for e in (row.memory.thread, row.memory.parent) if e}
        ancestors = [item for item in context if is_answer_reply or item.memory.id in ancestor_ids]
        own_time, *times = self._scan.get_times([item.seq for item in (row, *ancestors)])
        return max([own_time, *(time + 1 for time in times if time > own_time)]), row.seq

    def _load_encodings(self, seqs: Iterable[int]) -> None:
        if self._has_encodings:
            self._encodings |= load_encodings(
                self._db, set(seqs) - self._encodings.keys(), self._encoder.has_extra
            )

    def _load_texts(self, seqs: Iterable[int]) -> list[str]:
        return [row.memory.text for row in self.load_rows(seqs)]

    def _filter_readable(self, found: Iterable[MemoryRow]) -> list[MemoryRow]:
        return [
            row
            for row in found
            if row.memory.channel in self._channels and self._scan.is_in_channels(row.seq)
        ]
