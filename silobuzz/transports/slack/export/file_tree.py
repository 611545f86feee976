"""A ZIP archive or a directory, as one read-only tree of files."""

import collections
import contextlib
import functools
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Protocol

import attrs

_COMPRESSION_RATIO_MAX = 200
_RATIO_EXEMPT_BYTES = 32 * 2**20
_ENCRYPTED_FLAG = 0x1
_PATH_DEPTH_MAX = 10
_BACKSLASH = re.compile(r"\\")
_SEPARATOR = re.compile(r"/|(?<![^\x00-\x7f])\\")
"""In a double-byte code page, a backslash may be the second byte of a character."""


@attrs.frozen
class File:
    path: str
    """Relative to the root of the tree."""
    size_bytes: int
    open: Callable[[], IO[bytes]]


class Directory(Protocol):
    def list_directories(self) -> Mapping[str, Directory]: ...

    def list_files(self) -> Mapping[str, File]:
        """Return the regular files by name."""


@attrs.frozen
class _DiskDirectory:
    _root: Path
    _prefix: str = ""

    def list_directories(self) -> Mapping[str, Directory]:
        return {
            entry.name: _DiskDirectory(self._root, f"{self._prefix}{entry.name}/")
            for entry in self._list_entries()
            if entry.is_dir()
        }

    def list_files(self) -> Mapping[str, File]:
        return {
            entry.name: File(
                self._prefix + entry.name,
                entry.stat().st_size,
                functools.partial(io.FileIO, entry.path),
            )
            for entry in self._list_entries()
            if entry.is_file()
        }

    def _list_entries(self) -> list[os.DirEntry[str]]:
        return list(os.scandir(self._root / self._prefix))


class _ZipDirectory:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._directories = collections.defaultdict[str, _ZipDirectory](
            functools.partial(_ZipDirectory, archive)
        )
        self._entries: dict[str, zipfile.ZipInfo] = {}

    def add_entry(self, entry: zipfile.ZipInfo) -> None:
        # Some Windows tools write backslashes, and `tar` writes a leading "./".
        separator = _SEPARATOR if "/" in entry.filename else _BACKSLASH
        *parents, name = separator.split(entry.filename, _PATH_DEPTH_MAX)
        directory = self
        for parent in parents:
            if parent not in ("", "."):
                directory = directory._directories[parent]
        if name:
            directory._entries[name] = entry

    def list_directories(self) -> Mapping[str, Directory]:
        return dict(self._directories)

    def list_files(self) -> Mapping[str, File]:
        return {
            name: File(entry.filename, entry.file_size, functools.partial(self._open_entry, entry))
            for name, entry in self._entries.items()
        }

    def _open_entry(self, entry: zipfile.ZipInfo) -> IO[bytes]:
        if entry.flag_bits & _ENCRYPTED_FLAG:
            raise ValueError("it is encrypted. Unpack the archive, and import its directory")
        # The other methods decompress a block of any size at once.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(
                "it is not compressed with deflate. Unpack the archive, and import its directory"
            )
        check_compression_ratio(entry.file_size, entry.compress_size)
        return self._archive.open(entry)


@contextlib.contextmanager
def open_file_tree(path: Path) -> Iterator[Directory]:
    """Yield the root of `path`. Raises `zipfile.BadZipFile`, `OSError` or `ValueError`."""
    if path.is_dir():
        yield _DiskDirectory(path)
        return
    with zipfile.ZipFile(path) as archive:
        root = _ZipDirectory(archive)
        for entry in archive.infolist():
            root.add_entry(entry)
        yield root


def check_compression_ratio(size_bytes: int, compressed_bytes: int) -> None:
    """Check a declared size, which is reliable because `zipfile` reads no further."""
    if size_bytes > max(_RATIO_EXEMPT_BYTES, _COMPRESSION_RATIO_MAX * compressed_bytes):
        raise ValueError(
            f"it is too large: it unpacks to over {_COMPRESSION_RATIO_MAX} times its size,"
            " as a zip bomb does"
        )
