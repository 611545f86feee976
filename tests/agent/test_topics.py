"""Topics in chat, through the real tree of actors."""

import time

from tests.chat import DAY, extract_citations

OFFER = "we decided to offer nordvik 12% off the contract price"
SIGNED = "nordvik signed the contract today, and their onboarding starts in March"


async def test_questions_are_routed_and_an_admin_edit_survives_a_rebuild(workspace):
    eng, now = workspace.create_channel("eng"), time.time()
    olga, alice, bob = workspace.olga, workspace.alice, workspace.bob
    workspace.post_message(alice, eng, OFFER, at=now - 5 * DAY)
    signed = workspace.post_message(alice, eng, SIGNED, at=now - DAY)
    await workspace.start_agent()
    await workspace.wait_until_idle()

    status = await workspace.ask_agent(bob, eng, "@silo where are we with Nordvik?")
    assert status.startswith("Latest on nordvik:") and extract_citations(status)[0] == signed.id
    assert "Likely owner: alice" in status
    experts = await workspace.ask_agent(bob, eng, "@silo who knows about Nordvik?")
    assert experts.startswith("On nordvik, ask alice.")

    rename = "!topics rename nordvik to Fjordline"
    assert "Only an owner or admin" in await workspace.ask_agent(bob, eng, rename)
    assert "Usage:" in await workspace.ask_agent(olga, eng, "!topics merge nordvik and the other")
    assert "the same" in await workspace.ask_agent(olga, eng, "!topics merge on-call into On Call")
    request = workspace.post_message(olga, eng, rename)
    assert "Renamed" in (await workspace.wait_for_answer(request)).content

    await workspace.stop_agent()
    workspace.delete_journal()
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert (await workspace.ask_agent(bob, eng, "!topics")).startswith("Active topics: Fjordline.")

    workspace.delete_message(olga, request)
    await workspace.wait_until_idle()
    assert b"Fjordline" not in workspace.read_stored_bytes()
    assert "nordvik" in (await workspace.ask_agent(bob, eng, "!topics")).splitlines()[0]
