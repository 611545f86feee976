"""Questions and commands to the agent, and its answers."""

import time

import pytest

from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.keys import encode_npub
from silobuzz.transports.buzz.threads import parse_thread
from tests.chat import (
    DAY,
    DECISION,
    QUESTION,
    UNKNOWN,
    extract_citations,
    extract_ids,
    extract_prose,
)


async def test_a_decision_is_recalled_in_another_channel_with_its_source(workspace):
    eng, support = workspace.create_channel("eng"), workspace.create_channel("support")
    await workspace.start_agent()
    source = workspace.post_message(
        workspace.alice, eng, "we decided to put the payments migration behind the flag"
    )
    await workspace.wait_until_idle()
    date, short = time.strftime("%F", time.gmtime(source.created_at)), source.id[:8]
    assert await workspace.ask_agent(workspace.bob, support, QUESTION) == (
        "Here's what I remember about “the payments migration”:\n"
        "1. Decision: “we decided to put the payments migration behind the flag”\n"
        f"   — alice in eng, {date}, [event {short}](buzz://message?channel={eng}&id={source.id})"
        f" (id {short})"
    )


async def test_a_question_sees_the_plain_talk_just_before_it(workspace, eng):
    for n in range(700):
        workspace.post_message(workspace.carol, eng, f"build {n} passed")
    workspace.post_message(workspace.alice, eng, "moved the dashboards to metrics.internal")
    assert "metrics.internal" in await workspace.ask_agent(
        workspace.bob, eng, "@silo where are the dashboards?"
    )


async def test_a_question_with_no_match_gets_the_unknown_answer(workspace, eng):
    workspace.post_message(workspace.alice, eng, DECISION)
    assert (
        await workspace.ask_agent(workspace.bob, eng, "@silo who waters the office orchids?")
        == UNKNOWN
    )


async def test_the_agent_replies_only_when_addressed(workspace):
    eng, group = (
        workspace.create_channel("eng"),
        workspace.create_dm(workspace.alice, workspace.bob),
    )
    await workspace.start_agent()
    me = [["p", workspace.agent.public]]
    answer = await workspace.wait_for_answer(workspace.post_message(workspace.bob, eng, "!help"))
    await workspace.wait_until_idle()
    unaddressed = [
        workspace.post_message(workspace.bob, eng, "is `@silo` any good?"),
        workspace.post_message(workspace.bob, eng, "mail bob@silo.example or @silos?"),
        workspace.post_message(workspace.bob, eng, "!shutdown"),
        workspace.post_message(workspace.bob, eng, "great, thanks @silo!"),
        workspace.post_message(workspace.bob, eng, "@alice is that still right?", reply_to=answer),
        workspace.post_message(workspace.bob, eng, "thanks", reply_to=answer, tags=me),
        workspace.post_message(workspace.bob, group, "lunch, alice?", tags=me),
    ]
    addressed = [
        workspace.post_message(workspace.bob, eng, "when is lunch?", tags=me),
        workspace.post_message(workspace.bob, eng, "when is lunch, @SILO?"),
        workspace.post_message(
            workspace.bob, eng, f"nostr:{encode_npub(workspace.agent.public)} when is lunch?"
        ),
        workspace.post_message(workspace.bob, eng, "and when is lunch?", reply_to=answer),
        workspace.post_message(workspace.bob, group, "@silo when is lunch?", tags=me),
    ]
    await workspace.wait_until_idle()
    assert [len(workspace.list_answers(message)) for message in unaddressed + addressed] == [
        0
    ] * 7 + [1] * 5


async def test_answers_go_to_the_right_thread_and_kind(workspace):
    eng, forum, dm = (
        workspace.create_channel("eng"),
        workspace.create_channel("rfcs", type="forum"),
        workspace.create_dm(workspace.bob),
    )
    await workspace.start_agent()
    root = workspace.post_message(workspace.alice, eng, DECISION)
    nested = workspace.post_message(
        workspace.bob,
        eng,
        QUESTION,
        reply_to=workspace.post_message(workspace.carol, eng, "nice", reply_to=root),
    )
    assert parse_thread(await workspace.wait_for_answer(nested)) == (root.id, nested.id)
    post = workspace.post_message(workspace.bob, forum, QUESTION, kind=kinds.FORUM_POST)
    assert (await workspace.wait_for_answer(post)).kind == kinds.FORUM_COMMENT
    direct = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, dm, "when is the payments migration?")
    )
    assert (parse_thread(direct), extract_citations(direct.content)[0]) == ((None, None), root.id)


