"""Array types, and the arithmetic that every model shares."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]
type Indices = NDArray[np.intp]
type Flags = NDArray[np.bool_]


def normalize_vectors(vectors: Floats) -> Floats:
    """Scale each row of `vectors` to length 1. A zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), np.float32)


def compute_sigmoid(logits: Floats) -> Floats:
    return np.asarray((1 + np.tanh(logits / 2)) / 2, np.float32)


def compute_softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max())
    return np.asarray(odds / odds.sum())
