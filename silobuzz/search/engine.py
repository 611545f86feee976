"""One journal's search index, and the stages of a search. Every method blocks.

numpy and the models load on first use, so that they never delay the agent's start.
"""

import contextlib
import itertools
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING

import attrs
import structlog

from silobuzz.common.errors import describe_failure
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.paging import FIRST_PAGE, PageCursor
from silobuzz.domain.transport import EventCodec
from silobuzz.journal.tables import encodings, neighbors
from silobuzz.journal.tables.encodings import PackedEncoding
from silobuzz.journal.tables.rows import MemoryRow
from silobuzz.models.builtin import ENCODER_NAME, load_models
from silobuzz.models.embedding import Embedder
from silobuzz.models.thread_pools import BACKGROUND_POOL, FOREGROUND_POOL
from silobuzz.nlp.protocols import Turn
from silobuzz.search.offered import OfferedMemory

if TYPE_CHECKING:
    from silobuzz.search.index.catalog import Catalog
    from silobuzz.search.retriever import Retriever

log = structlog.get_logger()

_PRELOADED_ROW_COUNT = 64
"""With their context, the texts of so many rows fit in the encoder's cache."""

type ReadableChannels = frozenset[ChannelId]


@attrs.frozen(kw_only=True)
class SearchRequest:
    text: str = attrs.field(repr=False)
    channels: ReadableChannels
    now: float
    zone: tzinfo
    """In which the dates in `text` are meant."""
    asker: UserId | None = None
    extra: Sequence[OfferedMemory] = ()
    """Candidates from a remote store."""
    memory_filter: MemoryFilter = NO_FILTER
    cursor: PageCursor = FIRST_PAGE
    """Pages the listing that answers a request with no subject."""
    codec: EventCodec | None = None
    """Reads the tags of stored messages, which tell namesakes apart."""


class SearchEngine:
    """Safe to call from several threads."""

    def __init__(self) -> None:
        self.extra_embedder: Embedder | None = None
        """The model of `EMBEDDING_MODEL` once it is loaded, used beside the built-in encoder."""
        self._catalog: Catalog | None = None
        self._catalog_lock = threading.Lock()

    @property
    def encoder_name(self) -> str:
        return get_encoder_name(self.extra_embedder.name if self.extra_embedder else None)

    def preload_index(self, db: sqlite3.Connection) -> None:
        """Load the models and what is new in the index, so that the next question need not."""
        from silobuzz.search.ranking import load_ranker

        load_ranker()
        with self.open_retriever(db, frozenset()):
            pass

    @contextlib.contextmanager
    def open_retriever(
        self,
        db: sqlite3.Connection,
        channels: ReadableChannels,
        memory_filter: MemoryFilter = NO_FILTER,
    ) -> Iterator[Retriever]:
        """Yield a retriever within `channels`. Other searches wait until the block ends."""
        from silobuzz.search.index.catalog import Catalog
        from silobuzz.search.index.scan import Scan
        from silobuzz.search.retriever import Retriever

        encoder, extra = load_models().encoder, self.extra_embedder
        with self._catalog_lock:
            # Detached meanwhile, so that a catalog that an error left half updated is never used.
            catalog, self._catalog = self._catalog, None
            if catalog is None or catalog.has_diverged(db):
                catalog = Catalog()
            catalog.catch_up(db)
            self._catalog = catalog
            if extra and catalog.encoder_name == get_encoder_name(extra.name):
                encoder = encoder.with_embedder(extra)
            is_current = catalog.encoder_name.partition("+")[0] == ENCODER_NAME
            scan = Scan(catalog, channels, memory_filter)
            yield Retriever(db, scan, channels, encoder, is_current, memory_filter)

    def encode_pending(
        self, db: sqlite3.Connection, limit: int, is_background: bool = False
    ) -> list[PackedEncoding]:
        """Encode up to `limit` of the queued memories, newest first."""
        packed = []
        pool = BACKGROUND_POOL if is_background else FOREGROUND_POOL
        for batch in itertools.batched(
            encodings.get_pending_rows(db, limit), _PRELOADED_ROW_COUNT, strict=False
        ):
            contexts = [neighbors.get_context(db, row) for row in batch]
            texts = (row.memory.text for row in itertools.chain(batch, *contexts))
            load_models().encoder.preload_texts(texts, pool)
            packed += list(map(self._encode_row, batch, contexts, strict=True))
        return packed

    def _encode_row(self, row: MemoryRow, context: Sequence[MemoryRow]) -> PackedEncoding:
        from silobuzz.search.index.vectors import pack_encoding

        turn = Turn(row.memory.text, tuple(item.memory.text for item in context))
        encoder = load_models().encoder.with_embedder(self.extra_embedder)
        try:
            encoding = encoder.encode_turn(turn)
        except Exception as failure:  # The errors of onnxruntime have no narrower base.
            # The memory stays searchable by its words, and must not block the queue.
            log.error("Cannot encode a memory", id=row.memory.id, cause=describe_failure(failure))
            encoding = encoder.encode_turn(Turn(""))
        return pack_encoding(row, context, encoding)


def get_encoder_name(embedding_model: str | None) -> str:
    """Return the name under which encodings that include `embedding_model` are stored."""
    return f"{ENCODER_NAME}+{embedding_model}" if embedding_model else ENCODER_NAME
