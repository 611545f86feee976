"""Keeps a message about one ticket, issue or commit from answering a question about another."""

from collections.abc import Sequence

from silobuzz.nlp.text.identifiers import find_identifiers, has_only_conflicting_ids
from silobuzz.search.candidates import Candidate

_UPDATE_PROBABILITY_MIN = 0.5


def filter_by_identifiers(question: str, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the `candidates` that may be about the identifiers of `question`.

    None may if `question` certainly names identifiers, and no candidate mentions any.
    """
    if not any(map(str.isdigit, question)):
        return list(candidates)
    # "ops 412" is an identifier only if a message writes it as one.
    expected = find_identifiers(question) or {
        identifier
        for candidate in candidates
        for identifier in find_identifiers(candidate.memory.text)
        if identifier.is_named(question)
    }
    if not expected:
        return list(candidates)
    is_certain = all(identifier.is_certain for identifier in expected)

    def has_mention(text: str) -> bool:
        return any(identifier.is_mentioned(text) for identifier in expected)

    def is_eligible(candidate: Candidate) -> bool:
        memory = candidate.memory
        if not has_only_conflicting_ids(memory.text, expected):
            return True
        if not is_certain and candidate.encoding.labels.update >= _UPDATE_PROBABILITY_MIN:
            return True  # "We moved to GPT-5" answers a question about GPT-4.
        # A response such as "blocked by OPS-412" is about what it responds to.
        return any(
            has_mention(turn.text) and (memory.thread or "?" in turn.text)
            for turn in candidate.context[:2]
        )

    if is_certain and not any(has_mention(candidate.memory.text) for candidate in candidates):
        return []
    return list(filter(is_eligible, candidates))
