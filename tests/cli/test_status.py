import fcntl
import time

import pytest
import trio

from silobuzz.agent.monitor import STATUS_FILE
from silobuzz.app import directory_lock
from silobuzz.domain.segmentation import Window
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import episodes
from silobuzz.journal.tables import channels
from tests.chat import DECISION, QUESTION
from tests.process import run_agent_process, run_command
from tests.shell import Shell


async def test_every_command_works_as_a_process_beside_a_running_agent(workspace):
    eng = workspace.create_channel("eng")

    async def get_output(*arguments):
        result = await run_command(workspace.directory, workspace.settings, *arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    async def assert_output_contains(words, *arguments):
        assert words in await get_output(*arguments)

    async with run_agent_process(workspace) as agent:
        message = workspace.post_message(workspace.alice, eng, DECISION)
        await workspace.ask_agent(workspace.bob, eng, QUESTION)
        await workspace.relay.wait_until((workspace.directory / ".silo" / STATUS_FILE).exists)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(assert_output_contains, f"(pid {agent.pid})", "status")
            nursery.start_soon(assert_output_contains, "No check failed", "doctor")
            nursery.start_soon(assert_output_contains, DECISION, "recall", "payments")
            nursery.start_soon(assert_output_contains, DECISION, "memories")
            nursery.start_soon(assert_output_contains, "no dead letters", "retry")
            nursery.start_soon(assert_output_contains, "Exported 1 memory", "export", "eng.silo")
            nursery.start_soon(assert_output_contains, "Backed up 1 memory", "backup", "saved.db")
        await assert_output_contains("Forgotten", "forget", message.id[:8])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(assert_output_contains, "Imported 0 memories", "import", "eng.silo")
            nursery.start_soon(assert_output_contains, "Restored 0 memories", "restore", "saved.db")
        status = await Shell(workspace.settings).get_json("status")
        actors = {actor["name"]: actor["state"] for actor in status["tree"]["children"]}
        assert actors["Responder"] == "running"
        assert [(c["name"], c["memories"]) for c in status["channels"]] == [("eng", 0)]
    status = await Shell(workspace.settings).get_json("status")
    assert (status["running"], status["tree"]) == (False, None)


async def test_status_shows_pending_work_and_retry_requeues_dead_letters(tmp_path):
    shell = Shell.for_directory(tmp_path)
    assert (await shell.get_output("status")).startswith("No agent is running")
    assert list(tmp_path.iterdir()) == []

    def add_dead_letters(db):
        channels.join_channel(db, "eng", 1_700_000_000)
        windows = [Window(turns=(turn,)) for turn in "abc"]
        episodes.save_windows(db, "eng", False, None, windows, Window(), time.time() - 600)
        episodes.mark_dead_letter(db, 1, "the model refused it")
        episodes.mark_dead_letter(db, 2, "ValueError")

    with Journal(tmp_path / ".silo/journal.db") as journal:
        await journal.write(add_dead_letters)
    status = await shell.get_output("status")
    assert "waiting episodes: 1, the oldest for 10 min" in status
    assert "history: may be more before 2023-11-14" in status
    assert "dead letters: 2 jobs" in status
    assert "episode:1 in eng: the model refused it" in await shell.get_output("retry", "--list")
    assert "episode:9 is not a dead letter" in await shell.get_error(
        "retry", "episode:1", "episode:9"
    )
    assert [job["job"] for job in await shell.get_json("retry", "episode:2")] == ["episode:2"]
    assert [job["job"] for job in await shell.get_json("retry")] == ["episode:1"]
    [channel] = (await shell.get_json("status"))["channels"]
    assert (channel["waiting"]["episodes"]["count"], channel["set_aside"]) == (3, 0)


def test_a_starting_agent_waits_for_a_lock_probe_and_not_for_another_agent(tmp_path, monkeypatch):
    with (tmp_path / "agent.lock").open("a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_SH)
        monkeypatch.setattr(time, "sleep", lambda _: fcntl.flock(lock_file, fcntl.LOCK_UN))
        with directory_lock.acquire_lock(tmp_path):
            assert directory_lock.get_lock_time(tmp_path)
            with (
                pytest.raises(directory_lock.DirectoryLocked),
                directory_lock.acquire_lock(tmp_path),
            ):
                pass
    assert directory_lock.get_lock_time(tmp_path) is None
