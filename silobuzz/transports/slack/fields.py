"""Reads the fields of Slack's JSON objects. A field of the wrong type counts as absent."""

from collections.abc import Mapping
from typing import Any

type JsonObject = Mapping[str, Any]


def get_string(source: JsonObject, *keys: str) -> str:
    """Return the first non-empty string among `keys`, or `""`."""
    for key in keys:
        if (value := source.get(key)) and isinstance(value, str):
            return value
    return ""


def get_object(source: JsonObject, key: str) -> JsonObject:
    value = source.get(key)
    return value if isinstance(value, dict) else {}


def list_objects(source: JsonObject, key: str) -> list[JsonObject]:
    value = source.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def list_strings(source: JsonObject, key: str) -> list[str]:
    value = source.get(key)
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