async def test_an_answer_whose_thread_is_deleted_still_arrives(workspace, eng):
    root = workspace.post_message(workspace.alice, eng, "hello")
    await workspace.stop_agent()
    question = workspace.post_message(workspace.bob, eng, "!help", reply_to=root)
    workspace.delete_message(workspace.alice, root)
    await workspace.start_agent()
    assert "!remember" in (await workspace.wait_for_answer(question)).content


async def test_a_follow_up_keeps_the_topic(workspace, eng):
    source = workspace.post_message(workspace.alice, eng, DECISION)
    workspace.post_message(workspace.carol, eng, "we decided to repaint the lobby")
    answer = await workspace.wait_for_answer(workspace.post_message(workspace.bob, eng, QUESTION))
    follow_up = await workspace.ask_agent(
        workspace.bob, eng, "and who decided that?", reply_to=answer
    )
    assert extract_citations(follow_up)[0] == source.id


async def test_quoted_text_and_names_stay_text(workspace):
    mallory = workspace.relay.create_user("![x](https://example.com/n.png) @carol")
    eng = workspace.create_channel(
        "[eng](https://example.com)", [mallory, workspace.bob, workspace.carol]
    )
    await workspace.start_agent()
    workspace.post_message(
        mallory, eng, "the banner is teal ` ![x](https://example.com/t.png)\n@carol #eng"
    )
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, eng, "!recall banner ` @carol")
    )
    assert "teal" in answer.content
    assert not any(
        live in extract_prose(answer.content) for live in ("example.com", "@carol", "#eng")
    )
    assert answer.get_tag_values("p") == [workspace.bob.public]


async def test_long_messages_are_excerpted_around_the_match(workspace, eng):
    filler = "the quarterly numbers look much as they did before. " * 2400
    for n in range(6):
        workspace.post_message(
            workspace.alice, eng, f"{filler} The zeppelin hangar opens in bay {n}. {filler}"
        )
    answer = await workspace.ask_agent(workspace.bob, eng, "!recall zeppelin hangar")
    assert "hangar opens in bay" in answer
    assert len(answer) <= 4000


@pytest.mark.parametrize("odd", ["\0", "\ud83d", '" OR * NEAR(', "\u202e", "'; DROP TABLE x"])
async def test_unusual_text_affects_no_other_message(workspace, eng, odd):
    workspace.post_message(
        workspace.alice, eng, f"the kiln {odd} is in the annex", tags=[["e", odd, "", "reply"]]
    )
    assert "annex" in await workspace.ask_agent(workspace.bob, eng, f"!recall kiln {odd}")


async def test_notes_are_kept_listed_and_masked(workspace, eng):
    token = "ghp_" + "a1B2c3D4" * 5
    noted = await workspace.ask_agent(
        workspace.alice, eng, f"@silo remember that the deploy bot uses {token} for now"
    )
    assert "masked" in noted
    listing = await workspace.ask_agent(workspace.bob, eng, "@silo what do you remember?")
    assert "Noted: “the deploy bot uses `[secret]` for now”" in listing
    assert extract_ids(listing) == extract_ids(noted)
    assert token.encode() not in workspace.read_stored_bytes()


async def test_a_command_without_its_argument_gets_its_usage(workspace, eng):
    assert await workspace.ask_agent(workspace.bob, eng, "!Remember") == "Usage: `!remember <text>`"
    assert (
        await workspace.ask_agent(workspace.bob, eng, "!replace abc")
        == "Usage: `!replace <old id> <new id>`"
    )


async def test_a_change_is_the_top_hit_and_users_can_override_it(workspace, eng):
    old = workspace.post_message(workspace.alice, eng, DECISION, at=time.time() - 300)
    new = workspace.post_message(
        workspace.alice, eng, "update: the payments migration slipped to Monday"
    )
    answer = await workspace.ask_agent(workspace.bob, eng, QUESTION)
    assert extract_citations(answer) == [new.id, old.id]
    assert "2. Decision, replaced " in answer
    assert "Only its author" in await workspace.ask_agent(workspace.bob, eng, f"!keep {old.id[:8]}")
    await workspace.ask_agent(workspace.alice, eng, f"!keep {old.id[:8]}")
    assert "replaced" not in await workspace.ask_agent(workspace.bob, eng, QUESTION)
    await workspace.ask_agent(workspace.olga, eng, f"!replace {new.id[:8]} {old.id[:8]}")
    assert extract_citations(await workspace.ask_agent(workspace.bob, eng, QUESTION)) == [
        old.id,
        new.id,
    ]


