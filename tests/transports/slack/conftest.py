import pytest

from silobuzz.testing.slack import serve_slack
from silobuzz.testing.slack.workspace import open_slack_workspace
from tests.transports.drivers import select_behavior


@pytest.fixture
async def slack():
    async with serve_slack() as server:
        yield server


@pytest.fixture
async def workspace(tmp_path):
    """A Slack workspace whose agent has not been started."""
    async with open_slack_workspace(tmp_path, select_behavior("slack")) as opened:
        yield opened
