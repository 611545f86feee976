"""Answers questions for a given set of readers. `recall_memories` is the entry point."""

import sqlite3
import time
from collections.abc import Sequence
from datetime import tzinfo
from string.templatelib import Template

import attrs
import trio

from silobuzz.domain.answers import DisplayNames, Paragraph, list_cited_memories
from silobuzz.domain.audience import Member, Readers
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Kind, Memory, ResultItem
from silobuzz.domain.paging import FIRST_PAGE, PageCursor
from silobuzz.domain.reactions import ReactionKind
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import (
    channels,
    documents,
    listings,
    people,
    reactions,
    rows,
    time_zones,
)
from silobuzz.models.builtin import BuiltinChangeDetector, load_models
from silobuzz.nlp.intent.commands import QUESTION_CHARACTERS_MAX
from silobuzz.nlp.intent.question import Question
from silobuzz.nlp.protocols import ChangeDetector
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.search.engine import ReadableChannels, SearchEngine, SearchRequest
from silobuzz.search.references import resolve_references
from silobuzz.services.answers.changes import ChangeTracker
from silobuzz.services.answers.remote_reader import RemoteReader, RemoteResult
from silobuzz.services.answers.replacement_cache import CachingChangeDetector
from silobuzz.services.commitments.states import CommitmentReader
from silobuzz.services.feedback.corrections import lead_with_correction
from silobuzz.services.ingest.indexing import MemoryIndexer
from silobuzz.services.ingest.memory_writer import MemoryWriter

DEFAULT_LIMIT = 5
_SHORTLIST_LENGTH_MAX = 100


@attrs.frozen
class RecallResult:
    items: Sequence[ResultItem]
    display_names: DisplayNames
    has_more: bool = False
    """A list stopped at its limit."""
    is_uncertain: bool = False
    """The items are related to the question, and may well not answer it."""


