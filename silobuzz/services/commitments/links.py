"""Pairs each item with the later messages that may close it or hand it over. All of it blocks.

Only the readable channels take part, as candidates and as rivals.
"""

import functools
import math
import sqlite3
from collections.abc import Callable, Collection, Sequence

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Memory, Origin
from silobuzz.journal.tables import encodings, rows, work_items
from silobuzz.journal.tables.work_items import Role
from silobuzz.nlp.fitted import Features, compute_logit
from silobuzz.nlp.protocols import Labels
from silobuzz.nlp.text.identifiers import Identifier, find_identifiers
from silobuzz.nlp.text.terms import extract_terms, split_words
from silobuzz.services.commitments.shortlists import Match, NeighborFinder

_NEAREST_COUNT = 3
_MARGIN_MAX = 0.25
_RUNNER_UP_SIMILARITY_MIN = 0.45
"""Assumed where there are few other items, so that a lone item does not lead by default."""
_TERM_PREFIX_LENGTH = 5
"""Terms are compared by a prefix, since most languages have no stemmer here."""
_CHARACTERS_MAX = 1000
_LEADING_CHARACTERS = 80


@attrs.frozen
class Link:
    item: Memory
    later: Memory
    labels: Labels
    """Those of `later`."""
    features: Features
    is_nearest: bool = True
    """`item` is among the few of its role that are nearest to `later`."""


type OwnerGetter = Callable[[Memory], Collection[UserId]]


@attrs.frozen(eq=False)
class _Profile:
    """What every link of one memory shares."""

    memory: Memory
    labels: Labels
    terms: set[str]

    @functools.cached_property
    def identifiers(self) -> set[Identifier]:
        found = find_identifiers(self.memory.text[:_CHARACTERS_MAX])
        return {identifier for identifier in found if identifier.is_certain}

    @functools.cached_property
    def later_features(self) -> Features:
        """The features of a link that depend only on its later message."""
        words, labels = split_words(self.memory.text[:_LEADING_CHARACTERS]), self.labels
        return {
            # Only a few words have a weight, such as "still" and "instead".
            **{f"word:{word}": 1.0 for word in words},
            "bias": 1.0,
            "completion": compute_logit(labels.completion),
            "update": compute_logit(labels.update),
            "action_item": labels.action_item,
            "question": labels.question,
            "fact": labels.fact,
            "blocker": labels.blocker,
        }


