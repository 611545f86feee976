"""Text that an edit or a canvas save removes is erased from the files and the agent's answers."""

import time

import pytest

from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import sign_event
from tests.chat import UNKNOWN

OLD_TEXT = "the kiln lives in zanzibarquux"
NEW_TEXT = "the kiln lives in the barn"


@pytest.mark.parametrize("prefix", ["", "!remember "])
async def test_edit_erases_old_text_and_deleting_the_edit_fetches_it(workspace, eng, prefix):
    source = workspace.post_message(
        workspace.alice, eng, prefix + OLD_TEXT, tags=[["imeta", "alt zanzibarquux"]]
    )
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, eng, "!recall kiln")
    )
    first_edit = workspace.edit_message(
        workspace.alice, source, f"{prefix}the kiln lives in quillfeather"
    )
    second_edit = workspace.edit_message(
        workspace.alice, source, prefix + NEW_TEXT, at=time.time() + 2
    )
    await workspace.wait_until_idle()
    assert answer not in workspace.relay.list_events(eng)
    assert b"zanzibar" not in workspace.read_stored_bytes()
    assert b"quillfeather" not in workspace.read_stored_bytes()

    workspace.delete_message(workspace.alice, second_edit)
    assert "“the kiln lives in quillfeather”" in await workspace.ask_agent(
        workspace.bob, eng, "!recall kiln"
    )
    workspace.delete_message(workspace.alice, first_edit)
    answer = await workspace.ask_agent(workspace.bob, eng, "!recall kiln")
    assert f"“{OLD_TEXT} Attachment: zanzibarquux”" in answer
    await workspace.wait_until_idle()
    assert b"quillfeather" not in workspace.read_stored_bytes()


async def test_fetched_version_is_masked(workspace, eng):
    source = workspace.post_message(workspace.alice, eng, "the kiln password: Zanzibar9quux")
    edit = workspace.edit_message(workspace.alice, source, NEW_TEXT)
    await workspace.wait_until_idle()
    workspace.delete_message(workspace.alice, edit)
    assert "password" in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")
    assert b"Zanzibar9" not in workspace.read_stored_bytes()


async def test_version_missing_from_the_relay_blocks_no_answer(workspace, eng):
    source = sign_event(workspace.alice, kinds.MESSAGE, OLD_TEXT, [["h", eng]])
    workspace.relay.send_live(source, eng)
    edit = workspace.edit_message(workspace.alice, source, NEW_TEXT)
    await workspace.wait_until_idle()
    workspace.delete_message(workspace.alice, edit)
    assert await workspace.ask_agent(workspace.bob, eng, "!recall kiln") == UNKNOWN


async def test_edit_that_only_adds_words_retracts_nothing(workspace, eng):
    source = workspace.post_message(workspace.alice, eng, OLD_TEXT)
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, eng, "!recall kiln")
    )
    workspace.edit_message(workspace.alice, source, f"{OLD_TEXT}, upstairs")
    await workspace.wait_until_idle()
    assert answer in workspace.relay.list_events(eng)


async def test_rebuild_keeps_answer_that_quotes_the_edited_text(workspace, eng):
    source = workspace.post_message(workspace.alice, eng, OLD_TEXT, at=time.time() - 20)
    workspace.edit_message(workspace.alice, source, NEW_TEXT, at=time.time() - 10)
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, eng, "!recall kiln")
    )
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    workspace.delete_journal()
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert answer in workspace.relay.list_events(eng)
    assert b"zanzibar" not in workspace.read_stored_bytes()


async def test_edit_of_question_retracts_answer_that_repeats_it(workspace, eng):
    workspace.post_message(workspace.alice, eng, NEW_TEXT)
    question = workspace.post_message(
        workspace.bob, eng, "!recall where does the kiln live, zanzibar?"
    )
    answer = await workspace.wait_for_answer(question)
    assert "zanzibar" in answer.content
    workspace.edit_message(workspace.bob, question, "!recall kiln")
    await workspace.wait_until_idle()
    assert answer not in workspace.relay.list_events(eng)
    assert b"zanzibar" not in workspace.read_stored_bytes()


async def test_edit_after_optout_is_not_stored(workspace, eng):
    late_message = sign_event(
        workspace.alice, kinds.MESSAGE, NEW_TEXT, [["h", eng]], at=time.time() - 9
    )
    await workspace.ask_agent(workspace.alice, eng, "!optout")
    workspace.edit_message(workspace.alice, late_message, OLD_TEXT)
    await workspace.wait_until_idle()
    assert b"zanzibar" not in workspace.read_stored_bytes()


async def test_canvas_save_erases_earlier_saves(workspace, eng):
    def save_canvas(text, age_seconds):
        workspace.post_message(
            workspace.alice, eng, text, kind=kinds.CANVAS, at=time.time() - age_seconds
        )

    save_canvas(OLD_TEXT, 40)
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, eng, "!recall kiln")
    )
    save_canvas(f"{OLD_TEXT}\nthe ferry leaves at noon", 30)
    await workspace.wait_until_idle()
    assert answer in workspace.relay.list_events(eng)
    save_canvas("", 10)
    await workspace.wait_until_idle()
    assert answer not in workspace.relay.list_events(eng)
    save_canvas(OLD_TEXT, 20)
    await workspace.wait_until_idle()
    assert b"zanzibar" not in workspace.read_stored_bytes()
