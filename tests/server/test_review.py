"""Proposals, approval and forgetting."""

from silobuzz.journal.tables import grants
from silobuzz.services.lifecycle import review
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.keys import encode_npub

CLAIM = "The zebra cluster has four nodes."


def is_retracted(workspace, answer):
    return any(
        e.kind == kinds.DELETION and e.get_tag_value("e") == answer.id
        for e in workspace.relay.published
    )


async def test_only_channel_admin_or_named_approver_can_approve(workspace, api):
    eng = workspace.create_channel("eng")
    bot, guest, non_member = map(workspace.relay.create_user, ("bot", "guest", "outsider"))
    workspace.relay.add_member(eng, bot.public, "bot")
    workspace.relay.add_member(eng, guest.public, "guest")
    dms = {person: workspace.create_dm(person) for person in (bot, guest, non_member)}
    private = workspace.relay.create_channel(
        "own", {workspace.carol.public: "owner", workspace.agent.public: "bot"}, private=True
    )
    await api.start_agent(
        SILOBUZZ_APPROVERS=f"{encode_npub(workspace.alice.public)}, {workspace.bob.public}"
    )
    proposal = await api.propose_memory(workspace.bob, CLAIM)
    assert await api.propose_memory(workspace.bob, CLAIM) == proposal
    assert (await api.call_operation(workspace.bob, "scope"))["pending_ids"] == [proposal]

    for person, dm in dms.items():
        for channel in (eng, dm):
            assert "Only a channel owner" in await workspace.ask_agent(
                person, channel, f"!approve {proposal}"
            )
    assert "Only a channel owner" in await workspace.ask_agent(bot, eng, f"!reject {proposal}")
    on_behalf = [["p", workspace.olga.public], ["buzz:workflow", "true"]]
    assert "Only a channel owner" in await workspace.ask_agent(
        workspace.relay.keys, eng, f"!approve {proposal}", tags=on_behalf
    )
    assert "other than its proposer" in await workspace.ask_agent(
        workspace.bob, eng, f"!approve {proposal}"
    )
    assert await api.recall_texts(workspace.alice, "zebra") == []
    for channel in (eng, private):
        for command_name in ("approve", "reject"):
            assert "Only a channel owner" in await workspace.ask_agent(
                workspace.carol, channel, f"!{command_name} {proposal}"
            )
    own_proposal = await api.propose_memory(workspace.carol, "The sky is green.")
    assert "Rejected" in await workspace.ask_agent(workspace.carol, eng, f"!reject {own_proposal}")
    other_proposal = await api.propose_memory(workspace.carol, "The sky is blue.")
    assert "Approved" in await workspace.ask_agent(
        workspace.olga, eng, f"!approve {other_proposal}"
    )

    assert "Approved" in await workspace.ask_agent(workspace.alice, eng, f"!approve {proposal[:8]}")
    recalled = await api.call_operation(workspace.carol, "recall", query="zebra")
    memory, *others = recalled["context"]["memories"]
    assert {other["id"] for other in others} <= {other_proposal}
    credit = (
        f"proposed by bob ({workspace.bob.public[:8]}),"
        f" approved by alice ({workspace.alice.public[:8]})"
    )
    assert (memory["id"], memory["citation"]["credit"]) == (proposal, credit)
    assert credit in await workspace.ask_agent(workspace.carol, eng, "!recall zebra")
    assert (
        await workspace.ask_agent(workspace.alice, eng, "!pending") == "No proposals are waiting."
    )


async def test_a_private_proposal_stays_private_and_rejecting_it_erases_it(workspace, api):
    eng, board = (
        workspace.create_channel("eng"),
        workspace.create_channel("board", [workspace.alice], private=True),
    )
    await api.start_agent()
    long_claim = f"{CLAIM} {'And so on. ' * 90}The end."
    proposal = await api.propose_memory(workspace.alice, long_claim, channel="board")

    assert await workspace.ask_agent(workspace.olga, eng, "!pending") == "No proposals are waiting."
    for command_name in ("pending", "approve", "reject"):
        assert "I have no waiting proposal" in await workspace.ask_agent(
            workspace.olga, eng, f"!{command_name} {proposal}"
        )
    listed = await workspace.wait_for_answer(
        workspace.post_message(workspace.olga, board, "!pending")
    )
    whole = await workspace.wait_for_answer(
        workspace.post_message(workspace.olga, board, f"!pending {proposal}")
    )
    assert CLAIM in listed.content and long_claim in whole.content

    assert "Rejected" in await workspace.ask_agent(workspace.olga, board, f"!reject {proposal}")
    assert b"zebra" not in workspace.read_stored_bytes()
    await workspace.relay.wait_until(
        lambda: is_retracted(workspace, listed) and is_retracted(workspace, whole)
    )