class LinkFinder:
    """Caches what it reads, so it must not outlive the transaction of `db`."""

    def __init__(
        self, db: sqlite3.Connection, neighbors: NeighborFinder, get_named_users: OwnerGetter
    ) -> None:
        self._db = db
        self._neighbors = neighbors
        self._get_named_users = get_named_users
        self._profiles: dict[int, _Profile] = {}

    def find_links(
        self,
        items: Sequence[Memory],
        item_role: Role,
        later_role: Role,
        get_owners: OwnerGetter,
        select_links: Callable[[list[Link]], list[Link]],
    ) -> list[Link]:
        """Return the plausible links from `items`, of `item_role`, to memories of `later_role`.

        `select_links` gets all links of an item at once, with an upper bound as the feature
        `margin`. The exact value is expensive, so it is computed only for those that it returns.
        """
        item_rows = work_items.load_vectors(self._db, (item.id for item in items))
        profiles = self._load_profiles([row.seq for row in item_rows])
        owners = [get_owners(profile.memory) for profile in profiles]
        shortlists = self._neighbors.find_later(item_rows, owners, later_role)
        self._load_profiles([match.row.seq for matches in shortlists for match in matches])
        links, ends = [], {}
        for row, profile, users, matches in zip(
            item_rows, profiles, owners, shortlists, strict=True
        ):
            for match in matches:
                if link := self._build_link(profile, self._profiles[match.row.seq], users, match):
                    links.append(link)
                    ends[link.item.id, link.later.id] = row.seq, match.row
        links = select_links(links)
        selected = [ends[link.item.id, link.later.id] for link in links]
        messages = list({row.seq: row for _, row in selected}.values())
        found = self._neighbors.find_earlier(messages, item_role)
        rivals = {row.seq: matches for row, matches in zip(messages, found, strict=True)}
        return [
            _set_margin(link, seq, rivals[row.seq])
            for link, (seq, row) in zip(links, selected, strict=True)
        ]

    def find_nearest_links(
        self, messages: Sequence[Memory], item_role: Role, get_owners: OwnerGetter
    ) -> list[Link]:
        """Return the plausible links to `messages` that have `is_nearest`, from any item."""
        later_rows = work_items.load_vectors(self._db, (message.id for message in messages))
        found = self._neighbors.find_earlier(later_rows, item_role)
        nearest = [match.row.seq for matches in found for match in matches[:_NEAREST_COUNT]]
        self._load_profiles([*nearest, *(row.seq for row in later_rows)])
        links = []
        for row, rivals in zip(later_rows, found, strict=True):
            for match in rivals[:_NEAREST_COUNT]:
                item, later = self._profiles[match.row.seq], self._profiles[row.seq]
                if link := self._build_link(item, later, get_owners(item.memory), match):
                    links.append(_set_margin(link, match.row.seq, rivals))
        return links

    def _load_profiles(self, seqs: Sequence[int]) -> list[_Profile]:
        found = rows.load_rows_by_seq(self._db, set(seqs) - self._profiles.keys())
        labels = encodings.load_labels(self._db, (row.memory.id for row in found))
        for row in found:
            memory = row.memory
            self._profiles[row.seq] = _Profile(memory, labels[memory.id], self._load_terms(memory))
        return [self._profiles[seq] for seq in seqs]

    def _load_terms(self, memory: Memory) -> set[str]:
        """A fragment such as "on it" also has the terms of the message that it answers."""
        is_fragment = memory.origin is Origin.MESSAGE and memory.support
        sources = rows.load_memories(self._db, memory.support) if is_fragment else []
        text = " ".join(source.text[:_CHARACTERS_MAX] for source in (memory, *sources))
        return {term[:_TERM_PREFIX_LENGTH] for term in extract_terms(text)}

    def _build_link(
        self, first: _Profile, second: _Profile, owners: Collection[UserId], match: Match
    ) -> Link | None:
        if not _is_plausible(first, second, owners):
            return None
        item, later, (_, alone, contextual) = first.memory, second.memory, match
        is_by_owner = later.author in owners
        shared_count = len(first.terms & second.terms)
        features = {
            **second.later_features,
            "alone": alone,
            "contextual": contextual,
            "margin": _compute_margin(alone, contextual, 0),
            "is_by_owner": is_by_owner,
            "is_by_requester": not is_by_owner and later.author == item.author,
            "names_owner": bool(owners) and any(u in owners for u in self._get_named_users(later)),
            "is_in_channel": later.channel == item.channel,
            "is_in_thread": bool(later.thread) and later.thread == (item.thread or item.event),
            "log_days": math.log1p((later.created_at - item.created_at) / 86400),
            "shares_term": shared_count > 0,
            "shared_terms": shared_count / math.sqrt(max(len(first.terms), 1)),
        }
        return Link(item, later, second.labels, features)


def _is_plausible(first: _Profile, second: _Profile, owners: Collection[UserId]) -> bool:
    """A bot reports only on its own items, and an import only on other imports.

    If both name tickets or commits, they must have one in common, unlike OPS-412 and OPS-977.
    """
    item, later = first.memory, second.memory
    if later.origin is Origin.IMPORTED and item.origin is not Origin.IMPORTED:
        return False
    if later.by_bot and later.author not in owners:
        return False
    return not (
        first.identifiers
        and second.identifiers
        and first.identifiers.isdisjoint(second.identifiers)
    )


def _set_margin(link: Link, item_seq: int, rivals: Sequence[Match]) -> Link:
    """`rivals` are the items that are nearest to `link.later`, nearest first."""
    rivalry = next((match.similarity for match in rivals if match.row.seq != item_seq), 0)
    margin = _compute_margin(link.features["alone"], link.features["contextual"], rivalry)
    is_nearest = any(match.row.seq == item_seq for match in rivals[:_NEAREST_COUNT])
    return attrs.evolve(link, features={**link.features, "margin": margin}, is_nearest=is_nearest)


def _compute_margin(alone: float, contextual: float, rivalry: float) -> float:
    """Return, from -1 to 1, an item's lead over the best other item's cosine, `rivalry`."""
    margin = (alone + contextual) / 2 - max(rivalry, _RUNNER_UP_SIMILARITY_MIN)
    return min(max(margin, -_MARGIN_MAX), _MARGIN_MAX) / _MARGIN_MAX
