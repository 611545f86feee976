"""Imported memory, served with no agent and by a running one."""

import contextlib
import subprocess

import httpx
import trio

from silobuzz.app.directory_lock import acquire_lock
from silobuzz.journal.bulk_writes import BulkWriter
from silobuzz.journal.tables import encodings
from silobuzz.testing import WAIT_SECONDS
from tests.process import COMMAND, build_environment
from tests.shell import Shell
from tests.slack_export.exports import (
    build_files,
    build_row,
    import_files,
    list_memories,
    open_journal,
)
from tests.waiting import wait_until

DECISION = "we decided to ship the payments migration on Friday"
QUESTION = "when do we ship the payments migration?"
FILES = build_files(build_row(0, DECISION))


@contextlib.asynccontextmanager
async def run_console_process(directory):
    process = await trio.lowlevel.open_process(
        [*COMMAND, "console", "--no-browser"],
        cwd=directory,
        env=build_environment(directory, {}),
        stdout=subprocess.PIPE,
    )
    try:
        with trio.fail_after(4 * WAIT_SECONDS):
            yield process
    finally:
        process.kill()
        await process.wait()
        await process.stdout.aclose()


async def test_keywords_work_before_indexing_and_index_completes_it(tmp_path, shell):
    await import_files(shell, tmp_path, FILES)
    assert await shell.recall_texts(QUESTION) == [DECISION]
    assert list_memories(tmp_path)[0].kind == "talk"
    assert "Everything is indexed" in (await shell.run_command("index")).stderr
    assert list_memories(tmp_path)[0].kind == "decision"


async def test_console_serves_and_indexes_by_itself_until_an_agent_starts(tmp_path, shell):
    await import_files(shell, tmp_path, FILES)
    async with run_console_process(tmp_path) as process:
        link = httpx.URL((await process.stdout.receive_some()).decode().strip())
        base_url = f"http://{link.netloc.decode()}/console"
        assert link.host == "127.0.0.1"
        async with httpx.AsyncClient(
            base_url=base_url, trust_env=False, timeout=WAIT_SECONDS, follow_redirects=True
        ) as client:
            assert (await client.get("/overview")).status_code == 401
            await client.post("/sign-in", data={"token": link.params["token"]})
            with open_journal(tmp_path) as journal:
                await wait_until(lambda: not journal.read_blocking(encodings.count_pending))
            page = (await client.get("/decisions")).text
        assert "payments migration" in page
        assert "https://slack.com/archives/CGENERAL/p1700000000000100" in page
        assert base_url in await shell.get_output("console", "--no-browser")
        with acquire_lock(tmp_path / ".silo"):
            assert await process.wait() == 0
    assert not (tmp_path / ".silo/agent.key").exists()


async def test_running_buzz_agent_answers_from_public_channels_only(workspace, eng):
    private = {
        "groups.json": [{"id": "GBOARD", "name": "board"}],
        "board/2023-11-14.json": [build_row(1, "the payments migration causes layoffs")],
    }
    shell = Shell(workspace.settings)
    await import_files(shell, workspace.directory, FILES | private, "--include-private")
    answer = await workspace.ask_agent(workspace.bob, eng, f"@silo {QUESTION}")
    assert "Friday" in answer
    assert "https://slack.com/archives/CGENERAL/" in answer
    assert "layoffs" not in await workspace.ask_agent(
        workspace.bob, eng, "!recall layoffs payments"
    )


async def test_transactions_become_short_when_an_agent_starts(journal):
    is_shared = False
    batches = BulkWriter(journal, lambda: is_shared).iterate_batches(range(20_000), lambda _: 0)
    assert len(next(batches)) > 10_000
    is_shared = True
    assert max(map(len, batches)) < 200
