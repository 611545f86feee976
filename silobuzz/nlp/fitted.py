"""Small linear models, whose weights `scripts/commitments` fits and writes to `fitted.json`."""

import functools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from silobuzz.common.json_codec import from_json

WEIGHTS_PATH = Path(__file__).with_name("fitted.json")
_PROBABILITY_MARGIN = 0.02

type Features = Mapping[str, float]


@attrs.frozen
class LinearModel:
    weights: Mapping[str, float]
    threshold: float
    """The lowest probability that is accepted."""

    def compute_score(self, features: Features) -> float:
        return sum(self.weights.get(name, 0) * value for name, value in features.items())

    def compute_probability(self, options: Iterable[Features]) -> float:
        """Return the probability that one of `options` is right. "None of them" scores 0."""
        odds = sum(math.exp(self.compute_score(features)) for features in options)
        return odds / (1 + odds)


@functools.cache
def load_model(name: str) -> LinearModel:
    return LinearModel(**from_json(WEIGHTS_PATH.read_bytes())[name])


def compute_logit(probability: float) -> float:
    """Return the log-odds of `probability`, clipped so that one label cannot outweigh the rest."""
    clipped = min(max(probability, _PROBABILITY_MARGIN), 1 - _PROBABILITY_MARGIN)
    return math.log(clipped / (1 - clipped))
