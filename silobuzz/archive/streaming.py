"""Reading a JSON object of any size with ijson, one array element at a time."""

import contextlib
import re
from collections.abc import Collection, Iterator
from typing import IO, Any

import ijson

VALUE_CHARACTERS_MAX = 4 * 2**20
"""Twice the length of the longest message with every character escaped."""
DEPTH_MAX = 1000
CHUNK_CHARACTERS = 2**16

_DEPTH_CHANGES = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_ESCAPE_CHARACTERS_MAX = 12
_ESCAPE = re.compile(
    r"\\(?:\\|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r"|u(?P<lone_surrogate>[dD][89a-fA-F][0-9a-fA-F]{2}))"
)


def iterate_members(source: IO[str], array_keys: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Yield `(key, value)` for each member of the object in `source`, once per element for arrays.

    Each of `array_keys` must be present and hold an array. Raises `ValueError`, which quotes none
    of the text. The limits are enforced here because `ijson.items` has none.
    """
    key, depth, value_depth, value_characters = "", 0, 1, 0
    missing_keys = set(array_keys)
    builder = ijson.ObjectBuilder()
    for events, chunk_characters in _parse_chunks(source):
        value_characters += chunk_characters
        for event, value in events:
            parent_depth = depth
            depth += _DEPTH_CHANGES.get(event, 0)
            if depth > DEPTH_MAX:
                raise ValueError(f"a value is nested too deeply: the limit is {DEPTH_MAX:,} levels")
            if parent_depth == 0:
                if event != "start_map":
                    raise ValueError("an object is expected")
            elif depth < value_depth:  # The end of a top-level array, or of the document.
                value_depth = 1
            elif parent_depth == 1 and event == "map_key":
                key, value_characters = value, 0
            elif parent_depth == 1 and event == "start_array":
                value_depth = 2
                missing_keys.discard(key)
            elif parent_depth == 1 and key in array_keys:
                raise ValueError(f"`{key}` is not a list")
            else:
                builder.event(event, value)
                if depth == value_depth:
                    yield key, builder.value
                    builder, value_characters = ijson.ObjectBuilder(), 0
        if value_characters > VALUE_CHARACTERS_MAX:
            raise ValueError(f"a value is longer than {VALUE_CHARACTERS_MAX:,} characters")
    if missing_keys:
        raise ValueError(f"`{min(missing_keys)}` is missing")


def _parse_chunks(source: IO[str]) -> Iterator[tuple[list[tuple[str, Any]], int]]:
    """Yield the parser's events for each chunk of `source`, with the chunk's length."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events)
    start = end = 0
    try:
        for chunk in filter(None, _read_chunks(source)):
            start, end = end, end + len(chunk)
            parser.send(chunk.encode())
            yield events, len(chunk)
            events.clear()
        parser.close()
        yield events, 0
        return
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0].rstrip(".")  # The other lines quote the text.
    except ArithmeticError, SystemError:  # The C backend wraps the `ValueError` from `int`.
        cause = "a number is out of range"
    finally:
        events.clear()
        with contextlib.suppress(ijson.JSONError):
            parser.close()
    raise ValueError(f"{cause}, between characters {start + 1:,} and {end + 1:,}")


def _read_chunks(source: IO[str]) -> Iterator[str]:
    """Yield the text of `source`, with each escaped lone surrogate replaced by U+FFFD.

    JavaScript writes one when it truncates an emoji. ijson's C backend rejects a low surrogate,
    and combines a high one with whichever escape follows it.
    """
    text, is_last = "", False
    while not is_last:
        chunk = source.read(CHUNK_CHARACTERS)
        text, is_last = text + chunk, not chunk
        # An escape that starts at or after `boundary` may be incomplete.
        boundary = len(text) if is_last else max(len(text) - _ESCAPE_CHARACTERS_MAX, 0)
        parts, position = list[str](), 0
        for escape in _ESCAPE.finditer(text):
            if escape.start() >= boundary:
                break
            boundary = max(boundary, escape.end())
            if escape["lone_surrogate"]:
                parts += text[position : escape.start()], r"\ufffd"
                position = escape.end()
        yield "".join(parts) + text[position:boundary]
        text = text[boundary:]
