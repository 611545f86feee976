"""Time zones: the workspace's, which is that of the process, and those that people name."""

import contextlib
import datetime
import functools
import io
import os
import re
import struct
import zoneinfo
from pathlib import Path

from silobuzz.common.errors import OperatorError

_SYSTEM_ZONE_PATH = Path("/etc/localtime")
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?")
# A TZif block with one local time type and no transitions.
_EMPTY_TZIF_BLOCK = b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 1) + bytes(7)


def get_workspace_zone() -> datetime.tzinfo:
    """Return the zone of the environment variable `TZ`, or else that of the machine."""
    try:
        return parse_tz_variable(os.environ.get("TZ"))
    except ValueError as error:
        raise OperatorError(f"TZ is not understood: {error}.") from None


@functools.cache
def parse_tz_variable(value: str | None) -> datetime.tzinfo:
    """Parse `value` as the C library does: an IANA name, a TZif file's path, or a POSIX rule."""
    name = str(_SYSTEM_ZONE_PATH) if value is None else value.removeprefix(":").strip()
    if not name or (name == str(_SYSTEM_ZONE_PATH) and not _SYSTEM_ZONE_PATH.exists()):
        return datetime.UTC
    with contextlib.suppress(ValueError, OSError, struct.error, zoneinfo.ZoneInfoNotFoundError):
        if not name.startswith("/"):
            return zoneinfo.ZoneInfo(name)
        path = Path(name).resolve()
        with path.open("rb") as file:
            return zoneinfo.ZoneInfo.from_file(file, str(path).rpartition("zoneinfo/")[2])
    if re.match(r"(?:[A-Za-z]{3,}|<[^>]+>)[+-]?\d", name):
        # `zoneinfo` accepts a POSIX rule only as the footer of a TZif file.
        with contextlib.suppress(ValueError):
            tzif = io.BytesIO(2 * _EMPTY_TZIF_BLOCK + f"\n{name}\n".encode())
            return zoneinfo.ZoneInfo.from_file(tzif, name)
    raise ValueError("expected a time zone name such as Europe/Berlin")


def find_zone(text: str) -> datetime.tzinfo | None:
    """Return the zone for an IANA name, its city, or an offset such as UTC+5:30, in any case.

    `str` of the result is a name that this function accepts.
    """
    name = " ".join(text.lower().replace("_", " ").split())
    if offset := _OFFSET.fullmatch(name):
        delta = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return datetime.timezone(-delta if offset[1] == "-" else delta)
    key = _load_zone_keys().get(name)
    return zoneinfo.ZoneInfo(key) if key else None


def load_zone(name: str) -> datetime.tzinfo | None:
    """Return the zone whose `str` is `name`, without the directory scan of `find_zone`."""
    if _OFFSET.fullmatch(name.lower()):
        return find_zone(name)
    try:
        return zoneinfo.ZoneInfo(name)
    except zoneinfo.ZoneInfoNotFoundError:
        return None


@functools.cache
def _load_zone_keys() -> dict[str, str]:
    """Map normalized names and cities to IANA keys.

    Abbreviations are omitted: the key EST has no daylight saving time, which its users expect.
    """
    keys = [key for key in zoneinfo.available_timezones() if "/" in key or key in ("UTC", "GMT")]
    keys.sort(key=lambda key: (-key.count("/"), key))  # The last key of a city takes precedence.
    cities = {key.rpartition("/")[2]: key for key in keys if not key.startswith("Etc/")}
    names = cities | {key: key for key in keys}
    return {name.lower().replace("_", " "): key for name, key in names.items()}
