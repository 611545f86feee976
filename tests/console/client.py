"""An HTTP client of the workspace's console, with one viewer's cookies."""

import contextlib
import re
import time

import httpx

from silobuzz.journal.tables import console_credentials
from silobuzz.testing import WAIT_SECONDS
from tests.waiting import wait_until


async def start_console(workspace, **settings):
    """Start the agent with a port, and return its local origin."""
    await workspace.start_agent(SILOBUZZ_LISTEN="127.0.0.1:0", **settings)
    await wait_until(lambda: workspace.get_component_status("server").text)
    await workspace.wait_until_idle()
    return get_origin(workspace)


def get_origin(workspace):
    return workspace.get_component_status("server").text.split()[-1]


async def issue_link(workspace, person=None, dm=None):
    """Return a sign-in link for `person` in their `dm`, or else for the operator."""
    return await workspace.tree.journal.write(
        console_credentials.issue_link,
        *(get_origin(workspace), time.time(), person and person.public, dm),
    )


class ConsoleClient(httpx.AsyncClient):
    """Paths are relative to /console."""

    csrf_token = ""

    def __init__(self, workspace):
        super().__init__(
            base_url=f"{get_origin(workspace)}/console",
            verify=False,
            trust_env=False,
            timeout=WAIT_SECONDS,
            follow_redirects=True,
        )

    async def sign_in(self, link):
        response = await self.post("/sign-in", data={"token": httpx.URL(link).params["token"]})
        if match := re.search(r'name="csrf_token" value="(\w+)"', response.text):
            self.csrf_token = match[1]
        return response

    async def get_page(self, path, /, **parameters):
        response = await self.get(path, params=parameters or None)
        assert response.status_code == 200, response.text
        return response.text

    async def submit_form(self, path, /, **fields):
        return await self.post(path, data={"csrf_token": self.csrf_token} | fields)


@contextlib.asynccontextmanager
async def open_session(workspace, person=None, dm=None):
    """Yield a client that is signed in as `person` in their `dm`, or else as the operator."""
    async with ConsoleClient(workspace) as client:
        response = await client.sign_in(await issue_link(workspace, person, dm))
        assert response.status_code == 200, response.text
        yield client
