"""Derives JSON Schemas from the annotations of the tools' result classes."""

import types
import typing
from typing import Any

import attrs

from silobuzz.server.tool_catalog import Json

_SCALAR_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
}


def build_result_schema(annotation: Any, components: dict[str, Json]) -> Json:
    """Return the schema of `annotation`. Each attrs class is added to `components` by name."""
    if annotation in _SCALAR_TYPES:
        return {"type": _SCALAR_TYPES[annotation]}
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is list:
        return {"type": "array", "items": build_result_schema(arguments[0], components)}
    if origin is types.UnionType:
        return {"anyOf": [build_result_schema(member, components) for member in arguments]}
    if not attrs.has(annotation):
        raise TypeError(f"annotation {annotation!r} has no JSON Schema")
    if annotation.__name__ not in components:
        schema = components[annotation.__name__] = {"type": "object"}
        hints = typing.get_type_hints(annotation)
        properties = {
            field.name: build_result_schema(hints[field.name], components)
            for field in attrs.fields(annotation)
        }
        schema |= {"properties": properties, "required": list(properties)}
    return build_reference(annotation.__name__)


def build_reference(component_name: str) -> Json:
    return {"$ref": f"#/components/schemas/{component_name}"}
