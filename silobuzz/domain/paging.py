"""The position in a long list, which chat, the shell and the server share.

A cursor holds no content and grants no access: each page runs the list's query again, for the
channels that its readers may read then, and omits what earlier pages showed. Unlike an offset,
that skips nothing when an item is closed, forgotten or hidden between two pages.
"""

import base64
import struct
import zlib
from collections.abc import Iterable, Iterator

import attrs

from silobuzz.domain.ids import MessageId
from silobuzz.domain.memory import Memory, ResultItem


class InvalidCursor(ValueError):
    def __init__(self) -> None:
        super().__init__("The cursor is not one that an earlier page returned.")


@attrs.frozen
class PageCursor:
    started_at: int = 0
    """The time of the first page, to which a period such as "3d" stays relative."""
    _shown_hashes: frozenset[int] = attrs.field(default=frozenset(), repr=False)

    @property
    def is_first_page(self) -> bool:
        return not self._shown_hashes

    @property
    def shown_count(self) -> int:
        return len(self._shown_hashes)

    def has_shown(self, memory: Memory) -> bool:
        return self.has_shown_id(memory.id)

    def has_shown_id(self, entry_id: str) -> bool:
        return _hash_id(entry_id) in self._shown_hashes

    def omit_shown(self, memories: Iterable[Memory]) -> Iterator[Memory]:
        return (memory for memory in memories if not self.has_shown(memory))

    def get_next_token(self, items: Iterable[ResultItem], *, has_more: bool) -> str | None:
        """Return the token of the page after the one with `items`, or None if that is the last."""
        return self.build_token((item.memory.id for item in items), has_more=has_more)

    def build_token(self, shown_ids: Iterable[str], *, has_more: bool) -> str | None:
        """As `get_next_token`, for a list whose entries are not memories."""
        hashes = self._shown_hashes.union(map(_hash_id, shown_ids))
        packed = struct.pack(f">{1 + len(hashes)}I", self.started_at, *sorted(hashes))
        checksum = struct.pack(">I", zlib.crc32(packed))
        return base64.urlsafe_b64encode(checksum + packed).decode() if has_more else None


FIRST_PAGE = PageCursor()


@attrs.frozen
class ChatPage:
    origin: MessageId
    """The request whose list this page belongs to."""
    cursor: PageCursor


def parse_cursor(token: str | None, now: float) -> PageCursor:
    """Return the cursor in `token`, or that of a first page at `now`. Raises `InvalidCursor`."""
    if not token:
        return PageCursor(int(now))
    try:
        packed = base64.urlsafe_b64decode(token)
        checksum, started_at, *hashes = struct.unpack(f">{len(packed) // 4}I", packed)
    except ValueError, struct.error:
        raise InvalidCursor from None
    if checksum != zlib.crc32(packed[4:]):
        raise InvalidCursor
    return PageCursor(started_at, frozenset(hashes))


def _hash_id(entry_id: str) -> int:
    return zlib.crc32(entry_id.encode())
