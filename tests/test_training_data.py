"""The training data is consistent, and no workspace is in two splits."""

import tomllib
from collections import Counter

from scripts.training.exchanges import list_fillers, load_exchange_workspaces
from scripts.training.workspaces import DATA_DIRECTORY, load_workspaces


def test_every_workspace_loads_into_one_split():
    named = tomllib.loads((DATA_DIRECTORY / "splits.toml").read_text())
    written = load_workspaces()
    workspaces = [*written, *load_exchange_workspaces(list_fillers(written))]
    assert [error for workspace in workspaces for error in workspace.find_errors()] == []
    counts = Counter(workspace.split for workspace in workspaces)
    assert counts.pop("train") > 0
    assert counts == {split: len(names) for split, names in named.items()}
