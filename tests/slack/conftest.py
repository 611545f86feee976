import pytest

from silobuzz.testing.slack.workspace import open_slack_workspace


@pytest.fixture
async def workspace(tmp_path):
    """A Slack workspace whose agent has not been started."""
    async with open_slack_workspace(tmp_path) as workspace:
        yield workspace
