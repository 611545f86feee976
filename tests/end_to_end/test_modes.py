"""Each mode through the real command, with every outgoing byte held against the modes table."""

import contextlib
import json
import re
import subprocess
import time

import httpx
import pytest
import trio

from silobuzz.domain.audience import get_bucket_channel
from silobuzz.domain.memory import Kind
from silobuzz.services.lifecycle import review
from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.model import serve_model
from tests.chat import DECISION, QUESTION, STATEMENT, UNKNOWN, extract_citations, extract_ids
from tests.process import COMMAND, build_environment, run_agent_process, run_command
from tests.server.api_client import Api
from tests.shell import Shell
from tests.waiting import DEADLINE_SECONDS, expire_deadline, wait_for_result

MODES = {
    "embedded": {"MEMORY_MODE": "embedded"},
    "local": {"MEMORY_MODE": "local"},
    "hybrid": {"MEMORY_MODE": "hybrid"},
    "cloud": {"MEMORY_MODE": "cloud"},
    "relay": {"MEMORY_MODE": "hybrid", "SILO_MODE": "relay"},
    "compute": {"DISTILL_MODE": "compute"},
}
MARKS = {
    "talk": b"grumble",
    "statement": b"The team decided to ship",
    "note": b"annex",
    "question": b"ferry",
    "private": b"orthwind",
    "secret": b"a1B2c3D4",
}
SENT_TO_ONE_SILO = {
    "embedded": set(),
    "local": set(),
    "hybrid": {"statement", "note", "question"},
    "relay": {"statement", "note", "question"},
    "cloud": {"talk", "note", "question"},
    "compute": {"talk", "statement", "note", "question"},
}


@pytest.mark.parametrize("mode", MODES)
async def test_text_goes_only_where_the_mode_says(workspace, remote, mode):
    silo, node = remote
    workspace.settings |= MODES[mode]
    eng, board = workspace.create_channel("eng"), workspace.create_channel("board", private=True)
    async with run_agent_process(workspace):
        workspace.post_message(
            workspace.bob, eng, "grumble grumble, and the token is ghp_" + "a1B2c3D4" * 5
        )
        source = workspace.post_message(workspace.alice, eng, DECISION)
        workspace.post_message(workspace.alice, board, "we decided the target is Northwind")
        await workspace.ask_agent(workspace.alice, board, "!remember Northwind closes in May")
        (note,) = extract_ids(
            await workspace.ask_agent(workspace.alice, eng, "!remember the kiln lives in the annex")
        )
        await workspace.wait_until_idle()
        assert (
            extract_citations(await workspace.ask_agent(workspace.bob, eng, QUESTION))[0]
            == source.id
        )
        assert "Northwind" in await workspace.ask_agent(workspace.bob, board, "!recall Northwind")
        # A store that was slow once is left out of answers for a while.
        answer = await wait_for_result(
            lambda: workspace.ask_agent(workspace.bob, eng, "!recall ferry"),
            lambda _: mode == "embedded" or b"ferry" in silo.received + node.received,
            every_seconds=1,
        )
        assert answer == UNKNOWN
        held = silo.list_memories() + node.list_memories()
        assert any("annex" in memory for memory in held) == (mode != "embedded")
        await workspace.ask_agent(workspace.alice, eng, f"!forget {note}")
        await workspace.wait_until_idle()
    assert {name for name, mark in MARKS.items() if mark in silo.received} == SENT_TO_ONE_SILO[mode]
    assert not any(word in str(node.list_memories()) for word in ("grumble", "Northwind"))
    assert "annex" not in str(silo.list_memories() + node.list_memories())
    assert bool(node.received) == (mode in ("local", "hybrid", "relay"))


