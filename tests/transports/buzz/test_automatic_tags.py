"""Messages that tag the agent because it is pinned on the desktop, or is in a huddle."""

from tests.chat import DECISION, extract_citations


async def list_answered(workspace, events):
    await workspace.wait_until_idle()
    return [event.content for event in events if workspace.list_answers(event)]


async def test_pinned_agent_stores_talk_and_answers_only_queries(workspace):
    eng = workspace.create_channel("eng")
    await workspace.start_agent()
    tags = [["p", workspace.agent.public], ["mention", workspace.agent.public, "agent-address"]]
    talk = [
        DECISION,
        "sounds good to me",
        "hi",
        "stop recording me",
        "lunch at noon?",
        "bob, when is the launch?",
        "when is the launch, bob?",
        "when is the launch @carol?",
        "can you review my branch?",
        "does anyone have a charger?",
        "shall we use Postgres?",
        "silo is slow today",
    ]
    requests = [
        "when does the payments migration ship?",
        "do you know who owns the flag?",
        "catch me up",
        "The certificate expired again. When is the audit?",
        "silo, remember that the vault is on floor three",
        "@silo lunch at noon?",
        "!help",
    ]
    events = [
        workspace.post_message(workspace.alice, eng, text, tags=tags) for text in talk + requests
    ]
    assert await list_answered(workspace, events) == requests
    assert (
        extract_citations(workspace.list_answers(events[len(talk)])[0].content)[0] == events[0].id
    )
    assert "expired again" in await workspace.ask_agent(workspace.bob, eng, "!recall certificate")


async def test_huddle_stores_speech_and_answers_only_when_named(workspace):
    huddle = workspace.create_huddle(workspace.alice, workspace.bob)
    await workspace.start_agent()
    talk = [DECISION, "When is the launch?", "Silo is down again.", "Thanks, Silo.", "Silos help."]
    requests = [
        "Hey Silo, when does the payments migration ship?",
        "Silo what did we decide about payments?",
        "Who owns the flag, Silo?",
    ]
    tags = [["p", workspace.agent.public]]
    events = [
        workspace.post_message(workspace.alice, huddle, text, tags=tags) for text in talk + requests
    ]
    assert await list_answered(workspace, events) == requests
    assert (
        extract_citations(workspace.list_answers(events[len(talk)])[0].content)[0] == events[0].id
    )


async def test_huddle_with_one_person_answers_unnamed_questions(workspace):
    huddle = workspace.create_huddle(workspace.alice)
    await workspace.start_agent()
    texts = [DECISION, "When does the payments migration ship?"]
    events = [
        workspace.post_message(workspace.alice, huddle, text, tags=[["p", workspace.agent.public]])
        for text in texts
    ]
    assert await list_answered(workspace, events) == texts[1:]
