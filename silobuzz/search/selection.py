"""From a ranking to the few entries that an answer shows. See docs/ranking.md."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Memory, Origin, ResultItem
from silobuzz.journal.tables.search_entries import hash_term
from silobuzz.models.message_encoder import EXTRA
from silobuzz.nlp.text.equality import normalize_text
from silobuzz.nlp.text.sentences import is_question
from silobuzz.search.candidates import Candidate, Query, RankedCandidate, Ranking
from silobuzz.search.versions import VersionPair, build_pair, can_replace

_DECLINE_PROBABILITY = 0.73
_UNKNOWN_NAME_DECLINE_PROBABILITY = 0.2
_SOLE_MESSAGE_DECLINE_PROBABILITY = 0.9
"""The only message on a topic is worth showing as the closest, even if it may not answer."""
_CERTAIN_ON_TOPIC_MIN = 0.8
_UNCERTAIN_PROBABILITY = 0.4
_CLEAR_SHARE_MIN = 0.9
_RIVAL_SHARE_MIN = 0.18
_RELATED_SHARE_MIN = 0.002
_RELATED_ON_TOPIC_MIN = 0.22
_SETTLED_PROBABILITY_MIN = 0.7
_SETTLED_ON_TOPIC_MIN = 0.5
"""Beside an answer that is hardly in doubt, an entry that may be off topic only distracts."""
_PERSON_ON_TOPIC_MIN = 0.06
"""For a question that names a person, whose story is usually told in several messages."""
_OUTDATED_MIN = 0.3
_REPLACED_OUTDATED_MIN = 0.6
"""To mark an entry as replaced takes more evidence than to show it."""
_CERTAIN_OUTDATED_MIN = 0.9
_PROMPT_MIN = 0.5
_SUBSTANCE_MIN = 0.5
_SHORT_ANSWER_LENGTH = 3
_BROAD_ON_TOPIC_MIN = 0.25
_FRAGMENT_CHARACTERS_MAX = 60
_UNREADABLE_COVERAGE_MIN = 0.4
_QUOTATION_TERMS_MIN = 3


@attrs.frozen
class Selection:
    items: Sequence[ResultItem] = ()
    """Best first."""
    pairs: Sequence[VersionPair] = ()
    """The pairs of items in which the newer may have replaced the older's answer."""
    is_uncertain: bool = False
    """The items are related to the question, and may well not answer it."""


def select_answer(query: Query, ranking: Ranking, limit: int) -> list[RankedCandidate]:
    """Select the best candidate and at most two more; up to `limit` unless it clearly leads."""
    supported = _remove_guesses(query, ranking.items)
    if not query.question.text.strip() or not (items := _remove_duplicates(supported)):
        return []
    if ranking.no_answer > _get_decline_probability(query, items):
        # A search for words finds those words, even in a script that the models cannot read.
        return _select_by_terms(query, items)[: min(limit, _SHORT_ANSWER_LENGTH)]

    total = sum(item.answers for item in supported)

    def get_share(item: RankedCandidate) -> float:
        return item.answers / total

    rivals = [item for item in items if get_share(item) >= _RIVAL_SHARE_MIN]
    best = _find_keyword_match(query, rivals) or items[0]
    others = [item for item in items if item is not best]

    def is_related(item: RankedCandidate) -> bool:
        if query.question.names:
            return item.on_topic >= _PERSON_ON_TOPIC_MIN
        if best.answers < _SETTLED_PROBABILITY_MIN:
            return item.on_topic >= _RELATED_ON_TOPIC_MIN
        return item.on_topic >= _SETTLED_ON_TOPIC_MIN and not _is_small_talk(query, item.candidate)

    entries = [best] + [
        item
        for item in others
        if (get_share(item) >= _RIVAL_SHARE_MIN and best.answers < _SETTLED_PROBABILITY_MIN)
        or _is_outdated_value(item)
        or (get_share(item) >= _RELATED_SHARE_MIN and is_related(item))
    ]
    return entries[
        : min(limit, _SHORT_ANSWER_LENGTH) if get_share(best) >= _CLEAR_SHARE_MIN else limit
    ]


def select_related(query: Query, ranking: Ranking, limit: int) -> list[RankedCandidate]:
    """Select the answer, and after it whatever else is on the topic, up to `limit`."""
    answer = select_answer(query, ranking, limit)
    related = (item for item in ranking.items if item.on_topic >= _BROAD_ON_TOPIC_MIN)
    return _remove_duplicates([*answer, *related])[:limit]


def add_quoted_message(
    query: Query, candidates: Iterable[Candidate], entries: list[RankedCandidate], limit: int
) -> list[RankedCandidate]:
    """Return `entries` with the statement that `query` repeats in full, if they lack it.

    The models cannot tell it from others that differ in one number. It is not made the first
    entry, since one of those may be its update.
    """
    if len(query.term_weights) < _QUOTATION_TERMS_MIN or query.question.text.endswith("?"):
        return entries
    key = normalize_text(query.question.text)

    def is_quoted(candidate: Candidate) -> bool:
        memory = candidate.memory
        return _holds_all_terms(query, memory) and normalize_text(memory.text) == key

    quoted = next(filter(is_quoted, candidates), None)
    if not quoted or any(is_quoted(entry.candidate) for entry in entries):
        return entries
    entry = RankedCandidate(quoted, answers=0, on_topic=1, outdated=0)
    return [*entries[:1], entry, *entries[1:]][:limit]


def is_uncertain(ranking: Ranking) -> bool:
    return ranking.no_answer > _UNCERTAIN_PROBABILITY