async def test_pairing_and_then_a_token_refresh(workspace, remote):
    silo, _ = remote
    eng = workspace.create_channel("eng")
    del workspace.settings["SILO_API_KEY"]
    workspace.settings |= {
        "MEMORY_MODE": "cloud",
        "SILO_OAUTH_CALLBACK_PORT": silo.url.rpartition(":")[2],
    }
    options = {
        "cwd": workspace.directory,
        "env": build_environment(workspace.directory, workspace.settings),
    }
    connect = await trio.lowlevel.open_process(
        [*COMMAND, "connect"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
    )
    with contextlib.ExitStack() as stack, trio.fail_after(WAIT_SECONDS):
        stack.callback(connect.kill)
        shown = ""
        while not (url := re.search(r"(http\S+/authorize\S+)\s", shown)):
            shown += (await connect.stdout.receive_some()).decode()
        await silo.approve_pairing(url[1])
        assert await connect.wait() == 0
    tokens = workspace.directory / ".silo/oauth.json"
    first = json.loads(tokens.read_text())["access_token"]
    async with run_agent_process(workspace):
        silo.oauth.expire_access_tokens()
        await workspace.ask_agent(workspace.alice, eng, "!remember the kiln lives in the annex")
        await workspace.relay.wait_until(silo.list_memories)
    assert json.loads(tokens.read_text())["access_token"] != first


async def test_a_private_channel_with_a_silo_of_its_own_goes_there(workspace, remote):
    silo, _ = remote
    board = workspace.create_channel("board", private=True)
    await workspace.start_agent(MEMORY_MODE="hybrid", SILO_CHANNEL_MAP="board=board")
    await workspace.ask_agent(workspace.alice, board, "!remember Northwind closes in May")
    await workspace.wait_until_idle()
    assert (len(silo.list_memories("board")), silo.list_memories()) == (1, [])


async def test_episodes_wait_out_the_nodes_outage_and_drain_in_order(workspace, remote):
    _, node = remote
    eng = workspace.create_channel("eng")
    await node.stop()
    await workspace.start_agent(MEMORY_MODE="local")
    for n in range(4):
        workspace.post_message(workspace.alice, eng, f"we decided to repaint room {n}")
        # A question labels the pending messages, so each decision closes its own episode.
        answer = await workspace.ask_agent(workspace.bob, eng, f"!recall repaint room {n}")
        assert f"room {n}" in answer.partition("\n")[2]
    await workspace.relay.wait_until(lambda: not workspace.get_component_status("node").ok)
    await node.start()
    await workspace.wait_until_idle()
    assert [re.findall(r"room (\d)", prompt)[-1] for prompt in node.prompts] == list("0123")
    assert node.list_memories() == []


async def test_an_edit_reaches_the_remote_copy(workspace, remote):
    silo, _ = remote
    eng = workspace.create_channel("eng")
    await workspace.start_agent(MEMORY_MODE="hybrid")
    note = workspace.post_message(workspace.alice, eng, "!remember the kiln lives in the annex")
    await workspace.wait_until_idle()
    workspace.edit_message(workspace.alice, note, "!remember the kiln lives in the barn")
    await workspace.wait_until_idle()
    assert [memory.splitlines()[0] for memory in silo.list_memories()] == [
        "the kiln lives in the barn"
    ]


async def test_what_only_the_silo_holds_is_filtered_cited_and_can_be_forgotten(workspace, remote):
    """As after a switch from onesilo-buzz, which sent a silo every channel's text."""
    _, node = remote
    eng, board = workspace.create_channel("eng"), workspace.create_channel("board", private=True)
    async with httpx.AsyncClient(
        headers={"X-Silo-Node-Key": node.node_key}, trust_env=False
    ) as client:
        for text, channel, event in (
            ("the kiln is in the annex", eng, "e1"),
            ("the kiln is Northwind's", board, "e2"),
        ):
            trailer = (
                f"kind=explicit salience=1 channel={channel} author={workspace.alice.public}"
                f" event={event * 32} ts=1753000000"
            )
            await client.post(
                f"{node.lan_url}/v1/memory/default/remember",
                json={"content": f"{text}\n\n[buzz {trailer}]"},
            )
    await workspace.start_agent(MEMORY_MODE="local")
    answer = await workspace.ask_agent(workspace.bob, eng, "!recall kiln")
    assert extract_citations(answer) == ["e1" * 32]
    assert "deleting its copy in the node" in await workspace.ask_agent(
        workspace.alice, eng, f"!forget {extract_ids(answer)[0]}"
    )
    await workspace.wait_until_idle()
    assert ["Northwind" in memory for memory in node.list_memories()] == [True]


async def test_forgetting_what_went_in_a_transcript_says_what_cannot_be_reached(workspace, remote):
    eng = workspace.create_channel("eng")
    await workspace.start_agent(MEMORY_MODE="cloud")
    source = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    assert "The silo says" in await workspace.ask_agent(workspace.bob, eng, QUESTION)
    assert "can't trace" in await workspace.ask_agent(
        workspace.alice, eng, f"!forget {source.id[:8]}"
    )
    await workspace.wait_until_idle()
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
    assert "may still hold 1 forgotten item" in await workspace.ask_agent(
        workspace.bob, eng, "!status"
    )


async def test_a_model_leads_the_answer_and_a_stuck_one_holds_up_only_the_first(
    workspace, clock, nursery
):
    def build_reply(prompt):
        return json.dumps({"citations": [1], "is_answered": True, "answer": STATEMENT})

    eng = workspace.create_channel("eng")
    async with serve_model(build_reply) as model:
        await workspace.start_agent(
            LLM_BASE_URL=model.url, LLM_DEADLINE_SECONDS=str(DEADLINE_SECONDS)
        )
        workspace.post_message(workspace.alice, eng, DECISION)
        assert (await workspace.ask_agent(workspace.bob, eng, QUESTION)).startswith(
            f"AI answer: “{STATEMENT}”"
        )
        await workspace.wait_until_idle()
        model.hold_replies()
        asked = len(model.prompts)
        nursery.start_soon(expire_deadline, clock, lambda: len(model.prompts) > asked)
        for _ in range(2):
            assert (await workspace.ask_agent(workspace.bob, eng, QUESTION)).startswith(
                "Here's what"
            )
        assert len(model.prompts) == asked + 1
        model.release_replies()


async def test_waiting_transcripts_are_not_sent_once_the_mode_is_more_private(workspace, remote):
    silo, _ = remote
    eng = workspace.create_channel("eng")
    await silo.stop()
    await workspace.start_agent(MEMORY_MODE="cloud")
    workspace.post_message(workspace.bob, eng, "grumble grumble")
    workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.relay.wait_until(lambda: workspace.tree.health.counts["episodes_distilled"])
    await workspace.stop_agent()
    await silo.start()
    await workspace.start_agent(MEMORY_MODE="hybrid")
    await workspace.wait_until_idle()
    assert b"grumble" not in silo.received
    assert [memory.splitlines()[0] for memory in silo.list_memories()] == [STATEMENT]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([f"{DECISION}. Between us, grumble grumble."], [f"{DECISION}."]),
        ([f"{DECISION}\n```\ngrumble\n```\n> grumble"], [DECISION]),
        ([f"> {DECISION}, grumble"], []),
        (
            [
                "Grumble grumble. How about moving the backups to 3am?",
                "Yeah let's do that. Grumble.",
            ],
            ["How about moving the backups to 3am? — Yeah let's do that."],
        ),
        (
            [f"- {DECISION}. Between us, grumble grumble.\n- we decided to hire a designer"],
            [f"{DECISION}.", "we decided to hire a designer"],
        ),
    ],
    ids=["aside", "code and quotation", "only a quotation", "agreement", "list"],
)
async def test_builtin_distiller_sends_only_the_notable_sentences(
    workspace, remote, texts, expected
):
    silo, _ = remote
    eng = workspace.create_channel("eng")
    await workspace.start_agent(MEMORY_MODE="hybrid", DISTILL_MODE="rules")
    for author, text in zip((workspace.alice, workspace.bob), texts, strict=False):
        workspace.post_message(author, eng, text)
    await workspace.wait_until_idle()
    await workspace.relay.wait_until(lambda: workspace.tree.health.counts["episodes_distilled"])
    assert [memory.splitlines()[0] for memory in silo.list_memories()] == expected
    assert b"grumble" not in silo.received.lower()


