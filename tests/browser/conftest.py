"""Chromium, and the workspace of `silobuzz demo --web`, which all tests share.

Playwright's API blocks, so the workspace runs in a thread: reach it through `server.run`.
"""

import concurrent.futures
import functools
import shutil

import pytest
import trio
from playwright.sync_api import expect, sync_playwright

from silobuzz.demo.web import start_web_demo
from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.workspace import open_workspace
from tests.browser.layout import DESKTOP

_BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")


class DemoServer:
    def __init__(self, demo):
        self.demo, self.stopping = demo, trio.Event()
        self._trio_token = trio.lowlevel.current_trio_token()

    def run(self, function, *arguments, **options):
        """Call the async `function` in the workspace's thread, and return its result."""
        bound = functools.partial(function, *arguments, **options)
        return trio.from_thread.run(bound, trio_token=self._trio_token)

    def stop(self):
        self._trio_token.run_sync_soon(self.stopping.set)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    directory, started = tmp_path_factory.mktemp("demo"), concurrent.futures.Future()

    async def serve_demo():
        async with open_workspace(directory) as workspace:
            server = DemoServer(await start_web_demo(workspace))
            started.set_result(server)
            await server.stopping.wait()

    with concurrent.futures.ThreadPoolExecutor() as executor:
        finished = executor.submit(trio.run, serve_demo)
        server = next(concurrent.futures.as_completed([started, finished])).result()
        yield server
        server.stop()
        finished.result()


@pytest.fixture(scope="session")
def browser():
    if not (path := next(filter(None, map(shutil.which, _BROWSER_NAMES)), None)):
        pytest.fail(f"None of {', '.join(_BROWSER_NAMES)} is on PATH.", pytrace=False)
    expect.set_options(timeout=1000 * WAIT_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def open_page(browser, server):
    """Return a function that signs in and returns the page. Its paths are relative to /console/.

    A script error or a violation of the content security policy fails the test.
    """
    contexts, errors = [], []

    def record_console_message(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def sign_in(*, as_member=True, link=None, **context_options):
        link = link or server.run(server.demo.issue_link, as_member=as_member)
        options = {"base_url": link.partition("sign-in")[0], "viewport": DESKTOP}
        contexts.append(browser.new_context(**options | context_options))
        page = contexts[-1].new_page()
        page.on("console", record_console_message)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(link)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url("**/ask")
        return page

    yield sign_in
    for context in contexts:
        context.close()
    assert not errors
