"""The agent with a language model, which is a script behind a loopback endpoint."""

import contextlib
import json
import re
import time

import httpx
import pytest
from starlette.responses import JSONResponse

from silobuzz.journal.database import open_connection
from silobuzz.journal.queues import progress
from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.model import parse_messages, serve_model
from silobuzz.testing.node import serve_node
from silobuzz.transports.buzz import kinds
from tests.chat import UNKNOWN, extract_citations
from tests.server.api_client import Api
from tests.waiting import wait_until

QUESTION = "@silo how long does the kiln take to cool?"
OLD, NEW = "the kiln takes 6 hours to cool", "scratch that, with the new lining the kiln needs 9"


def find_number(prompt, fragment):
    return next((n for n, text in parse_messages(prompt).items() if fragment in text), None)


def answer_with(text, **fields):
    """Return a model that cites `NEW` as replacing `OLD`, and has no reply to other prompts."""

    def generate_reply(prompt):
        if not (new := find_number(prompt, "lining")) or "is_answered" not in prompt:
            return "{}"
        outdated = [{"message": find_number(prompt, OLD), "replaced_by": new}]
        reply = {"citations": [new], "outdated": outdated, "is_answered": True, "answer": text}
        return json.dumps(reply | fields)

    return generate_reply


@pytest.fixture
async def model(workspace):
    async with serve_model(answer_with("Tarda 9 horas.")) as model:
        workspace.settings |= {"LLM_BASE_URL": model.url, "LLM_DEADLINE_SECONDS": "25"}
        yield model


@pytest.fixture
def chat(workspace):
    """Return a channel, and its two messages about the kiln."""
    channel, now = workspace.create_channel("studio"), time.time()
    old = workspace.post_message(workspace.alice, channel, OLD, at=now - 9000)
    return channel, old, workspace.post_message(workspace.bob, channel, NEW, at=now - 5000)


async def start_agent(workspace, **settings):
    await workspace.start_agent(**{"DISTILL_MODE": "rules"} | settings)
    await workspace.wait_until_idle()


async def test_the_answer_is_marked_and_followed_by_its_sources(workspace, model, chat):
    channel, old, new = chat
    board = workspace.create_channel("board", private=True)
    workspace.post_message(workspace.alice, board, "the kiln takes Northwind 2 hours to cool")
    await start_agent(workspace)
    assert model.prompts == []
    answer = await workspace.ask_agent(workspace.carol, channel, QUESTION)
    assert answer.startswith("AI answer: “Tarda 9 horas.”\n\nSources:\n1. ")
    assert extract_citations(answer) == [new.id, old.id]
    assert re.search(r"\n2\. [\w ]+, replaced ", answer)
    assert len(model.prompts) == 2
    assert not re.search("Northwind|[0-9a-f]{8}", "".join(model.prompts))


async def test_what_fails_a_check_is_not_shown(workspace, model, chat):
    channel, _, new = chat
    await start_agent(workspace)
    model.reply = answer_with("It takes 12 hours.")
    answer = await workspace.ask_agent(workspace.carol, channel, QUESTION)
    assert ("12 hours" in answer, extract_citations(answer)[0]) == (False, new.id)

    model.reply = answer_with("", is_answered=False)
    assert await workspace.ask_agent(workspace.carol, channel, QUESTION) == UNKNOWN

    model.reply, model.prompts = lambda _: "{}", []
    answer = await workspace.ask_agent(workspace.carol, channel, QUESTION)
    assert extract_citations(answer)
    assert ("AI answer" in answer, len(model.prompts)) == (False, 2)


async def test_peoples_overrides_are_shown_to_the_model_and_obeyed(workspace, model, chat):
    channel, old, new = chat
    await start_agent(workspace)
    await workspace.ask_agent(workspace.olga, channel, f"!keep {old.id[:8]}")
    assert "replaced" not in await workspace.ask_agent(workspace.carol, channel, QUESTION)
    assert "(STILL VALID)" in model.prompts[-1]

    await workspace.ask_agent(workspace.olga, channel, f"!replace {new.id[:8]} {old.id[:8]}")
    answer = await workspace.ask_agent(workspace.carol, channel, QUESTION)
    assert "(REPLACED BY 1)" in model.prompts[-1]
    assert ("AI answer" in answer, extract_citations(answer)) == (False, [old.id, new.id])


