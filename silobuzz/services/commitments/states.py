"""The owners, due dates and closing messages of items, as one audience sees them. It blocks.

They are inferred when they are asked for, so they follow edits and deletions, and a message
outside the readable channels closes nothing.
"""

import functools
import math
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, tzinfo
from typing import TYPE_CHECKING

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Commitment, Kind, Memory, MemoryId, Origin, ResultItem
from silobuzz.domain.transport import EventCodec
from silobuzz.journal import erasure
from silobuzz.journal.tables import listings, rows, time_zones, work_items
from silobuzz.journal.tables.work_items import ItemText, Role
from silobuzz.nlp.fitted import Features, load_model
from silobuzz.nlp.text.due_dates import find_due_date
from silobuzz.nlp.text.periods import Period
from silobuzz.nlp.text.sentences import is_question, split_sentences
from silobuzz.nlp.text.strikethrough import remove_struck_text
from silobuzz.nlp.text.terms import extract_terms
from silobuzz.nlp.text.words import is_roundup
from silobuzz.search.engine import ReadableChannels, SearchEngine
from silobuzz.services.commitments.owners import OwnerFinder

if TYPE_CHECKING:
    from silobuzz.services.commitments.links import Link, LinkFinder, OwnerGetter

_CONFIRMATION_PROBABILITY_MIN = 0.3
_CONFIRMATION_TERMS_MAX = 2
_CONFIRMATION_CHARACTERS_MAX = 48
_DATED_CHARACTERS_MAX = 1000
_PROBABLE_THRESHOLD = 0.5
_LINKS_PER_ITEM_MAX = 6
_FREQUENT_OWNER_SHARE = 1 / 12
"""From this share of the items, testing each in turn fills a page sooner than a reverse search."""
_ASSIGNMENTS_SCANNED_MAX = 12_000
_CLOSING_MODELS = {Role.ACTION_ITEM: "closing", Role.BLOCKER: "clearing"}

type _LinkSelector = Callable[[list[Link]], list[Link]]


