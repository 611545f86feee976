"""Scans of the catalog for one audience. Rows that it may not read count for nothing."""

import copy
import functools
import hashlib
import math
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import ChannelId
from silobuzz.models.vectors import Flags, Floats, Indices
from silobuzz.nlp.intent.question import Question
from silobuzz.search.candidates import TermAliases
from silobuzz.search.index.arrays import find_above_cutoff, find_largest
from silobuzz.search.index.catalog import Catalog
from silobuzz.search.index.vectors import Signs, count_sign_matches

_PRIOR_ROW_COUNT = 200
"""Added to the size of the corpus, so that terms weigh alike in a new workspace and an old one."""

_ARRIVAL_SKEW_SECONDS_MAX = 900
_OVERSAMPLING = 10
_REPEATS_MAX = 2
_SELECTION_ROUNDS_MAX = 4
_LENGTH_WEIGHT = 1e-2
_LENGTH_PENALTY_MAX = _LENGTH_WEIGHT * math.log1p(0xFFFF)
_LEADING_HOLDER_COUNT = 1000
_COARSE_ROWS_MIN = 150_000
_COARSE_DIMENSIONS = 128
_COARSE_SURVIVOR_COUNT = 10_000
_RELATED_COUNT = 15_000


class Scan:
    """Results are seqs, best first. A `subset` narrows a search within the readable rows."""

    def __init__(
        self,
        catalog: Catalog,
        channels: Iterable[ChannelId],
        memory_filter: MemoryFilter = NO_FILTER,
    ) -> None:
        self._catalog = catalog
        view = catalog.get_view(frozenset(channels))
        self._is_in_channels = view.is_readable
        self._is_readable, self._holders = view.is_readable, view.holders
        if memory_filter != NO_FILTER:
            self._is_readable = view.is_readable & _match_filter(catalog, memory_filter)
            self._holders = {}

    def is_in_channels(self, seq: int) -> bool:
        """Ignores `memory_filter`. A row that is erased, or awaits erasure, is in no channel."""
        return bool(self._is_in_channels[seq])

    def count_holders(self, term_hash: int) -> int:
        return len(self._find_holders(term_hash))

    def with_aliases(self, aliases: TermAliases) -> Scan:
        """Return a scan in which the rows that hold one of a term's `aliases` hold that term."""
        scan = copy.copy(self)
        scan._holders = self._holders | {
            term: np.flatnonzero(self.match_any([[term], *alternatives]))
            for term, alternatives in aliases.items()
        }
        return scan

    def filter_indexed(self, term_hashes: Iterable[int]) -> set[int]:
        """Return those of many `term_hashes` that a readable row holds."""
        return set(filter(self.count_holders, self._catalog.filter_present(term_hashes)))

    def match_any(self, alternatives: Iterable[Collection[int]]) -> Flags:
        """Return the readable rows that hold all of the terms of any of `alternatives`."""
        is_match = np.zeros(len(self._is_readable), bool)
        for terms in alternatives:
            is_match[self._find_common_holders(terms)] = True
        return is_match

    def sample_holders(
        self,
        terms: Collection[int],
        count: int,
        coverage: Floats,
        excluded_terms: Iterable[int] = (),
    ) -> list[int]:
        """Return rows that hold all of `terms`: those of most `coverage`, then the shortest."""
        seqs = self._find_common_holders(terms)
        seqs = seqs[~self.match_any([term] for term in excluded_terms)[seqs]]
        scores = coverage[seqs] - self._measure_length_penalty(seqs)
        return [int(seq) for seq in seqs[find_largest(scores, count)]]

    def compute_coverage(self, weights: Mapping[int, float]) -> Floats:
        """Return, for each seq, the total of the `weights` of the terms that it holds."""
        coverage = np.zeros(len(self._is_readable), np.float32)
        for term, weight in weights.items():
            coverage[self._find_holders(term)] += weight
        return coverage

    def find_best_coverage(self, term_hash: int, coverage: Floats) -> float:
        return float(coverage[self._find_holders(term_hash)].max(initial=0))

    def weigh_terms(
        self, term_hashes: Iterable[int], remote_rows: Sequence[Container[int]] = ()
    ) -> dict[int, float]:
        """Return the inverse document frequency of each of `term_hashes`.

        `remote_rows`, the terms of each of a remote store's results, count as further rows.
        """
        row_count = np.count_nonzero(self._is_readable) + len(remote_rows) + _PRIOR_ROW_COUNT
        holder_counts = {
            term: self.count_holders(term) + sum(term in row for row in remote_rows)
            for term in term_hashes
        }
        return {term: math.log1p(row_count / (count + 1)) for term, count in holder_counts.items()}

    def get_times(self, seqs: Sequence[int]) -> list[int]:
        return [int(time) for time in self._catalog.records["time"][list(seqs)]]

    def match_later(self, time: int) -> Flags:
        return np.asarray(self._catalog.times >= time)

    def match_readable(self, seqs: Indices) -> Flags:
        return self._is_readable[seqs]

    def get_authors(self, seqs: Indices) -> NDArray[np.uint64]:
        """Return `hash_key` of the author of each of `seqs`."""
        return self._catalog.get_author_hashes(seqs)

    def get_signs(self, seqs: Indices, part: slice) -> Signs:
        """Return a copy of the signs of `part`, with a column for each of `seqs`."""
        words = self._catalog.signs.T[part.start // 64 : part.stop and part.stop // 64]
        return np.array([word.take(seqs) for word in words], np.uint64)

    def match_facets(self, question: Question) -> Flags | None:
        """Return the rows by the person, channel and period that `question` names, if any."""
        matches = [self._catalog.match_authors(name.people) for name in question.names[:1]]
        if question.channels:
            matches.append(self._catalog.match_channels(question.channels))
        if period := question.period:
            times = self._catalog.times
            matches.append((times >= period.start) & (times < period.end))
        return np.logical_and.reduce(matches) if matches else None

    def match_related(self, vector: Floats, part: slice) -> Flags | None:
        """Return the rows nearest to `vector`, so that a search scans a large catalog only once.

        Return None if the catalog is small enough to be scanned again.
        """
        is_eligible = self._is_readable & self._catalog.is_encoded
        if np.count_nonzero(is_eligible) < _COARSE_ROWS_MIN:
            return None
        matches = count_sign_matches(self._catalog.signs, vector, part) * is_eligible
        is_related = np.zeros(len(matches), bool)
        is_related[find_above_cutoff(matches, _RELATED_COUNT)] = True
        return is_related

    def find_by_terms(
        self, weights: Mapping[int, float], count: int, subset: Flags | None = None
    ) -> list[int]:
        """Return the rows that hold the most weight of terms; of equals, the shortest."""
        seqs, coverage = self._measure_coverage(weights, subset)

        def select_among(indices: Indices | slice) -> list[int]:
            scores = coverage[indices] - self._measure_length_penalty(seqs[indices])
            return self._select_best(seqs[indices], scores, count)

        if len(seqs) > _LEADING_HOLDER_COUNT:
            # Common terms have many holders, of which the length cannot lift most to the top.
            cutoff = coverage[find_largest(coverage, _LEADING_HOLDER_COUNT)].min()
            best = select_among(np.flatnonzero(coverage >= cutoff - _LENGTH_PENALTY_MAX))
            if len(best) == count:
                return best
        return select_among(slice(None))

    def find_newest_by_terms(self, weights: Mapping[int, float], count: int) -> list[int]:
        """Return the newest of the rows that hold nearly as much weight of terms as any."""
        seqs, coverage = self._measure_coverage(weights, None)
        seqs = seqs[coverage >= 0.7 * coverage.max(initial=0)]
        return self._select_best(seqs, self._catalog.times[seqs], count)

    def find_by_signs(
        self,
        vector: Floats,
        part: slice,
        count: int,
        subset: Flags | None = None,
        *,
        is_coarse: bool = False,
    ) -> list[int]:
        """Return the encoded rows that are roughly nearest to `vector` in its `part`.

        With `is_coarse`, a large scan first narrows the rows by some of the dimensions. That keeps
        a message's close neighbors, but may drop the more distant answers to a question.
        """
        if not (self._catalog.signs.shape[1] and len(vector[part])):
            return []
        is_eligible = self._narrow_rows(subset) & self._catalog.is_encoded
        if not (eligible_count := np.count_nonzero(is_eligible)):
            return []
        if not (is_coarse and eligible_count >= _COARSE_ROWS_MIN):
            return self._scan_signs(vector, part, count, is_eligible, is_coarse=False)
        # The rows before a time stay the same while new messages arrive.
        packed = np.packbits(is_eligible).tobytes().rstrip(b"\0")
        key = hashlib.sha256(vector[part].tobytes() + packed).digest(), part, count
        try:
            seqs = self._catalog.scan_results[key]
        except KeyError:
            seqs = self._scan_signs(vector, part, count, is_eligible, is_coarse=True)
            self._catalog.scan_results[key] = seqs
        return list(seqs)

    def _scan_signs(
        self, vector: Floats, part: slice, count: int, is_eligible: Flags, *, is_coarse: bool
    ) -> list[int]:
        signs = self._catalog.signs
        first = int(is_eligible.argmax())  # The rows after a time are mostly a suffix.

        def count_matches(dimensions: slice) -> NDArray[np.int16]:
            matches = count_sign_matches(signs[first:], vector, dimensions)
            return np.multiply(matches, is_eligible[first:], out=matches)

        if is_coarse:
            coarse = count_matches(slice(part.start, part.start + _COARSE_DIMENSIONS))
            seqs = first + find_above_cutoff(coarse, _COARSE_SURVIVOR_COUNT)
        elif 8 * np.count_nonzero(is_eligible) < len(signs) - first:
            seqs = np.flatnonzero(is_eligible)
        else:
            seqs = first + find_largest(count_matches(part), count * _OVERSAMPLING)
            seqs = seqs[is_eligible[seqs]]
        matches = count_sign_matches(self.get_signs(seqs, part).T, vector[part], slice(0, None))
        return self._select_best(seqs, matches, count)

    def find_newest(self, count: int, subset: Flags | None = None) -> list[int]:
        seqs = np.flatnonzero(self._narrow_rows(subset))
        return self._select_best(seqs, self._catalog.records["time"][seqs], count)

    def _narrow_rows(self, subset: Flags | None) -> Flags:
        return self._is_readable if subset is None else self._is_readable & subset

    def _measure_coverage(
        self, weights: Mapping[int, float], subset: Flags | None
    ) -> tuple[Indices, Floats]:
        holders = [self._find_holders(term) for term in weights]
        if subset is not None:
            holders = [seqs[subset.take(seqs)] for seqs in holders]
        lengths = list(map(len, holders))
        if 32 * sum(lengths) > len(self._is_readable):
            coverage = self.compute_coverage(weights)
            seqs = np.flatnonzero((coverage > 0) & self._narrow_rows(subset))
            return seqs, coverage[seqs]
        seqs, inverse = np.unique(
            np.concatenate([np.zeros(0, np.intp), *holders]), return_inverse=True
        )
        coverage = np.zeros(len(seqs), np.float32)
        np.add.at(coverage, inverse, np.array(list(weights.values()), np.float32).repeat(lengths))
        return seqs, coverage

    def _measure_length_penalty(self, seqs: Indices) -> Floats:
        return np.asarray(_LENGTH_WEIGHT * np.log1p(self._catalog.records["length"][seqs]))

    def _select_best(self, seqs: Indices, scores: NDArray[np.number], count: int) -> list[int]:
        """Return the `count` best of `seqs`, with at most `_REPEATS_MAX` of any one text."""
        repeat_counts = Counter[int]()
        best: list[int] = []
        for _ in range(_SELECTION_ROUNDS_MAX):
            leading = find_largest(scores, count * _OVERSAMPLING)
            records = self._catalog.records.take(seqs[leading])
            records = records[np.lexsort((records["seq"], records["time"], scores[leading]))[::-1]]
            for seq, digest in zip(
                records["seq"].tolist(), records["digest"].tolist(), strict=True
            ):
                repeat_counts[digest] += 1
                if repeat_counts[digest] <= _REPEATS_MAX:
                    best.append(seq)
                if len(best) == count:
                    return best
            if len(leading) == len(seqs):
                break
            # Repeats filled the leading rows, so the next round reads the other texts.
            is_new = ~np.isin(self._catalog.records["digest"][seqs], records["digest"])
            seqs, scores = seqs[is_new], scores[is_new]
        return best

    def _find_common_holders(self, terms: Iterable[int]) -> Indices:
        holders = map(self._find_holders, terms)
        return functools.reduce(lambda a, b: a[np.isin(a, b, kind="table")], holders)

    def _find_holders(self, term_hash: int) -> Indices:
        if term_hash not in self._holders:
            seqs = self._catalog.find_holders(term_hash)
            is_readable = self._is_readable.take(seqs)
            self._holders[term_hash] = seqs if is_readable.all() else seqs[is_readable]
        return self._holders[term_hash]


def _match_filter(catalog: Catalog, memory_filter: MemoryFilter) -> Flags:
    """Return a superset of the matches, since the catalog has a live message's arrival time."""
    times = catalog.times
    is_match: Flags = (times >= memory_filter.start - _ARRIVAL_SKEW_SECONDS_MAX) & (
        times <= memory_filter.end + _ARRIVAL_SKEW_SECONDS_MAX
    )
    if memory_filter.channels is not None:
        is_match &= catalog.match_channels(memory_filter.channels)
    if memory_filter.author:
        is_match &= catalog.match_authors([memory_filter.author])
    return is_match
