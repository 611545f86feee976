"""The built-in cross-encoder: reads a question with a message, or two messages together."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
from onnxruntime import InferenceSession

from silobuzz.models.inputs import InputBuilder
from silobuzz.models.onnx_model import run_segments
from silobuzz.models.thread_pools import FOREGROUND_POOL
from silobuzz.models.vectors import Floats, compute_sigmoid
from silobuzz.nlp.protocols import Turn

_OUTPUT_COUNT = 4


class CrossEncoder:
    """Safe to call from several threads. Every method blocks, and uses several cores."""

    def __init__(self, inputs: InputBuilder, session: InferenceSession) -> None:
        self._inputs = inputs
        self._session = session

    def score_turns(self, question: str, turns: Sequence[Turn]) -> Floats:
        """Return three logits a turn: gives a value, gives the current one, is on topic."""
        first = {0: self._inputs.build_question(question)}
        sequences = [first | self._inputs.build_candidate(turn) for turn in turns]
        return self._run_sequences(sequences)[:, :3]

    def score_replacements(self, pairs: Sequence[tuple[Turn, Turn]]) -> list[float]:
        """For each (older, newer) of `pairs`, return the probability that newer replaces older."""
        sequences = [
            {
                0: self._inputs.build_premise(older),
                3: self._inputs.build_context(older.context[:1]),
                1: self._inputs.build_passage(newer),
                2: self._inputs.build_context(newer.context),
            }
            for older, newer in pairs
        ]
        return [float(value) for value in compute_sigmoid(self._run_sequences(sequences)[:, 3])]

    def _run_sequences(self, sequences: Sequence[Mapping[int, Sequence[int]]]) -> Floats:
        outputs = FOREGROUND_POOL.map(functools.partial(run_segments, self._session), sequences)
        return np.array(list(outputs), np.float32).reshape(len(sequences), _OUTPUT_COUNT)
