"""A temporary database that holds a package's validated items until they are imported."""

import contextlib
import functools
import itertools
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator

import attrs

from silobuzz.archive.graph_import import PackageGraph
from silobuzz.archive.items import ImportSource, Item, read_item
from silobuzz.archive.package import Package
from silobuzz.common.errors import OperatorError
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import MemoryId
from silobuzz.journal.tables.rows import select_column
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.nlp.text.words import collect_keys, parse_words
from silobuzz.services.lifecycle.records import Override

_CHANNELS_MAX = 100_000
_SEARCHED_ITEMS_MAX = 5000


class Staging:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.item_count = 0
        self.graph = PackageGraph()
        self.channels: set[ChannelId] = set()
        self.authors: set[UserId] = set()

    def load_package(
        self, package: Package, source: ImportSource, report_progress: Callable[[int], None]
    ) -> None:
        """Validate and stage every item of `package`. Raises `ValueError`."""
        names = package.manifest.names
        for document in package.iterate_memories(report_progress, self.graph.add_element):
            self.item_count += 1
            try:
                item = read_item(document, source)
            except ValueError as error:
                raise ValueError(f"memory {self.item_count:,}: {error}") from None
            self.graph.add_memory(item.claimed_id, document)
            memory = item.record.memory
            self.channels.add(memory.channel)
            if len(self.channels) > _CHANNELS_MAX:
                raise ValueError(f"there are more than {_CHANNELS_MAX:,} channels")
            authors = memory.author, *(reaction.author for reaction in item.record.reactions)
            self.authors.update(filter(names.__contains__, authors))
            row = item.claimed_id, memory.id, memory.channel, pickle.dumps(item)
            self._db.execute("INSERT INTO items VALUES (?, ?, ?, ?)", row)
        for fields in self.graph.feedback:  # A channel may have feedback and no memory.
            self.channels.update(package.manifest.channels.keys() & {ChannelId(fields.channel)})
            self.authors.update(names.keys() & {UserId(fields.author), UserId(fields.asker)})
        self._db.execute("CREATE INDEX items_by_claim ON items (claimed_id)")

    def iterate_items(self) -> Iterator[tuple[Item, tuple[MemoryId, ...]]]:
        """Yield each item with its links resolved to local ids, and its original `support` ids."""
        for (pickled,) in self._db.execute("SELECT item FROM items ORDER BY rowid"):
            item: Item = pickle.loads(pickled)  # `load_package` wrote it, to an unlinked file.
            support = item.record.memory.support
            has_links = support or item.record.override or item.record.quoted
            yield self._resolve_links(item) if has_links else item, support

    def resolve_ids(self, claimed_ids: Iterable[MemoryId]) -> list[MemoryId]:
        """Return the local ids of those of `claimed_ids` that the package has."""
        found = filter(None, map(self._find_by_claimed_id, claimed_ids))
        return list(dict.fromkeys(memory_id for memory_id, _ in found))

    def find_mentions(self, name: TopicName) -> list[MemoryId]:
        """Return the local ids of the leading items that mention `name`."""
        return [memory_id for memory_id, keys in self._leading_keys if name.is_mentioned(keys)]

    def list_channel_samples(self) -> list[MemoryId]:
        """Return the local id of one item of each channel."""
        return select_column(self._db, "SELECT min(id) FROM items GROUP BY channel")

    @functools.cached_property
    def _leading_keys(self) -> list[tuple[MemoryId, frozenset[str]]]:
        leading = itertools.islice(self.iterate_items(), _SEARCHED_ITEMS_MAX)
        memories = (item.record.memory for item, _ in leading)
        return [(memory.id, collect_keys(parse_words(memory.text))) for memory in memories]

    def _resolve_links(self, item: Item) -> Item:
        """Replace package ids with local ids, dropping links to memories outside the package."""
        memory, override = item.record.memory, item.record.override
        resolved = filter(None, map(self._find_by_claimed_id, memory.support))
        support = tuple(id_ for id_, channel in resolved if channel == memory.channel)
        if override and override.replaced_by:
            successor = self._find_by_claimed_id(override.replaced_by)
            override = Override(successor[0]) if successor else None
        memory = attrs.evolve(memory, support=support)
        target = self._find_by_claimed_id(item.record.quoted) if item.record.quoted else None
        quoted = target[0] if target else None
        record = attrs.evolve(item.record, memory=memory, override=override, quoted=quoted)
        return attrs.evolve(item, record=record)

    def _find_by_claimed_id(self, claimed_id: MemoryId) -> tuple[MemoryId, ChannelId] | None:
        query = "SELECT id, channel FROM items WHERE claimed_id = ? LIMIT 1"
        return self._db.execute(query, (claimed_id,)).fetchone() or None


@contextlib.contextmanager
def open_staging() -> Iterator[Staging]:
    with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("CREATE TABLE items (claimed_id, id, channel, item)")
        try:
            yield Staging(db)
        except sqlite3.OperationalError as error:
            raise OperatorError(
                f"The import stopped ({error})."
                " It needs room in SQLITE_TMPDIR for the unpacked package, and can be run again."
            ) from None
