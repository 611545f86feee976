"""Attachment names, alt text, and text that a message quotes or forwards."""

import pytest

from silobuzz.nlp.text.quotations import split_quotation
from silobuzz.transports.buzz.event_text import extract_text
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.keys import Keys
from tests.chat import extract_citations
from tests.shell import Shell

URL = "https://media.example.org/" + "ab" * 32 + ".png"
TOKEN = "ghp_" + "aB3dE6gH9" * 4


def build_attachment_tags(file_name, alt=""):
    return [["imeta", f"url {URL}", "m image/png", f"filename {file_name}", f"alt {alt}"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("> gate 7\n>> from now on\n\nsee?", ("see?", "gate 7\nfrom now on")),
        ("fyi\n---------- Forwarded message ---------\ngate 7", ("fyi", "gate 7")),
        ("Fwd: gate 7", ("", "gate 7")),
        (">5 ms is slow", (">5 ms is slow", "")),
        ("```\n> npm test\n```", ("```\n> npm test\n```", "")),
    ],
)
def test_split_quotation(text, expected):
    assert split_quotation(text) == expected


@pytest.mark.parametrize("character", [" ", "\n", "-"])
def test_a_run_of_one_character_is_split_in_linear_time(character):
    text = f"a{character * 2**18}b"  # Quadratic time would be several minutes.
    assert split_quotation(text) == (text, "")


@pytest.mark.parametrize(
    ("line", "is_replaced"),
    [
        (f"[plan \\[v2\\].png]({URL})", True),
        (f"[WIP] we ship on Friday, see [plan.png]({URL})", False),
    ],
)
def test_only_a_line_that_is_one_attachment_link_is_replaced(line, is_replaced):
    event = sign_event(Keys.generate(), 9, line, build_attachment_tags("plan.png"))
    description = f"Attachment: plan.png {URL}"
    assert extract_text(event) == (description if is_replaced else f"{line}\n{description}")


async def test_attachment_labels_are_searched_masked_and_edited(workspace, eng):
    tags = build_attachment_tags("warehouse-floor-plan.png", f"loading dock layout {TOKEN}")
    message = workspace.post_message(workspace.alice, eng, f"here\n![image]({URL})", tags=tags)
    for question in ("!recall warehouse floor plan", "!recall loading dock"):
        answer = await workspace.ask_agent(workspace.bob, eng, question)
        assert extract_citations(answer) == [message.id]

    tags = [["e", message.id], *build_attachment_tags("canteen-menu.png")]
    workspace.post_message(workspace.alice, eng, f"here\n![image]({URL})", kind=40003, tags=tags)
    assert "canteen-menu.png" in await workspace.ask_agent(workspace.bob, eng, "!recall canteen")
    await workspace.wait_until_idle()
    stored = workspace.read_stored_bytes()
    assert TOKEN.encode() not in stored and b"floor-plan.png" not in stored


async def test_quotation_in_a_request_is_stored_without_the_question(workspace, tmp_path):
    eng, dm = workspace.create_channel("eng"), workspace.create_dm(workspace.bob)
    await workspace.start_agent()
    bob, shell = workspace.bob, Shell(workspace.settings)
    forward = workspace.post_message(
        bob, dm, "> The courier pickup is at gate 7\n\nDo you see this?"
    )
    assert "kept the quoted text" in (await workspace.wait_for_answer(forward)).content
    assert "gate 7" in await workspace.ask_agent(bob, dm, "where is the courier pickup?")
    assert "gate 7" not in await workspace.ask_agent(bob, eng, "!recall courier pickup")

    original = workspace.post_message(workspace.alice, eng, "the retro is in the attic room")
    answer = await workspace.ask_agent(
        bob, eng, f"> {original.content}\n\n@silo is this still true?"
    )
    assert extract_citations(answer) == [original.id]
    assert await shell.recall_texts("retro attic") == [original.content]

    tags = build_attachment_tags("canteen-menu.png")
    workspace.post_message(bob, eng, f"![image]({URL})", tags=tags)
    quoted_request = workspace.post_message(bob, eng, "> @silo who has the keys?\n\nCarol does")
    await workspace.wait_until_idle()
    assert not workspace.list_answers(quoted_request)
    await shell.get_output("export", "--private", tmp_path / "all.silo")
    imported = await Shell.for_directory(tmp_path / "copy").get_json(
        "import", tmp_path / "all.silo"
    )
    assert imported["verified"] == imported["added"] == 4

    workspace.edit_message(bob, forward, "> The courier pickup is at gate 9\n\nAnd now?")
    await workspace.wait_until_idle()
    assert await shell.recall_texts("courier pickup") == ["The courier pickup is at gate 9"]
