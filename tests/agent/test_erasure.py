"""`!forget` reaches every file, and `!forget me` erases no more and blocks no more than it must."""

import json
import time

import pytest

from silobuzz.domain.memory import derive_id
from silobuzz.journal import erasure, file_scrub
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from tests.chat import UNKNOWN


async def confirm_forget_me(workspace, channel, **options):
    await workspace.ask_agent(workspace.alice, channel, "!forget me", **options)
    return workspace.post_message(workspace.alice, channel, "!forget me confirm", **options)


async def test_fast_clock_does_not_extend_forget_me(workspace, eng):
    fast_time = time.time() + 600
    workspace.post_message(workspace.alice, eng, "the ferry leaves at noon", at=fast_time - 1)
    await workspace.wait_for_answer(await confirm_forget_me(workspace, eng, at=fast_time))
    await workspace.ask_agent(
        workspace.alice, eng, "!remember the kiln lives in the annex", at=time.time() + 2
    )
    assert "annex" in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")
    assert await workspace.ask_agent(workspace.bob, eng, "!recall ferry") == UNKNOWN


async def test_fast_clock_does_not_extend_optout(workspace, eng):
    await workspace.ask_agent(workspace.alice, eng, "!optout")
    await workspace.ask_agent(workspace.alice, eng, "!optin", at=time.time() + 600)
    workspace.post_message(workspace.alice, eng, "the kiln lives in the annex")
    assert "annex" in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")


async def test_other_questions_are_answered_during_forget_me(workspace, eng, monkeypatch):
    for index in range(600):
        workspace.post_message(workspace.alice, eng, f"my gecko {index} is called zanzibarquux")
    workspace.post_message(workspace.carol, eng, "the kiln lives in the annex")
    workspace.post_message(workspace.alice, eng, "the zanzibarquux ferry leaves at noon")
    workspace.post_message(workspace.alice, eng, "I glazed a zanzibarquux mug in the kiln")
    with monkeypatch.context() as patch:
        patch.setattr(erasure, "_ERASURE_BATCH_SIZE", 0)  # The erasure makes no progress.
        confirmation = await confirm_forget_me(workspace, eng)
        assert await workspace.ask_agent(workspace.carol, eng, "!recall gecko") == UNKNOWN
        answer = await workspace.ask_agent(workspace.bob, eng, "@silo where does the kiln live?")
        assert ("annex" in answer, "zanzibar" in answer) == (True, False)
        assert await workspace.ask_agent(workspace.bob, eng, "!recall ferry") == UNKNOWN
        with ALLOWS_PENDING_ERASURES.set(True):
            assert workspace.tree.journal.read_blocking(file_scrub.has_pending_erasures)
        assert workspace.list_answers(confirmation) == []
        await workspace.stop_agent()
    await workspace.start_agent()
    await workspace.wait_for_answer(confirmation)
    assert b"zanzibar" not in workspace.read_stored_bytes()


@pytest.mark.parametrize("action", ["forget", "delete", "edit"])
async def test_erasure_rewrites_prototype_file(workspace, action):
    eng = workspace.create_channel("eng")
    messages = [
        workspace.post_message(workspace.alice, eng, text)
        for text in ("kiln: zanzibarquux", "ferry: noon")
    ]
    entries = [
        {
            "id": str(index) * 16,
            "kind": "fact",
            "content": f"Recorded {message.content}",
            "salience": 0.5,
            "source": {
                "eventId": message.id,
                "authorPubkey": message.pubkey,
                "channelId": eng,
                "createdAt": message.created_at,
            },
        }
        for index, message in enumerate(messages)
    ]
    path = workspace.directory / ".silo/memories.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(entries))
    await workspace.start_agent()
    await workspace.wait_until_idle()
    match action:
        case "forget":
            workspace.post_message(workspace.alice, eng, f"!forget {messages[0].id}")
        case "delete":
            workspace.delete_message(workspace.alice, messages[0])
        case "edit":
            workspace.edit_message(workspace.alice, messages[0], "kiln: barn")
    await workspace.wait_until_idle()
    assert json.loads(path.read_text()) == entries[1:]
    assert b"zanzibar" not in workspace.read_stored_bytes()


async def test_history_omits_what_its_author_told_the_prototype_to_forget(workspace):
    eng, posted_at = workspace.create_channel("eng"), time.time() - 7 * 86400
    for text, asker in (("zanzibarquux", workspace.alice), ("the annex", workspace.bob)):
        message = workspace.post_message(workspace.alice, eng, f"we chose {text}", at=posted_at)
        command = f"!forget {derive_id(message.id, 'decision')}"
        workspace.post_message(asker, eng, command, at=posted_at + 60)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    stored_bytes = workspace.read_stored_bytes()
    assert (b"zanzibar" in stored_bytes, b"the annex" in stored_bytes) == (False, True)
