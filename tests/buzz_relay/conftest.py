"""Tests against a running Buzz relay. docs/development.md lists their environment variables."""

import os

import httpx
import pytest

from silobuzz.common.network import build_client_options
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.buzz.relay_http import get_http_url
from tests.buzz_relay.workspace import BuzzWorkspace

_NIP_RELAY_MEMBERSHIP = 43


@pytest.fixture(scope="session")
def relay_url():
    if not (url := os.environ.get("BUZZ_TEST_RELAY_URL")):
        pytest.skip("BUZZ_TEST_RELAY_URL is not set")
    return url.rstrip("/")


@pytest.fixture(scope="session")
def owner(relay_url):
    """Return the workspace owner's keys, or None if the workspace is open."""
    url = f"{get_http_url(relay_url)}/info"
    try:
        info = httpx.get(url, **build_client_options(url, proxied=False)).raise_for_status().json()
    except (httpx.HTTPError, ValueError) as error:
        pytest.exit(f"No Buzz relay answers at BUZZ_TEST_RELAY_URL={relay_url}: {error}", 2)
    if _NIP_RELAY_MEMBERSHIP not in info["supported_nips"]:
        return None
    if not (secret := os.environ.get("BUZZ_TEST_OWNER_KEY")):
        pytest.exit("The workspace is closed: set BUZZ_TEST_OWNER_KEY to its owner's secret key", 2)
    return Keys.parse(secret)


@pytest.fixture
async def unadmitted_workspace(relay_url, owner, tmp_path):
    """A workspace that has admitted the people, and not the agent."""
    workspace = BuzzWorkspace(relay_url, owner, tmp_path)
    for keys in (workspace.alice, workspace.bob):
        await workspace.admit_key(keys)
    yield workspace
    for channel in list(workspace.channel_ids):
        await workspace.delete_channel(channel)


@pytest.fixture
async def buzz(unadmitted_workspace):
    await unadmitted_workspace.admit_key(unadmitted_workspace.agent)
    return unadmitted_workspace
