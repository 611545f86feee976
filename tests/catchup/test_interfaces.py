"""Intent routing, paging and summaries in chat, the shell and the JSON API."""

import json
import time

import pytest

from silobuzz.nlp.intent.commands import CommandName, interpret_message
from silobuzz.nlp.protocols import Intent, Labels
from silobuzz.services.commands.intents import route_message
from silobuzz.testing.model import parse_messages, serve_model
from tests.chat import DECISION, extract_citations
from tests.server.conftest import api  # noqa: F401
from tests.shell import Shell


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("you're a star", Labels(intent=Intent.THANKS), None),
        ("ta. when is it?", Labels(intent=Intent.THANKS), (CommandName.RECALL, Intent.SEARCH)),
        ("tl;dr", Labels(note=1, intent=Intent.CATCH_UP), (CommandName.RECALL, Intent.CATCH_UP)),
        ("the VPN is vpn2", Labels(note=1), (CommandName.REMEMBER, Intent.SEARCH)),
    ],
)
def test_the_intent_precedes_the_note_label(text, labels, expected):
    command = route_message(interpret_message(text), labels, replies_to_answer=False)
    assert (command and (command.name, command.intent)) == expected


@pytest.mark.parametrize(
    ("text", "in_thread", "expected"),
    [
        ("what was decided here?", True, Intent.SUMMARIZE_THREAD),
        ("what was decided here?", False, Intent.SEARCH),
        ("what was decided about backups?", True, Intent.SEARCH),
        ("what did we decide last week?", True, Intent.SEARCH),
    ],
)
def test_a_thread_is_the_scope_of_a_question_with_no_other(text, in_thread, expected):
    command = interpret_message(text)
    assert (
        route_message(command, Labels(), replies_to_answer=False, in_thread=in_thread).intent
        is expected
    )


def test_recall_is_never_routed():
    assert not interpret_message("!recall summarize this thread").is_free_text


async def test_every_interface_pages_through_a_list(workspace, api):  # noqa: F811
    eng, ops = workspace.create_channel("eng"), workspace.create_channel("ops")
    await api.start_agent()
    for number in range(12):
        workspace.post_message(workspace.alice, eng, f"!remember shelf{number} holds crate{number}")
    await workspace.wait_until_idle()

    request = workspace.post_message(workspace.bob, eng, "!memories zebrafish")
    first = await workspace.wait_for_answer(request)
    assert "no further page" in await workspace.ask_agent(workspace.bob, ops, "!more")
    second = await workspace.ask_agent(workspace.carol, eng, "!more", reply_to=first)
    citations = extract_citations(first.content + second)
    assert (len(citations), len(set(citations)), "!more" in second) == (12, 12, False)
    assert "no further page" in await workspace.ask_agent(workspace.carol, eng, "!more")
    workspace.delete_message(workspace.bob, request)
    await workspace.wait_until_idle()
    assert b"zebrafish" not in workspace.read_stored_bytes()

    page = await api.call_operation(workspace.bob, "recall", channel="eng")
    page = await api.call_operation(
        workspace.bob, "recall", channel="eng", cursor=page["next_cursor"]
    )
    assert (len(page["context"]["memories"]), page["next_cursor"]) == (2, None)
    assert (await api.get_error(workspace.bob, "digest", cursor="nonsense"))[0] == 400

    shell = Shell(workspace.settings)
    result = await shell.run_command("memories", "-n", 11)
    assert len(await shell.get_json("memories", result.stderr.split()[-1])) == 1


async def test_a_summary_is_cited_and_checked(workspace):
    eng, board = workspace.create_channel("eng"), workspace.create_channel("board", private=True)
    decision = workspace.post_message(workspace.alice, eng, DECISION, at=time.time() - 60)
    workspace.post_message(workspace.alice, board, "we decided to acquire Northwind")
    summary_text = "The payments migration ships on Friday."

    def generate_reply(prompt):
        cited = [number for number, text in parse_messages(prompt).items() if text == DECISION]
        return json.dumps({"citations": cited, "is_answered": True, "answer": summary_text})

    async with serve_model(generate_reply) as model:
        await workspace.start_agent(
            LLM_BASE_URL=model.url, LLM_DEADLINE_SECONDS="25", DISTILL_MODE="rules"
        )
        await workspace.wait_until_idle()
        for request in ("!digest", "!summarize"):
            first_line = (await workspace.ask_agent(workspace.bob, eng, request)).splitlines()[0]
            assert first_line.startswith(f"AI summary: “{summary_text}”")
            assert extract_citations(first_line) == [decision.id]
        assert "Northwind" not in "".join(model.prompts)
        document = await Shell(workspace.settings).get_json("summarize", decision.id)
        assert document["summary"] == {"text": summary_text, "cites": [decision.id[:16]]}

        summary_text = "The payments migration ships in 12 days."
        reply = await workspace.ask_agent(workspace.bob, eng, "!digest")
        assert ("12 days" in reply, extract_citations(reply)) == (False, [decision.id])