@attrs.frozen
class RecallService:
    journal: Journal
    memory_writer: MemoryWriter
    search: SearchEngine = attrs.Factory(SearchEngine)
    remote: RemoteReader | None = None
    indexer: MemoryIndexer | None = None
    """None in the shell, which leaves indexing to the agent."""
    change_detector: ChangeDetector = attrs.Factory(
        lambda: CachingChangeDetector(BuiltinChangeDetector())
    )

    async def recall_memories(
        self,
        readers: Readers,
        text: str,
        *,
        asker: UserId | None = None,
        limit: int = DEFAULT_LIMIT,
        now: float | None = None,
        memory_filter: MemoryFilter = NO_FILTER,
        cursor: PageCursor = FIRST_PAGE,
    ) -> RecallResult:
        """Return the best answers to `text`, current ones first, or none if nothing answers it.

        With a `limit` above the default, whatever else is on the topic follows them. With a
        `memory_filter` and no `text`, the newest matches are listed, from `cursor` on.
        """
        request, offered = await self.build_request(readers, text, asker, now, memory_filter)
        request = attrs.evolve(request, cursor=cursor)
        return await self.run_request(readers, request, offered, limit)

    async def run_request(
        self,
        readers: Readers,
        request: SearchRequest,
        offered: RemoteResult | None,
        limit: int = DEFAULT_LIMIT,
    ) -> RecallResult:
        """Answer what `build_request` returned, with the built-in models.

        The messages that the question links to, or gives the ids of, come first.
        """
        references = await self.journal.read(resolve_references, request)
        request = attrs.evolve(request, text=references.text)
        if not references.memories:
            return await self._run_search(readers, request, offered, limit)
        items = await self.track_changes(request.channels).annotate(references.memories)
        if references.has_other_words:
            related = await self._run_search(readers, request, None, limit)
            ids = {memory.id for memory in references.memories}
            items += [item for item in related.items if item.memory.id not in ids]
        return await self.build_result(readers, items[:limit], offered)

    async def _run_search(
        self, readers: Readers, request: SearchRequest, offered: RemoteResult | None, limit: int
    ) -> RecallResult:
        await trio.to_thread.run_sync(load_models)
        from silobuzz.search import pipeline  # Imports numpy, which `load_models` has loaded.

        tracker = self.track_changes(request.channels)

        question = await self.journal.read(pipeline.parse_request, request)
        if (question.has_facets or request.memory_filter != NO_FILTER) and not question.words:
            listed = await self.journal.read(
                pipeline.list_by_facets, self.search, request, question
            )
            listed = list(request.cursor.omit_shown(listed))
            result = await self.build_result(
                readers, await tracker.annotate(listed[:limit]), offered
            )
            return attrs.evolve(result, has_more=len(listed) > limit)

        if question.has_period_limits and (period := question.period):
            within = request.memory_filter.narrow_time(period.start, period.end)
            result = await self._search_memories(
                readers, attrs.evolve(request, memory_filter=within), question, offered, limit
            )
            if result.items and question.is_covered_by(result.items[0].memory.text):
                return result
            # The best of few may be irrelevant, and the period may date an event and not a
            # message, as in "the closure between May 3 and 7". So all messages compete.
            undated = attrs.evolve(question, period=None)
            result = await self._search_memories(readers, request, undated, offered, limit)
            versions = [*result.items[:1], *(item for item in result.items[1:] if item.replaced_by)]
            inside = [item for item in versions if within.matches(item.memory)]
            is_uncertain = result.is_uncertain or not inside
            return attrs.evolve(result, items=inside or result.items, is_uncertain=is_uncertain)
        return await self._search_memories(readers, request, question, offered, limit)

    async def _search_memories(
        self,
        readers: Readers,
        request: SearchRequest,
        question: Question,
        offered: RemoteResult | None,
        limit: int,
    ) -> RecallResult:
        from silobuzz.search import pipeline

        tracker = self.track_changes(request.channels)
        retrieval = await self.journal.read(
            pipeline.retrieve_candidates, self.search, request, question
        )
        if not retrieval:
            corrected = await self.journal.read(lead_with_correction, request, [])
            return await self.build_result(readers, corrected or [], offered)
        is_broad = limit > DEFAULT_LIMIT
        length = min(2 * limit, _SHORTLIST_LENGTH_MAX) if is_broad else 0
        ranking = await trio.to_thread.run_sync(pipeline.rerank_candidates, retrieval, length)
        selection = pipeline.select_entries(retrieval, ranking, limit, is_broad=is_broad)
        items = await tracker.order_selection(selection)
        items = [item for item in items if request.memory_filter.matches(item.memory)]
        corrected = await self.journal.read(lead_with_correction, request, items)
        result = await self.build_result(readers, (corrected or items)[:limit], offered)
        return attrs.evolve(result, is_uncertain=selection.is_uncertain and not corrected)

    async def build_request(
        self,
        readers: Readers,
        text: str,
        asker: UserId | None = None,
        now: float | None = None,
        memory_filter: MemoryFilter = NO_FILTER,
    ) -> tuple[SearchRequest, RemoteResult | None]:
        """Return the search for `text`, and what the remote store offers for it."""
        text = mask_secrets(text)[:QUESTION_CHARACTERS_MAX]
        offered = (
            await self.remote.recall_memories(readers, text, memory_filter) if self.remote else None
        )
        readable = await self.prepare_read(readers)
        request = SearchRequest(
            text=text,
            channels=readable,
            now=time.time() if now is None else now,
            zone=await self.get_time_zone(asker),
            asker=asker,
            extra=offered.list_offered(readable) if offered else (),
            memory_filter=memory_filter,
            codec=self.memory_writer.codec,
        )
        return request, offered

    async def prepare_read(self, readers: Readers) -> ReadableChannels:
        """Label the latest messages, and return the channels that `readers` may read."""
        if self.indexer:
            await self.indexer.index_recent()
        return await self.journal.read(self._get_readable_channels, readers)

    async def get_time_zone(self, person: UserId | None) -> tzinfo:
        """Return the zone that `person` chose, or else the workspace's."""
        return await self.journal.read_inline(time_zones.get_time_zone, person)

    def track_changes(self, readable: ReadableChannels) -> ChangeTracker:
        return ChangeTracker(self.journal, self.search, self.change_detector, readable)

    def read_commitments(
        self, db: sqlite3.Connection, readable: ReadableChannels
    ) -> CommitmentReader:
        return CommitmentReader(db, self.search, self.memory_writer.codec, readable, time.time())

    async def build_result(
        self, readers: Readers, items: Sequence[ResultItem], offered: RemoteResult | None = None
    ) -> RecallResult:
        """Add each item's support and state, and the display names. Checks the audience again."""

        def complete_items(db: sqlite3.Connection) -> RecallResult:
            readable = self._get_readable_channels(db, readers)
            visible = [
                _complete_item(db, item, readable)
                for item in items
                if item.memory.channel in readable
            ]
            visible = self.read_commitments(db, readable).add_commitments(visible)
            zone = time_zones.get_time_zone(
                db, readers.key if isinstance(readers, Member) else None
            )
            return RecallResult(visible, attrs.evolve(load_display_names(db, visible), zone=zone))

        result = await self.journal.read(complete_items)
        if self.remote and offered:
            await self.remote.record_shown(offered, [item.memory for item in result.items])
        return result

    async def find_by_id(self, readers: Readers, id_text: str) -> list[Memory]:
        """Return the readable memories that `id_text`, an id or the start of one, could mean."""
        return await self.journal.read(
            lambda db: listings.find_by_id(db, id_text, self._get_readable_channels(db, readers))
        )

    def _get_readable_channels(self, db: sqlite3.Connection, readers: Readers) -> ReadableChannels:
        return self.memory_writer.get_audience(db).get_readable_channels(readers)


def build_heading(result: RecallResult, subject: str | Template = "") -> Paragraph:
    """Return the line above the items of `result`, which says if they are only related."""
    if result.is_uncertain:
        return Paragraph.from_text(
            "I'm not sure. This is the closest that I remember", subject, ":"
        )
    return Paragraph.from_text("Here's what I remember", subject, ":")


def load_display_names(db: sqlite3.Connection, items: Sequence[ResultItem]) -> DisplayNames:
    done = listings.get_closed_ids(db, (item.memory for item in items))
    done.update(item.memory.id for item in items if item.closed_by)
    return DisplayNames(
        people.get_people(db).names,
        channels.get_channels(db),
        done,
        personal_zones=time_zones.get_personal_zones(db),
        repository_items=documents.get_items(db, list_cited_memories(items)),
    )


def filter_offered(offered: RemoteResult | None, readable: ReadableChannels) -> list[Memory]:
    stored = offered.stored if offered else ()
    return [item.memory for item in stored if item.memory.channel in readable]


def _complete_item(
    db: sqlite3.Connection, item: ResultItem, readable: ReadableChannels
) -> ResultItem:
    memory, successor = item.memory, item.replaced_by
    support = [
        other
        for other in item.support or rows.load_memories(db, memory.support)
        if other.channel in readable and (other.event is None or other.event != memory.event)
    ]
    received = reactions.load_reactions(db, [memory.id]).get(memory.id, ())
    return attrs.evolve(
        item,
        support=tuple(support),
        replaced_by=successor if successor and successor.channel in readable else None,
        reactions=tuple(
            reaction
            for reaction in received
            if reaction.kind is ReactionKind.KEEP or memory.kind is Kind.DECISION
        ),
    )
