"""The search tables in memory, as arrays indexed by seq. They catch up before each search."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from silobuzz.common.memoization import DigestCache
from silobuzz.domain.ids import ChannelId
from silobuzz.journal import file_scrub
from silobuzz.journal.tables import encodings
from silobuzz.journal.tables.search_entries import RECORD_FIELDS, hash_key
from silobuzz.models.vectors import Flags, Indices
from silobuzz.search.index.arrays import grow_array
from silobuzz.search.index.postings import Postings
from silobuzz.search.index.vectors import Signs

_RECORD = np.dtype([(name, f"<{code}") for name, code in RECORD_FIELDS.items()])
_OPAQUE_RECORD = np.dtype((np.void, _RECORD.itemsize))
"""numpy copies a record's bytes many times faster than its fields."""

_CHUNK_ROWS = 20_000
_CACHED_HOLDERS_MAX = 8_000_000
_TERM_COST_HOLDERS = 100
"""What a cached term counts for, beyond its holders."""
_APPENDED_ENTRIES_MAX = 200
_SCAN_RESULTS_MAX = 500


@attrs.frozen(eq=False)
class ChannelView:
    """The rows of `channels`. Successive searches share it until a row is added or changed."""

    channels: frozenset[ChannelId]
    is_readable: Flags
    holders: dict[int, Indices] = attrs.Factory(dict)
    """The readable seqs that hold each term that has been looked up, by its hash."""