@pytest.mark.xfail(reason="The replacement model scores this pair below its threshold")
async def test_history_finds_a_change_with_no_question_as_context(workspace, eng):
    old = workspace.post_message(workspace.alice, eng, DECISION, at=time.time() - 300)
    new = workspace.post_message(
        workspace.alice, eng, "update: the payments migration slipped to Monday"
    )
    history = await workspace.ask_agent(workspace.bob, eng, f"!history {old.id[:8]}")
    assert extract_citations(history) == [new.id, old.id]


async def test_a_note_that_conflicts_with_memory_says_so(workspace, eng):
    old = workspace.post_message(
        workspace.alice,
        eng,
        "!remember the vendor contract renews in November",
        at=time.time() - 60,
    )
    answer = await workspace.ask_agent(
        workspace.alice, eng, "!remember the vendor contract renews in January"
    )
    assert "That changes what I remembered" in answer
    assert extract_citations(answer) == [old.id]


async def test_action_items_are_listed_by_owner_until_done(workspace, eng):
    own = workspace.post_message(workspace.alice, eng, "I'll write the rollback runbook by Friday")
    given = workspace.post_message(workspace.alice, eng, "@bob will renew the wildcard certificate")
    assert extract_citations(await workspace.ask_agent(workspace.bob, eng, "!todos")) == [
        own.id,
        given.id,
    ]
    assert extract_citations(
        await workspace.ask_agent(workspace.bob, eng, "@silo my action items")
    ) == [given.id]
    assert extract_citations(await workspace.ask_agent(workspace.alice, eng, "!todos mine")) == [
        own.id
    ]
    await workspace.ask_agent(workspace.bob, eng, f"!done {given.id[:8]}")
    assert extract_citations(await workspace.ask_agent(workspace.bob, eng, "!todos")) == [own.id]


async def test_a_digest_has_decisions_changes_and_open_items_of_its_period(workspace):
    eng, now = workspace.create_channel("eng"), time.time()
    old_request = workspace.post_message(
        workspace.alice, eng, "we decided the logo stays purple", at=now - 40 * DAY
    )
    old = workspace.post_message(workspace.alice, eng, DECISION, at=now - 3 * DAY)
    new = workspace.post_message(
        workspace.alice, eng, "update: the payments migration slipped to Monday", at=now - 2 * DAY
    )
    plain = workspace.post_message(
        workspace.carol, eng, "we decided to hire two support engineers", at=now - DAY
    )
    item = workspace.post_message(
        workspace.bob, eng, "I'll renew the wildcard certificate", at=now - DAY + 60
    )
    await workspace.start_agent()
    digest = extract_citations(await workspace.ask_agent(workspace.bob, eng, "@silo catch me up"))
    assert set(digest) == {plain.id, new.id, old.id, item.id}
    assert digest.index(new.id) < digest.index(old.id)
    assert old_request.id in extract_citations(
        await workspace.ask_agent(workspace.bob, eng, "!decisions")
    )
    assert old_request.id not in extract_citations(
        await workspace.ask_agent(workspace.bob, eng, "!decisions 2 weeks")
    )
    assert "don't know that period" in await workspace.ask_agent(
        workspace.bob, eng, "!decisions whenever"
    )


async def test_an_agreement_makes_a_decision_until_it_is_deleted(workspace, eng):
    proposal = workspace.post_message(
        workspace.alice, eng, "how about moving the nightly backups to 3am?"
    )
    agreement = workspace.post_message(workspace.bob, eng, "yeah let's do that")
    answer = await workspace.ask_agent(
        workspace.carol, eng, "@silo what did we decide about backups?"
    )
    assert "1. Decision:" in answer
    assert extract_citations(answer) == [agreement.id, proposal.id]
    workspace.delete_message(workspace.bob, agreement)
    assert "Decision" not in await workspace.ask_agent(
        workspace.carol, eng, "!recall nightly backups"
    )


