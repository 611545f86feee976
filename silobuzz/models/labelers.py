"""A `Classifier` and a `ChangeDetector` that call a language model."""

from collections.abc import Callable, Iterator, Sequence

import attrs
import structlog

from silobuzz.common.text import collapse_whitespace
from silobuzz.models.language import EmptyCompletion, LanguageModel, PromptTimedOut, PromptTooLong
from silobuzz.nlp.llm import prompts
from silobuzz.nlp.llm.checks import Source, find_unsupported
from silobuzz.nlp.llm.quoting import estimate_tokens, shorten_text
from silobuzz.nlp.llm.replies import (
    BASIS_LENGTH_MAX,
    BATCH_LENGTH_MAX,
    LABELING_FORMAT,
    REPLACEMENT_FORMAT,
    MessageLabel,
    ReplyFormat,
)
from silobuzz.nlp.protocols import Labels, Turn
from silobuzz.nlp.text.secrets import mask_secrets

log = structlog.get_logger()

_CONTEXT_LENGTH_MAX = 3
_TURN_CHARACTERS_MAX = 1200
_CONTEXT_CHARACTERS_MAX = 240
_STATEMENT_CHARACTERS_MAX = 500
_TOPIC_CHARACTERS_MAX = 60


class _TruncatedReply(EmptyCompletion):
    pass


@attrs.frozen
class DetailedLabels(Labels):
    """`Labels`, and what only a language model gives. A text that failed a check is empty."""

    statement: str = attrs.field(default="", repr=False)
    owner_name: str = attrs.field(default="", repr=False)
    topic: str = attrs.field(default="", repr=False)
    basis: tuple[str, ...] = attrs.field(default=(), repr=False)
    """The texts of the other turns that these labels depend on."""


@attrs.frozen
class LanguageModelClassifier:
    model: LanguageModel
    _context_tokens: int

    async def classify_turns(self, turns: Sequence[Turn]) -> Sequence[DetailedLabels]:
        """Return the labels of `turns`, which are consecutive turns of one conversation."""
        budget = self._context_tokens - LABELING_FORMAT.tokens_max
        batches = _split_batches(turns, _build_labeling_prompt, budget)
        return [labels for batch in batches for labels in await self._classify_batch(batch)]

    async def _classify_batch(self, turns: Sequence[Turn]) -> list[DetailedLabels]:
        """Label `turns` in one call, or in halves if the prompt is too long or too slow."""
        try:
            reply = await _request_reply(self.model, _build_labeling_prompt(turns), LABELING_FORMAT)
        except PromptTooLong, PromptTimedOut, _TruncatedReply:
            if not (middle := len(turns) // 2):
                raise
            first_half = await self._classify_batch(turns[:middle])
            return first_half + await self._classify_batch(turns[middle:])
        numbered = dict(enumerate([*map(Turn, _list_context(turns)), *turns], 1))
        by_number = {label.message: label for label in reversed(reply.labels if reply else [])}
        return [
            _check_label(by_number[number], numbered) if number in by_number else DetailedLabels()
            for number in list(numbered)[-len(turns) :]
        ]


@attrs.frozen
class LanguageModelChangeDetector:
    _model: LanguageModel
    _context_tokens: int

    async def score_replacements(self, pairs: Sequence[tuple[Turn, Turn]]) -> list[float]:
        """Return 1 or 0 for each of `pairs`, or 0.5 if the model's reply was unusable."""
        budget = self._context_tokens - REPLACEMENT_FORMAT.tokens_max
        shortened = [(_shorten_turn(older), _shorten_turn(newer)) for older, newer in pairs]
        scores: list[float] = []
        for batch in _split_batches(shortened, prompts.build_replacement_prompt, budget):
            prompt = prompts.build_replacement_prompt(batch)
            reply = await _request_reply(self._model, prompt, REPLACEMENT_FORMAT)
            numbers = range(1, len(batch) + 1)
            if reply and set(reply.replaced) <= set(numbers):
                scores += [float(number in reply.replaced) for number in numbers]
            else:
                scores += [0.5] * len(batch)
        return scores


async def _request_reply[Reply](
    model: LanguageModel, prompt: str, reply_format: ReplyFormat[Reply]
) -> Reply | None:
    """Return None if the output is unusable. Raise `_TruncatedReply` if it was cut off."""
    output = await model.complete_prompt(prompt, reply_format)
    if (reply := reply_format.parse_output(output)) is None:
        if output.count("{") > output.count("}"):
            raise _TruncatedReply("The model stopped in the middle of its reply.")
        log.warning("The model's reply was unusable", model=model.name, task=reply_format.name)
    return reply


def _split_batches[T](
    items: Sequence[T], build_prompt: Callable[[Sequence[T]], str], tokens_max: int
) -> Iterator[list[T]]:
    """Yield runs of `items` whose prompt fits `tokens_max`. A run has at least one item."""
    batch: list[T] = []
    for item in items:
        is_full = len(batch) == BATCH_LENGTH_MAX
        if batch and (is_full or estimate_tokens(build_prompt([*batch, item])) > tokens_max):
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch


def _list_context(turns: Sequence[Turn]) -> list[str]:
    """Return the texts that `turns` follow and do not include, oldest first."""
    own = {turn.text for turn in turns}
    texts = (text for turn in turns for text in reversed(turn.context[:_CONTEXT_LENGTH_MAX]))
    return [text for text in dict.fromkeys(texts) if text not in own]


def _build_labeling_prompt(turns: Sequence[Turn]) -> str:
    context = list(map(_shorten_context, _list_context(turns)))
    return prompts.build_labeling_prompt(context, list(map(_shorten_turn, turns)))


def _shorten_turn(turn: Turn) -> Turn:
    text = shorten_text(turn.text, _TURN_CHARACTERS_MAX)
    return Turn(text, tuple(map(_shorten_context, turn.context[:1])), turn.author_name)


def _shorten_context(text: str) -> str:
    return shorten_text(text, _CONTEXT_CHARACTERS_MAX)


def _check_label(label: MessageLabel, turns: dict[int, Turn]) -> DetailedLabels:
    basis = [turns[n] for n in dict.fromkeys(label.basis) if n in turns and n != label.message][
        :BASIS_LENGTH_MAX
    ]
    sources = [Source(turn.text, (turn.author_name,)) for turn in (turns[label.message], *basis)]
    people = [turn.author_name for turn in turns.values()]

    def check_text(text: str, characters_max: int) -> str:
        is_valid = len(text) <= characters_max and any(map(str.isalpha, text))
        if not is_valid or find_unsupported(text, sources, people=people):
            return ""
        return mask_secrets(collapse_whitespace(text))

    return DetailedLabels(
        decision=label.kind == "decision",
        action_item=label.kind == "action_item",
        fact=label.kind == "fact",
        preference=label.kind == "preference",
        update=label.is_update,
        statement=check_text(label.statement, _STATEMENT_CHARACTERS_MAX),
        owner_name=label.owner if label.kind == "action_item" else "",
        topic=check_text(label.topic.casefold(), _TOPIC_CHARACTERS_MAX),
        basis=tuple(turn.text for turn in basis),
    )
