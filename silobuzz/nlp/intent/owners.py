"""Whose task an action item is: a choice among its author, those whom it names, and nobody."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Memory
from silobuzz.nlp.fitted import Features, compute_logit, load_model
from silobuzz.nlp.text.names import NameMention
from silobuzz.nlp.text.terms import split_words

_MARKUP_SELF_ASSIGNED_MAX = 0.9
_CLAUSE_CHARACTERS_MAX = 80
_CONJUNCTION = re.compile(r"\s*(?:[&+/]|,?\s*\band\b)\s*", re.IGNORECASE)
_HANDLE_SEPARATOR = re.compile(r"[\s,]*")
_CLAUSE_START = re.compile(r"(?:^|[.!?:;\n])\W*$")
_CLAUSE_SEPARATOR = re.compile(r"[.!?:;,\n]")
_CLAUSE_END = re.compile(r"\s*(?:$|[.!?;\n])")
# Markup that assigns a line: "… (tom)", "… -> tom", "owner: tom", and in a list "tom: …".
_BRACKET_OPENING = re.compile(r"[(\[]\s*(?:\w+:\s*)?$")
_BRACKET_CLOSING = re.compile(r"\s*(?:[,;][^()\[\]]{0,40})?[)\]]")
_ARROW = re.compile(r"(?:->|=>|→|\b(?:owner|assignee|dri):)\s*$", re.IGNORECASE)
_DASH = re.compile(r"\s[-–—]+\s+$")
_LABEL_SEPARATOR = re.compile(r"[*_]*(?::|\s+[-–—]+\s)")


@attrs.frozen(kw_only=True)
class OwnerEvidence:
    text: str = attrs.field(repr=False)
    author: UserId | None
    """None if the author cannot be the owner, as for a workflow's message."""
    mentions: Sequence[NameMention]
    self_assigned: float
    is_list_item: bool = False


@attrs.frozen
class OwnerCandidate:
    users: tuple[UserId, ...]
    """Empty if the owner is not one of the channel's people, or is one of several namesakes."""
    features: Features


def select_owners(evidence: OwnerEvidence) -> tuple[UserId, ...]:
    """Return the owners that `evidence` indicates, or none if it is ambiguous."""
    if (assigned := _find_assigned_by_markup(evidence)) is not None:
        return assigned
    model, candidates = load_model("owner"), list_candidates(evidence)
    odds: dict[tuple[UserId, ...], float] = {}
    for candidate in candidates:
        weight = math.exp(model.compute_score(candidate.features))
        odds[candidate.users] = odds.get(candidate.users, 0) + weight
    best = max(odds, key=odds.__getitem__)
    return best if odds[best] >= model.threshold * sum(odds.values()) else ()


def list_candidates(evidence: OwnerEvidence) -> list[OwnerCandidate]:
    """Return the possible owners. The first is "somebody else", whose score is 0."""
    text, groups = evidence.text, list(_group_mentions(evidence))
    candidates = [OwnerCandidate((), {})]
    if evidence.author:
        features = {
            "author": 1.0,
            "self_assigned": compute_logit(evidence.self_assigned),
            "names_nobody": not groups,
        }
        candidates.append(OwnerCandidate((evidence.author,), features))
    for group in groups:
        start, end, has_other_groups = group[0].start, group[-1].end, len(groups) > 1
        features = {
            "mention": 1.0,
            "starts_clause": bool(_CLAUSE_START.search(text[max(start - 20, 0) : start])),
            "ends_clause": bool(_CLAUSE_END.match(text, end)),
            "precedes_comma": text[end : end + 1] in (",", ":"),
            "has_rivals": has_other_groups,
            "is_last": has_other_groups and group is groups[-1],
            "is_possessive": text[end : end + 1] in ("'", "’"),
        }
        if has_other_groups:
            features |= _describe_neighbors(text, start, end)
        # The clause's first word tells "I'll send Bo the draft" from "can Bo send the draft".
        clause = _CLAUSE_SEPARATOR.split(text[max(start - _CLAUSE_CHARACTERS_MAX, 0) : start])[-1]
        features |= {f"opening:{word}": 1.0 for word in split_words(clause)[:1]}
        candidates.append(OwnerCandidate(_get_users(group), features))
    return candidates


def _describe_neighbors(text: str, start: int, end: int) -> dict[str, float]:
    """The adjacent words tell "goes to Bo" from "taking over from Ana"."""
    previous, following = (
        split_words(text[max(start - 20, 0) : start]),
        split_words(text[end : end + 20]),
    )
    names = [
        *(f"after:{word}" for word in previous[-1:]),
        *(f"before:{word}" for word in following[:1]),
    ]
    return dict.fromkeys(names, 1.0)


def _group_mentions(evidence: OwnerEvidence) -> Iterator[list[NameMention]]:
    """Yield runs of mentions that share a role: "Ana and Bo", "@ana @bo"."""
    text, group = evidence.text, list[NameMention]()
    for mention in evidence.mentions:
        if group:
            gap = text[group[-1].end : mention.start]
            are_handles = text[group[-1].start] == text[mention.start] == "@"
            if not (
                _CONJUNCTION.fullmatch(gap) or (are_handles and _HANDLE_SEPARATOR.fullmatch(gap))
            ):
                yield group
                group = []
        group.append(mention)
    if group:
        yield group


def _get_users(group: Sequence[NameMention]) -> tuple[UserId, ...]:
    return tuple(dict.fromkeys(user for m in group if len(m.users) == 1 for user in m.users))


def _find_assigned_by_markup(evidence: OwnerEvidence) -> tuple[UserId, ...] | None:
    if not evidence.is_list_item and evidence.self_assigned > _MARKUP_SELF_ASSIGNED_MAX:
        return None
    text = evidence.text
    for group in _group_mentions(evidence):
        start, end = group[0].start, group[-1].end
        before = text[max(start - 20, 0) : start]
        is_label = not text[:start].strip("*_[] ") and _LABEL_SEPARATOR.match(text, end)
        is_suffix = _DASH.search(before) and _CLAUSE_END.match(text, end)
        if (
            (_BRACKET_OPENING.search(before) and _BRACKET_CLOSING.match(text, end))
            or _ARROW.search(before)
            or (evidence.is_list_item and (is_label or is_suffix))
        ):
            return _get_users(group)
    return None


def resolve_owner(
    name: str, sources: Sequence[Memory], names: Mapping[UserId, str]
) -> UserId | None:
    """Return the one user called `name`, provided that they wrote or are named in `sources`."""
    if not (name_words := split_words(name)):
        return None
    authors = {source.author for source in sources}
    is_named = any(name_words[0] in split_words(source.text) for source in sources)
    matches = [
        user
        for user in (names if is_named else authors)
        if split_words(names.get(user, ""))[: len(name_words)] == name_words
    ]
    return matches[0] if len(matches) == 1 else None