async def test_an_agreement_gets_a_proposal_that_is_indexed_in_a_later_batch(workspace):
    eng, ops = workspace.create_channel("eng"), workspace.create_channel("ops")
    start = time.time() - DAY
    proposal = workspace.post_message(
        workspace.alice, eng, "how about moving the nightly backups to 3am?", at=start
    )
    for index in range(20):
        workspace.post_message(workspace.carol, ops, f"build {index} passed", at=start + 1 + index)
    agreement = workspace.post_message(workspace.bob, eng, "yeah let's do that", at=start + 21)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    answer = await workspace.ask_agent(workspace.carol, eng, "!decisions")
    assert extract_citations(answer) == [agreement.id, proposal.id]


async def test_the_same_reply_to_two_requests_makes_two_action_items(workspace, eng):
    ids = []
    for task in ("renew the wildcard certificate", "book the venue"):
        request = workspace.post_message(workspace.alice, eng, f"who can {task}?")
        reply = workspace.post_message(workspace.bob, eng, "I'll do it today", reply_to=request)
        ids.append(reply.id[:8])
    await workspace.wait_until_idle()
    assert extract_ids(await workspace.ask_agent(workspace.bob, eng, "!todos mine")) == ids[::-1]
    await workspace.ask_agent(workspace.bob, eng, f"!done {ids[1]}")
    assert extract_ids(await workspace.ask_agent(workspace.bob, eng, "!todos mine")) == ids[:1]


async def test_only_the_newest_save_of_a_canvas_is_kept(workspace, eng):
    workspace.post_message(
        workspace.alice, eng, "# On call\nthe pager rota is weekly", kind=kinds.CANVAS
    )
    newest = workspace.post_message(
        workspace.alice, eng, "# On call\nthe pager rota is daily", kind=kinds.CANVAS
    )
    assert extract_citations(
        await workspace.ask_agent(workspace.bob, eng, "!recall pager rota")
    ) == [newest.id]


async def test_only_a_workflow_is_attributed_to_its_owner(workspace, eng):
    for_alice = [["p", workspace.alice.public], ["buzz:workflow", "true"]]
    workspace.post_message(workspace.relay.keys, eng, "the ferry leaves at noon", tags=for_alice)
    workspace.post_message(
        workspace.carol,
        eng,
        "the glider lands at dusk",
        tags=[*for_alice, ["actor", workspace.alice.public]],
    )
    assert "— alice in eng" in await workspace.ask_agent(workspace.bob, eng, "!recall ferry")
    assert "— carol in eng" in await workspace.ask_agent(workspace.bob, eng, "!recall glider")


async def test_a_loop_with_a_bot_is_stopped_and_people_are_still_answered(workspace):
    echo_bot, eng = workspace.relay.create_user("echo"), workspace.create_channel("eng")
    workspace.relay.add_member(eng, echo_bot.public, "bot")
    await workspace.start_agent()
    rounds = [workspace.post_message(echo_bot, eng, f"@silo and part {n}?") for n in range(9)]
    await workspace.wait_until_idle()
    assert [len(workspace.list_answers(message)) for message in rounds] == [1] * 5 + [0] * 4
    assert not workspace.list_answers(rounds[0])[0].has_tag("p")
    assert await workspace.ask_agent(workspace.bob, eng, "!recall part") == UNKNOWN


async def test_one_askers_backlog_does_not_delay_another_asker(workspace, eng):
    await (
        workspace.stop_agent()
    )  # So that all the requests are waiting at once, however the socket is read.
    now = time.time()
    flood = [
        workspace.post_message(workspace.bob, eng, f"!recall thing {n}", at=now + n)
        for n in range(60)
    ]
    question = workspace.post_message(workspace.carol, eng, "!help", at=now + 60)
    await workspace.start_agent()
    answer = await workspace.wait_for_answer(question)
    await workspace.wait_until_idle()
    assert workspace.relay.published.index(answer) < workspace.relay.published.index(
        workspace.list_answers(flood[20])[0]
    )


async def test_status_says_who_can_see_this_channels_memory(workspace):
    eng, board = workspace.create_channel("eng"), workspace.create_channel("board", private=True)
    await workspace.start_agent()
    workspace.post_message(workspace.alice, board, DECISION)
    assert "This channel is open" in await workspace.ask_agent(workspace.bob, eng, "!status")
    status = await workspace.ask_agent(workspace.bob, board, "!status")
    assert "quoted only here" in status
    assert "I hold 1 memory of it." in status


async def test_a_truncated_list_is_marked(workspace, eng):
    for n in range(11):
        workspace.post_message(workspace.alice, eng, f"!remember shelf{n} holds crate{n}")
    listing = await workspace.ask_agent(workspace.bob, eng, "!memories")
    assert (len(extract_ids(listing)), listing.splitlines()[-1]) == (10, "… and more: say `!more`.")


