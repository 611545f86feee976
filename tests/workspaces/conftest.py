import os

import pytest

from silobuzz.settings.model import NAMES
from tests.workspaces.deployment import open_deployment


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES & os.environ.keys():
        monkeypatch.delenv(name)


@pytest.fixture
async def deployment(tmp_path):
    async with open_deployment(tmp_path, "north", "south") as opened:
        yield opened
