"""JSON as JavaScript clients write it."""

import json
from typing import Any

import orjson


def to_json(value: object) -> bytes:
    """Encode `value` as compact JSON, byte for byte as JavaScript clients do."""
    try:
        return orjson.dumps(value)
    except TypeError:  # A lone surrogate: JavaScript escapes it, and orjson rejects it.
        text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        return text.encode("utf-8", "backslashreplace")


def from_json(text: str | bytes) -> Any:
    """Parse `text`, accepting lone surrogates as JavaScript does, or raise `ValueError`."""
    try:
        return orjson.loads(text)
    except ValueError:  # orjson also rejects an escaped lone surrogate.
        try:
            return json.loads(text)
        except RecursionError:
            raise ValueError("JSON is nested too deeply") from None
