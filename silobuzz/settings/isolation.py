"""Refuses workspaces that would share an identity, a file or, by accident, a bucket."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from silobuzz.common.errors import OperatorError
from silobuzz.domain.memory import Bucket
from silobuzz.settings.modes import SiloMode
from silobuzz.settings.workspaces import WorkspaceDefinition, get_variable_name
from silobuzz.transports.buzz.keys import Keys

if TYPE_CHECKING:
    from silobuzz.settings.model import Settings

type ParsedWorkspace = tuple[WorkspaceDefinition, Settings]

_EXCLUSIVE_PATHS = ("SILOBUZZ_DATA_DIR", "SILO_TOKEN_PATH", "SILO_LOCAL_PATH")
_EXCLUSIVE_TOKENS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN")
# Addresses are not compared, since two different ones can reach the same store.
_STORE_NAMES = {
    SiloMode.POSTGRES: "PostgreSQL",
    SiloMode.NODE: "the node",
    SiloMode.DIRECT: "One Silo",
    SiloMode.THROUGH_NODE: "One Silo",
}


def check_isolation(workspaces: Sequence[ParsedWorkspace]) -> None:
    """Raise `OperatorError` for the first conflict between two of `workspaces`."""
    owners: dict[tuple[str, str], str] = {}
    for definition, settings in workspaces:
        name = definition.name
        for setting, value in _list_exclusive_values(definition, settings):
            if (owner := owners.setdefault((setting, value), name)) != name:
                raise OperatorError(
                    f"Workspaces {owner} and {name} have the same {setting}. Give each its own,"
                    f" in its table or in a variable such as {get_variable_name(name, setting)}."
                )
    for first, second in itertools.combinations(workspaces, 2):
        _check_buckets(first, second)


def list_warnings(workspaces: Sequence[Settings], top_level_directory: Path) -> Iterator[str]:
    """Yield a sentence for each valid setting that probably does not do what was meant."""
    directories = {os.path.realpath(settings.silobuzz_data_dir) for settings in workspaces}
    has_journal = (top_level_directory / "journal.db").exists()
    if has_journal and os.path.realpath(top_level_directory) not in directories:
        yield (
            f"No running workspace uses the journal in {top_level_directory}."
            " To keep its memory and key, make that the SILOBUZZ_DATA_DIR of one table."
        )
    for first, second in itertools.combinations(workspaces, 2):
        stores = {first.build_plan().store, second.build_plan().store}
        if first.silo_id == second.silo_id != "default" and stores != {SiloMode.POSTGRES}:
            yield (
                f"Workspaces {first.workspace_name} and {second.workspace_name} have the same"
                " SILO_ID, but recall each other's channels only with SILO_DATABASE_URL."
            )


def _list_exclusive_values(
    definition: WorkspaceDefinition, settings: Settings
) -> Iterator[tuple[str, str]]:
    for setting in _EXCLUSIVE_PATHS:
        yield setting, os.path.realpath(getattr(settings, setting.lower()))
    for setting in _EXCLUSIVE_TOKENS:
        if token := definition.raw_values.get(setting):
            yield setting, token
    if settings.uses_slack:
        return  # Its token is its identity, and it uses no key.
    keys = settings.agent_secret_key
    if keys is None:
        yield "AGENT_SECRET_KEY_PATH", os.path.realpath(settings.agent_secret_key_path)
        with contextlib.suppress(OSError, ValueError):  # `load_identity` reports these.
            keys = Keys.parse(settings.agent_secret_key_path.read_text("utf-8-sig"))
    if keys:
        yield "AGENT_SECRET_KEY", keys.public


def _check_buckets(*pair: ParsedWorkspace) -> None:
    """Allow a bucket in one kind of store only if both workspaces name it themselves."""
    first_store, second_store = (_STORE_NAMES.get(s.build_plan().store) for _, s in pair)
    if first_store is None or first_store != second_store:
        return
    first_buckets, second_buckets = (set(s.buckets.list_configured()) for _, s in pair)
    intended = set.intersection(*itertools.starmap(_get_own_buckets, pair))
    if accidental := sorted(first_buckets & second_buckets - intended):
        names = " and ".join(definition.name for definition, _ in pair)
        raise OperatorError(
            f"Workspaces {names} would share the bucket {accidental[0]!r} in {first_store}."
            " Give each table its own SILO_ID and SILO_CHANNEL_MAP,"
            " or name that bucket in both tables to share its memory."
        )


def _get_own_buckets(definition: WorkspaceDefinition, settings: Settings) -> set[Bucket]:
    buckets = {settings.silo_id} if "SILO_ID" in definition.overridden_names else set()
    if "SILO_CHANNEL_MAP" in definition.overridden_names:
        buckets.update(settings.silo_channel_map.values())
    return buckets