class CommitmentReader:
    """Must not outlive the transaction of `db`."""

    def __init__(
        self,
        db: sqlite3.Connection,
        engine: SearchEngine,
        codec: EventCodec,
        readable: ReadableChannels,
        now: float,
    ) -> None:
        self._db = db
        self._engine = engine
        self._readable = readable
        self._now = now
        self._handovers: dict[MemoryId, Memory | None] = {}
        self._get_time_zone = functools.cache(functools.partial(time_zones.get_time_zone, db))
        self.owners = OwnerFinder(db, codec)

    def add_commitments(self, items: Sequence[ResultItem]) -> list[ResultItem]:
        """Return `items` with their states. A state that cites no message is kept as it is."""
        states = self.load_commitments(
            [i.memory for i in items if not i.commitment or i.closed_by or i.handed_over_by]
        )
        return [attrs.evolve(i, commitment=states.get(i.memory.id, i.commitment)) for i in items]

    def load_commitments(self, memories: Sequence[Memory]) -> dict[MemoryId, Commitment]:
        """Return the state of each action item and each blocker among `memories`."""
        blocker_ids = work_items.filter_blockers(self._db, (memory.id for memory in memories))
        items = [m for m in memories if listings.get_content_kind(self._db, m) is Kind.ACTION_ITEM]
        blocker_ids -= {item.id for item in items}
        blockers = [memory for memory in memories if memory.id in blocker_ids]
        self.find_handovers(items)
        closings = self.find_closings(items, Role.ACTION_ITEM)
        clearings = self.find_closings(blockers, Role.BLOCKER)
        return {item.id: self._build_commitment(item, closings.get(item.id)) for item in items} | {
            blocker.id: Commitment(closed_by=clearings.get(blocker.id), is_blocker=True)
            for blocker in blockers
        }

    def find_closings(self, items: Sequence[Memory], role: Role) -> dict[MemoryId, Memory]:
        """Return the likeliest closing message of each of `items` that has one."""
        return {link.item.id: link.later for link in self._list_closing_links(items, role)}

    def find_unblocked_ids(self, blockers: Sequence[Memory]) -> set[MemoryId]:
        """Return the ids of the `blockers` that are cleared, or that probably clear another.

        "It is unblocked" resembles a blocker, even where it is too uncertain to clear another.
        """
        reports = work_items.filter_reports(self._db, blockers)
        earlier = self._find_nearest_links(reports, Role.BLOCKER, self.list_blocked_parties)
        examined = list(dict.fromkeys([*blockers, *(link.item for link in earlier)]))
        links = self._list_plausible_links(examined, Role.BLOCKER, _PROBABLE_THRESHOLD)
        accepted = self._select_closing_links(links, Role.BLOCKER)
        probable = _accept_links(links, "clearing", _PROBABLE_THRESHOLD)
        cleared_ids = {link.item.id for link in accepted}
        return cleared_ids | {link.later.id for link in (*accepted, *probable)}

    def filter_closing_messages(self, memories: Sequence[Memory]) -> set[MemoryId]:
        """Return the ids of those of `memories` that close an action item for some audience."""
        if not (reports := work_items.filter_reports(self._db, memories)):
            return set()
        times = [report.created_at for report in reports]
        period = Period(min(times) - work_items.WINDOW_SECONDS, max(times) + 1)
        items = listings.iterate_by_kind(self._db, Kind.ACTION_ITEM, self._readable, period)
        links = self._list_closing_links(list(items), Role.ACTION_ITEM)
        return {link.later.id for link in links}.intersection(report.id for report in reports)

    def find_handovers(self, items: Sequence[Memory]) -> dict[MemoryId, Memory]:
        """Return the later message that gives each of `items` to somebody else, if any."""
        if unknown := [item for item in items if item.id not in self._handovers]:
            self._handovers |= dict.fromkeys(item.id for item in unknown)
            self._handovers |= self._infer_handovers(unknown)
        return {item.id: later for item in items if (later := self._handovers[item.id])}

    def select_owned(self, items: Sequence[Memory], owner: UserId) -> list[Memory]:
        """Return those of `items` that `owner` has now. Narrow many by `narrow_by_owner` first."""
        self.find_handovers(items)
        return [item for item in items if owner in self.get_current_owners(item)]

    def narrow_by_owner(
        self, items: Sequence[ItemText], owner: UserId, *, includes_continued: bool = True
    ) -> set[MemoryId]:
        """Return the ids of the `items` that `owner` may have, including every one that they do.

        Without `includes_continued`, it may omit those that a later action item has taken over.
        """
        all_ids = {item.id for item in items}
        if len(items) <= 1 / _FREQUENT_OWNER_SHARE:
            return all_ids
        ids = {item.id for item in self.owners.filter_owned((item[:3] for item in items), owner)}
        if len(ids) >= _FREQUENT_OWNER_SHARE * len(items):
            return all_ids
        times = [item.created_at for item in items]
        period = min(times), max(times) + work_items.WINDOW_SECONDS
        scan = work_items.scan_assignments(
            self._db,
            self._readable,
            period,
            _ASSIGNMENTS_SCANNED_MAX,
            self.owners.build_query(owner),
            includes_items=includes_continued,
        )
        if scan.row_count == _ASSIGNMENTS_SCANNED_MAX:
            return all_ids
        ids.update(self._list_reassigned_ids(self.owners.filter_owned(scan.matches, owner)))
        return ids & all_ids | {item.id for item in items if item.is_note}

    def get_current_owners(self, item: Memory) -> tuple[UserId, ...]:
        """Call `find_handovers` first for many items, which is much faster."""
        return self.owners.find_owners(self.find_handovers([item]).get(item.id, item))

    def find_due_state(self, item: Memory, handover: Memory | None = None) -> Commitment:
        """Return only the due date of `item`, which `handover` or its request may give."""
        request_ids = item.support if item.origin is Origin.MESSAGE else ()
        requests = rows.load_memories(self._db, request_ids) if request_ids else []
        for source in filter(None, (handover, item, *requests)):
            zone = self._get_time_zone(source.author)
            if due := self._find_due_date(source, zone):
                today = datetime.fromtimestamp(self._now, zone).date()
                return Commitment(due=due, is_overdue=due < today)
        return Commitment()

    def find_accepted_ids(self, items: Sequence[Memory]) -> set[MemoryId]:
        """Return the requests among `items` that a later item, such as "on it", stands for."""
        by_id = {item.id: item for item in items}
        return {
            request.id
            for acceptance in work_items.list_acceptances(self._db, by_id)
            if self.owners.find_owners(acceptance) == (acceptance.author,)
            for request in filter(None, map(by_id.get, acceptance.support))
            if self.owners.find_owners(request) in ((), (acceptance.author,))
            and request.author != acceptance.author
        }

    def list_handover_candidates(
        self, items: Sequence[Memory], select_links: _LinkSelector = list
    ) -> list[Link]:
        """Of the memories of `Kind.ACTION_ITEM`, a message takes over only its nearest ones and
        those in its thread, which `narrow_by_owner` relies on.
        """

        def select_reassignments(links: list[Link]) -> list[Link]:
            return select_links(list(filter(self._is_reassignment, links)))

        links = self._find_links(
            items, Role.ACTION_ITEM, Role.ASSIGNMENT, self.owners.find_owners, select_reassignments
        )
        return [
            link
            for link in links
            if link.is_nearest
            or link.features["is_in_thread"]
            or link.item.kind is not Kind.ACTION_ITEM
        ]

    def list_closing_candidates(
        self, items: Sequence[Memory], role: Role, select_links: _LinkSelector = list
    ) -> list[Link]:
        handovers = {} if role is Role.BLOCKER else self.find_handovers(items)

        def list_parties(item: Memory) -> tuple[UserId, ...]:
            if role is Role.BLOCKER:
                return self.list_blocked_parties(item)
            return *self.owners.find_owners(item), *self.get_current_owners(item)

        def select_reports(links: list[Link]) -> list[Link]:
            return [
                link
                for link in select_links(links)
                if link.later != handovers.get(link.item.id)
                and not _is_only_question(link.later)
                # Standup notes repeat a blocker's words, and report the completion of other work.
                and not (role is Role.BLOCKER and is_roundup(link.later.text))
            ]

        return self._find_links(items, role, Role.REPORT, list_parties, select_reports)

    def list_blocked_parties(self, blocker: Memory) -> tuple[UserId, ...]:
        """Return the author of `blocker`, and those whom it names."""
        return blocker.author, *self.owners.list_named_users(blocker)

    def _find_due_date(self, source: Memory, zone: tzinfo) -> date | None:
        """Of several sentences with dates, one that names an owner takes precedence."""
        text = remove_struck_text(source.text)
        if not (due := find_due_date(text, source.created_at, zone)):
            return None
        sentences = split_sentences(text[:_DATED_CHARACTERS_MAX])
        for sentence in sentences if len(sentences) > 1 else ():
            if not (other := find_due_date(sentence, source.created_at, zone)):
                continue
            named = {user for m in self.owners.find_mentions(source, sentence) for user in m.users}
            if named and not named.isdisjoint(self.owners.find_owners(source)):
                return other
        return due

    @functools.cached_property
    def _link_finder(self) -> LinkFinder:
        from silobuzz.services.commitments.links import LinkFinder  # Imports numpy.
        from silobuzz.services.commitments.shortlists import NeighborFinder

        neighbors = NeighborFinder(self._db, self._engine, self._readable)
        return LinkFinder(self._db, neighbors, self.owners.list_named_users)

    def _find_links(
        self,
        items: Sequence[Memory],
        item_role: Role,
        later_role: Role,
        get_owners: OwnerGetter,
        select_links: _LinkSelector,
    ) -> list[Link]:
        if not items:
            return []
        return self._link_finder.find_links(items, item_role, later_role, get_owners, select_links)

    def _find_nearest_links(
        self, messages: Sequence[Memory], item_role: Role, get_owners: OwnerGetter
    ) -> list[Link]:
        if not messages:
            return []
        return self._link_finder.find_nearest_links(messages, item_role, get_owners)

    def _is_reassignment(self, link: Link) -> bool:
        if not (link.features["shares_term"] or link.features["names_owner"]):
            return False
        owners = self.owners.find_owners(link.later)
        return bool(owners) and set(owners).isdisjoint(self.owners.find_owners(link.item))

    def _list_reassigned_ids(self, assignments: Sequence[Memory]) -> Iterator[MemoryId]:
        """Yield each `Kind.ACTION_ITEM` that one of `assignments` may take over."""
        model = load_model("handover")
        for link in self._find_nearest_links(
            assignments, Role.ACTION_ITEM, self.owners.find_owners
        ):
            # The likeliest link of an item is accepted together with the others.
            odds = _LINKS_PER_ITEM_MAX * math.exp(model.compute_score(link.features))
            if odds / (1 + odds) >= model.threshold and self._is_reassignment(link):
                yield link.item.id
        for channel, root in {(m.channel, m.thread) for m in assignments if m.thread}:
            yield from (item.id for item in work_items.list_thread_items(self._db, channel, root))

    def _infer_handovers(self, items: Sequence[Memory]) -> dict[MemoryId, Memory]:
        links = self.list_handover_candidates(items, lambda k: _select_acceptable(k, "handover"))
        return {k.item.id: k.later for k in _accept_links(self._omit_outdated(links), "handover")}

    def _list_closing_links(self, items: Sequence[Memory], role: Role) -> list[Link]:
        """Return the links to the messages that close `items`, each item's likeliest last."""
        return self._select_closing_links(self._list_plausible_links(items, role), role)

    def _list_plausible_links(
        self, items: Sequence[Memory], role: Role, threshold: float = 1
    ) -> list[Link]:
        """Return the closing candidates of the items that may reach `threshold` or the model's."""

        def select_links(links: list[Link]) -> list[Link]:
            confirmed_ids = {link.item.id for link in filter(self._is_brief_confirmation, links)}
            return _select_acceptable(links, _CLOSING_MODELS[role], confirmed_ids, threshold)

        return self._omit_outdated(self.list_closing_candidates(items, role, select_links))

    def _select_closing_links(self, links: Sequence[Link], role: Role) -> list[Link]:
        accepted = _accept_links(links, _CLOSING_MODELS[role])
        return [*filter(self._is_brief_confirmation, links), *accepted]

    def _is_brief_confirmation(self, link: Link) -> bool:
        """An owner's "done" in a thread has no subject. It closes their only item there."""
        item, reply = link.item, link.later
        if not (
            reply.thread
            and link.features["is_in_thread"]
            and link.features["is_by_owner"]
            and len(reply.text) <= _CONFIRMATION_CHARACTERS_MAX
            and link.labels.completion >= _CONFIRMATION_PROBABILITY_MIN
            and len(extract_terms(reply.text)) <= _CONFIRMATION_TERMS_MAX
        ):
            return False
        return not any(
            other.id not in (*item.sources, reply.id)
            and item.id not in other.support
            and other.created_at <= reply.created_at
            and reply.author in self.owners.find_owners(other)
            for other in work_items.list_thread_items(self._db, reply.channel, reply.thread)
        )

    def _omit_outdated(self, links: Sequence[Link]) -> list[Link]:
        """Omit messages before a `!reopen`, and those that a large erasure has yet to remove."""
        reopened_at = work_items.get_reopening_times(self._db, {link.item.id for link in links})
        forgotten_ids = erasure.filter_tombstoned(self._db, {link.later.id for link in links})
        return [
            link
            for link in links
            if link.later.created_at > reopened_at.get(link.item.id, 0)
            and link.later.id not in forgotten_ids
        ]

    def _build_commitment(self, item: Memory, closed_by: Memory | None) -> Commitment:
        handover = self.find_handovers([item]).get(item.id)
        state = self.find_due_state(item, handover)
        is_open = not (closed_by or listings.get_closed_ids(self._db, [item]))
        return attrs.evolve(
            state,
            owners=self.get_current_owners(item),
            handed_over_by=handover,
            is_overdue=state.is_overdue and is_open,
            closed_by=closed_by,
        )


