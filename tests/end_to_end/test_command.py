"""The real process: starting, stopping, asking and logging."""

import functools
import json
import os
import pty
import re
import signal
import tomllib

import pytest
import trio

from silobuzz.transports.buzz.keys import Keys, encode_npub
from tests.chat import DECISION, QUESTION, UNKNOWN, extract_citations
from tests.process import COMMAND, build_environment, read_log, run_agent_process, run_command


async def test_given_only_a_relay_it_makes_a_key_joins_answers_and_stops(workspace):
    workspace.settings = {"BUZZ_RELAY_URL": workspace.relay.url, "SILOBUZZ_LOG_LEVEL": "debug"}
    async with run_agent_process(workspace) as process:
        await workspace.relay.wait_until(lambda: "in no channel" in read_log(workspace))
        workspace.agent = Keys.parse((workspace.directory / ".silo/agent.key").read_text())
        eng = workspace.create_channel("eng")
        source = workspace.post_message(workspace.alice, eng, DECISION)
        await workspace.wait_until_idle()
        assert extract_citations(await workspace.ask_agent(workspace.bob, eng, QUESTION)) == [
            source.id
        ]
        second = await run_command(workspace.directory, workspace.settings)
        assert (second.returncode, "Another silobuzz is running" in second.stderr) == (1, True)
        process.send_signal(signal.SIGTERM)
        assert await process.wait() == 0

    log = read_log(workspace)
    assert encode_npub(workspace.agent.public) in log
    assert f"buzz-admin add-member --pubkey {workspace.agent.public}" in log
    assert not any(private in log for private in ("payments", workspace.agent.get_secret_hex()))
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    steps = [(line["actor"], line["event"]) for line in lines if line.get("event_id") == source.id]
    assert steps == [
        ("RelayConnection", "Journalled"),
        ("ChannelSegmenter", "Applied"),
        ("DistillWorker", "Distilled"),
    ]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"CAPTURE_WINDOW_TURNS": "many"}, "CAPTURE_WINDOW_TURNS"),
        ({"MEMORY_MODE": "cloud"}, "silobuzz connect"),
        ({"PYTHONOPTIMIZE": "1"}, "PYTHONOPTIMIZE"),
    ],
)
async def test_a_startup_error_is_reported_in_one_line(workspace, settings, named):
    result = await run_command(workspace.directory, workspace.settings | settings)
    assert (result.returncode, len(result.stderr.splitlines()), named in result.stderr) == (
        1,
        1,
        True,
    )


async def test_on_a_terminal_the_first_start_asks_and_saves_the_answers(workspace):
    eng, (keyboard, terminal) = workspace.create_channel("eng"), pty.openpty()
    settings = {"AGENT_SECRET_KEY": workspace.agent.get_secret_hex()}
    async with trio.open_nursery() as nursery, trio.lowlevel.FdStream(keyboard) as typing:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        options = {
            "cwd": workspace.directory,
            "env": build_environment(workspace.directory, settings),
            **streams,
        }
        nursery.start_soon(functools.partial(trio.run_process, [*COMMAND, "run"], **options))
        await typing.send_all(f"not a relay\n{workspace.relay.url}/\n\n\n".encode())
        await workspace.wait_until_listening()
        assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
        assert b"Where should memory live?" in await typing.receive_some(65536)
        nursery.cancel_scope.cancel()
    os.close(terminal)
    saved = tomllib.loads((workspace.directory / "silobuzz.toml").read_text())
    assert saved == {"BUZZ_RELAY_URL": workspace.relay.url, "MEMORY_MODE": "embedded"}


async def test_a_directory_of_onesilo_buzz_keeps_its_identity_handle_and_memories(workspace):
    eng, directory = workspace.create_channel("eng"), workspace.directory / ".silo"
    source = {
        "eventId": "e1" * 32,
        "authorPubkey": workspace.alice.public,
        "channelId": eng,
        "createdAt": 1753000000,
    }
    memory = {
        "id": "e1aa8f2f2526edd4",
        "kind": "explicit",
        "content": "The deploy window is Friday",
    }
    saved = json.dumps([memory | {"raw": "", "source": source, "salience": 1, "tags": []}])
    directory.mkdir()
    (directory / "memories.json").write_text(saved)
    (directory / "agent.key").write_text(f"{workspace.agent.get_secret_hex()}\n")
    (workspace.directory / ".env").write_text(
        f"BUZZ_RELAY_URL={workspace.relay.url}\nSILO_MODE=local\n"
    )
    workspace.settings = {}
    async with run_agent_process(workspace):
        answer = await workspace.ask_agent(
            workspace.bob, eng, "@OneSilo when is the deploy window?"
        )
        assert "Noted, imported: “The deploy window is Friday”" in answer
        assert "alice in eng, 2025-07-20, [event e1e1e1e1]" in answer
        assert "Forgotten" in await workspace.ask_agent(
            workspace.alice, eng, "!forget e1aa8f2f2526edd4"
        )
        await workspace.wait_until_idle()
    async with run_agent_process(workspace):
        assert await workspace.ask_agent(workspace.bob, eng, "!recall deploy window") == UNKNOWN
    assert (directory / "memories.json").read_text() == "[]"


async def test_the_demo_runs_to_completion(tmp_path):
    result = await run_command(tmp_path, {}, "demo")
    *scenes, slack_scene = result.stdout.split("\n── ")
    assert (result.returncode, result.stderr, len(scenes)) == (0, "", 11)
    assert "1. Decision: “we decided to ship the payments" in scenes[2]
    assert "1. Decision: “yeah let's do that”" in scenes[2]
    assert "in reply to “how about moving the nightly backups" in scenes[2]
    assert re.search(r"1\. \w+: “update: the payments migration slipped", scenes[3])
    assert "Decision, replaced" in scenes[3]
    assert "“the grafana dashboards live on metrics.internal”" in scenes[4]
    assert f"#eng     <silo>  {UNKNOWN}" in scenes[5]
    assert scenes[5].count("Northwind") == 1
    assert "1. Decision: “we decided to rotate the signing keys" in scenes[6]
    assert "restarted ChannelSegmenter" in scenes[6]
    assert "1. Decision: “we decided to lease a new printer”" in scenes[-4]
    assert scenes[-4].count("TLS certificate") == 2
    assert scenes[-3].count("Daily digest in eng") == 1
    latest = scenes[-2].partition("Latest on nordvik:")[2].splitlines()[1]
    assert "nordvik signed the contract" in latest and scenes[-2].count("may buy us") == 1
    assert "On Nordvik Marine (also nordvik), ask " in scenes[-2]
    assert "reached One Silo: False" in scenes[-1]
    assert "links to https://example.slack.com/archives/" in slack_scene
    assert "“`@channel` the loading dock closes at 4pm”" in slack_scene
    assert f"#vendor  <silo>  {UNKNOWN}" in slack_scene


async def test_the_demo_accepts_interactive_input(tmp_path):
    typed = b"we decided the mascot is an otter\n#support\n@silo what is the mascot?\n"
    result = await run_command(tmp_path, {}, "demo", "--chat", stdin=typed)
    assert re.search(r"1\. \w+: “we decided the mascot is an otter”", result.stdout)
