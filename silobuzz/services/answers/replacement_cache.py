"""Reuses the scores of pairs of turns, since each listing checks the same pairs again."""

import contextlib
from collections.abc import Sequence

import attrs

from silobuzz.common.memoization import DigestCache
from silobuzz.nlp.protocols import ChangeDetector, Turn

_ENTRIES_MAX = 10_000


class CachingChangeDetector:
    """A `ChangeDetector`. `detector` must score each pair independently of the others."""

    def __init__(self, detector: ChangeDetector) -> None:
        self._detector = detector
        self._scores = DigestCache[float](_ENTRIES_MAX)

    async def score_replacements(self, pairs: Sequence[tuple[Turn, Turn]]) -> list[float]:
        keys = [tuple(map(attrs.astuple, pair)) for pair in pairs]  # A Turn's repr omits its text.
        scores: dict[int, float] = {}
        for index, key in enumerate(keys):
            with contextlib.suppress(KeyError):
                scores[index] = self._scores[key]
        missing = [index for index in range(len(pairs)) if index not in scores]
        computed = await self._detector.score_replacements([pairs[index] for index in missing])
        for index, score in zip(missing, computed, strict=True):
            scores[index] = self._scores[keys[index]] = score
        return [scores[index] for index in range(len(pairs))]