def pair_entries(
    entries: Sequence[RankedCandidate], names: Mapping[UserId, str]
) -> list[VersionPair]:
    """Pair each entry that seems outdated, for this question, with the best entry that is later."""
    pairs = []
    for entry in entries:
        later = (e.candidate for e in entries if can_replace(e.candidate, entry.candidate))
        is_suspect = _is_outdated_value(entry) and entry.outdated >= _REPLACED_OUTDATED_MIN
        if is_suspect and (newer := next(later, None)):
            pair = build_pair(entry.candidate, newer, names)
            pairs.append(attrs.evolve(pair, is_certain=entry.outdated >= _CERTAIN_OUTDATED_MIN))
    return pairs


def find_needed_turn(query: Query, entries: Sequence[RankedCandidate]) -> Memory | None:
    """Return the earlier turn without which the first of `entries`, a fragment, makes no sense."""
    candidate = entries[0].candidate
    # An earlier value is shown as an entry of its own, where it can be marked as replaced.
    earlier_value_ids = {
        entry.candidate.memory.id for entry in entries if _is_outdated_value(entry)
    }
    context = [turn for turn in candidate.context if turn.id not in earlier_value_ids]
    if len(candidate.memory.text) > _FRAGMENT_CHARACTERS_MAX or not context:
        return None

    measure_coverage = functools.partial(_measure_coverage, query)
    best = max(context, key=measure_coverage)
    if measure_coverage(best) > measure_coverage(candidate.memory):
        return best
    previous = context[0]
    is_answer = "?" in previous.text and previous.author != candidate.memory.author
    return previous if is_answer and not measure_coverage(candidate.memory) else None


def _get_decline_probability(query: Query, items: Sequence[RankedCandidate]) -> float:
    if any(hash_term(word) in query.absent_terms for word in query.question.proper_nouns):
        return _UNKNOWN_NAME_DECLINE_PROBABILITY
    best, *others = items
    is_alone = all(item.on_topic < _BROAD_ON_TOPIC_MIN for item in others)
    if is_alone and best.on_topic >= _CERTAIN_ON_TOPIC_MIN:
        return _SOLE_MESSAGE_DECLINE_PROBABILITY
    return _DECLINE_PROBABILITY


def _remove_guesses(query: Query, items: Sequence[RankedCandidate]) -> Sequence[RankedCandidate]:
    """If the models cannot read the subject, keep only the items that match by a term, if any.

    To them, one number, emoji or word of another script is much like the next.
    """
    if _can_models_read(query):
        return items

    def has_term(item: RankedCandidate) -> bool:
        texts = (memory.text for memory in (item.candidate.memory, *item.candidate.context[:1]))
        return any(query.term_weights.keys() & query.find_terms(text) for text in texts)

    return list(filter(has_term, items)) or items


def _is_outdated_value(entry: RankedCandidate) -> bool:
    labels = entry.candidate.encoding.labels
    return entry.outdated >= _OUTDATED_MIN and labels.question + labels.proposal < _PROMPT_MIN


def _find_keyword_match(query: Query, rivals: Sequence[RankedCandidate]) -> RankedCandidate | None:
    """Return the current rival with all the keywords, if the best is a whole message with none."""
    if is_question(query.question.text) or not rivals:
        return None
    best = rivals[0].candidate.memory
    if len(best.text) <= _FRAGMENT_CHARACTERS_MAX or _measure_coverage(query, best):
        return None
    current = (item for item in rivals if item.outdated < _REPLACED_OUTDATED_MIN)
    return next((item for item in current if _holds_all_terms(query, item.candidate.memory)), None)


def _is_small_talk(query: Query, candidate: Candidate) -> bool:
    """Return whether `candidate` states nothing, and matches `query` only through its context."""
    labels = candidate.encoding.labels
    substance = labels.decision + labels.action_item + labels.fact + labels.proposal + labels.update
    return substance < _SUBSTANCE_MIN and not _measure_coverage(query, candidate.memory)


def _can_models_read(query: Query) -> bool:
    has_latin_word = any(word.isascii() and word.isalpha() for word in query.question.words)
    return has_latin_word or bool(len(query.encoding.vectors[EXTRA]))


def _select_by_terms(query: Query, items: Sequence[RankedCandidate]) -> list[RankedCandidate]:
    """Select the items with every term. Where only terms are evidence, the best partial match."""
    if _can_models_read(query):
        return [item for item in items if _holds_all_terms(query, item.candidate.memory)]
    coverages = [round(_measure_coverage(query, item.candidate.memory), 6) for item in items]
    coverage_min = max(*coverages, _UNREADABLE_COVERAGE_MIN)
    return [item for item, value in zip(items, coverages, strict=True) if value >= coverage_min]


def _measure_coverage(query: Query, memory: Memory) -> float:
    return sum(query.term_weights.get(term, 0) for term in query.find_terms(memory.text))


def _holds_all_terms(query: Query, memory: Memory) -> bool:
    return bool(query.term_weights) and query.term_weights.keys() <= query.find_terms(memory.text)


def _remove_duplicates(items: Iterable[RankedCandidate]) -> list[RankedCandidate]:
    """Keep the first of the items that have the same words, or that cite the same message."""
    texts = {item: normalize_text(item.candidate.memory.text) for item in items}
    # A statement repeats what its message repeats. Messages that share a statement may differ.
    message_texts = {
        item.candidate.memory.event: text
        for item, text in texts.items()
        if item.candidate.memory.origin is not Origin.STATEMENT
    }
    seen: set[str] = set()
    distinct = []
    for item, text in texts.items():
        event = item.candidate.memory.event
        keys = {text, event, message_texts.get(event, text)} if event else {text}
        if seen.isdisjoint(keys):
            distinct.append(item)
            seen |= keys
    return distinct