async def test_a_note_that_is_a_decision_or_a_task_is_listed_as_one(workspace, eng):
    decision = workspace.post_message(
        workspace.alice, eng, "!remember we decided to use Rust for the proxy"
    )
    task = workspace.post_message(
        workspace.alice, eng, "@silo I'll send the deck to legal tomorrow"
    )
    assert extract_citations(await workspace.ask_agent(workspace.bob, eng, "!decisions")) == [
        decision.id
    ]
    assert extract_citations(await workspace.ask_agent(workspace.bob, eng, "!todos")) == [task.id]
    assert "Marked as done" in await workspace.ask_agent(workspace.bob, eng, f"!done {task.id[:8]}")


async def test_an_edit_does_not_reopen_an_item_that_it_leaves_alone(workspace, eng):
    minutes = "Action items:\n- Carol to email the caterer\n- Bob to email the sponsors"
    notes = workspace.post_message(workspace.alice, eng, minutes)
    await workspace.wait_until_idle()
    done_id, open_id = extract_ids(await workspace.ask_agent(workspace.bob, eng, "!todos"))
    await workspace.ask_agent(workspace.bob, eng, f"!done {done_id}")
    workspace.edit_message(workspace.alice, notes, f"{minutes}\n\nThanks all")
    await workspace.wait_until_idle()
    assert extract_ids(await workspace.ask_agent(workspace.bob, eng, "!todos")) == [open_id]


async def test_that_in_a_thread_means_its_first_message_and_a_reply_to_a_person_is_talk(
    workspace, eng
):
    root = workspace.post_message(
        workspace.alice, eng, "the zebra cluster is decommissioned on June 2"
    )
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, eng, "@silo when is that?", reply_to=root)
    )
    assert extract_citations(answer.content) == [root.id]
    other_message = workspace.post_message(
        workspace.bob, eng, "carol, are you ok with the invoice deadline?", reply_to=answer
    )
    unrelated = await workspace.ask_agent(
        workspace.bob, eng, "is this quarter profitable?", reply_to=answer
    )
    assert not unrelated.startswith("Here's what I remember")
    assert workspace.list_answers(other_message) == []


async def test_no_part_of_a_question_is_stored(workspace, eng):
    both = "@silo We decided to use Go for the crawler. What did the crawler use before?"
    assert await workspace.ask_agent(workspace.alice, eng, both) == UNKNOWN
    await workspace.wait_until_idle()
    assert await workspace.ask_agent(workspace.bob, eng, "!recall crawler") == UNKNOWN


async def test_a_statement_about_the_agent_keeps_its_name(workspace, eng):
    await workspace.ask_agent(
        workspace.alice, eng, "we decided that @silo joins every incident channel"
    )
    assert "that `@silo` joins" in await workspace.ask_agent(
        workspace.bob, eng, "!recall incident channel"
    )


async def test_a_command_with_several_ids_does_nothing_and_says_so(workspace, eng):
    first, second = (
        workspace.post_message(workspace.alice, eng, f"the {subject} is in the annex")
        for subject in ("kiln", "saw")
    )
    assert "one id at a time" in await workspace.ask_agent(
        workspace.alice, eng, f"!forget {first.id} {second.id[:8]}"
    )
    assert first.id[:8] in await workspace.ask_agent(workspace.bob, eng, "!recall kiln")


@pytest.mark.parametrize(
    "correction",
    [
        "no, it moved to Monday",
        "@silo no, it moved to Monday",
        "@silo no, it's Monday now",
    ],
)
async def test_a_correction_in_reply_to_an_answer_replaces_its_top_hit(workspace, correction):
    eng, support = workspace.create_channel("eng"), workspace.create_channel("support")
    old = workspace.post_message(workspace.alice, eng, DECISION, at=time.time() - 2 * DAY)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, support, QUESTION)
    )
    new = workspace.post_message(workspace.alice, support, correction, reply_to=answer)
    assert extract_citations(await workspace.ask_agent(workspace.bob, support, QUESTION))[:2] == [
        new.id,
        old.id,
    ]
    workspace.edit_message(workspace.alice, new, "oops, wrong thread")
    assert (
        extract_citations(await workspace.ask_agent(workspace.bob, support, QUESTION))[0] == old.id
    )


