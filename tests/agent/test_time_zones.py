"""Dates in questions and answers follow the workspace's zone, or the asker's own."""

from datetime import datetime

from tests.chat import extract_citations

EVENING_IN_LOS_ANGELES = datetime.fromisoformat("2025-03-11T02:00Z").timestamp()


async def test_dates_follow_the_asker_and_relative_ones_the_author(workspace, monkeypatch):
    monkeypatch.setenv("TZ", "America/Los_Angeles")
    eng, alice, bob = workspace.create_channel("eng"), workspace.alice, workspace.bob
    text = "we decided to hold the fire drill tomorrow"
    message = workspace.post_message(alice, eng, text, at=EVENING_IN_LOS_ANGELES)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    answer = await workspace.ask_agent(bob, eng, "!decisions 2025-03-10")
    assert "tomorrow = 2025-03-11" in answer and "eng, 2025-03-10" in answer

    assert "don't know that time zone" in await workspace.ask_agent(bob, eng, "!timezone Mars")
    assert "Asia/Tokyo" in await workspace.ask_agent(bob, eng, "!timezone tokyo")
    assert not extract_citations(await workspace.ask_agent(bob, eng, "!decisions 2025-03-10"))
    answer = await workspace.ask_agent(bob, eng, "@silo what did we decide on 11 March 2025?")
    assert extract_citations(answer) == [message.id]
    assert "tomorrow = 2025-03-11" in answer and "eng, 2025-03-11" in answer
    assert "eng, 2025-03-10" in await workspace.ask_agent(alice, eng, "!recall fire drill")

    await workspace.ask_agent(bob, eng, "!forget me")
    await workspace.ask_agent(bob, eng, "!forget me confirm")
    assert "America/Los_Angeles" in await workspace.ask_agent(bob, eng, "!timezone")


async def test_bound_selects_messages_inside_it_unless_they_are_irrelevant(workspace):
    eng = workspace.create_channel("eng")
    earlier, closure, later = (
        workspace.post_message(
            workspace.alice, eng, text, at=datetime.fromisoformat(day).timestamp()
        )
        for day, text in [
            ("2024-10-05T12:00Z", "we decided the ad budget is 40k"),
            ("2024-11-20T12:00Z", "we decided on an office closure over the holidays"),
            ("2024-12-28T12:00Z", "we decided to raise the ad budget to 55k"),
        ]
    )
    await workspace.start_agent()
    await workspace.wait_until_idle()
    for question, expected in [
        ("the ad budget before December 2024", earlier),
        ("the ad budget after November 2024", later),
        ("the office closure between 2024-12-24 and 2025-01-02", closure),
    ]:
        answer = await workspace.ask_agent(
            workspace.bob, eng, f"@silo what did we decide about {question}?"
        )
        assert extract_citations(answer)[0] == expected.id, answer