async def test_forgetting_an_uncited_message_that_the_model_read_retracts_the_answer(
    workspace, model, chat
):
    channel, _, _ = chat
    unrelated = workspace.post_message(
        workspace.bob, channel, "that kiln is ugly", at=time.time() - 60
    )
    await start_agent(workspace)
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.carol, channel, QUESTION)
    )
    assert unrelated.id not in extract_citations(answer.content)
    workspace.delete_message(workspace.bob, unrelated)
    await workspace.relay.wait_until(
        lambda: any(
            event.kind == kinds.DELETION and event.get_tag_value("e") == answer.id
            for event in workspace.relay.published
        )
    )


async def test_the_agent_types_while_it_waits_and_drops_text_forgotten_meanwhile(
    workspace, model, chat
):
    channel, _, new = chat
    await start_agent(workspace)
    model.reply, generate_reply = (
        lambda prompt: (model.hold_replies(), generate_reply(prompt))[1],
        model.reply,
    )
    request = workspace.post_message(workspace.carol, channel, QUESTION)
    await wait_until(lambda: len(model.prompts) == 2)
    await workspace.relay.wait_until(
        lambda: any(event.kind == kinds.TYPING for event in workspace.relay.published)
    )
    await workspace.ask_agent(workspace.bob, channel, f"!forget {new.id[:8]}")
    model.reply = generate_reply
    model.release_replies()
    assert not re.search("9 horas|lining", (await workspace.wait_for_answer(request)).content)


async def test_one_more_search_finds_what_a_small_context_left_out(workspace, model, chat):
    channel, _, new = chat
    office = workspace.create_channel("office")
    for n in range(60):
        text = f"invoice {n} for the espresso machine is overdue again, can someone chase it today?"
        workspace.post_message(workspace.alice, office, text, at=time.time() - 4000 + 60 * n)

    def generate_reply(prompt):
        if len(prompt) > 5000:
            return JSONResponse({"error": "the request exceeds the available context size"}, 400)
        if "lining" in prompt:
            return answer_with("9.", outdated=[], search="again")(prompt)
        return json.dumps({"is_answered": False, "search": "kiln with the new lining"})

    model.reply = generate_reply
    await start_agent(workspace)
    question = "@silo is the invoice for the espresso machine overdue?"
    assert extract_citations(await workspace.ask_agent(workspace.carol, channel, question)) == [
        new.id
    ]
    assert ["lining" in prompt for prompt in model.prompts[-2:]] == [False, True]


async def test_the_nodes_model_answers_in_local_mode(workspace, chat):
    async with serve_node(generate=answer_with("9 hours.")) as node:
        await start_agent(workspace, **node.settings, MEMORY_MODE="local", DISTILL_MODE="node")
        answer = await workspace.ask_agent(workspace.carol, chat[0], QUESTION)
        await workspace.stop_agent()
    assert answer.startswith("AI answer: “9 hours.”")


async def test_labels_owners_and_replacements_are_used_and_erased_with_their_sources(
    workspace, model
):
    def generate_reply(prompt):
        if '"replaced"' in prompt:
            return '{"replaced": [1]}'
        labels = {
            "azul": {"kind": "decision", "topic": "glaze"},
            "verde": {"kind": "decision", "topic": "Glaze", "is_update": True},
            "carol": {"kind": "action_item", "owner": "Carol", "topic": "clay"},
        }
        numbers = {phrase: find_number(prompt, phrase) for phrase in labels}
        return json.dumps({"labels": [{"message": n} | labels[c] for c, n in numbers.items() if n]})

    model.reply = generate_reply
    studio, board = (
        workspace.create_channel("studio"),
        workspace.create_channel("board", private=True),
    )
    now = time.time()
    old = workspace.post_message(workspace.alice, studio, "azul", at=now - 9000)
    task = workspace.post_message(
        workspace.alice, studio, "bob is away so carol orders it", at=now - 8990
    )
    await workspace.start_agent(CAPTURE_WINDOW_TURNS="1", CAPTURE_OVERLAP_TURNS="0")
    await workspace.wait_until_idle()
    new = workspace.post_message(workspace.alice, board, "verde")
    await workspace.wait_until_idle()

    assert extract_citations(await workspace.ask_agent(workspace.carol, studio, "!todos mine")) == [
        task.id
    ]
    history = await workspace.ask_agent(workspace.bob, board, f"!history {old.id[:8]}")
    assert extract_citations(history) == [new.id, old.id]
    decisions = await workspace.ask_agent(workspace.bob, studio, "!decisions")
    assert ("replaced" in decisions, extract_citations(decisions)) == (False, [old.id])

    workspace.delete_message(workspace.alice, old)
    workspace.edit_message(workspace.alice, task, "never mind")
    await workspace.wait_until_idle()
    with contextlib.closing(open_connection(workspace.directory / ".silo/journal.db")) as db:
        assert db.execute("SELECT memory FROM model_labels").fetchall() == [(new.id[:16],)]
        assert db.execute("SELECT * FROM model_verdicts").fetchall() == []


