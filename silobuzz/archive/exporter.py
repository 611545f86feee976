"""Writing a package in batches, with memory use independent of its size."""

import sqlite3
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from silobuzz.archive import feedback_items
from silobuzz.archive.fields import JsonObject
from silobuzz.archive.graph_export import GraphExporter
from silobuzz.archive.items import NO_RESHARE, write_item
from silobuzz.archive.manifest import Manifest, write_manifest
from silobuzz.archive.package import CONTENTS, MANIFEST
from silobuzz.common.files import write_atomically
from silobuzz.common.json_codec import to_json
from silobuzz.domain.audience import Audience, Operator
from silobuzz.domain.channels import Channel
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import people
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.services.feedback import transfer
from silobuzz.services.feedback.transfer import FeedbackRecord
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle import records
from silobuzz.services.lifecycle.records import MemoryRecord

_TITLE = "Workspace memory"
_ITEM_BYTES = 1500
_BYTES_PER_CHARACTER_MAX = 12  # Escaped, in `content` and again in the signed event.
_EMPTY_SECTIONS: JsonObject = {"memory_ref_links": [], "refs": [], "config": {}}


@attrs.frozen
class ExportCounts:
    exportable: int
    private: int
    """Memories that are excluded because their channels are not open."""
    not_resharable: int


@attrs.frozen
class Exporter:
    """Reads in short transactions, since a long one would keep forgotten text in the WAL."""

    _journal: Journal
    _memory_writer: MemoryWriter
    _include_private: bool

    def count_memories(self) -> ExportCounts:
        def query_counts(db: sqlite3.Connection) -> ExportCounts:
            total_count, selected_count, not_resharable_count = db.execute(
                "SELECT count(*), total(is_selected), total(is_selected AND credit LIKE ?)"
                f" FROM (SELECT channel {IN_LIST} AS is_selected, credit FROM memories)",
                (f"%{NO_RESHARE}", encode_list(self._list_exported_channels(db))),
            ).fetchone()
            return ExportCounts(
                int(selected_count - not_resharable_count),
                int(total_count - selected_count),
                int(not_resharable_count),
            )

        return self._journal.read_blocking(query_counts)

    def write_package(self, path: Path, report_progress: Callable[[int], None]) -> int:
        """Write the package to `path`, and return the number of memories in it."""
        memory_count = 0
        channels: set[ChannelId] = set()
        authors: set[UserId] = set()
        graph = GraphExporter(self._journal, self._list_exported_channels)
        needs_zip64 = self._journal.read_blocking(_estimate_max_bytes) > zipfile.ZIP64_LIMIT
        with (
            write_atomically(path, data_directory=self._journal.path.parent) as temporary_file,
            zipfile.ZipFile(temporary_file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            # Some readers cannot open ZIP64, so it is used only where it may be needed.
            with archive.open(CONTENTS, "w", force_zip64=needs_zip64) as contents:
                contents.write(b'{"memories":[')
                for page in self._iterate_pages():
                    lines = b",\n".join(to_json(write_item(record)) for record in page)
                    contents.write((b",\n" if memory_count else b"\n") + lines)
                    channels.update(record.memory.channel for record in page)
                    authors.update(record.memory.author for record in page)
                    authors.update(r.author for record in page for r in record.reactions)
                    graph.add_memories(record.memory for record in page)
                    memory_count += len(page)
                    report_progress(len(page))
                sections = graph.build_sections(time.time())
                if feedback_records := self._journal.read_blocking(self._list_feedback):
                    entries = [record.entry for record in feedback_records]
                    channels.update(entry.request.channel for entry in entries)
                    authors.update(key for e in entries for key in (e.author, e.request.asker))
                    sections[feedback_items.KEY] = [
                        *map(feedback_items.write_item, feedback_records)
                    ]
                members = to_json(sections | _EMPTY_SECTIONS).removeprefix(b"{")
                contents.write(b"\n]," + members + b"\n")
            manifest = self._journal.read_blocking(self._build_manifest, channels, authors)
            counts = memory_count, len(sections["entities"])
            archive.writestr(MANIFEST, to_json(write_manifest(manifest, *counts, time.time())))
        return memory_count

    def _iterate_pages(self) -> Iterator[list[MemoryRecord]]:
        def read_next_page(db: sqlite3.Connection, last_seq: int) -> dict[int, MemoryRecord]:
            return records.read_page(db, self._list_exported_channels(db), last_seq)

        last_seq = 0
        while page := self._journal.read_blocking(read_next_page, last_seq):
            last_seq = max(page)
            if exportable := list(filter(_is_exportable, page.values())):
                yield [records.upgrade_record(self._memory_writer.codec, r) for r in exportable]

    def _list_feedback(self, db: sqlite3.Connection) -> list[FeedbackRecord]:
        return transfer.list_records(db, self._list_exported_channels(db))

    def _list_exported_channels(self, db: sqlite3.Connection) -> list[ChannelId]:
        audience = self._memory_writer.get_audience(db)
        readable = audience.get_readable_channels(Operator())
        if self._include_private:
            return list(readable)
        return [c for c in readable - audience.get_private_bucket_channels() if audience.is_open(c)]

    def _build_manifest(
        self, db: sqlite3.Connection, channels: set[ChannelId], authors: set[UserId]
    ) -> Manifest:
        audience = self._memory_writer.get_audience(db)
        return Manifest(
            _TITLE,
            {
                channel.id: _build_exported_channel(channel, audience)
                for channel in audience.channels.values()
                if channel.id in channels
            },
            {key: name for key, name in people.get_people(db).names.items() if key in authors},
        )


def _build_exported_channel(channel: Channel, audience: Audience) -> Channel:
    """Keep only former names that map to a bucket: others may date from a private period."""
    mapped_names = (
        name for name in channel.former_names if name.lower() in audience.buckets.by_channel
    )
    return attrs.evolve(
        channel, is_open=audience.is_open(channel.id), former_names=tuple(mapped_names)
    )


def _is_exportable(record: MemoryRecord) -> bool:
    """Return False for empty text, which an edit can produce, and if resharing is forbidden."""
    return bool(record.memory.text.strip()) and not record.memory.credit.endswith(NO_RESHARE)


def _estimate_max_bytes(db: sqlite3.Connection) -> float:
    query = "SELECT total(? + ? * length(text) + ifnull(length(proof), 0)) FROM memories"
    return float(select_column(db, query, _ITEM_BYTES, _BYTES_PER_CHARACTER_MAX)[0])
