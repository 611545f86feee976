"""Where settings come from: flags, then the environment, `./.env`, and `./silobuzz.toml`."""

import io
import json
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from dotenv import set_key
from dotenv.parser import parse_stream

from silobuzz.common.errors import OperatorError
from silobuzz.common.files import write_atomically

DOTENV = Path(".env")
TOML = Path("silobuzz.toml")

_WORKSPACE_KEY = "workspace"
_TABLE_SYNTAX_HINT = (
    f"Start each workspace in {TOML} with the line [[workspace]], in double brackets."
)
_LIST_ENTRY = re.compile(r"[ \t]*#?[a-z0-9][\w-]*\s*(?:[=,]|$)")
_LINE_START = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)", re.MULTILINE)


def collect_values(names: Collection[str], flags: Mapping[str, str]) -> dict[str, str]:
    """Return the raw value of each of `names` that is set.

    A blank value in the environment unsets a file's value.
    """
    top_level = {key: value for key, value in _load_toml().items() if key != _WORKSPACE_KEY}
    layers = _format_table(top_level, names) | read_variables(names) | dict(flags)
    return {name: layers[name].strip() for name in names if layers.get(name, "").strip()}


def read_variables(names: Collection[str]) -> dict[str, str]:
    """Return each of `names` that is in the environment, where it may be blank, or in `.env`."""
    return _read_dotenv(names) | {name: os.environ[name] for name in names if name in os.environ}


def list_variable_names() -> set[str]:
    """Return the name of every variable in the environment or in `.env`, in upper case."""
    keys = (binding.key for binding in parse_stream(io.StringIO(_read_text(DOTENV))))
    return {key.upper() for key in (*keys, *os.environ) if key}


def read_workspace_tables(names: Collection[str]) -> list[dict[str, str]]:
    """Return the raw values of each `[[workspace]]` table, with its name under `NAME`."""
    tables = _load_toml().get(_WORKSPACE_KEY, [])
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise OperatorError(_TABLE_SYNTAX_HINT)
    return [_format_table(table, {*names, "NAME"}) for table in tables]


def save_setting(name: str, value: str) -> None:
    """Set `name` to `value` in the TOML file, preserving its other lines."""
    other_lines = [
        line
        for line in _read_text(TOML).splitlines(keepends=True)
        if line.partition("=")[0].strip().upper() != name
    ]
    with write_atomically(TOML) as temporary_path:
        temporary_path.write_text(tomli_w.dumps({name: value}) + "".join(other_lines), "utf-8")


def save_secret(name: str, value: str) -> None:
    """Set `name` in `.env`, not in the TOML file, which people commit."""
    with write_atomically(DOTENV) as temporary_path:
        temporary_path.write_text(_read_text(DOTENV), "utf-8")
        set_key(temporary_path, name, value)


def _read_dotenv(names: Collection[str]) -> dict[str, str]:
    """Read `names` from `.env`. Other programs may share it, so other lines are not validated."""
    values: dict[str, str] = {}
    continued_name = None  # The previous line's setting, if its value ends in a comma.
    for binding in parse_stream(io.StringIO(_read_text(DOTENV))):
        source_text = binding.original.string
        # An unclosed quote makes the following lines part of this binding.
        setting_names = [
            name.upper() for name in _LINE_START.findall(source_text) if name.upper() in names
        ]
        key = binding.key.upper() if binding.key and binding.value is not None else None
        for name in setting_names:
            if name != key:
                raise OperatorError(
                    f"{name} in {DOTENV} cannot be read."
                    f" Write it as {name}=value, and close any quote in or above it."
                )
        if continued_name and key not in names and _LIST_ENTRY.match(source_text):
            raise OperatorError(
                f"{continued_name} in {DOTENV} runs on to another line. Put it on one."
            )
        continued_name = None
        if key and key in names:
            values[key] = value = binding.value or ""
            continued_name = key if value.endswith(",") else None
            comment = source_text[source_text.find(value, source_text.find("=")) + len(value) :]
            if _is_truncated_by_comment(key, value, comment):
                raise OperatorError(
                    f"{key} in {DOTENV} is cut short by a #. Put its value in quotes."
                )
    return {name: value for name, value in values.items() if value.strip()}


def _is_truncated_by_comment(name: str, value: str, comment: str) -> bool:
    """Return whether `comment` looks like the rest of `value`, such as a #channel."""
    fragment = re.search(r"#\S+", comment)
    is_entry = fragment and name.endswith("SILO_CHANNEL_MAP") and "=" in fragment[0]
    return bool(is_entry or (fragment and value.endswith(",")))


def _load_toml() -> dict[str, Any]:
    try:
        return tomllib.loads(_read_text(TOML))
    except tomllib.TOMLDecodeError as error:
        raise OperatorError(f"{TOML} is not valid TOML: {error}.") from None


def _format_table(table: Mapping[str, Any], names: Collection[str]) -> dict[str, str]:
    for key, value in table.items():
        if key.lower().removesuffix("s") == _WORKSPACE_KEY:
            raise OperatorError(_TABLE_SYNTAX_HINT)
        if key.upper() not in names:
            raise OperatorError(f"{TOML} sets {key}, which is not a setting.")
        for entry, item in value.items() if isinstance(value, dict) else ():
            if entry.upper() in names and entry.upper() != "NAME":
                raise OperatorError(f"{TOML} has {entry} under [{key}]. Move it above that line.")
            if not isinstance(item, str):
                raise OperatorError(f'{key} in {TOML} takes lines like "channel" = "bucket".')
    return {key.upper(): _format_toml_value(value) for key, value in table.items()}


def _format_toml_value(value: object) -> str:
    """Format the TOML `value` as an environment variable would hold it."""
    match value:
        case bool():
            return str(value).lower()
        case ["auth", *_]:
            return json.dumps(value)
        case list():
            return ",".join(map(str, value))
        case dict():
            return ",".join(f"{key}={item}" for key, item in value.items())
    return str(value)


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8").replace("\ufeff", "")  # Concatenation repeats the BOM.
    except FileNotFoundError, IsADirectoryError:
        return ""  # `.env` is a common name for a virtual environment.
    except UnicodeDecodeError:
        raise OperatorError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise OperatorError(f"{path} cannot be read: {error.strerror}.") from None