async def test_a_correction_can_itself_be_replaced(workspace, eng):
    old = workspace.post_message(workspace.alice, eng, DECISION, at=time.time() - 2 * DAY)
    corrections = []
    for day, age_seconds in (("Monday", 120), ("Tuesday", 60)):
        answer = await workspace.wait_for_answer(
            workspace.post_message(workspace.bob, eng, QUESTION)
        )
        corrections.insert(
            0,
            workspace.post_message(
                workspace.alice,
                eng,
                f"no, it moved to {day}",
                reply_to=answer,
                at=time.time() - age_seconds,
            ).id,
        )
    assert extract_citations(
        await workspace.ask_agent(workspace.bob, eng, f"!history {old.id}")
    ) == [
        *corrections,
        old.id,
    ]
    last = workspace.post_message(
        workspace.alice, eng, "we decided to ship the payments migration on Wednesday instead"
    )
    history = await workspace.ask_agent(workspace.bob, eng, f"!history {old.id}")
    assert extract_citations(history) == [last.id, *corrections, old.id]


async def test_a_correction_in_a_dm_changes_nothing_for_others(workspace):
    eng, dm = workspace.create_channel("eng"), workspace.create_dm(workspace.bob)
    old = workspace.post_message(workspace.alice, eng, DECISION, at=time.time() - 2 * DAY)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    answer = await workspace.wait_for_answer(workspace.post_message(workspace.bob, dm, QUESTION))
    assert "Noted" in await workspace.ask_agent(
        workspace.bob, dm, "no, it moved to Monday", reply_to=answer
    )
    public = await workspace.wait_for_answer(workspace.post_message(workspace.carol, eng, QUESTION))
    assert (extract_citations(public.content), "replaced" in public.content) == ([old.id], False)
    new = workspace.post_message(workspace.alice, eng, "no, it moved to Tuesday", reply_to=public)
    assert extract_citations(await workspace.ask_agent(workspace.carol, eng, QUESTION)) == [
        new.id,
        old.id,
    ]


@pytest.mark.xfail(reason="The replacement model scores some pairs below its threshold")
async def test_a_digest_has_the_changes_that_were_no_decisions(workspace):
    eng, now = workspace.create_channel("eng"), time.time()
    changes = {
        "standup is at 9:30": "standup is at 10",
        "the offsite is in Lisbon": "we moved the offsite to Porto",
        "the Pro plan costs $49/mo": "the Pro plan is now $59/mo",
    }
    messages = [
        workspace.post_message(workspace.alice, eng, text, at=now - days * DAY + 4000 * n)
        for n, pair in enumerate(changes.items())
        for text, days in zip(pair, (20, 1), strict=True)
    ]
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert sorted(
        extract_citations(await workspace.ask_agent(workspace.bob, eng, "!digest"))
    ) == sorted(e.id for e in messages)


async def test_remember_this_points_at_the_message_and_keeps_no_empty_note(workspace, eng):
    source = workspace.post_message(workspace.alice, eng, DECISION)
    assert extract_ids(
        await workspace.ask_agent(workspace.bob, eng, "@silo remember this", reply_to=source)
    ) == [source.id[:8]]
    assert "Usage" in await workspace.ask_agent(workspace.bob, eng, "@silo remember this")
    assert extract_citations(await workspace.ask_agent(workspace.bob, eng, "!memories")) == [
        source.id
    ]


async def test_naming_someone_does_not_recall_their_unrelated_messages(workspace):
    eng = workspace.create_channel("eng")
    workspace.post_message(workspace.bob, eng, "the launch is on Friday")
    await workspace.start_agent()
    await workspace.relay.wait_until(
        lambda: "by meaning" in workspace.get_component_status("search").text
    )
    assert (
        await workspace.ask_agent(workspace.alice, eng, "@silo what is bob's birthday?") == UNKNOWN
    )


async def test_done_closes_the_duplicates_of_a_listed_item(workspace, eng):
    for days in (8, 1):
        last = workspace.post_message(
            workspace.bob, eng, "I'll send the weekly report", at=time.time() - days * DAY
        )
    assert extract_citations(await workspace.ask_agent(workspace.bob, eng, "!todos")) == [last.id]
    await workspace.ask_agent(workspace.bob, eng, f"!done {last.id[:8]}")
    assert not extract_citations(await workspace.ask_agent(workspace.bob, eng, "!todos"))
    again = workspace.post_message(workspace.bob, eng, "I'll send the weekly report")
    assert extract_citations(await workspace.ask_agent(workspace.bob, eng, "!todos")) == [again.id]
