"""The two learned rankers: one picks a shortlist, and one orders it after the cross-encoder."""

import functools
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from silobuzz.models.onnx_model import WEIGHTS_DIRECTORY, open_session
from silobuzz.models.vectors import Floats, compute_sigmoid, compute_softmax
from silobuzz.nlp.intent.question import Question
from silobuzz.search.candidates import Candidate, RankedCandidate, Ranking
from silobuzz.search.features import append_reranker_features

SHORTLIST_LENGTH = 14
NO_LOGITS = np.zeros((0, 3), np.float32)
_NEWEST_RESERVED_COUNT = 2
_NEAR_BEST_MARGIN = 2.0
_SHORTLISTER_WEIGHT = 0.15
_OUTDATED_WEIGHT = 2.5
_OFF_TOPIC_WEIGHT = 0.5


@attrs.frozen(eq=False)
class Shortlist:
    """Each array has a row for each of `candidates`."""

    candidates: Sequence[Candidate]
    features: Floats
    pair_features: Floats
    scores: Floats
    """The shortlister's."""

    def move_to_front(self, leading: Iterable[Candidate]) -> Shortlist:
        candidates = list(dict.fromkeys([*leading, *self.candidates]))
        order = list(map(self.candidates.index, candidates))
        pair_features = self.pair_features[np.ix_(order, order)]
        return Shortlist(candidates, self.features[order], pair_features, self.scores[order])


class Ranker:
    """Safe to call from several threads."""

    def __init__(self) -> None:
        self._shortlister = open_session(WEIGHTS_DIRECTORY / "shortlister.onnx")
        self._ranker = open_session(WEIGHTS_DIRECTORY / "ranker.onnx")

    def score_features(self, features: Floats) -> Floats:
        """Return a score for each row of `features`. Only their differences mean anything."""
        return np.asarray(self._shortlister.run(None, {"features": features[None]})[0][0])

    def rank_shortlist(self, question: Question, shortlist: Shortlist, logits: Floats) -> Ranking:
        """Order `shortlist`, given the cross-encoder's `logits` for its first candidates."""
        inputs = {
            "features": append_reranker_features(shortlist.features, logits, question)[None],
            "pair_features": shortlist.pair_features[None],
        }
        choice, on_topic, outdated = (output[0] for output in self._ranker.run(None, inputs))
        no_answer = float(compute_softmax(choice)[-1])
        # Averaged with the shortlister, whose errors differ.
        blended = choice[:-1] + _SHORTLISTER_WEIGHT * (shortlist.scores - choice[:-1])
        topical, stale = compute_sigmoid(on_topic), compute_sigmoid(outdated)
        # What is outdated or off topic is no answer, and those outputs recognise it more reliably.
        penalties = _OUTDATED_WEIGHT * np.logaddexp(0, outdated)
        penalties += _OFF_TOPIC_WEIGHT * np.logaddexp(0, -on_topic)
        answers = compute_softmax(blended - penalties) * (1 - no_answer)
        columns = (values.tolist() for values in (answers, topical, stale))
        items = map(RankedCandidate, shortlist.candidates, *columns, strict=True)
        return Ranking(tuple(sorted(items, key=lambda item: -item.answers)), no_answer)


@functools.cache
def load_ranker() -> Ranker:
    return Ranker()


def select_shortlist(candidates: Sequence[Candidate], scores: Floats, length: int) -> list[int]:
    """Return the indices of the best `candidates`, and always the newest that is nearly best."""
    order = [int(index) for index in np.argsort(-scores)]
    near_best = [index for index in order if scores[index] >= scores.max() - _NEAR_BEST_MARGIN]
    newest = sorted(near_best, key=lambda index: candidates[index].position, reverse=True)
    return list(dict.fromkeys([*order[:1], *newest[:_NEWEST_RESERVED_COUNT], *order]))[:length]
