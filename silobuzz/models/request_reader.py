"""The built-in model that reads a message to the agent."""

import attrs
from onnxruntime import InferenceSession

from silobuzz.models.message_encoder import MessageEncoder
from silobuzz.models.vectors import compute_sigmoid, compute_softmax
from silobuzz.nlp.protocols import Intent, Labels

_INTENT_PROBABILITY_MIN = 0.7
"""A doubtful request is searched for, which changes nothing and hides no answer."""
_PROBABILITY_MINIMUMS = {Intent.LIST_TODOS: 0.9, Intent.LIST_BLOCKED: 0.9}
"""Ordinary questions about what a person wants or lacks resemble these."""


@attrs.frozen
class RequestReader:
    """It continues from the encoder's first layers. It blocks, and is safe in several threads."""

    _encoder: MessageEncoder
    _session: InferenceSession

    def classify_request(self, text: str, labels: Labels) -> Labels:
        """Return `labels`, which are the encoder's for `text`, with `note` and `intent` set."""
        states = self._encoder.compute_shared_states(text)
        logits = self._session.run(None, {"states": states[None]})[0][0]
        intents = compute_softmax(logits[1:])
        intent = Intent(int(intents.argmax()))
        if intents[intent] < _PROBABILITY_MINIMUMS.get(intent, _INTENT_PROBABILITY_MIN):
            intent = Intent.SEARCH
        return attrs.evolve(labels, note=float(compute_sigmoid(logits)[0]), intent=intent)
