"""Token ids for the built-in models. Training builds its inputs here too."""

from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer

from silobuzz.common.text import sanitize_text
from silobuzz.nlp.protocols import Turn
from silobuzz.nlp.text.spellings import space_identifiers
from silobuzz.nlp.text.strikethrough import remove_struck_text
from silobuzz.nlp.text.user_keys import replace_npubs

_UNKNOWN, _CLS, _SEP = 100, 101, 102
_QUESTION_TOKENS_MAX = 48
_MESSAGE_TOKENS_MAX = 94
_PASSAGE_TOKENS_MAX = 80
_AUTHOR_TOKENS_MAX = 6
_CONTEXT_TURN_TOKENS_MAX = 20
_CONTEXT_TOKENS_MAX = 40
_CANDIDATE_TOKENS_MAX = 56
_CHARACTERS_PER_TOKEN_MAX = 10
_GENERIC_HANDLE = "@alex"
"""Stands for an npub, whose 40 tokens no model would read as a person."""


class InputBuilder:
    """Each method returns one segment of a model's input, with its special tokens."""

    def __init__(self, tokenizer_path: Path) -> None:
        self._tokenizer = Tokenizer.from_file(tokenizer_path).compile()

    def build_question(self, text: str) -> list[int]:
        return [_CLS, *self._tokenize(text, _QUESTION_TOKENS_MAX), _SEP]

    def build_message(self, text: str) -> list[int]:
        """The encoder's input. It has no author, whose display name can change."""
        return [_CLS, *self._tokenize(text, _MESSAGE_TOKENS_MAX), _SEP]

    def build_passage(self, turn: Turn) -> list[int]:
        """The message that the cross-encoder judges."""
        author = self._tokenize(f"{turn.author_name}:", _AUTHOR_TOKENS_MAX)
        return [*author, *self._tokenize(turn.text, _PASSAGE_TOKENS_MAX), _SEP]

    def build_candidate(self, turn: Turn) -> dict[int, list[int]]:
        """A possible answer and its context, by segment. A longer message needs less context."""
        passage = self.build_passage(turn)
        tokens_max = min(_CANDIDATE_TOKENS_MAX - len(passage), _CONTEXT_TOKENS_MAX)
        return {1: passage, 2: self.build_context(turn.context, tokens_max)}

    def build_premise(self, turn: Turn) -> list[int]:
        """The older message of a pair, which takes the position of the question."""
        return [_CLS, *self.build_passage(turn)]

    def build_context(
        self, texts: Sequence[str], tokens_max: int = _CONTEXT_TOKENS_MAX
    ) -> list[int]:
        """The start of each of `texts`, within `tokens_max`. Never empty."""
        tokens: list[int] = []
        for text in texts:
            limit = min(_CONTEXT_TURN_TOKENS_MAX, tokens_max - len(tokens) - 1)
            if limit > 2:
                tokens += [*self._tokenize(text, limit), _SEP]
        return tokens or [_SEP]

    def is_whole_token(self, word: str) -> bool:
        tokens = self._tokenize(word, len(word))
        return len(tokens) == 1 and tokens != [_UNKNOWN]

    def _tokenize(self, text: str, limit: int) -> list[int]:
        text = replace_npubs(remove_struck_text(text), _GENERIC_HANDLE)
        # The tokenizer ignores case, so it would not find the words of a camelCase identifier.
        text = space_identifiers(text[: limit * _CHARACTERS_PER_TOKEN_MAX])
        encoding = self._tokenizer.encode(
            sanitize_text(text),  # It rejects surrogates.
            add_special_tokens=False,
            encode_special_tokens=True,  # "[SEP]" in chat stays text.
            padding=None,
            truncation=None,
        )
        return list(encoding.ids[:limit])
