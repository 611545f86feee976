"""Strict filters and thread fetching, through the API and the shell."""

from datetime import datetime

import pytest

from tests.shell import Shell

MARCH, APRIL, MAY = (datetime.fromisoformat(f"2025-0{n}-10T23:30Z").timestamp() for n in (3, 4, 5))
ENG_TEXT = "the okapi budget for engineering is 40k"
OPS_TEXT = "the okapi budget for operations is 15k"
BOARD_TEXT = "the okapi budget for the merger is 900k"


@pytest.fixture
def channels(workspace):
    eng, ops = workspace.create_channel("eng"), workspace.create_channel("ops")
    director = workspace.relay.create_user("Dana Roy")
    board = workspace.create_channel("board", [workspace.alice, director], private=True)
    workspace.post_message(workspace.alice, eng, ENG_TEXT, at=MARCH)
    workspace.post_message(workspace.bob, ops, OPS_TEXT, at=APRIL)
    workspace.post_message(director, board, BOARD_TEXT, at=MAY)
    return eng, ops, board


async def test_filters_apply_before_ranking(workspace, api, channels):
    for index in range(40):  # More matches than a search retrieves.
        text = f"okapi budget review {index}"
        workspace.post_message(workspace.carol, channels[0], text, at=MAY + index * 7200)
    await api.start_agent()
    alice = workspace.alice
    for filters, expected in [
        ({"channel": "#ops"}, [OPS_TEXT]),
        ({"channel": "board"}, [BOARD_TEXT]),
        ({"author": "@Bob"}, [OPS_TEXT]),
        ({"author": "me"}, [ENG_TEXT]),
        ({"author": workspace.bob.public}, [OPS_TEXT]),
        ({"until": "2025-03-10"}, [ENG_TEXT]),
        ({"since": "April 2025", "until": "2025-04-10T23:30:00Z"}, [OPS_TEXT]),
        ({"since": "2025-04-10T23:30:01Z", "until": "April 2025"}, []),
        ({"author": "bob", "channel": "eng"}, []),
    ]:
        assert await api.recall_texts(alice, "okapi budget", **filters) == expected, filters
    assert await api.recall_texts(alice, None, author="bob") == [OPS_TEXT]
    both = await api.recall_texts(
        alice, "okapi budget operations", channel="board", include_open_channels=True
    )
    assert OPS_TEXT in both
    answer = await api.call_operation(alice, "ask", question="okapi budget?", author="bob")
    assert [citation["author_name"] for citation in answer["_meta"]["citations"]] == ["bob"]

    await workspace.ask_agent(alice, channels[0], "!timezone Tokyo")
    assert await api.recall_texts(alice, "okapi budget", until="2025-03-10") == []
    result = await api.call_operation(alice, "recall", query="okapi budget", until="2025-03-11")
    assert result["context"]["memories"][0]["citation"]["date"] == "2025-03-11"


async def test_hidden_target_fails_like_an_absent_one(workspace, api, channels):
    hidden = workspace.post_message(workspace.alice, channels[2], "the merger is off", at=MAY)
    await api.start_agent()

    async def get_response(operation, value, argument):
        response = await api.post_operation(workspace.bob, operation, **{argument: value})
        return response.status_code, response.text.replace(value, "")

    for operation, argument, hidden_value, absent_value in [
        ("recall", "channel", "board", "sales"),
        ("recall", "author", "Dana", "Zeno"),
        ("thread", "message", hidden.id, "0" * 64),
    ]:
        expected = await get_response(operation, absent_value, argument)
        assert expected[0] == 404
        assert await get_response(operation, hidden_value, argument) == expected
    for arguments in ({}, {"since": "soon"}, {"since": "today", "until": "2025-01-01"}):
        assert await api.get_error(workspace.bob, "recall", **arguments) == (400, "invalid")
    for arguments in ({"message": "xyz"}, {"message": hidden.id, "cursor": "xyz"}):
        assert await api.get_error(workspace.bob, "thread", **arguments) == (400, "invalid")


async def test_thread_is_fetched_in_order_and_in_pages(workspace, api, channels):
    eng, texts = channels[0], ["the printer jams", "the rollers are worn", "we lease a new one"]
    root = workspace.post_message(workspace.alice, eng, texts[0], at=MAY)
    first, deleted, _ = (
        workspace.post_message(workspace.bob, eng, text, reply_to=root, at=MAY + offset)
        for offset, text in enumerate([texts[1], "oops", texts[2]], 1)
    )
    await api.start_agent()
    workspace.delete_message(workspace.bob, deleted)
    await workspace.wait_until_idle()

    link = f"buzz://message?channel={eng}&id={first.id}&thread={root.id}"
    page = await api.call_operation(workspace.carol, "thread", message=link, max_results=2)
    rest = await api.call_operation(
        workspace.carol, "thread", message=link, cursor=page["next_cursor"]
    )
    assert [message["content"] for message in page["messages"] + rest["messages"]] == texts
    assert rest["next_cursor"] is None

    shell = Shell(workspace.settings)
    listed = await shell.get_json("thread", root.id[:8])
    assert [item["text"] for item in listed] == texts
    found = await shell.get_json("recall", "--author", "dana")
    assert [item["text"] for item in found] == [BOARD_TEXT]
    assert "`since` is not a date" in await shell.get_error("memories", "--since", "soon")
