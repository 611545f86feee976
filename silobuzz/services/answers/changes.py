"""What replaced what, as the readers of an answer may see it.

Links are inferred when they are asked for, so they follow edits and deletions, and a memory
outside the readable channels takes no part in them. A language model's stored labels
overrule inference, and people's overrides overrule both.
"""

import sqlite3
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import trio

from silobuzz.domain.memory import Memory, MemoryId, ResultItem
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import conversation, feedback, model_labels, overrides, rows
from silobuzz.nlp.protocols import ChangeDetector
from silobuzz.nlp.text.equality import is_restatement
from silobuzz.search.engine import ReadableChannels, SearchEngine

if TYPE_CHECKING:
    from silobuzz.search.selection import Selection
    from silobuzz.search.versions import VersionPair

_REPLACEMENT_PROBABILITY_MIN = 0.65
_SUSPECTED_REPLACEMENT_PROBABILITY_MIN = 0.35
"""Enough where the ranker, too, finds the older message outdated."""
_DETECTOR_PROBABILITY_MAX = 0.97
"""A pair that would fail even with this probability is not scored."""
HISTORY_STEPS_MAX = 20

type Link = tuple[Memory, Memory]
"""An older memory, and the newer one that replaces it."""


@attrs.frozen
class ChangeTracker:
    """Finds links among the memories of `channels`."""

    _journal: Journal
    _engine: SearchEngine
    _detector: ChangeDetector
    _channels: ReadableChannels

    async def annotate(
        self,
        memories: Sequence[Memory],
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> list[ResultItem]:
        """Return `memories` in the same order, each with what replaces it.

        `task_status` is started when only the detector's work is left, which releases the GIL.
        """
        stated, pairs = await self._list_possible_links(memories, is_later=True)
        task_status.started()
        successors = {older.id: newer for older, newer in reversed(stated)}
        # One successor is enough, so each round scores only the likeliest pair of each memory.
        pairs = sorted(pairs, key=lambda pair: pair.correct_probability(_DETECTOR_PROBABILITY_MAX))
        while pairs := [pair for pair in pairs if pair.older.id not in successors]:
            likeliest = list({pair.older.id: pair for pair in pairs}.values())
            successors |= {old.id: new for old, new in await self._confirm_pairs(likeliest)}
            pairs = [pair for pair in pairs if pair not in likeliest]
        return [ResultItem(memory, replaced_by=successors.get(memory.id)) for memory in memories]

    async def order_selection(self, selection: Selection) -> list[ResultItem]:
        """Return the items of `selection`, each replaced one marked and after its successor."""
        links = await self._confirm_pairs(selection.pairs, are_suspected=True)
        links += await self._find_corrections([item.memory for item in selection.items])
        successors = {older.id: newer for older, newer in links}
        by_id = {item.memory.id: item for item in selection.items}
        ordered: dict[MemoryId, ResultItem] = {}
        for item in selection.items:
            for memory in reversed(await self._follow_links(item.memory, successors)):
                known = by_id.get(memory.id, ResultItem(memory))
                ordered.setdefault(
                    memory.id, attrs.evolve(known, replaced_by=successors.get(memory.id))
                )
        return list(ordered.values())

    async def find_predecessors(self, memories: Sequence[Memory]) -> list[Link]:
        """Return the links whose newer end is one of `memories`, the likeliest first."""
        stated, pairs = await self._list_possible_links(memories, is_later=False)
        return stated + await self._confirm_pairs(pairs)

    async def get_history(self, memory: Memory, steps_max: int = HISTORY_STEPS_MAX) -> list[Memory]:
        """Return the versions of `memory`, oldest first: up to `steps_max` on either side."""
        versions = [memory]
        for is_later in (False, True):
            # What is linked to any version is a version too, even if not linked to the nearest.
            options: list[tuple[Memory, VersionPair | None]] = []
            for _ in range(steps_max):
                stated, pairs = await self._list_possible_links(
                    versions[-1:] if is_later else versions[:1], is_later=is_later
                )
                options += ((newer if is_later else older, None) for older, newer in stated)
                options += ((pair.newer if is_later else pair.older, pair) for pair in pairs)
                options.sort(key=lambda option: option[0].created_at, reverse=not is_later)
                while options:  # Only as many pairs are scored as it takes to find the nearest.
                    other, pair = options.pop(0)
                    if other not in versions and (not pair or await self._confirm_pairs([pair])):
                        versions.insert(len(versions) if is_later else 0, other)
                        break
                else:
                    break
        return versions

    async def _find_corrections(self, memories: Sequence[Memory]) -> list[Link]:
        """Return the links from an answer's top hit to its replies, if either is in `memories`."""
        related = {memory.id: memory for memory in memories}
        for memory in memories:
            later = await self._journal.read_inline(conversation.get_answer_replies, memory)
            related |= {reply.id: reply for reply in later if reply.channel in self._channels}
        quoted_ids = await self._get_quoted_ids(list(related.values()))
        replies = [memory for memory in related.values() if memory.id in quoted_ids]
        links = await self.find_predecessors(replies) if replies else []
        return [(older, newer) for older, newer in links if quoted_ids[newer.id] == older.id]

    async def _get_quoted_ids(self, memories: Sequence[Memory]) -> dict[MemoryId, MemoryId]:
        ids = [memory.id for memory in memories]
        return await self._journal.read_inline(conversation.get_quoted_ids, ids)

    async def _follow_links(
        self, memory: Memory, successors: dict[MemoryId, Memory]
    ) -> list[Memory]:
        """Return `memory` and its successors in turn. Adds stored links to `successors`."""
        chain = [memory]
        while len(chain) <= HISTORY_STEPS_MAX:
            stated, _ = await self._journal.read_inline(self._load_stored_links, chain[-1:])
            successors |= {older.id: newer for older, newer in stated}
            if not (successor := successors.get(chain[-1].id)) or successor in chain:
                break
            chain.append(successor)
        return chain

    async def _confirm_pairs(
        self, pairs: Sequence[VersionPair], *, are_suspected: bool = False
    ) -> list[Link]:
        """Return those of `pairs` that are confirmed and not overruled, likeliest first."""
        if not pairs:
            return []
        _, overruled = await self._journal.read_inline(
            self._load_stored_links, [pair.older for pair in pairs]
        )
        labels = await self._journal.read_inline(
            model_labels.get_replacement_labels, [pair.older.id for pair in pairs]
        )
        pairs = [
            pair
            for pair in pairs
            if pair.older.id not in overruled and labels.get((pair.older.id, pair.newer.id), True)
        ]
        quoted_ids = await self._get_quoted_ids([pair.newer for pair in pairs])
        corrections = (
            await self._journal.read_inline(feedback.get_corrected_questions, self._channels)
            if quoted_ids
            else {}
        )

        def compute_margin(pair: VersionPair, probability: float) -> float:
            """Return how far the detector's `probability` is above the minimum for `pair`."""
            # A reply to an answer is known to be about that answer's top hit.
            is_reply = quoted_ids.get(pair.newer.id) == pair.older.id
            if (are_suspected or is_reply) and not pair.has_equal_values:
                is_certain = pair.is_certain or (is_reply and pair.newer.id in corrections)
                best = max(probability, pair.correct_probability(probability), is_certain)
                return best - _SUSPECTED_REPLACEMENT_PROBABILITY_MIN
            return pair.correct_probability(probability) - _REPLACEMENT_PROBABILITY_MIN

        pairs = [pair for pair in pairs if compute_margin(pair, _DETECTOR_PROBABILITY_MAX) >= 0]
        probabilities = await self._detector.score_replacements([pair.turns for pair in pairs])
        margins = map(compute_margin, pairs, probabilities, strict=True)
        scored = sorted(zip(margins, pairs, strict=True), key=lambda item: -item[0])
        return [(pair.older, pair.newer) for margin, pair in scored if margin >= 0]

    async def _list_possible_links(
        self, memories: Sequence[Memory], *, is_later: bool
    ) -> tuple[list[Link], list[VersionPair]]:
        """Return the stored links from or to `memories`, and the pairs that may be links."""

        def find_pairs(db: sqlite3.Connection) -> list[VersionPair]:
            from silobuzz.search.versions import find_version_pairs

            return find_version_pairs(db, self._engine, memories, self._channels, is_later=is_later)

        ids = {memory.id for memory in memories}
        stated, _ = await self._journal.read(self._load_stored_links, memories)
        own = [(old, new) for old, new in stated if (old if is_later else new).id in ids]
        return own, await self._journal.read(find_pairs)

    def _load_stored_links(
        self, db: sqlite3.Connection, memories: Sequence[Memory]
    ) -> tuple[list[Link], set[MemoryId]]:
        """Return the readable stored links, and the ids for which people overrule any model."""
        ids = [memory.id for memory in memories]
        labelled_pairs = [
            pair
            for pair, is_replaced in model_labels.get_replacement_labels(db, ids).items()
            if is_replaced
        ]
        stated = overrides.get_overrides(db, {*ids, *(old for old, _ in labelled_pairs)})
        linked_ids = {id_ for pair in (*stated.items(), *labelled_pairs) for id_ in pair if id_}
        loaded = rows.load_memories(db, linked_ids)
        known = {m.id: m for m in (*memories, *loaded) if m.channel in self._channels}
        overruled = {old for old, new in stated.items() if new is None or new in known}

        def is_change(old: MemoryId, new: MemoryId) -> bool:
            return {old, new} <= known.keys() and not is_restatement(
                known[old].text, known[new].text
            )

        pairs = [
            *stated.items(),
            *(
                (old, new)
                for old, new in labelled_pairs
                if old not in overruled and stated.get(new) != old and is_change(old, new)
            ),
        ]
        return [
            (known[old], known[new]) for old, new in pairs if old in known and new in known
        ], overruled
