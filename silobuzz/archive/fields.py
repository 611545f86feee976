"""The cattrs converter for a package's JSON objects. It coerces no type, and null means absent."""

import datetime
import re
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn

from silobuzz.common.text import collapse_whitespace, sanitize_text
from silobuzz.nlp.text.secrets import mask_secrets

JsonObject = dict[str, Any]
RequiredText = Annotated[str, "not blank"]
Identifier = Annotated[str, "at most _ID_CHARACTERS_MAX characters"]
Label = Annotated[str, "passed through normalize_label"]

_ID_CHARACTERS_MAX = 1024
_LABEL_CHARACTERS_MAX = 120
_MEMORY_ID = re.compile("[0-9a-f]{16}")
_MISSING = "is missing or empty"
_TYPE_NAMES = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}

_converter = cattrs.Converter(omit_if_default=True)


def structure_object[T](document: object, cls: type[T]) -> T:
    """Convert `document` to `cls`. Raises `ValueError`, which names the first invalid field."""
    if not isinstance(document, dict):
        raise ValueError("an object is expected")
    try:
        return _converter.structure(document, cls)
    except cattrs.BaseValidationError as error:
        raise ValueError(_describe_error(error)) from None


def unstructure_object(instance: object) -> JsonObject:
    """Convert an attrs `instance` to JSON data, omitting each field that has its default value."""
    document: JsonObject = _converter.unstructure(instance)
    return document


def normalize_label(text: str) -> str:
    return mask_secrets(collapse_whitespace(sanitize_text(text)))[:_LABEL_CHARACTERS_MAX]


def is_memory_id(text: str) -> bool:
    return _MEMORY_ID.fullmatch(text) is not None


def parse_timestamp(value: object, field_name: str) -> int:
    """Return Unix seconds, or 0 if `value` is absent. A date without a time zone is in UTC."""
    if value is None or value == "":
        return 0
    try:
        moment = datetime.datetime.fromisoformat(_require_type(value, str))
    except ValueError:
        raise ValueError(f"`{field_name}` is not a date such as 2026-07-25T10:00:00Z") from None
    return max(int(moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()), 0)


def format_timestamp(unix_seconds: float) -> str:
    moment = datetime.datetime.fromtimestamp(unix_seconds, datetime.UTC)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _describe_error(error: BaseException, field_name: str = "") -> str:
    """Describe the first leaf of `error`. Unlike `cattrs.transform_error`, quote no mapping key."""
    for note in getattr(error, "__notes__", ()):
        if isinstance(note, cattrs.AttributeValidationNote):
            field_name = note.name
    if isinstance(error, BaseExceptionGroup):
        return _describe_error(error.exceptions[0], field_name)
    return f"`{field_name}` {_MISSING if isinstance(error, KeyError) else error}"


def _require_type[T](value: Any, expected_type: type[T]) -> T:
    if type(value) is not expected_type:
        raise ValueError(f"is not {_TYPE_NAMES[expected_type]}")
    return value


def _structure_required_text(value: object, _: object) -> str:
    if not (text := _require_type(value, str)).strip():
        raise ValueError(_MISSING)
    return sanitize_text(text)


def _structure_identifier(value: object, _: object) -> str:
    if len(text := _require_type(value, str)) > _ID_CHARACTERS_MAX:
        raise ValueError(f"is longer than {_ID_CHARACTERS_MAX:,} characters")
    return sanitize_text(text)


def _structure_label(value: object, _: object) -> str:
    return "" if value is None else normalize_label(_require_type(value, str))


def _build_class_hook(cls: type) -> Callable[[Any, Any], Any]:
    structure_fields: Callable[[Any, Any], Any] = make_dict_structure_fn(cls, _converter)

    def structure_class(value: object, _: object) -> Any:
        fields = _require_type(value, dict)
        return structure_fields({k: v for k, v in fields.items() if v is not None}, cls)

    return structure_class


def _build_list_hook(cls: Any) -> Callable[[Any, Any], Any]:
    (item_type,) = get_args(cls)
    structure_item = _converter.get_structure_hook(item_type)
    return lambda value, _: [structure_item(item, item_type) for item in _require_type(value, list)]


def _build_dict_hook(cls: Any) -> Callable[[Any, Any], Any]:
    structure_entries = _converter.gen_structure_mapping(cls)
    return lambda value, _: structure_entries(_require_type(value, dict), cls)


def _match_origin(origin: type) -> Callable[[Any], bool]:
    return lambda cls: get_origin(cls) is origin


for _scalar_type in (str, int, bool):
    _converter.register_structure_hook(_scalar_type, _require_type)
_converter.register_structure_hook_func(lambda cls: cls == RequiredText, _structure_required_text)
_converter.register_structure_hook_func(lambda cls: cls == Identifier, _structure_identifier)
_converter.register_structure_hook_func(lambda cls: cls == Label, _structure_label)
_converter.register_structure_hook_factory(attrs.has, _build_class_hook)
_converter.register_structure_hook_factory(_match_origin(list), _build_list_hook)
_converter.register_structure_hook_factory(_match_origin(dict), _build_dict_hook)
