"""The logistic models of this package, which `python -m scripts.topics fit` writes."""

import functools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import orjson

from silobuzz.models.vectors import Floats

WEIGHTS_PATH = Path(__file__).parent / "weights.json"
BIAS = "bias"


@functools.cache
def load_weights() -> dict[str, dict[str, float]]:
    """Return the weight of each feature, by the name of its model."""
    weights: dict[str, dict[str, float]] = orjson.loads(WEIGHTS_PATH.read_bytes())
    return weights


@functools.cache
def load_weight_matrix(models: tuple[str, ...], features: tuple[str, ...]) -> tuple[Floats, Floats]:
    """Return a row of the weights of `features` for each of `models`, and their biases."""
    weights = load_weights()
    rows = [[weights[model].get(name, 0) for name in (*features, BIAS)] for model in models]
    matrix = np.array(rows, np.float32)
    return matrix[:, :-1], matrix[:, -1]


def compute_logits(model: str, features: Iterable[tuple[str, Floats]]) -> Floats:
    """Return the logits of `model` for named `features`, which are arrays of one shape."""
    weights = load_weights()[model]
    total = scaled = np.zeros(0, np.float32)
    for name, values in features:
        if not total.size:
            total = np.full(values.shape, weights[BIAS], np.float32)
            scaled = np.empty_like(total)
        total += np.multiply(values, np.float32(weights[name]), out=scaled)
    return total


def compute_probability(model: str, features: Mapping[str, float]) -> float:
    """Return the probability of one example. A feature that `model` lacks counts as 0."""
    weights = load_weights()[model]
    logit = weights[BIAS] + sum([weights.get(name, 0) * value for name, value in features.items()])
    return 1 / (1 + math.exp(-logit))