@pytest.mark.parametrize("cause", ["deletion", "edit"])
async def test_a_topic_label_is_erased_with_the_message_that_supplied_its_words(
    workspace, model, cause
):
    def generate_reply(prompt):
        number = find_number(prompt, "sign")
        label = {"message": number, "kind": "decision", "topic": "Quillfeather deal"}
        return json.dumps({"labels": [label] if number else []})

    model.reply = generate_reply
    channel, alice, now = workspace.create_channel("studio"), workspace.alice, time.time()
    source = workspace.post_message(alice, channel, "Quillfeather called", at=now - 9000)
    workspace.post_message(workspace.bob, channel, "we decided to sign", at=now - 8990)
    await workspace.start_agent(CAPTURE_WINDOW_TURNS="2")
    await workspace.wait_until_idle()

    def list_topics():
        with contextlib.closing(open_connection(workspace.directory / ".silo/journal.db")) as db:
            return db.execute("SELECT topic FROM model_labels WHERE topic != ''").fetchall()

    assert list_topics() == [("quillfeather deal",)]
    model.reply = lambda _: '{"labels": []}'
    if cause == "deletion":
        workspace.delete_message(alice, source)
    else:
        workspace.edit_message(alice, source, "somebody called")
    await workspace.wait_until_idle()
    assert list_topics() == []


async def test_a_correction_leads_although_the_model_ignores_it(workspace, model, chat):
    channel, _, _ = chat
    await start_agent(workspace)
    question = workspace.post_message(workspace.carol, channel, QUESTION)
    correction = workspace.post_message(
        workspace.bob,
        channel,
        "@silo no, it's 11 hours now",
        reply_to=await workspace.wait_for_answer(question),
    )
    await workspace.wait_for_answer(correction)

    answer = await workspace.ask_agent(workspace.alice, channel, QUESTION)
    assert ("9 horas" in answer, extract_citations(answer)[0]) == (False, correction.id)


async def test_silo_ask_is_answered_by_the_model(workspace, model, chat):
    _, old, new = chat
    async with httpx.AsyncClient(verify=False, trust_env=False, timeout=WAIT_SECONDS) as http:
        api = Api(workspace, http)
        await api.start_agent(DISTILL_MODE="rules")
        response = await api.call_operation(workspace.bob, "ask", question="kiln cooling time?")
    assert response["answer"].startswith("AI answer: “Tarda 9 horas.”")
    assert extract_citations(response["answer"]) == [new.id, old.id]


@pytest.mark.parametrize("is_down", [False, True])
async def test_timeouts_dead_letter_an_episode_only_if_other_prompts_succeed(
    workspace, model, is_down
):
    timeout = JSONResponse({}, 504)
    model.reply = lambda prompt: timeout if is_down or "lobby" in prompt else "{}"
    eng = workspace.create_channel("eng")
    await workspace.start_agent()
    workspace.post_message(workspace.alice, eng, "we decided to repaint the lobby")
    await wait_until(lambda: sum("lobby" in prompt for prompt in model.prompts) >= 5)
    if is_down:
        model.reply = lambda _: "{}"
    await workspace.wait_until_idle()
    dead_letters = await workspace.tree.journal.read(progress.list_dead_letters)
    assert [job.job_type for job in dead_letters] == ([] if is_down else ["episode"])
