"""Encodes, during a search, the candidates that have no usable stored encoding."""

from collections.abc import Mapping
from itertools import islice, takewhile

import attrs

from silobuzz.models.message_encoder import Encoding, MessageEncoder
from silobuzz.models.thread_pools import FOREGROUND_POOL
from silobuzz.nlp.protocols import Turn

_TURNS_MAX = 16
_BUDGET_CHARACTERS = 2400
_ENCODED_CHARACTERS_MAX = 400
_CALL_COST_CHARACTERS = 25


@attrs.define
class OnDemandEncoder:
    """All calls share one budget of characters, which bounds the time that they take."""

    _encoder: MessageEncoder
    _budget: int = attrs.field(init=False, default=_BUDGET_CHARACTERS)

    def encode_turns[K](self, turns: Mapping[K, Turn]) -> dict[K, Encoding]:
        """Encode the first of `turns`, and then as much of their context as the budget allows."""
        texts: set[str] = set()

        def admit_text(text: str) -> bool:
            if text not in texts and self._budget > 0:
                texts.add(text)
                self._budget -= min(len(text), _ENCODED_CHARACTERS_MAX) + _CALL_COST_CHARACTERS
            return text in texts

        keys = [key for key in islice(turns, _TURNS_MAX) if admit_text(turns[key].text)]
        admitted = {
            key: Turn(turns[key].text, tuple(takewhile(admit_text, turns[key].context)))
            # The shorter a message, the more it depends on its context.
            for key in sorted(keys, key=lambda key: len(turns[key].text))
        }
        self._encoder.preload_texts(texts, FOREGROUND_POOL)
        return {key: self._encoder.encode_turn(turn) for key, turn in admitted.items()}
