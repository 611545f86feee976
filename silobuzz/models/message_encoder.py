"""The built-in encoder: a message's vectors and its labels."""

import functools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, wait

import attrs
import numpy as np
from onnxruntime import InferenceSession

from silobuzz.models.builtin import ENCODER_NAME
from silobuzz.models.embedding import Embedder
from silobuzz.models.inputs import InputBuilder
from silobuzz.models.onnx_model import run_segments
from silobuzz.models.vectors import Floats, compute_sigmoid
from silobuzz.nlp.protocols import Labels, Turn
from silobuzz.nlp.text.similar_words import derive_base_forms
from silobuzz.nlp.text.strikethrough import is_fully_struck, remove_struck_text

DIMENSIONS = 384
ALONE = slice(0, DIMENSIONS)
CONTEXTUAL = slice(DIMENSIONS, 2 * DIMENSIONS)
EXTRA = slice(2 * DIMENSIONS, None)
"""The vector from `EMBEDDING_MODEL`; empty if that is not set."""

TOKEN_DIMENSIONS = 256

_CONTEXT_LENGTH = 3
_CACHED_TEXT_COUNT = 512
_CACHED_OUTPUT_COUNT = 16
_EXTRA_CHARACTERS_MAX = 2000
_LABEL_COUNT = len(attrs.fields(Labels)) - 1


@attrs.frozen(eq=False)
class Encoding:
    vectors: Floats = attrs.field(repr=False)
    """Unit vectors end to end: `ALONE`, `CONTEXTUAL` and `EXTRA`."""
    labels: Labels
    token_signs: bytes = attrs.field(default=b"", repr=False)
    """For each token of the message, the sign bits of a vector of `TOKEN_DIMENSIONS`."""


@attrs.frozen(eq=False, kw_only=True)
class QuestionEncoding(Encoding):
    token_vectors: Floats = attrs.field(repr=False)
    token_shares: Floats = attrs.field(repr=False)
    """How much each token matters. They add up to 1."""


@attrs.frozen
class MessageEncoder:
    """Safe to call from several threads. Every method blocks. It is an `Embedder` too."""

    _inputs: InputBuilder
    _text_session: InferenceSession
    _context_session: InferenceSession
    _extra: Embedder | None = None
    name: str = ENCODER_NAME
    _read_cached: Callable[[tuple[int, ...]], tuple[Floats, bytes]] = attrs.field()
    """A message is the context of the next ones, and is read only once for all of them."""

    _run_cached: Callable[[tuple[int, ...]], list[Floats]] = attrs.field()
    """A request is labelled, routed and searched for with one run of the network."""

    @_run_cached.default
    def _create_output_cache(self) -> Callable[[tuple[int, ...]], list[Floats]]:
        return functools.lru_cache(_CACHED_OUTPUT_COUNT)(self._run_network)

    @_read_cached.default
    def _create_cache(self) -> Callable[[tuple[int, ...]], tuple[Floats, bytes]]:
        return functools.lru_cache(_CACHED_TEXT_COUNT)(self._read_message)

    @property
    def has_extra(self) -> bool:
        return self._extra is not None

    def is_dictionary_word(self, word: str) -> bool:
        """Return whether `word`, or its base form, is one of the tokenizer's English words."""
        return any(map(self._inputs.is_whole_token, derive_base_forms(word)))

    def with_embedder(self, extra: Embedder | None) -> MessageEncoder:
        """Return an encoder whose encodings end with the vector of `extra`."""
        return attrs.evolve(self, extra=extra)

    def preload_texts(self, texts: Iterable[str], pool: Executor) -> None:
        """Read `texts` in parallel, for later calls of `encode_turn`, which report any failure."""

        def read_text(text: str) -> None:
            self._read_cached(tuple(self._inputs.build_message(text)))

        wait([pool.submit(read_text, text) for text in dict.fromkeys(texts)])

    def encode_turn(self, turn: Turn) -> Encoding:
        texts = turn.text, *(() if is_fully_struck(turn.text) else turn.context[:_CONTEXT_LENGTH])
        read = [self._read_cached(tuple(self._inputs.build_message(text))) for text in texts]
        summary, token_signs = read[0]
        contextual, labels = self._read_context([summary for summary, _ in read])
        start = remove_struck_text(turn.text)[:_EXTRA_CHARACTERS_MAX]
        extra = self._extra.embed_texts([start]) if self._extra else ()
        vectors = np.concatenate([summary[-DIMENSIONS:], contextual, *extra])
        return Encoding(vectors, labels, token_signs)

    def encode_question(self, text: str) -> QuestionEncoding:
        """The question's one vector is repeated, so that its parts match those of a message."""
        summary, token_vectors, token_shares, _ = self._read_question(text)
        vector, labels = self._read_context([summary])
        extra = self._extra.embed_queries([text]) if self._extra else ()
        return QuestionEncoding(
            np.concatenate([vector, vector, *extra]),
            labels,
            token_vectors=token_vectors,
            token_shares=token_shares,
        )

    def compute_shared_states(self, text: str) -> Floats:
        """Return the token states of `text` after the layers that the request reader shares."""
        return self._read_question(text)[-1]

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        return np.array([self.encode_turn(Turn(text)).vectors[ALONE] for text in texts])

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        return np.array([self.encode_question(text).vectors[ALONE] for text in texts])

    def _run_network(self, tokens: tuple[int, ...]) -> list[Floats]:
        return run_segments(self._text_session, {0: tokens})

    def _read_question(self, text: str) -> list[Floats]:
        return self._run_cached(tuple(self._inputs.build_question(text)))

    def _read_message(self, tokens: tuple[int, ...]) -> tuple[Floats, bytes]:
        """Return the summary of a text, which ends with its unit vector, and its token signs."""
        summary, token_vectors, *_ = self._run_cached(tokens)
        return summary, np.packbits(token_vectors > 0).tobytes()

    def _read_context(self, summaries: Sequence[Floats]) -> tuple[Floats, Labels]:
        """Return the vector and the labels of the first of `summaries`, read with the others."""
        padded = np.zeros((1, 1 + _CONTEXT_LENGTH, len(summaries[0])), np.float32)
        padded[0, : len(summaries)] = summaries
        (vector,), (logits,) = self._context_session.run(None, {"summaries": padded})
        return vector, Labels(*compute_sigmoid(logits[:_LABEL_COUNT]).tolist())