async def test_a_refused_write_is_delivered_once_the_silo_id_is_corrected(workspace, remote):
    silo, _ = remote
    eng = workspace.create_channel("eng")
    await workspace.start_agent(MEMORY_MODE="hybrid", SILO_ID="typo")
    await workspace.ask_agent(workspace.alice, eng, "!remember the kiln lives in the annex")
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    await workspace.start_agent(SILO_ID="default")
    assert (
        "Requeued 1 job"
        in (await run_command(workspace.directory, workspace.settings, "retry")).stdout
    )
    await workspace.relay.wait_until(silo.list_memories)


async def test_deleting_one_turn_keeps_the_others_of_its_transcript_in_the_silo(workspace, remote):
    silo, _ = remote
    eng = workspace.create_channel("eng")
    await workspace.start_agent(MEMORY_MODE="cloud")
    unrelated = workspace.post_message(workspace.bob, eng, "grumble grumble")
    workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    workspace.delete_message(workspace.bob, unrelated)
    await workspace.wait_until_idle()
    assert [("grumble" in m, DECISION in m) for m in silo.list_memories()] == [(False, True)]
    assert (
        "Dismissed 1"
        in (await run_command(workspace.directory, workspace.settings, "retry", "--cleaned")).stdout
    )
    assert "may still hold" not in await workspace.ask_agent(workspace.bob, eng, "!status")


async def test_a_secret_in_another_agents_question_does_not_reach_the_silo(workspace, remote):
    silo, eng = remote[0], workspace.create_channel("eng")
    workspace.post_message(workspace.alice, eng, DECISION)
    question = "does the payments migration ship with ghp_" + "a1B2c3D4" * 5
    async with httpx.AsyncClient(trust_env=False, timeout=WAIT_SECONDS) as http:
        api = Api(workspace, http)
        await api.start_agent(MEMORY_MODE="hybrid")
        for operation, name in (("recall", "query"), ("ask", "question"), ("brief", "task")):
            await api.call_operation(workspace.bob, operation, **{name: question})
    assert b"ship with [secret]" in silo.received
    assert MARKS["secret"] not in silo.received


async def test_an_approval_from_the_shell_goes_to_the_store_that_the_agent_uses(workspace, remote):
    workspace.create_channel("eng")
    await workspace.start_agent(MEMORY_MODE="local")
    submission = review.build_submission(
        review.OPERATOR, Kind.FACT, STATEMENT, get_bucket_channel("default"), time.time()
    )
    await workspace.tree.journal.write(review.add_proposal, submission)
    await Shell.for_directory(workspace.directory).get_output("approve", submission.id)
    await workspace.wait_until_idle()
    assert [memory.splitlines()[0] for memory in remote[1].list_memories()] == [STATEMENT]
