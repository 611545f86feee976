"""The OpenAPI document of the JSON API, generated from the tools' argument and result classes."""

import functools
import itertools
from importlib.metadata import version

from silobuzz.server.errors import ErrorCode
from silobuzz.server.result_schemas import build_reference, build_result_schema
from silobuzz.server.tool_catalog import SERVER_NAME, TOOLS, Json, Tool

DOCUMENT_PATH = "/v1/openapi.json"
WEBHOOK_PATH = "/v1/webhook"

_SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "From `silobuzz grant`."},
    "nip98": {
        "type": "apiKey",
        "in": "header",
        "name": "Authorization",
        "description": "`Nostr`, a space and a base64 NIP-98 event, signed for each request.",
    },
}
_ERROR_SCHEMA = {
    "type": "object",
    "properties": {
        "error": {"type": "string", "enum": [code.value for code in ErrorCode]},
        "message": {"type": "string"},
    },
    "required": ["error", "message"],
}
_RETRY_AFTER_HEADER = {
    "Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}
}


@functools.cache
def build_document(base_path: str = "") -> Json:
    schemas: dict[str, Json] = {"Error": _ERROR_SCHEMA}
    operations = {tool.path: _build_operation(tool, schemas) for tool in TOOLS.values()}
    operations[WEBHOOK_PATH] = _build_webhook_operation(TOOLS["silo_remember"], schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": SERVER_NAME,
            "version": version("silobuzz"),
            "description": "A team's shared memory. An argument that is null counts as omitted.",
        },
        "servers": [{"url": base_path or "/"}],
        "paths": {path: {"post": operation} for path, operation in operations.items()},
        "security": [{name: []} for name in _SECURITY_SCHEMES],
        "components": {
            "schemas": schemas,
            "responses": _build_error_responses(),
            "securitySchemes": _SECURITY_SCHEMES,
        },
    }


def _build_operation(tool: Tool, schemas: dict[str, Json]) -> Json:
    arguments_name = tool.arguments_type.__name__
    schemas[arguments_name] = tool.schema
    result_schema = build_result_schema(tool.result_type, schemas)
    return {
        "operationId": tool.name,
        "description": tool.description,
        "requestBody": {
            "required": bool(tool.schema["required"]),
            "content": _build_json_content(build_reference(arguments_name)),
        },
        "responses": {
            "200": {"description": "The result.", "content": _build_json_content(result_schema)},
            **{
                str(code.status): {"$ref": f"#/components/responses/Error{code.status}"}
                for code in ErrorCode
            },
        },
    }


def _build_webhook_operation(tool: Tool, schemas: dict[str, Json]) -> Json:
    properties = tool.schema["properties"]
    text_schema = properties["content"]
    json_schema = {
        "type": "object",
        "properties": properties | {"text": text_schema},
        "anyOf": [{"required": ["content"]}, {"required": ["text"]}],
    }
    return _build_operation(tool, schemas) | {
        "operationId": "webhook",
        "description": f"As {tool.name}, but it takes plain text too, and ignores unknown fields.",
        "requestBody": {
            "required": True,
            "content": _build_json_content(json_schema) | {"text/plain": {"schema": text_schema}},
        },
    }


def _build_error_responses() -> Json:
    responses: Json = {}
    ordered = sorted(ErrorCode, key=lambda code: code.status)
    for status, codes in itertools.groupby(ordered, lambda code: code.status):
        responses[f"Error{status}"] = {
            "description": f"`error` is {' or '.join(f'`{code.value}`' for code in codes)}.",
            "content": _build_json_content(build_reference("Error")),
        }
    for code in (ErrorCode.RATE_LIMITED, ErrorCode.UNAVAILABLE):
        responses[f"Error{code.status}"]["headers"] = _RETRY_AFTER_HEADER
    return responses


def _build_json_content(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
