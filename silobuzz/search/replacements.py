"""The learned judgement that one message replaces another, when no question gives a subject."""

import functools
import math

import numpy as np
from onnxruntime import InferenceSession

from silobuzz.common.memoization import memoize_by_digest
from silobuzz.journal.tables.search_entries import hash_terms
from silobuzz.models.message_encoder import ALONE, CONTEXTUAL, TOKEN_DIMENSIONS
from silobuzz.models.onnx_model import WEIGHTS_DIRECTORY, open_session
from silobuzz.models.vectors import Floats, compute_sigmoid
from silobuzz.search.candidates import Candidate

_PROBABILITY_MARGIN = 1e-4


def build_replacement_features(older: Candidate, newer: Candidate) -> Floats:
    """Return all that is known of the pair without a `ChangeDetector`."""
    first, second = older.memory, newer.memory
    features = [
        *(
            3 * older.encoding.vectors[p] @ newer.encoding.vectors[p] - 2
            for p in (ALONE, CONTEXTUAL)
        ),
        *_compare_tokens(older.encoding.token_signs, newer.encoding.token_signs),
        *_compare_terms(first.text, second.text),
        math.log1p(abs(newer.position[0] - older.position[0]) / 600) / 4 - 1,
        first.channel == second.channel,
        first.author == second.author,
        first in newer.context,
        *_describe_message(older),
        *_describe_message(newer),
    ]
    return np.array(features, np.float32)


def append_probability(features: Floats, probability: float) -> Floats:
    """Return `features` with a `ChangeDetector`'s `probability`, as a logit."""
    odds = (probability + _PROBABILITY_MARGIN) / (1 - probability + _PROBABILITY_MARGIN)
    return np.append(features, np.float32(math.log(odds) / 2))


def estimate_replacement(features: Floats, probability: float) -> float:
    """Return the `probability` of a `ChangeDetector`, corrected by the pair's `features`."""
    inputs = {"features": append_probability(features, probability)[None]}
    return float(compute_sigmoid(_load_session().run(None, inputs)[0][0])[0])


@functools.cache
def _load_session() -> InferenceSession:
    return open_session(WEIGHTS_DIRECTORY / "replacement.onnx")


def _describe_message(candidate: Candidate) -> list[float]:
    labels, text = candidate.encoding.labels, candidate.memory.text
    return [
        *(labels.decision, labels.action_item, labels.fact, labels.proposal, labels.question),
        *(labels.update, labels.provisional, labels.completion),
        math.log1p(min(len(text), 1000)) - 4,
        any(map(str.isdigit, text)),
    ]


@memoize_by_digest(3000)
def _compare_terms(first: str, second: str) -> list[float]:
    """Return twice the share of the terms of each text that the other has."""
    old, new = hash_terms(first), hash_terms(second)
    return [2 * len(old & new) / max(len(terms), 1) for terms in (old, new)]


def _compare_tokens(first: bytes, second: bytes) -> list[float]:
    """Return how closely, on average, the tokens of each text are matched in the other."""
    old, new = (
        np.frombuffer(signs, np.uint64).reshape(-1, TOKEN_DIMENSIONS // 64)
        for signs in (first, second)
    )
    cosines = 1 - np.bitwise_count(old[:, None] ^ new).sum(axis=2) * (2 / TOKEN_DIMENSIONS)
    return [4 * float(cosines.max(axis=axis).mean()) - 2 for axis in (1, 0)]
