"""Edits, deletions and `!forget`: permissions, and completeness of erasure."""

import random
import shutil
import time

import pytest

from silobuzz.journal import file_scrub
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.attestation import create_attestation
from silobuzz.transports.buzz.events import sign_event
from tests.chat import DECISION, QUESTION, UNKNOWN, extract_citations, extract_ids
from tests.waiting import wait_until


async def test_only_the_author_or_an_admin_can_forget(workspace, eng):
    first = workspace.post_message(workspace.alice, eng, "the kiln lives in the annex")
    second = workspace.post_message(workspace.alice, eng, "the ferry leaves at noon")
    assert "Only its author" in await workspace.ask_agent(
        workspace.carol, eng, f"!forget {first.id[:8]}"
    )
    assert "annex" in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")
    assert "Forgotten" in await workspace.ask_agent(
        workspace.alice, eng, f"!forget `{first.id[:8].upper()}`"
    )
    assert "Forgotten" in await workspace.ask_agent(workspace.olga, eng, f"!forget {second.id}")
    assert await workspace.ask_agent(workspace.bob, eng, "!recall kiln ferry") == UNKNOWN


async def test_forgotten_text_is_erased_from_the_files_before_the_reply(workspace, eng):
    (note,) = extract_ids(
        await workspace.ask_agent(
            workspace.alice, eng, "!remember the vault phrase is zanzibarquux"
        )
    )
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, eng, "!recall vault phrase")
    )
    assert b"zanzibar" in workspace.read_stored_bytes()
    await workspace.ask_agent(workspace.alice, eng, f"!forget {note}")
    assert b"zanzibar" not in workspace.read_stored_bytes()
    await workspace.wait_until_idle()
    assert answer not in workspace.relay.list_events(eng)


async def test_no_trace_survives_among_many_rows(workspace, eng):
    """Pages split and merge, and can leave old bytes where no row is."""
    rng = random.Random(0)
    words = ["".join(rng.choices("bcdfghjklmnpqrstvwxz", k=14)) for _ in range(3000)]
    messages = [
        workspace.post_message(workspace.alice, eng, f"{word} {'and so on ' * rng.randrange(40)}")
        for word in words
    ]
    # A reply follows every earlier event of its channel. The encodings would take far longer.
    await workspace.ask_agent(workspace.bob, eng, "!help")
    deleted = rng.sample(range(len(messages)), 600)
    for n in deleted:
        workspace.delete_message(workspace.alice, messages[n])
    await workspace.ask_agent(workspace.bob, eng, "!help")
    await wait_until(lambda: not workspace.tree.journal.read_blocking(file_scrub.get_request_token))
    stored = workspace.read_stored_bytes()
    assert [words[n] for n in deleted if words[n][4:].encode() in stored] == []
    assert sum(word.encode() in stored for word in words) == 2400


async def test_what_is_forgotten_stays_so_through_redelivery_and_a_rebuild(workspace):
    eng, support = workspace.create_channel("eng"), workspace.create_channel("support")
    await workspace.start_agent()
    source = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.ask_agent(workspace.alice, eng, "!remember the kiln lives in the annex")
    await workspace.ask_agent(workspace.alice, support, f"!forget {source.id[:8]}")
    workspace.relay.send_live(source, eng)
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
    await workspace.restart_agent()
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
    await workspace.stop_agent()
    answers = len(
        workspace.relay.list_events(eng, kinds.CHAT)
        + workspace.relay.list_events(support, kinds.CHAT)
    )
    shutil.rmtree(workspace.directory / ".silo")
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert (
        len(
            workspace.relay.list_events(eng, kinds.CHAT)
            + workspace.relay.list_events(support, kinds.CHAT)
        )
        == answers
    )
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
    assert "annex" in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")


async def test_an_edit_counts_until_it_is_deleted_and_only_from_the_author(workspace, eng):
    source = workspace.post_message(workspace.alice, eng, DECISION)
    workspace.edit_message(workspace.carol, source, DECISION.replace("Friday", "Sunday"))
    assert "Friday" in await workspace.ask_agent(workspace.bob, eng, QUESTION)
    edit = workspace.edit_message(workspace.alice, source, DECISION.replace("Friday", "Thursday"))
    answer = await workspace.ask_agent(workspace.bob, eng, QUESTION)
    assert ("Thursday" in answer, "Friday" in answer, extract_citations(answer)) == (
        True,
        False,
        [source.id],
    )
    workspace.delete_message(workspace.alice, edit)
    assert "Friday" in await workspace.ask_agent(workspace.bob, eng, QUESTION)
    await workspace.wait_until_idle()
    assert b"Thursday" not in workspace.read_stored_bytes()


