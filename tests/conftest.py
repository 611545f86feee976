import os

import hypothesis
import pytest

from silobuzz.journal.database import Journal
from silobuzz.testing.workspace import open_workspace
from tests.waiting import DEADLINE_SECONDS

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=100,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")
os.environ["TZ"] = "UTC"


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "journal.db") as opened:
        yield opened


@pytest.fixture
async def workspace(tmp_path):
    """A workspace whose agent has not been started."""
    async with open_workspace(tmp_path) as workspace:
        yield workspace


@pytest.fixture
def clock(mock_clock):
    """Trio's clock, which runs as usual and can jump."""
    mock_clock.rate = 1
    return mock_clock


@pytest.fixture
def long_store_timeouts(monkeypatch):
    """Raise the in-process agent's store timeouts, so that a busy machine does not hit them."""
    for name in ("_RECALL_SECONDS", "_PROSE_SECONDS"):
        monkeypatch.setattr(f"silobuzz.services.answers.remote_reader.{name}", DEADLINE_SECONDS)


@pytest.fixture
async def eng(workspace):
    channel = workspace.create_channel("eng")
    await workspace.start_agent()
    return channel
