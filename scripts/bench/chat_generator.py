"""Generated work chat. Word frequencies follow Zipf's law, over real words and made-up names."""

import itertools
import random
import re
from collections.abc import Iterator

_NOUNS = """
release build deploy service database migration dashboard customer invoice contract budget review
ticket incident alert backup cluster queue cache index report launch campaign vendor roadmap meeting
offsite candidate interview laptop office policy certificate gateway checkout refund search pipeline
schema token login onboarding newsletter pricing survey forecast audit licence warehouse shipment
supplier prototype design mockup translation website tablet printer network firewall storage quota
latency outage rollback runbook branch merge test flag metric webhook scheduler export import
discount trial partner workshop deadline milestone sprint estimate proposal agenda recording payroll
renewal
"""
_VERBS = """
check fix move update review test ship merge restart rename split archive measure document rewrite
cancel extend approve schedule upgrade replace monitor clean compare rebuild publish translate renew
"""
_ADJECTIVES = (
    "slow broken flaky ready late stable noisy expensive green stuck fine confusing urgent stale"
)
_DAYS = "Monday Tuesday Wednesday Thursday Friday tomorrow March April October"
_MESSAGE_TEMPLATES = [
    (12, "the {name} {noun} looks {adjective} again after the {noun} {noun}"),
    (10, "has anyone had a chance to {verb} the {name} {noun} since the last {noun}?"),
    (10, "just tried to {verb} the {noun} for {name} and the {noun} came back {adjective}"),
    (8, "thanks, that helps with the {noun}"),
    (6, "ok"),
    (8, "{name} {noun} is at {number} now, mostly because of the {adjective} {noun} in {name}"),
    (6, "not sure why {name} needs its own {noun}, but the {noun} {noun} seems {adjective} to me"),
    (5, "for context: {name} uses the {noun} {noun}, and {name} still depends on the old {noun}."
        " Last time we tried to {verb} it the {noun} was {adjective} for {number} minutes"),
    (3, "I'll {verb} the {name} {noun} by {day}"),
    (2, "we decided to {verb} the {name} {noun} on {day}"),
    (1, "update: the {name} {noun} moved to {day}"),
    (1, "how about we {verb} the {name} {noun}?"),
    (1, "yeah let's do that"),
    (1, "done, the {name} {noun} is live now"),
    (1, "I'm blocked on the {name} {noun}, still waiting for the {noun}"),
]  # fmt: skip
_QUESTION_TEMPLATES = [
    "what did we decide about the {name} {noun}?",
    "why is the {noun} for {name} {adjective}?",
    "who is going to {verb} the {noun} {noun}?",
    "when do we {verb} the {name} {noun}?",
]
_NAME_COUNT = 30_000


def find_template(message: str) -> str:
    """Return the template from which `message` was generated."""
    return next(
        template
        for _, template in _MESSAGE_TEMPLATES
        if re.fullmatch(re.sub(r"\\\{\w+\\\}", r"\\w+", re.escape(template)), message)
    )


class ChatGenerator:
    def __init__(self, seed: int) -> None:
        self._rng = rng = random.Random(seed)
        syllables = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
        self.names = ["".join(rng.choices(syllables, k=3)) for _ in range(_NAME_COUNT)]
        """The most frequent first."""
        self._words = {
            "noun": self._sample_zipf(_NOUNS.split()),
            "verb": self._sample_zipf(_VERBS.split()),
            "adjective": self._sample_zipf(_ADJECTIVES.split()),
            "day": self._sample_zipf(_DAYS.split()),
            "number": self._sample_zipf([str(index) for index in range(2, 2000)]),
            "name": self._sample_zipf(self.names),
        }
        self._templates = self._sample_weighted(
            [text for _, text in _MESSAGE_TEMPLATES], [weight for weight, _ in _MESSAGE_TEMPLATES]
        )

    def generate_message(self) -> str:
        return next(self._templates).format_map(self)

    def generate_question(self) -> str:
        return self._rng.choice(_QUESTION_TEMPLATES).format_map(self)

    def __getitem__(self, part_of_speech: str) -> str:
        return next(self._words[part_of_speech])

    def _sample_zipf(self, words: list[str]) -> Iterator[str]:
        return self._sample_weighted(words, [1 / (rank + 3) for rank in range(len(words))])

    def _sample_weighted(self, items: list[str], weights: list[float]) -> Iterator[str]:
        cumulative_weights = list(itertools.accumulate(weights))
        while True:
            yield from self._rng.choices(items, cum_weights=cumulative_weights, k=1000)