async def test_proposals_are_erased_when_the_proposer_opts_out_or_is_forgotten(workspace, api):
    eng = workspace.create_channel("eng")
    await api.start_agent()
    for person in (workspace.alice, workspace.bob):
        await api.propose_memory(person, CLAIM)
    await workspace.ask_agent(workspace.alice, eng, "!optout")
    assert await api.get_error(workspace.alice, "remember", content=CLAIM) == (403, "forbidden")
    await workspace.ask_agent(workspace.bob, eng, "!forget me")
    await workspace.ask_agent(workspace.bob, eng, "!forget me confirm")
    assert b"zebra" not in workspace.read_stored_bytes()


async def test_grants_decide_what_a_submission_becomes(workspace, api, monkeypatch):
    workspace.create_channel("eng")
    await api.start_agent()
    read, propose, write = [await api.issue_token(access, name=access) for access in grants.Access]
    assert await api.get_error(read, "remember", content=CLAIM) == (403, "forbidden")

    alert = {"text": "Incident 7: the password=hunter2hunter2 leaked.", "severity": "high"}
    stored = await api.call_operation(write, "webhook", **alert)
    assert (stored["status"], stored["masked"]) == ("stored", True)
    assert (await api.call_operation(write, "webhook", **alert))["id"] == stored["id"]
    assert await api.recall_texts(read, "incident") == ["Incident 7: the password=[secret] leaked."]
    assert b"hunter2" not in workspace.read_stored_bytes()

    headers = {"Authorization": f"Bearer {propose}", "Content-Type": "text/plain"}
    latin = await api.send_request("/v1/webhook", "Café is green.".encode("latin-1"), headers)
    assert (latin.status_code, latin.json()["message"]) == (400, "The body is not UTF-8 text.")
    plain = await api.send_request("/v1/webhook", b"Build 12 \x00 is green.", headers)
    assert plain.json()["status"] == "requires_confirmation"
    monkeypatch.setattr(review, "PROPOSALS_PER_AUTHOR_MAX", 1)
    assert await api.get_error(propose, "webhook", content=CLAIM) == (409, "too_many_proposals")

    await api.journal.write(grants.grant_key_access, "bob", "default", workspace.bob.public, 0)
    repaired = await api.call_operation(workspace.bob, "remember", content="Half \ud83d")
    assert (repaired["status"], repaired["masked"]) == ("stored", False)


async def test_forgetting_is_for_the_author_and_admins_as_in_chat(workspace, api):
    eng, board = (
        workspace.create_channel("eng"),
        workspace.create_channel("board", [workspace.alice], private=True),
    )
    message = workspace.post_message(workspace.alice, eng, CLAIM)
    hidden = workspace.post_message(workspace.alice, board, "The okapi deal closes in May.")
    await api.start_agent()
    write = await api.issue_token("write")
    bucket_memory = await api.propose_memory(write, "The tapir queue holds 40 jobs.")
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, eng, "!recall zebra")
    )

    [match] = (await api.call_operation(workspace.bob, "forget", query="zebra"))["matches"]
    for caller in (workspace.bob, write):
        assert await api.get_error(caller, "forget", memory_ids=[match["memory_id"]]) == (
            403,
            "forbidden",
        )
    assert await api.get_error(workspace.bob, "forget", memory_ids=[bucket_memory]) == (
        403,
        "forbidden",
    )
    unseen = await api.call_operation(workspace.bob, "forget", memory_ids=[hidden.id])
    assert (unseen["status"], unseen["not_found_ids"]) == ("not_found", [hidden.id])

    assert (await api.call_operation(workspace.alice, "forget", memory_ids=[message.id]))[
        "deleted_count"
    ] == 1
    assert (await api.call_operation(workspace.olga, "forget", memory_ids=[bucket_memory]))[
        "deleted_count"
    ] == 1
    stored = workspace.read_stored_bytes()
    assert b"zebra" not in stored.replace(b"recall zebra", b"") and b"tapir" not in stored
    await workspace.relay.wait_until(lambda: is_retracted(workspace, answer))
