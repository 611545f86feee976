"""Several workspaces in one directory, each with a fake relay of its own."""

import contextlib
import functools
import subprocess

import attrs
import tomli_w
import trio

from silobuzz.app import directory_lock
from silobuzz.app.process_tree import RETRY_POLICY, open_process_tree
from silobuzz.settings import model
from silobuzz.testing.workspace import open_workspace
from tests.process import COMMAND, build_environment

QUICK_RETRIES = attrs.evolve(RETRY_POLICY, backoff_min_seconds=0.05, backoff_max_seconds=0.2)


@attrs.define
class Deployment:
    directory: object
    workspaces: dict
    """By name. The `settings` of each become its table."""
    top_level: dict = attrs.Factory(dict)
    root: object = None

    def write_settings(self):
        """Write silobuzz.toml, with `[[workspace]]` headers as a user would."""
        tables = (
            "[[workspace]]\n" + tomli_w.dumps({"name": name} | workspace.settings)
            for name, workspace in self.workspaces.items()
        )
        text = "\n".join([tomli_w.dumps(self.top_level), *tables])
        (self.directory / "silobuzz.toml").write_text(text)

    @contextlib.asynccontextmanager
    async def run_process_tree(self):
        """Run all workspaces in this process, whose working directory must be `directory`."""
        self.write_settings()
        settings = model.load_process_settings()
        loaders = {
            name: functools.partial(model.load_workspace_settings, name) for name in self.workspaces
        }
        options = next(iter(self.workspaces.values())).runtime_options
        with (
            directory_lock.acquire_lock(settings.silobuzz_data_dir),
            open_process_tree(settings, loaders, options, QUICK_RETRIES) as self.root,
        ):
            async with trio.open_nursery() as nursery:
                await nursery.start(self.root.run)
                yield
                nursery.cancel_scope.cancel()

    @contextlib.asynccontextmanager
    async def run_subprocess(self):
        """Run `silobuzz run`, with its output in `agent.log`."""
        self.write_settings()
        with (self.directory / "agent.log").open("ab") as log:
            process = await trio.lowlevel.open_process(
                [*COMMAND, "run"],
                cwd=self.directory,
                env=build_environment(self.directory, {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield process
        finally:
            process.kill()
            with trio.CancelScope(shield=True):
                await process.wait()


@contextlib.asynccontextmanager
async def open_deployment(directory, *names):
    async with contextlib.AsyncExitStack() as stack:
        workspaces = {
            name: await stack.enter_async_context(open_workspace(directory / name))
            for name in names
        }
        yield Deployment(directory, workspaces)
