"""Reading a file that holds a JSON array of any size, in bounded memory."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

import orjson

_WHOLE_FILE_BYTES_MAX = 4 * 2**20
_ELEMENT_CHARACTERS_MAX = 4 * 2**20
_CHUNK_CHARACTERS = 2**20
_NON_WHITESPACE = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()


def iterate_array(source: IO[bytes], size_bytes: int) -> Iterator[Any]:
    """Yield each element of the array in `source`. Raises `ValueError`, which quotes no text."""
    if size_bytes <= _WHOLE_FILE_BYTES_MAX:
        content = source.read()
        try:
            elements = orjson.loads(content.removeprefix(codecs.BOM_UTF8))
        except ValueError:  # It also rejects a lone surrogate, which a truncated emoji leaves.
            elements = None
        if isinstance(elements, list):
            yield from elements
            return
        source = io.BytesIO(content)
    try:
        with io.TextIOWrapper(source, "utf-8-sig") as text:
            yield from _ArrayParser(text).iterate_elements()
    except UnicodeDecodeError:
        raise ValueError("the text is not UTF-8") from None
    except RecursionError:
        raise ValueError("a value is nested too deeply") from None


class _ArrayParser:
    def __init__(self, source: IO[str]) -> None:
        self._source = source
        self._buffer = ""
        self._position = 0
        self._discarded_count = 0

    def iterate_elements(self) -> Iterator[Any]:
        if self._peek_token() != "[":
            raise ValueError("a JSON array is expected")
        self._position += 1
        while self._peek_token() != "]":
            yield self._decode_element()
            if (token := self._peek_token()) == ",":
                self._position += 1
            elif token != "]":
                raise self._build_error(self._position)
        self._position += 1
        if self._peek_token():
            raise self._build_error(self._position)

    def _peek_token(self) -> str:
        """Skip whitespace, and return the next character, or "" at the end of the file."""
        while not (match := _NON_WHITESPACE.search(self._buffer, self._position)):
            self._position = len(self._buffer)
            if not self._read_chunk():
                return ""
        self._position = match.start()
        return match[0]

    def _decode_element(self) -> Any:
        while True:
            try:
                element, self._position = _DECODER.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                offset = error.pos - self._position
                if len(self._buffer) - self._position > _ELEMENT_CHARACTERS_MAX:
                    raise ValueError(
                        f"the value at character {self._discarded_count + self._position + 1:,} is"
                        f" invalid, or longer than {_ELEMENT_CHARACTERS_MAX:,} characters"
                    ) from None
                if not self._read_chunk():
                    raise self._build_error(self._position + offset) from None
            else:
                return element

    def _read_chunk(self) -> bool:
        chunk = self._source.read(_CHUNK_CHARACTERS)
        self._discarded_count += self._position
        self._buffer, self._position = self._buffer[self._position :] + chunk, 0
        return bool(chunk)

    def _build_error(self, position: int) -> ValueError:
        fault = "ends early" if position >= len(self._buffer) else "is invalid"
        return ValueError(
            f"the JSON {fault}, at character {self._discarded_count + position + 1:,}"
        )
