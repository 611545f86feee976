"""Turning a model's `ReadingReply` into what may be shown."""

import re
from collections.abc import Collection, Mapping, Sequence

import attrs

from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.memory import ResultItem
from silobuzz.nlp.llm.checks import Source, find_unsupported
from silobuzz.nlp.llm.passages import Passage
from silobuzz.nlp.llm.replies import CITATIONS_MAX, ReadingReply
from silobuzz.nlp.text.secrets import mask_secrets

_OUTDATED_MAX = 2
_ANSWER_CHARACTERS_MAX = 900
_INLINE_CITATION = re.compile(r" ?\[\d+(?:, ?\d+)*\]")


@attrs.frozen
class CheckedAnswer:
    items: Sequence[ResultItem] = ()
    """The decisive source first. Empty if the model found that the messages do not say."""
    text: str = attrs.field(default="", repr=False)
    """Empty if it failed a check."""


def check_answer(
    reply: ReadingReply, passages: Sequence[Passage], question: str, people: Collection[str]
) -> CheckedAnswer | None:
    """Return None if `reply` claims an answer and cites none of `passages`."""
    if not reply.is_answered:
        return CheckedAnswer()
    offered = {passage.number: passage for passage in passages}
    cited = [n for n in dict.fromkeys(reply.citations) if n in offered][:CITATIONS_MAX]
    if not cited:
        return None
    is_well_formed = offered.keys() >= set(reply.citations)
    inferred = {
        entry.message: entry.replaced_by
        for entry in reply.outdated
        if entry.message in offered and entry.replaced_by in offered
        if is_well_formed and entry.message < entry.replaced_by
    }
    stated = {p.number: p.replaced_by for p in passages if p.replaced_by}
    overruled = {n for n in inferred if offered[n].is_kept or stated.get(inferred[n]) == n}
    successors = {old: new for old, new in inferred.items() if old not in overruled} | stated
    current = _follow_successors(cited[0], stated)
    outdated = [n for n in sorted(inferred, reverse=True) if successors.get(n) in cited]
    shown = list(dict.fromkeys([current, *cited, *outdated[:_OUTDATED_MAX]]))
    items = [
        ResultItem(
            offered[n].memory,
            replaced_by=offered[successors[n]].memory if n in successors else None,
        )
        for n in shown
    ]
    text = collapse_whitespace(_INLINE_CITATION.sub("", reply.answer))
    sources = [_build_source(offered[number]) for number in shown]
    is_valid = (
        is_well_formed
        and current in cited
        and not overruled
        and len(text) <= _ANSWER_CHARACTERS_MAX
        and not find_unsupported(text, sources, question=question, people=people)
    )
    return CheckedAnswer(items, mask_secrets(text) if is_valid else "")


def _follow_successors(number: int, successors: Mapping[int, int]) -> int:
    """Return the last of the chain from `number`. People's overrides have no cycles."""
    while number in successors:
        number = successors[number]
    return number


def _build_source(passage: Passage) -> Source:
    return Source(
        passage.text,
        (passage.speaker, passage.channel_name),
        passage.memory.created_at,
        (passage.zone, passage.author_zone),
    )
