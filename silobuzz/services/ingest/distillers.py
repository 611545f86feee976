"""Turning an episode into statements with a `Classifier`."""

import itertools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Episode, Kind, Memory, Origin, derive_id
from silobuzz.nlp.protocols import Classifier, Labels, Turn
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.sentences import split_lines, split_sentences
from silobuzz.services.ingest.annotations import Annotations

_LIST_LINES_MIN = 2
_LIST_ITEM_PROBABILITY_MIN = 0.6
_EXTRA_SENTENCE_PROBABILITY = 0.8
"""Above the thresholds of `Labels.kind`, since a false positive sends talk to a remote store."""
_BULLET = re.compile(r"(?:[-*•]|\d{1,2}[.)])\s+")


@attrs.frozen
class Distillation:
    statements: Sequence[Memory] = ()
    """New statements, and turns with the text that a store of statements should be sent."""
    annotations: Annotations | None = None


class Distiller(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def batch_max(self) -> int:
        """The maximum number of episodes to distill between two commits."""

    async def distill_episode(self, episode: Episode, names: Mapping[UserId, str]) -> Distillation:
        """Raises `Outage` or `ModelRefused`."""


@attrs.frozen
class BuiltinDistiller:
    """Distills turns that have their kinds already. It writes no words of its own."""

    _classifier: Classifier
    _feeds_store: bool
    """Whether a store is sent the turns, which are then cut down to their notable sentences."""
    name: str = "the built-in model"
    batch_max: int = 25

    async def distill_episode(self, episode: Episode, names: Mapping[UserId, str]) -> Distillation:
        known = {turn.id: turn for turn in (*episode.context, *episode.turns)}
        distilled: list[Memory | None] = []
        for turn in episode.turns:
            items = await self._split_list(turn)
            if not self._feeds_store:
                distilled += items
            elif items:
                distilled += [await self._trim_memory(item, ()) for item in items]
            elif turn.kind not in (Kind.TALK, Kind.EXPLICIT):  # A note is sent whole.
                prompts = [known[source] for source in turn.support if source in known]
                distilled.append(await self._trim_memory(turn, prompts))
        return Distillation([memory for memory in distilled if memory])

    async def _split_list(self, turn: Memory) -> list[Memory]:
        """Return a statement for each decision and action item, if `turn` lists several."""
        lines = split_lines(turn.text)
        if len(lines) < _LIST_LINES_MIN or turn.by_bot:
            return []
        heading, parts = "", []
        for line in lines:
            if line.endswith(":"):
                heading = line
            else:
                parts.append(
                    (heading, line[bullet.end() :] if (bullet := _BULLET.match(line)) else line)
                )
        labels = await self._classifier.classify_turns([Turn(" ".join(part)) for part in parts])
        statement = attrs.evolve(turn, origin=Origin.STATEMENT, support=(turn.id,))
        items = {
            text: attrs.evolve(
                statement, id=derive_id(turn.id, label.kind, text), kind=label.kind, text=text
            )
            for (_, text), label in zip(parts, labels, strict=True)
            if max(label.decision, label.action_item) >= _LIST_ITEM_PROBABILITY_MIN
        }
        return list(items.values()) if len(items) > 1 else []

    async def _trim_memory(self, memory: Memory, prompts: Sequence[Memory]) -> Memory | None:
        """Return `memory` with only its notable sentences, after the proposal that it settles.

        Return None if its text is only quotations and code.
        """
        context = tuple(prompt.text for prompt in prompts)
        sentences = await self._select_sentences(
            memory.text, context, operator.attrgetter(memory.kind.value)
        )
        if not sentences:
            return None
        quoted = [
            f"{extract_excerpt(' '.join(proposal))} — "
            for text in context
            if (proposal := await self._select_sentences(text, (), _get_prompt_probability))
        ]
        return attrs.evolve(memory, text="".join(quoted) + "\n".join(sentences))

    async def _select_sentences(
        self, text: str, context: tuple[str, ...], get_probability: Callable[[Labels], float]
    ) -> list[str]:
        """Return the likeliest sentence of `text`, and any above `_EXTRA_SENTENCE_PROBABILITY`."""
        if len(sentences := split_sentences(text)) <= 1:
            return sentences
        labels = await self._classifier.classify_turns([Turn(s, context) for s in sentences])
        probabilities = list(map(get_probability, labels))
        threshold = min(max(probabilities), _EXTRA_SENTENCE_PROBABILITY)
        return list(itertools.compress(sentences, (p >= threshold for p in probabilities)))


def _get_prompt_probability(labels: Labels) -> float:
    return max(labels.proposal, labels.question)