class Catalog:
    """Not thread-safe. Seq 0, like every removed memory, has a blank record."""

    def __init__(self) -> None:
        self._postings = Postings()
        self._records = np.zeros(1, _RECORD)
        self._times = np.zeros(1, np.uint32)
        self._version_by_seq = np.zeros(1, np.int32)
        self._seq_by_version = np.zeros(1, np.int32)  # 0 once the version is superseded.
        self._key_numbers = {0: 0}  # Small numbers stand for the hashes of channels and authors.
        self._last_version = self._last_seq = self._last_signs_version = 0
        self._signs: Signs = np.zeros((1, 0), np.uint64)
        self._is_encoded: Flags = np.zeros(1, bool)
        self._holders: dict[int, Indices] = {}
        self._holder_count = 0
        self._view: ChannelView | None = None
        self._erasures_version = ""
        self.encoder_name = ""
        self.scan_results = DigestCache[list[int]](_SCAN_RESULTS_MAX)
        """For `Scan`. It is emptied when the record or the signs of any row are replaced."""

    @property
    def records(self) -> NDArray[np.void]:
        return self._records[: self._last_seq + 1]

    @property
    def times(self) -> NDArray[np.uint32]:
        """The `time` of `records`, contiguous, which makes a comparison ten times faster."""
        return self._times[: self._last_seq + 1]

    @property
    def signs(self) -> Signs:
        """A row for each seq, which is zero until that memory is encoded."""
        return self._signs[: self._last_seq + 1]

    @property
    def is_encoded(self) -> Flags:
        return self._is_encoded[: self._last_seq + 1]

    def has_diverged(self, db: sqlite3.Connection) -> bool:
        """Return whether entries that it has read were rolled back, and their versions reused."""
        row = db.execute(
            "SELECT version, record FROM search_entries WHERE version <= ?"
            " ORDER BY version DESC LIMIT 1",
            (self._last_version,),
        ).fetchone()
        if not row:
            return False
        known, (stored,) = (
            self._records[self._seq_by_version[row[0]]],
            np.frombuffer(row[1], _RECORD),
        )
        return bool(known["seq"]) and any(known[f] != stored[f] for f in ("seq", "time", "digest"))

    def catch_up(self, db: sqlite3.Connection) -> None:
        self._read_entries(db)
        if (name := encodings.get_encoder_name(db)) != self.encoder_name:
            self._signs = np.zeros((1, 0), np.uint64)
            self._clear_scan_results()
            self._is_encoded[:] = False
            self.encoder_name, self._last_signs_version = name, 0
        self._read_signs(db)
        if (version := file_scrub.get_erasures_version(db)) != self._erasures_version:
            # A large erasure takes many transactions. Meanwhile its rows are in no channel.
            self._records["channel"][file_scrub.list_pending_seqs(db)] = 0
            self._view, self._erasures_version = None, version

    def find_holders(self, term_hash: int) -> Indices:
        """Return the seqs of the memories that hold `term_hash`, and 0 for superseded entries.

        Callers must not mutate the result.
        """
        if (seqs := self._holders.get(term_hash)) is None:
            if self._holder_count > _CACHED_HOLDERS_MAX:
                self._holders, self._holder_count = {}, 0
            versions = self._postings.find_versions(term_hash)
            seqs = self._holders[term_hash] = self._seq_by_version.take(versions).astype(np.intp)
            self._holder_count += len(seqs) + _TERM_COST_HOLDERS
        return seqs

    def filter_present(self, term_hashes: Iterable[int]) -> list[int]:
        """Return the `term_hashes` for which `find_holders` may return a row."""
        return self._postings.filter_present(term_hashes)

    def get_view(self, channels: frozenset[ChannelId]) -> ChannelView:
        """Callers must not mutate `is_readable`."""
        if not self._view or self._view.channels != channels:
            self._view = ChannelView(channels, self.match_channels(channels))
        elif len(known := self._view.is_readable) <= self._last_seq:  # Rows were only appended.
            added = self._match_keys(channels, "channel", len(known))
            self._view = ChannelView(channels, np.concatenate([known, added]))
        elif sum(map(len, self._view.holders.values())) > _CACHED_HOLDERS_MAX:
            self._view = attrs.evolve(self._view, holders={})
        return self._view

    def get_author_hashes(self, seqs: Indices) -> NDArray[np.uint64]:
        hashes = np.fromiter(self._key_numbers, np.uint64)  # A key's number is its index.
        return np.asarray(hashes.take(self.records["author"][seqs].view(np.int64)))

    def match_channels(self, channels: Iterable[ChannelId]) -> Flags:
        return self._match_keys(channels, "channel")

    def match_authors(self, authors: Iterable[str]) -> Flags:
        return self._match_keys(authors, "author")

    def _match_keys(self, keys: Iterable[str], field: str, first_seq: int = 0) -> Flags:
        is_match = np.zeros(len(self._key_numbers), bool)
        is_match[[self._key_numbers.get(hash_key(key), 0) for key in keys]] = True
        is_match[0] = False
        return is_match.take(self.records[field][first_seq:].view(np.int64))

    def _read_entries(self, db: sqlite3.Connection) -> None:
        for versions, (packed, terms) in _read_log(
            db, "search_entries", ("record", "terms"), self._last_version
        ):
            records = self._number_keys(packed)
            seqs = records["seq"]
            hashes = np.frombuffer(terms, "<u4")
            self._update_holders(hashes, records)
            if seqs.min() <= self._last_seq:
                self._clear_scan_results()
                self._view = None
            self._last_seq = max(self._last_seq, int(seqs.max()))
            self._last_version = int(versions.max())
            self._records = grow_array(self._records, self._last_seq)
            self._times = grow_array(self._times, self._last_seq)
            self._times[seqs] = records["time"]
            self._version_by_seq = grow_array(self._version_by_seq, self._last_seq)
            self._seq_by_version = grow_array(self._seq_by_version, self._last_version)
            self._seq_by_version[self._version_by_seq[seqs]] = 0
            self._seq_by_version[versions], self._version_by_seq[seqs] = seqs, versions
            self._records.view(_OPAQUE_RECORD)[seqs] = records.view(_OPAQUE_RECORD)
            self._signs[seqs[seqs < len(self._signs)]] = 0
            self._is_encoded = grow_array(self._is_encoded, self._last_seq)
            self._is_encoded[seqs] = False
            self._postings.add_terms(hashes, versions.repeat(records["length"]))

    def _update_holders(self, hashes: NDArray[np.uint32], records: NDArray[np.void]) -> None:
        """Append a few new `records` to the cached holders. Any other change empties the cache."""
        if len(records) > _APPENDED_ENTRIES_MAX or records["seq"].min() <= self._last_seq:
            self._holders, self._holder_count = {}, 0
            return
        seqs = records["seq"].astype(np.intp).repeat(records["length"])
        for term_hash in self._holders.keys() & hashes.tolist():
            added = seqs[hashes == term_hash]
            self._holders[term_hash] = np.concatenate([self._holders[term_hash], added])
            self._holder_count += len(added)

    def _read_signs(self, db: sqlite3.Connection) -> None:
        self._signs = grow_array(self._signs, self._last_seq)
        for versions, (seq_text, packed) in _read_log(
            db, "encoding_signs", ("seq || ','", "signs"), self._last_signs_version
        ):
            signs = np.frombuffer(packed, np.uint64).reshape(len(versions), -1)
            if not self._signs.shape[1]:
                self._signs = grow_array(signs[:0], self._last_seq)
            seqs = np.fromstring(seq_text[:-1], np.intp, sep=",")
            if self._is_encoded[seqs].any():
                self._clear_scan_results()
            self._signs[seqs], self._is_encoded[seqs] = signs, True
            self._last_signs_version = int(versions.max())

    def _clear_scan_results(self) -> None:
        self.scan_results = DigestCache(_SCAN_RESULTS_MAX)

    def _number_keys(self, packed: bytes) -> NDArray[np.void]:
        """Return `packed` as records, with small numbers for their channels and authors."""
        records = np.frombuffer(bytearray(packed), _RECORD)
        for field in ("channel", "author"):
            hashes, inverse = np.unique(records[field], return_inverse=True)
            numbers = [
                self._key_numbers.setdefault(key, len(self._key_numbers)) for key in hashes.tolist()
            ]
            records[field] = np.array(numbers)[inverse]
        return records


def _read_log(
    db: sqlite3.Connection, table: str, columns: Sequence[str], after_version: int
) -> Iterator[tuple[Indices, list[bytes]]]:
    """Yield chunks of versions, each with its `columns` concatenated, which SQLite does fastest."""
    joined = ", ".join(f"CAST(group_concat({column}, '') AS BLOB)" for column in columns)
    query = f"SELECT group_concat(version), {joined} FROM {table} WHERE version BETWEEN ? AND ?"
    (newest,) = db.execute(f"SELECT ifnull(max(version), 0) FROM {table}").fetchone()
    for first in range(after_version + 1, newest + 1, _CHUNK_ROWS):
        versions, *blobs = db.execute(query, (first, first + _CHUNK_ROWS - 1)).fetchone()
        if versions:
            yield np.fromstring(versions, np.intp, sep=","), [blob or b"" for blob in blobs]
