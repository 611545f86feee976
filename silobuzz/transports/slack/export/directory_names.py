"""Matching the directories of an export to channel names, which repacking may have re-encoded."""

import contextlib
import os
import unicodedata
from collections.abc import Collection, Iterator

_CODE_PAGES = """
    cp437 cp850 cp852 cp866 cp737 cp857 cp862 cp720 cp874 cp932 gbk cp949 cp950 cp1252 cp1251
    mac_roman
""".split()  # noqa: SIM905


def match_directories(directories: Collection[str], names: Collection[str]) -> dict[str, str]:
    """Return the element of `names` that each of `directories` stands for, if there is one."""
    by_key: dict[str, set[str]] = {}
    for name in names:
        by_key.setdefault(_fold_name(name), set()).add(name)
    matches = {}
    for directory in directories:
        if directory in names:
            matches[directory] = directory
            continue
        found = {
            n for text in _list_possible_names(directory) for n in by_key.get(_fold_name(text), ())
        }
        if len(found) == 1:
            matches[directory] = found.pop()
    return matches


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _list_possible_names(directory: str) -> Iterator[str]:
    yield directory
    if directory.isascii():
        return
    composed = unicodedata.normalize("NFC", directory)
    # Slack writes UTF-8 without the ZIP flag, so each tool decodes it in its own code page.
    # `zipfile` uses cp437, for a name in another code page too.
    codec_pairs = [(page, "utf-8") for page in _CODE_PAGES]
    codec_pairs += [("cp437", page) for page in _CODE_PAGES]
    for encoding, decoding in codec_pairs:
        with contextlib.suppress(UnicodeError):
            decoded = composed.encode(encoding).decode(decoding)
            yield decoded
            if decoded != composed:  # It may have been garbled before it was repacked.
                yield unicodedata.normalize("NFC", decoded).encode("cp437").decode()
    for page in _CODE_PAGES:  # A file system name that is not UTF-8.
        with contextlib.suppress(UnicodeError):
            yield os.fsencode(directory).decode(page)
