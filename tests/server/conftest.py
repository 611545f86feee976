import httpx
import pytest

from silobuzz.testing import WAIT_SECONDS
from tests.server.api_client import Api


@pytest.fixture
async def api(workspace):
    """Call `start_agent` once the workspace has its channels."""
    async with httpx.AsyncClient(verify=False, trust_env=False, timeout=WAIT_SECONDS) as http:
        yield Api(workspace, http)
