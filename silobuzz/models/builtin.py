"""The models that ship with silobuzz. Importing this loads none of them, nor numpy."""

import functools
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import trio

from silobuzz.nlp.protocols import Labels, Turn

if TYPE_CHECKING:
    from silobuzz.models.cross_encoder import CrossEncoder
    from silobuzz.models.message_encoder import MessageEncoder
    from silobuzz.models.request_reader import RequestReader

ENCODER_NAME = "silobuzz-minilm-2"
"""Stored with the vectors. Change it with `weights/encoder.onnx`, so that they are made again."""

_LOAD_LOCK = threading.Lock()


@attrs.frozen
class BuiltinModels:
    encoder: MessageEncoder
    cross_encoder: CrossEncoder
    request_reader: RequestReader


def load_models() -> BuiltinModels:
    """Return the models, which all workspaces of a process share. The first call blocks."""
    with _LOAD_LOCK:
        return _load_once()


@functools.cache
def _load_once() -> BuiltinModels:
    from silobuzz.models.cross_encoder import CrossEncoder
    from silobuzz.models.inputs import InputBuilder
    from silobuzz.models.message_encoder import MessageEncoder
    from silobuzz.models.onnx_model import WEIGHTS_DIRECTORY, open_session
    from silobuzz.models.request_reader import RequestReader

    inputs = InputBuilder(WEIGHTS_DIRECTORY / "tokenizer.json")
    text, context, reranker, requests = (
        open_session(WEIGHTS_DIRECTORY / f"{name}.onnx")
        for name in ("encoder", "context", "reranker", "requests")
    )
    encoder = MessageEncoder(inputs, text, context)
    return BuiltinModels(encoder, CrossEncoder(inputs, reranker), RequestReader(encoder, requests))


class BuiltinClassifier:
    """A `Classifier` that runs the built-in encoder in a thread."""

    async def classify_turns(self, turns: Sequence[Turn]) -> list[Labels]:
        return await trio.to_thread.run_sync(
            lambda: [load_models().encoder.encode_turn(turn).labels for turn in turns]
        )


class BuiltinRequestClassifier:
    """A `Classifier` for messages to the agent, which runs the request reader in a thread."""

    async def classify_turns(self, turns: Sequence[Turn]) -> list[Labels]:
        def classify_turn(turn: Turn) -> Labels:
            models = load_models()
            labels = models.encoder.encode_turn(turn).labels
            return models.request_reader.classify_request(turn.text, labels)

        return await trio.to_thread.run_sync(lambda: list(map(classify_turn, turns)))


class BuiltinChangeDetector:
    """A `ChangeDetector` that runs the built-in cross-encoder in a thread."""

    async def score_replacements(self, pairs: Sequence[tuple[Turn, Turn]]) -> list[float]:
        if not pairs:
            return []
        return await trio.to_thread.run_sync(
            lambda: load_models().cross_encoder.score_replacements(pairs)
        )
