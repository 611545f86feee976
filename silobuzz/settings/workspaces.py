"""`[[workspace]]` tables: each names a workspace and overrides the top-level settings."""

import os
import re
from collections.abc import Collection, Mapping, Sequence

import attrs

from silobuzz.common.errors import OperatorError
from silobuzz.settings import sources

SELECTION_VARIABLE = "SILOBUZZ_WORKSPACE"
"""Read from the environment alone: in a file, it would also limit the service's `silobuzz run`."""

PROCESS_SETTINGS = frozenset(
    {"SILOBUZZ_LISTEN", "SILOBUZZ_PUBLIC_URL", "SILOBUZZ_LOG_LEVEL", "SILOBUZZ_LOG_FORMAT", "TZ"}
)
DEFAULT_DATA_DIRECTORY = ".silo"
WORKSPACES_DIRECTORY = "workspaces"
"""In the top-level data directory. Holds the workspaces' data directories by default."""

_NAME = re.compile(r"(?=.{1,32}\Z)[a-z][a-z0-9]*(?:-[a-z0-9]+)*")
_DEFAULT_FILE_NAMES = {
    "AGENT_SECRET_KEY_PATH": "agent.key",
    "SILO_TOKEN_PATH": "oauth.json",
    "SILO_LOCAL_PATH": "memories.json",
}


@attrs.frozen
class WorkspaceDefinition:
    name: str
    raw_values: Mapping[str, str] = attrs.field(repr=False)
    """The workspace's settings, including those that it inherits."""
    overridden_names: frozenset[str]
    """The settings that its table or its own variables set."""


def collect_definitions(
    names: Collection[str], flags: Mapping[str, str]
) -> list[WorkspaceDefinition]:
    """Return a definition for each table, or an empty list if the TOML file has none."""
    tables = sources.read_workspace_tables(names)
    workspace_names = [parse_workspace_name(table.pop("NAME", "")) for table in tables]
    for name in workspace_names:
        if workspace_names.count(name) > 1:
            raise OperatorError(f"{sources.TOML} has two workspaces named {name}.")
    if not tables:
        return []
    inherited = sources.collect_values(names, {})
    variables = sources.read_variables(
        {
            get_variable_name(workspace, setting)
            for workspace in workspace_names
            for setting in names
        }
    )
    definitions = []
    for name, table in zip(workspace_names, tables, strict=True):
        overrides = table | {
            setting: variables[variable]
            for setting in names
            if (variable := get_variable_name(name, setting)) in variables
        }
        definitions.append(_build_definition(name, inherited, overrides | dict(flags)))
    return definitions


def parse_workspace_name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise OperatorError(
            'Each workspace needs a name such as name = "north-eu": up to 32 lower-case letters,'
            f" digits and single hyphens, starting with a letter. Found {text!r}."
        )
    return text


def get_variable_name(workspace: str, setting: str) -> str:
    """Return the environment variable that holds `setting` for `workspace` alone."""
    return f"{workspace.upper().replace('-', '_')}__{setting}"


def list_unused_variables(workspace_names: Collection[str], names: Collection[str]) -> list[str]:
    """Return the `PREFIX__SETTING` variables whose prefix is that of none of `workspace_names`."""
    prefixes = {get_variable_name(workspace, "") for workspace in workspace_names}
    return sorted(
        variable
        for variable in sources.list_variable_names()
        for prefix, separator, setting in [variable.rpartition("__")]
        if prefix and setting in names and prefix + separator not in prefixes
    )


def get_base_path(workspace: str | None) -> str:
    """Return the prefix of every URL path of `workspace`. There is none without tables."""
    return f"/workspaces/{workspace}" if workspace else ""


def get_selected_name() -> str | None:
    return os.environ.get(SELECTION_VARIABLE, "").strip() or None


def filter_selected(definitions: Sequence[WorkspaceDefinition]) -> list[WorkspaceDefinition]:
    """Return the definition that `--workspace` names, or all of `definitions` if it is unset."""
    if (name := get_selected_name()) is None:
        return list(definitions)
    return [get_definition(definitions, name)]


def get_definition(definitions: Sequence[WorkspaceDefinition], name: str) -> WorkspaceDefinition:
    for definition in definitions:
        if definition.name == name:
            return definition
    if not definitions:
        raise OperatorError(
            f"There is no workspace {name!r}: {sources.TOML.resolve()} has no [[workspace]] table."
        )
    raise OperatorError(f"There is no workspace {name!r}. There are: {_join_names(definitions)}.")


def select_definition(definitions: Sequence[WorkspaceDefinition]) -> WorkspaceDefinition | None:
    """Return the selected or the only definition, or None if there are no `definitions`."""
    if len(selected := filter_selected(definitions)) > 1:
        raise OperatorError(
            f"Choose a workspace with --workspace NAME. There are: {_join_names(selected)}."
        )
    return next(iter(selected), None)


def _build_definition(
    name: str, inherited: Mapping[str, str], overrides: Mapping[str, str]
) -> WorkspaceDefinition:
    if process_settings := sorted(PROCESS_SETTINGS.intersection(overrides)):
        raise OperatorError(
            f"{process_settings[0]} applies to the whole process, so workspace {name} cannot set"
            f" it. Move it above the first [[workspace]] in {sources.TOML}."
        )
    parent = inherited.get("SILOBUZZ_DATA_DIR", DEFAULT_DATA_DIRECTORY)
    directory = (
        overrides.get("SILOBUZZ_DATA_DIR", "").strip() or f"{parent}/{WORKSPACES_DIRECTORY}/{name}"
    )
    if overrides.get("BUZZ_RELAY_URL"):  # An inherited token would select Slack instead.
        inherited = {key: text for key, text in inherited.items() if not key.startswith("SLACK_")}
    layers = {**inherited, **overrides, "SILOBUZZ_DATA_DIR": directory}
    # A blank override unsets the inherited value.
    raw_values = {setting: text.strip() for setting, text in layers.items() if text.strip()}
    defaults = {setting: f"{directory}/{file}" for setting, file in _DEFAULT_FILE_NAMES.items()}
    overridden_names = frozenset(overrides).intersection(raw_values)
    return WorkspaceDefinition(name, defaults | raw_values, overridden_names)


def _join_names(definitions: Sequence[WorkspaceDefinition]) -> str:
    return ", ".join(definition.name for definition in definitions)
