"""An ONNX sentence encoder."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, Truncation

from silobuzz.common.errors import OperatorError
from silobuzz.models.hub import TOKENIZER, find_onnx_file
from silobuzz.models.onnx_model import open_session
from silobuzz.models.vectors import Floats, normalize_vectors

_TOKENS_MAX = 256
_E5 = re.compile(r"\be5\b", re.IGNORECASE)
# The mean vector of these unrelated texts estimates the bias common to all of a model's vectors.
_UNRELATED_TEXTS = (
    *("river", "tax", "violin", "hurry", "seven", "blue", "doctor", "engine", "however", "Peru"),
    *("the meeting starts after lunch", "her cat sleeps on the roof", "prices rose last year"),
    *("can you send me the file?", "it failed twice overnight", "thanks, that sounds good"),
)


class SentenceEncoder:
    def __init__(self, name: str, directory: Path) -> None:
        self.name = name
        onnx_path = find_onnx_file(directory)
        if not onnx_path:
            raise OperatorError(f"EMBEDDING_MODEL: {name} lacks {TOKENIZER} or an ONNX model.")
        self._passage_prefix, self._query_prefix = (
            ("passage: ", "query: ") if _E5.search(name) else ("", "")
        )
        try:
            self._tokenizer = Tokenizer.from_file(directory / TOKENIZER).compile()
            self._session = open_session(onnx_path)
            self._bias = {
                prefix: self._encode_texts(prefix, _UNRELATED_TEXTS).mean(axis=0)
                for prefix in {self._passage_prefix, self._query_prefix}
            }
        except Exception as error:  # The errors of onnxruntime have no narrower base.
            raise OperatorError(
                f"EMBEDDING_MODEL: {name} does not load as a sentence encoder "
                f"({type(error).__name__})."
            ) from error

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        return normalize_vectors(
            self._encode_texts(self._passage_prefix, texts) - self._bias[self._passage_prefix]
        )

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        return normalize_vectors(
            self._encode_texts(self._query_prefix, texts) - self._bias[self._query_prefix]
        )

    def _encode_texts(self, prefix: str, texts: Sequence[str]) -> Floats:
        # One at a time: on one core batches gain nothing, and padding costs.
        vectors = {text: self._encode_text(prefix + text) for text in dict.fromkeys(texts)}
        return normalize_vectors(np.array([vectors[text] for text in texts]))

    def _encode_text(self, text: str) -> Floats:
        encoding = self._tokenizer.encode(text, padding=None, truncation=Truncation(_TOKENS_MAX))
        ids = np.array([encoding.ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        feed = {item.name: inputs[item.name] for item in self._session.get_inputs()}
        (hidden_states,) = self._session.run(None, feed)[0]
        return np.asarray(np.atleast_2d(hidden_states).mean(axis=0), np.float32)