def _is_only_question(message: Memory) -> bool:
    return all(map(is_question, split_sentences(message.text)))


def _select_acceptable(
    links: list[Link],
    model_name: str,
    retained_ids: Collection[MemoryId] = (),
    threshold: float = 1,
) -> list[Link]:
    """Omit the items, other than `retained_ids`, that fail even with upper bounds as margins."""
    model, options = load_model(model_name), dict[MemoryId, list[Features]]()
    if model.weights.get("margin", 0) < 0:
        return links
    for link in links:
        options.setdefault(link.item.id, []).append(link.features)
    threshold = min(threshold, model.threshold)
    ids = {id_ for id_, own in options.items() if model.compute_probability(own) >= threshold}
    return [link for link in links if link.item.id in ids or link.item.id in retained_ids]


def _accept_links(links: Iterable[Link], model_name: str, threshold: float = 0) -> list[Link]:
    """Return each item's links that reach `threshold`, or else the model's, the likeliest last."""
    model, by_item = load_model(model_name), dict[MemoryId, list["Link"]]()
    for link in sorted(links, key=lambda link: model.compute_score(link.features)):
        by_item.setdefault(link.item.id, []).append(link)

    def is_accepted(*options: Link) -> bool:
        probability = model.compute_probability(link.features for link in options)
        return probability >= (threshold or model.threshold)

    return [
        link
        for *others, best in by_item.values()
        if is_accepted(*others, best)
        for link in (*filter(is_accepted, others), best)
    ]
