"""Which entries hold which terms, as a few sorted arrays."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from silobuzz.models.vectors import Indices

_MERGED_LENGTH_MAX = 1 << 17


class Postings:
    def __init__(self) -> None:
        # Each element has a term's hash in its high half and an entry's version in its low half.
        self._runs: list[NDArray[np.uint64]] = []

    def add_terms(self, hashes: NDArray[np.uint32], versions: Indices) -> None:
        run = hashes.astype(np.uint64) << 32 | versions.astype(np.uint64)
        # Merging only runs of a similar size keeps both their number and the work logarithmic.
        while self._runs and len(self._runs[-1]) <= min(2 * len(run), _MERGED_LENGTH_MAX):
            run = np.concatenate([self._runs.pop(), run])
        run.sort()
        self._runs.append(run)

    def find_versions(self, term_hash: int) -> Indices:
        """Return the versions of the entries that hold `term_hash`, superseded ones included."""
        bounds = np.array([term_hash << 32, term_hash << 32 | 0xFFFF_FFFF], np.uint64)
        spans = [run[slice(*run.searchsorted(bounds))] for run in self._runs]
        return (np.concatenate([bounds[:0], *spans]) & 0xFFFF_FFFF).astype(np.intp)

    def filter_present(self, term_hashes: Iterable[int]) -> list[int]:
        """Return those of `term_hashes` that any entry holds, superseded ones included."""
        hashes = np.unique(np.fromiter(term_hashes, np.uint64))
        is_present = np.zeros(len(hashes), bool)
        for run in filter(len, self._runs):
            is_present |= run.take(run.searchsorted(hashes << 32), mode="clip") >> 32 == hashes
        return [int(term_hash) for term_hash in hashes[is_present]]
