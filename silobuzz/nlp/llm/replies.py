"""The replies that a language model is asked for: their types, JSON schemas and parsing."""

import contextlib
import functools
import itertools
import json
import re
import typing
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import attrs

from silobuzz.common.text import sanitize_text

if TYPE_CHECKING:
    import cattrs

_OBJECT_STARTS_MAX = 20
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}
# Some chat templates put the opening tag in the prompt, so the output has only the closing one.
_REASONING = re.compile(r"\A(?!\s*\{).*?</think(?:ing)?>|\A\s*<think(?:ing)?>.*", re.DOTALL)

CITATIONS_MAX = 10
BASIS_LENGTH_MAX = 3
BATCH_LENGTH_MAX = 12


@attrs.frozen
class RewriteReply:
    queries: list[str] = attrs.field(repr=False, metadata={"maxItems": 3})


@attrs.frozen
class OutdatedMessage:
    message: int
    replaced_by: int


@attrs.frozen(kw_only=True)
class ReadingReply:
    """A model writes the fields in this order, so it picks its evidence before it answers."""

    citations: list[int] = attrs.field(factory=list, metadata={"maxItems": CITATIONS_MAX})
    outdated: list[OutdatedMessage] = attrs.field(factory=list, metadata={"maxItems": 4})
    is_answered: bool
    answer: str = attrs.field(default="", repr=False)
    search: str = attrs.field(default="", repr=False)


@attrs.frozen(kw_only=True)
class MessageLabel:
    message: int
    kind: Literal["decision", "action_item", "preference", "fact"]
    basis: list[int] = attrs.field(factory=list, metadata={"maxItems": BASIS_LENGTH_MAX})
    statement: str = attrs.field(default="", repr=False)
    owner: str = attrs.field(default="", repr=False)
    topic: str = attrs.field(default="", repr=False)
    is_update: bool = False


@attrs.frozen
class LabelingReply:
    labels: list[MessageLabel] = attrs.field(repr=False, metadata={"maxItems": BATCH_LENGTH_MAX})


@attrs.frozen
class ReplacementReply:
    replaced: list[int] = attrs.field(repr=False, metadata={"maxItems": BATCH_LENGTH_MAX})


@attrs.frozen
class ReplyFormat[Reply = Any]:
    name: str
    reply_type: type[Reply]
    tokens_max: int
    """The output limit, not counting a model's reasoning."""

    @property
    def schema(self) -> Mapping[str, Any]:
        return _build_schema(self.reply_type)

    def parse_output(self, output: str) -> Reply | None:
        """Return the first JSON object in `output` that fits `reply_type`, or None."""
        import cattrs  # Slow to import, and needed only with a language model.

        text = strip_reasoning(output)
        decoder = json.JSONDecoder(object_hook=_drop_nulls, strict=False)
        for start in itertools.islice(re.finditer(r"\{", text), _OBJECT_STARTS_MAX):
            with contextlib.suppress(ValueError, RecursionError, cattrs.BaseValidationError):
                document, _ = decoder.raw_decode(text, start.start())
                return _build_converter().structure(document, self.reply_type)
        return None


REWRITE_FORMAT = ReplyFormat("rewrite", RewriteReply, 120)
READING_FORMAT = ReplyFormat("reading", ReadingReply, 400)
LABELING_FORMAT = ReplyFormat("labeling", LabelingReply, 1200)
REPLACEMENT_FORMAT = ReplyFormat("replacement", ReplacementReply, 100)


def strip_reasoning(output: str) -> str:
    """Return `output` without a leading `<think>` block, whether or not that is closed."""
    return _REASONING.sub("", output, count=1).strip()


def _build_schema(annotation: Any) -> dict[str, Any]:
    """Return the strict schema of `annotation`, in which every property is required.

    A field's metadata is added to it. Without `maxItems` a small model never ends a list.
    """
    if annotation in _JSON_TYPES:
        return {"type": _JSON_TYPES[annotation]}
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is Literal:
        return {"type": "string", "enum": list(arguments)}
    if _is_list(annotation):
        return {"type": "array", "items": _build_schema(arguments[0])}
    properties = {
        field.name: _build_schema(field.type) | dict(field.metadata)
        for field in attrs.fields(annotation)
    }
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _is_list(annotation: Any) -> bool:
    return getattr(annotation, "__origin__", None) is list


def _drop_nulls(members: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


@functools.cache
def _build_converter() -> cattrs.Converter:
    """Return a converter without the default coercions, which read "false" as true."""
    import cattrs

    converter = cattrs.Converter()
    converter.register_structure_hook(bool, _require_type)
    converter.register_structure_hook(
        str, lambda value, _: sanitize_text(_require_type(value, str))
    )
    converter.register_structure_hook_func(
        _is_list,
        lambda value, annotation: [
            converter.structure(item, *typing.get_args(annotation))
            for item in _require_type(value, list)
        ],
    )
    return converter


def _require_type[T](value: object, expected_type: type[T]) -> T:
    if not isinstance(value, expected_type):
        raise TypeError(f"expected {expected_type.__name__}, got {type(value).__name__}")
    return value