async def test_an_edited_note_loses_its_command_word(workspace, eng):
    note = workspace.post_message(workspace.alice, eng, "!remember the kiln lives in the annex")
    workspace.edit_message(workspace.alice, note, "!remember the kiln lives in the barn")
    assert "Noted: “the kiln lives in the barn”" in await workspace.ask_agent(
        workspace.bob, eng, "!recall kiln"
    )


async def test_an_attested_owner_can_edit_their_agents_message(workspace, eng):
    helper = workspace.relay.create_user("helper")
    source = workspace.post_message(helper, eng, "the ferry leaves at noon")
    workspace.edit_message(workspace.alice, source, "the ferry leaves at dusk")
    assert "noon" in await workspace.ask_agent(workspace.bob, eng, "!recall ferry")
    owned = [create_attestation(workspace.alice, helper.public)]
    workspace.relay.accept_event(
        sign_event(helper, kinds.PROFILE, '{"name":"helper"}', owned, at=time.time() + 1)
    )
    await workspace.relay.wait_until(
        lambda: workspace.tree.journal.read_blocking(has_memory_text, "the ferry leaves at dusk")
    )


def has_memory_text(db, text):
    return db.execute("SELECT 1 FROM memories WHERE text = ?", (text,)).fetchone()


@pytest.mark.parametrize(
    ("who", "kind", "is_erased"),
    [
        ("alice", kinds.DELETION, True),
        ("carol", kinds.DELETION, False),
        ("olga", kinds.MODERATED_DELETION, True),
        ("carol", kinds.MODERATED_DELETION, False),
    ],
)
async def test_a_deletion_counts_only_from_those_with_the_right(
    workspace, eng, who, kind, is_erased
):
    source = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    deletion = sign_event(getattr(workspace, who), kind, tags=[["h", eng], ["e", source.id]])
    workspace.relay.send_live(deletion, eng)
    assert (await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN) is is_erased


async def test_amendments_that_arrive_before_their_message_still_apply(workspace, eng):
    erased, changed = (
        sign_event(workspace.alice, 9, text, [["h", eng]]) for text in (DECISION, "kiln: annex")
    )
    workspace.delete_message(workspace.alice, erased)
    workspace.edit_message(workspace.alice, changed, "kiln: barn")
    await workspace.wait_until_idle()
    workspace.relay.accept_event(erased, eng)
    workspace.relay.accept_event(changed, eng)
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
    assert "barn" in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")


async def test_deleting_a_channel_erases_its_memory(workspace):
    eng, deleted_channel = workspace.create_channel("eng"), workspace.create_channel("doomed")
    await workspace.start_agent()
    workspace.post_message(workspace.alice, deleted_channel, "the vault phrase is zanzibarquux")
    await workspace.wait_until_idle()
    workspace.relay.delete_channel(deleted_channel, notify=True)
    await workspace.relay.wait_until(lambda: b"zanzibar" not in workspace.read_stored_bytes())
    assert await workspace.ask_agent(workspace.bob, eng, "!recall vault phrase") == UNKNOWN


async def test_forget_me_needs_confirming_and_covers_history_read_later(workspace):
    eng, later = (
        workspace.create_channel("eng"),
        workspace.create_channel("later", with_agent=False),
    )
    workspace.post_message(
        workspace.alice, later, "my gecko is called zanzibarquux", at=time.time() - 500
    )
    await workspace.start_agent()
    workspace.post_message(
        workspace.alice, eng, DECISION, at=time.time() + 300
    )  # From a device whose clock is fast.
    workspace.post_message(workspace.carol, eng, "the kiln lives in the annex")
    assert "To go ahead" in await workspace.ask_agent(workspace.alice, eng, "!forget me confirm")
    assert "Friday" in await workspace.ask_agent(workspace.bob, eng, QUESTION)
    assert "I've forgotten" in await workspace.ask_agent(workspace.alice, eng, "!forget me confirm")
    await workspace.restart_agent()
    workspace.relay.add_member(later, workspace.agent.public)
    await workspace.wait_until_idle()
    assert (
        await workspace.ask_agent(workspace.bob, eng, "!recall payments migration gecko") == UNKNOWN
    )
    assert b"zanzibar" not in workspace.read_stored_bytes()
    assert "annex" in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")


