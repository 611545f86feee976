"""What the agent needs of any model that reads chat. Every method takes a batch."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Protocol

import attrs

from silobuzz.domain.memory import Kind


@attrs.frozen
class Turn:
    """A message as a model reads it."""

    text: str = attrs.field(repr=False)
    context: tuple[str, ...] = attrs.field(default=(), repr=False)
    """The texts of the turns that it follows, nearest first."""
    author_name: str = ""


class Intent(IntEnum):
    """What a message to the agent asks for. The values index the request reader's logits."""

    SEARCH = 0
    """None of the others: a question to look up, or a note."""
    SUMMARIZE_THREAD = 1
    CATCH_UP = 2
    """What happened in a period or a channel, on no particular subject."""
    TOPIC_STATUS = 3
    FIND_EXPERT = 4
    LIST_TODOS = 5
    LIST_BLOCKED = 6
    UNSUPPORTED = 7
    """An action that the agent cannot take."""
    REJECT_ANSWER = 8
    """The last answer was wrong, and no other value is given."""
    THANKS = 9


@attrs.frozen
class Labels:
    """Independent probabilities, in the order of the encoder's outputs, and then the intent."""

    decision: float = 0
    action_item: float = 0
    fact: float = 0
    preference: float = 0
    proposal: float = 0
    question: float = 0
    update: float = 0
    """The text makes an earlier message out of date."""
    provisional: float = 0
    """The text is of a sort that later messages make out of date."""
    note: float = 0
    """Said to the agent, the text tells it something to keep, and asks nothing."""
    asks_reason: float = 0
    asks_list: float = 0
    completion: float = 0
    """The text reports that an action item is done, or that a blocker is cleared."""
    self_assigned: float = 0
    """If the text is an action item, its author is the owner."""
    blocker: float = 0
    """The text says that some work is blocked or waiting."""
    intent: Intent = attrs.field(default=Intent.SEARCH, converter=Intent)
    """Set only by the classifier of messages to the agent."""

    @property
    def kind(self) -> Kind:
        """The kind that exceeds its threshold by the most, or `Kind.TALK`."""
        margins = {
            Kind.TALK: 0.0,
            Kind.DECISION: self.decision - _DECISION_PROBABILITY_MIN,
            Kind.ACTION_ITEM: self.action_item - _ACTION_ITEM_PROBABILITY_MIN,
            Kind.FACT: self.fact - _FACT_PROBABILITY_MIN,
            Kind.PREFERENCE: self.preference - _PREFERENCE_PROBABILITY_MIN,
        }
        return max(margins, key=margins.__getitem__)

    def is_note(self, *, replies_to_answer: bool) -> bool:
        """Return whether a message to the agent is stored, instead of answered as a question."""
        return self.note >= (
            _REPLY_NOTE_PROBABILITY_MIN if replies_to_answer else _NOTE_PROBABILITY_MIN
        )


UPDATE_PROBABILITY_MIN = 0.1
"""Below this `Labels.update`, a message is not checked for what it replaces."""

_DECISION_PROBABILITY_MIN = 0.45
_ACTION_ITEM_PROBABILITY_MIN = 0.4
_FACT_PROBABILITY_MIN = 0.75
_PREFERENCE_PROBABILITY_MIN = 0.6
_NOTE_PROBABILITY_MIN = 0.85
_REPLY_NOTE_PROBABILITY_MIN = 0.8


class Classifier(Protocol):
    async def classify_turns(self, turns: Sequence[Turn]) -> Sequence[Labels]:
        """Return the labels of each of `turns`. Never call this in a write transaction."""


class ChangeDetector(Protocol):
    async def score_replacements(self, pairs: Sequence[tuple[Turn, Turn]]) -> list[float]:
        """For each (older, newer) of `pairs`, return the probability that newer replaces older."""
