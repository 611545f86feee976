"""What passes between the stages of a search."""

from collections.abc import Collection, Iterable, Mapping

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Memory
from silobuzz.journal.tables.search_entries import hash_terms
from silobuzz.models.message_encoder import Encoding, QuestionEncoding
from silobuzz.nlp.intent.question import Question
from silobuzz.nlp.protocols import Turn
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.user_keys import replace_user_keys

type TermAliases = Mapping[int, Collection[frozenset[int]]]
"""For a term's hash, its alternatives. A text that holds all the terms of one holds that term."""


@attrs.frozen(eq=False)
class Query:
    question: Question
    encoding: QuestionEncoding
    term_weights: Mapping[int, float]
    """The share of each term of the question's subject, by its hash. They add up to 1."""
    absent_terms: frozenset[int]
    """The terms that no readable memory holds."""
    aliases: TermAliases = attrs.Factory(dict)
    _terms_by_text: dict[str, set[int]] = attrs.field(init=False, factory=dict, repr=False)

    def find_terms(self, text: str) -> set[int]:
        """Return the hashes of the terms of `text`, and of those that it holds by an alias."""
        if text not in self._terms_by_text:
            self.store_terms(text, hash_terms(text))
        return self._terms_by_text[text]

    def store_terms(self, text: str, term_hashes: Iterable[int]) -> None:
        """Give `find_terms` the known `term_hashes` of `text`, so that it is not parsed again."""
        own = self._terms_by_text[text] = set(term_hashes)
        own.update([t for t, options in self.aliases.items() if any(map(own.issuperset, options))])


@attrs.frozen(eq=False)
class Candidate:
    memory: Memory
    context: tuple[Memory, ...]
    """The turns that it follows, the most relevant first."""
    encoding: Encoding
    position: tuple[int, int]
    """A time and a seq. Of two candidates, the one with the greater position was said later."""
    context_signs: tuple[bytes, ...] = attrs.field(default=(), repr=False)
    """The token signs of the first turns of `context`. They are empty until a turn is encoded."""
    source_channel: ChannelId = attrs.field(
        default=attrs.Factory(lambda self: self.memory.channel, takes_self=True)
    )
    """Where it was said. The `channel` of another workspace's memory is only the bucket's."""

    def build_turn(self, names: Mapping[UserId, str], about: str = "") -> Turn:
        """Return it as a model reads it: of a long text, the part that best matches `about`."""
        return Turn(
            extract_excerpt(replace_user_keys(self.memory.text, names), about),
            tuple(replace_user_keys(memory.text, names) for memory in self.context),
            names.get(self.memory.author, ""),
        )


@attrs.frozen(eq=False)
class RankedCandidate:
    """A candidate with the ranker's probabilities."""

    candidate: Candidate
    answers: float
    """It is the one to cite first. Over a ranking, these add up to 1 - `Ranking.no_answer`."""
    on_topic: float
    outdated: float
    """It gives an answer that a later message has changed."""


@attrs.frozen
class Ranking:
    items: tuple[RankedCandidate, ...] = ()
    """Best first."""
    no_answer: float = 1.0
    """The probability that no candidate answers the question."""