async def test_opting_out_lasts_across_a_restart_until_opting_in(workspace, eng):
    await workspace.ask_agent(workspace.alice, eng, "!optout")
    await workspace.restart_agent()
    workspace.post_message(workspace.alice, eng, DECISION)
    assert "opted out" in await workspace.ask_agent(
        workspace.alice, eng, "!remember the ferry leaves at noon"
    )
    await workspace.ask_agent(workspace.alice, eng, "!optin")
    workspace.post_message(workspace.alice, eng, "the kiln lives in the annex")
    assert (
        await workspace.ask_agent(workspace.bob, eng, "!recall payments migration ferry") == UNKNOWN
    )
    assert "annex" in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")


async def test_what_was_said_just_before_opting_out_is_recalled_until_edited(workspace, eng):
    now = time.time()
    source = workspace.post_message(workspace.alice, eng, DECISION, at=now)
    await workspace.ask_agent(workspace.alice, eng, "!optout", at=now)
    assert "Friday" in await workspace.ask_agent(workspace.bob, eng, QUESTION)
    workspace.edit_message(workspace.alice, source, DECISION.replace("Friday", "Monday"))
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN


async def test_forgetting_erases_the_duplicates_that_an_answer_showed_as_one(workspace, eng):
    for _ in range(3):
        workspace.post_message(workspace.alice, eng, "the parking spot is blue heron")
    (shown,) = extract_ids(await workspace.ask_agent(workspace.bob, eng, "!recall parking spot"))
    await workspace.ask_agent(workspace.alice, eng, f"!forget {shown}")
    assert await workspace.ask_agent(workspace.bob, eng, "!recall parking spot") == UNKNOWN


async def test_deleting_a_question_deletes_the_answer_that_repeats_it(workspace, eng):
    workspace.post_message(workspace.alice, eng, DECISION)
    question = workspace.post_message(workspace.bob, eng, QUESTION)
    answer = await workspace.wait_for_answer(question)
    workspace.delete_message(workspace.bob, question)
    await workspace.wait_until_idle()
    assert answer not in workspace.relay.list_events(eng)


async def test_deletions_during_downtime_apply_before_the_first_answer(workspace, eng):
    source = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    workspace.relay.remove_member(eng, workspace.agent.public)
    await workspace.relay.wait_until(
        lambda: "in no channel" in workspace.get_component_status("channels").text
    )
    earlier = time.time() - 300
    workspace.post_message(
        workspace.alice, eng, "", kind=kinds.DELETION, tags=[["e", source.id]], at=earlier
    )
    for n in range(1200):
        workspace.post_message(workspace.carol, eng, f"build {n} passed", at=earlier + n // 5)
    workspace.relay.add_member(eng, workspace.agent.public)
    assert (await workspace.ask_agent(workspace.bob, eng, QUESTION)).startswith(UNKNOWN)


async def test_a_cross_post_is_erased_too_where_the_asker_may_erase_it(workspace):
    eng, ops, board = (
        workspace.create_channel("eng"),
        workspace.create_channel("ops"),
        workspace.create_channel("board", private=True),
    )
    workspace.relay.add_member(eng, workspace.bob.public, "admin")
    for_admin, for_author = "the offsite is in Lisbon", "the codename is Pangolin"
    messages = {
        (text, channel): workspace.post_message(workspace.alice, channel, text).id
        for text in (for_admin, for_author)
        for channel in (eng, ops, board)
    }
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await workspace.ask_agent(workspace.bob, eng, f"!forget {messages[for_admin, eng][:8]}")
    await workspace.ask_agent(workspace.alice, eng, f"!forget {messages[for_author, eng][:8]}")
    assert extract_citations(await workspace.ask_agent(workspace.bob, eng, "!recall offsite")) == [
        messages[for_admin, ops]
    ]
    assert await workspace.ask_agent(workspace.bob, eng, "!recall codename") == UNKNOWN
    answer = await workspace.ask_agent(workspace.bob, board, "!recall codename")
    assert extract_citations(answer)[0] == messages[for_author, board]
    assert answer.count(for_author) == 1


async def test_the_same_yes_to_another_proposal_is_no_duplicate(workspace):
    eng, ops = workspace.create_channel("eng"), workspace.create_channel("ops")
    await workspace.start_agent()
    agreed = []
    for channel, plan in ((eng, "use Kafka"), (eng, "drop Jira"), (ops, "move to Glacier")):
        proposal = workspace.post_message(workspace.bob, channel, f"I propose we {plan}")
        agreement = workspace.post_message(
            workspace.alice, channel, "agreed, let's go with that", reply_to=proposal
        )
        agreed += [proposal.id, agreement.id]
    await workspace.wait_until_idle()
    await workspace.ask_agent(workspace.alice, eng, f"!forget {agreed[1][:8]}")
    assert set(
        extract_citations(await workspace.ask_agent(workspace.bob, eng, "!decisions"))
    ) == set(agreed[2:])
