"""Opening a package. Its contents are untrusted, and are never extracted to disk."""

import collections
import contextlib
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import attrs

from silobuzz.archive.manifest import Manifest, read_manifest
from silobuzz.archive.streaming import iterate_members
from silobuzz.common.errors import InvalidArchive
from silobuzz.common.json_codec import from_json

MANIFEST = "manifest.json"
CONTENTS = "silo.json"

MEMORIES_MAX = 5_000_000
_OTHER_ITEMS_MAX = 5_000_000
_BYTES_MAX = {MANIFEST: 16 * 2**20, CONTENTS: 16 * 2**30}
_COMPRESSION_RATIO_MAX = 100
_RATIO_EXEMPT_BYTES = 32 * 2**20
_ENCRYPTED_FLAG = 0x1
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError)


@attrs.frozen
class Package:
    manifest: Manifest
    size_bytes: int
    """The uncompressed size of `silo.json`."""
    _contents: IO[bytes]

    def iterate_memories(
        self, report_progress: Callable[[int], None], add_other: Callable[[str, Any], None]
    ) -> Iterator[Any]:
        """Yield each element of `memories`, passing the count of new bytes to `report_progress`.

        `add_other` gets each element of the other arrays, after the array's key.
        """
        text = io.TextIOWrapper(self._contents, "utf-8-sig")
        memory_count = other_item_count = bytes_read = 0
        for key, value in iterate_members(text, array_keys=["memories"]):
            if key != "memories":
                if (other_item_count := other_item_count + 1) > _OTHER_ITEMS_MAX:
                    raise ValueError(f"there are more than {_OTHER_ITEMS_MAX:,} other items")
                add_other(key, value)
                continue
            if (memory_count := memory_count + 1) > MEMORIES_MAX:
                raise ValueError(f"there are more than {MEMORIES_MAX:,} memories")
            if (position := self._contents.tell()) > bytes_read:
                report_progress(position - bytes_read)
                bytes_read = position
            yield value


@contextlib.contextmanager
def open_package(path: Path) -> Iterator[Package]:
    """Open `path`. A `ValueError` raised in the `with` block becomes `InvalidArchive`."""
    if path.is_dir():
        raise InvalidArchive(
            path,
            "it is a directory with no Slack export."
            f" For a .silo package, zip its {MANIFEST} and {CONTENTS}",
        )
    location = ""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_entries(archive, path.stat().st_size)
            location = f"in {MANIFEST}, "
            manifest = read_manifest(from_json(archive.read(MANIFEST).decode("utf-8-sig")))
            location = f"in {CONTENTS}, "
            with archive.open(CONTENTS) as contents:
                yield Package(manifest, archive.getinfo(CONTENTS).file_size, contents)
    except UnicodeDecodeError:
        raise InvalidArchive(path, f"{location}the text is not UTF-8") from None
    except ValueError as error:
        raise InvalidArchive(path, f"{location}{error}") from None
    except _READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"it is not a sound zip file ({error})"
        raise InvalidArchive(path, cause) from None


def _check_entries(archive: zipfile.ZipFile, archive_bytes: int) -> None:
    """Check each entry's declared size, which is reliable because `zipfile` reads no further."""
    counts = collections.Counter(archive.namelist())
    if counts.keys().isdisjoint(_BYTES_MAX):
        raise ValueError(f"it has no {MANIFEST} at its root, and is not a Slack export either")
    for name, bytes_max in _BYTES_MAX.items():
        if counts[name] != 1:
            raise ValueError(
                f"it has {'more than one' if counts[name] else 'no'} {name} at its root"
            )
        entry = archive.getinfo(name)
        if entry.flag_bits & _ENCRYPTED_FLAG:
            raise ValueError(f"{name} is encrypted")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is compressed with something other than deflate")
        if entry.file_size > bytes_max:
            raise ValueError(f"{name} is too large: the limit is {bytes_max // 2**20:,} MiB")
        compressed_bytes = min(entry.compress_size, archive_bytes)
        if entry.file_size > max(_RATIO_EXEMPT_BYTES, _COMPRESSION_RATIO_MAX * compressed_bytes):
            raise ValueError(
                f"{name} is too large: it unpacks to over {_COMPRESSION_RATIO_MAX} times its size,"
                " as a zip bomb does"
            )
