"""Conversion between JSON and the tools' argument and result classes."""

from typing import Any

import cattrs
import jsonschema

from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.tool_catalog import TOOLS, Json
from silobuzz.server.tool_results import ToolResponse

_VALIDATORS = {name: jsonschema.Draft202012Validator(tool.schema) for name, tool in TOOLS.items()}
_converter = cattrs.Converter()


def parse_arguments(tool_name: str, arguments: object) -> Any:
    """Return an instance of the tool's `arguments_type`. Raises `ApiError` for invalid input."""
    if tool_name not in TOOLS:
        raise ApiError(ErrorCode.NOT_FOUND, f"No such tool. There are: {', '.join(TOOLS)}.")
    if not isinstance(arguments, dict):
        raise ApiError(ErrorCode.INVALID, "The body must be a JSON object.")
    # Language models often send null for an argument that they mean to omit.
    non_null = {name: value for name, value in arguments.items() if value is not None}
    if error := next(_VALIDATORS[tool_name].iter_errors(non_null), None):
        raise ApiError(ErrorCode.INVALID, _describe_error(error))
    return _converter.structure(non_null, TOOLS[tool_name].arguments_type)


def serialize_response(response: ToolResponse) -> Json:
    payload: Json = _converter.unstructure(response)
    return payload


def _describe_error(error: jsonschema.ValidationError) -> str:
    if not error.path:
        return f"{error.message[:200]}."
    match error.validator, error.validator_value:
        case "pattern", _:
            violation = "is blank"
        case "enum", list(choices):
            violation = f"must be one of {', '.join(choices)}"
        case keyword, limit:
            violation = f"must have {keyword} {limit}"
    return f"`{error.path[0]}` {violation}."
