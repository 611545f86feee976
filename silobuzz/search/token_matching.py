"""Late interaction: how well a message's tokens cover those of a question, by meaning."""

import itertools
from collections.abc import Sequence

import numpy as np

from silobuzz.models.message_encoder import TOKEN_DIMENSIONS, QuestionEncoding
from silobuzz.models.vectors import Floats

_CONTEXT_DISCOUNTS = np.array([0.9, 0.8], np.float32)
CONTEXT_LENGTH = len(_CONTEXT_DISCOUNTS)
_TEXTS_IN_CPU_CACHE = 8


def match_tokens(question: QuestionEncoding, token_signs: Sequence[bytes]) -> Floats:
    """Return an array whose element [i, j] is the best cosine of question token j in text i."""
    distinct = [signs for signs in dict.fromkeys(token_signs) if signs]
    scaled = question.token_vectors.T * np.float32(TOKEN_DIMENSIONS**-0.5)
    parts = []
    for texts in itertools.batched(distinct, _TEXTS_IN_CPU_CACHE, strict=False):
        bits = np.unpackbits(np.frombuffer(b"".join(texts), np.uint8))
        products = bits.reshape(-1, TOKEN_DIMENSIONS).astype(np.float32) @ scaled
        counts = (8 * len(signs) // TOKEN_DIMENSIONS for signs in texts[:-1])
        parts.append(np.maximum.reduceat(products, list(itertools.accumulate(counts, initial=0))))
    offsets = scaled.sum(axis=0)
    best = np.maximum(2 * np.vstack([*parts, offsets / 2]) - offsets, 0)
    index_by_signs = {signs: index for index, signs in enumerate(distinct)}
    return np.asarray(best[[index_by_signs.get(signs, -1) for signs in token_signs]])


def match_with_context(
    question: QuestionEncoding, turns: Sequence[Sequence[bytes]]
) -> tuple[Floats, Floats, Floats]:
    """Return the cosines of `match_tokens` in the message, in the turn before it, and in any.

    Each of `turns` has the token signs of a message, and then of the turns that it follows.
    """
    length = 1 + CONTEXT_LENGTH
    padded = [signs for turn in turns for signs in (*turn, *[b""] * length)[:length]]
    cosines = match_tokens(question, padded).reshape(len(turns), length, -1)
    own, context = cosines[:, 0], cosines[:, 1:] * _CONTEXT_DISCOUNTS[:, None]
    return own, cosines[:, 1], np.maximum(own, context.max(axis=1))
