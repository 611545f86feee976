"""Runs the cross-encoder, the slowest stage of a search, only on uncertain candidates."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from silobuzz.models.vectors import Floats
from silobuzz.nlp.intent.question import Question
from silobuzz.search.candidates import Candidate, Ranking
from silobuzz.search.ranking import NO_LOGITS, Shortlist, load_ranker

_STEP_COUNT = 2
"""How many candidates the cross-encoder reads, in parallel, before the ranker runs again."""
_READ_COUNT_MAX = 4
"""In cross-validation, reading six instead put no more answers first."""
_UNREAD_PROBABILITY_MIN = 0.02
_OUTDATED_WEIGHT = 0.05
"""An outdated candidate is no answer, but it is shown as one that was replaced."""


def rank_in_cascade(
    question: Question,
    shortlist: Shortlist,
    score_candidates: Callable[[Sequence[Candidate]], Floats],
) -> Ranking:
    """Rank `shortlist`, calling `score_candidates` until the unread ones are unlikely to matter."""
    ranker = load_ranker()
    ranking = ranker.rank_shortlist(question, shortlist, NO_LOGITS)
    logits: dict[Candidate, Floats] = {}
    while unread := _select_unread(ranking, logits):
        logits.update(zip(unread, score_candidates(unread), strict=True))
        ordered = shortlist.move_to_front(logits)
        ranking = ranker.rank_shortlist(question, ordered, np.array([*logits.values()]))
    return ranking


def _select_unread(ranking: Ranking, read: Collection[Candidate]) -> list[Candidate]:
    """Return the candidates for the next step, or none if the cascade ends.

    The first step always runs: unread, a change to one value looks like a change to all of them.
    """
    probabilities = {
        item.candidate: item.answers + _OUTDATED_WEIGHT * item.outdated
        for item in ranking.items
        if item.candidate not in read
    }
    unread = sorted(probabilities, key=probabilities.__getitem__, reverse=True)[:_STEP_COUNT]
    unread_probability = sum(map(probabilities.__getitem__, unread))
    is_complete = len(read) >= _READ_COUNT_MAX or unread_probability < _UNREAD_PROBABILITY_MIN
    return [] if read and is_complete else unread
