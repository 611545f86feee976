"""Runs commands in-process, which saves each test a second of imports."""

import functools
import json
from unittest import mock

import attrs
import trio
from click.testing import CliRunner
from structlog.testing import capture_logs

from silobuzz.cli import main
from silobuzz.settings.model import NAMES


@attrs.frozen
class Shell:
    settings: dict

    @classmethod
    def for_directory(cls, directory, **settings):
        return cls({"SILOBUZZ_DATA_DIR": str(directory / ".silo")} | settings)

    async def run_command(self, *arguments):
        # Empty values override the developer's environment and `.env`.
        env = dict.fromkeys(NAMES, "") | self.settings
        invoke = functools.partial(CliRunner().invoke, env=env, catch_exceptions=False)
        # An agent in this process shares the runner's streams, and must not log into them.
        with capture_logs(), mock.patch("silobuzz.common.logs.configure_logging"):
            return await trio.to_thread.run_sync(invoke, main, [*map(str, arguments)])

    async def get_output(self, *arguments):
        result = await self.run_command(*arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    async def get_json(self, *arguments):
        return json.loads(await self.get_output(*arguments, "--json"))

    async def get_error(self, *arguments):
        result = await self.run_command(*arguments)
        assert result.exit_code == 1, result.output
        return result.stderr

    async def recall_texts(self, question):
        return [item["text"] for item in await self.get_json("recall", question)]
