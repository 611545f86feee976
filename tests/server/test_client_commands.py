"""`silobuzz ask`, `brief` and `propose` against a running agent."""

import socket

from silobuzz.transports.buzz.keys import Keys
from tests.shell import Shell


def create_shell(url, keys):
    return Shell({"SILOBUZZ_URL": url, "BUZZ_PRIVATE_KEY": keys.get_secret_hex()})


async def test_approved_proposal_appears_in_answer_and_brief(workspace, api):
    eng = workspace.create_channel("eng")
    await api.start_agent()
    shell = create_shell(api.url, workspace.bob)
    statement = "We decided to store invoices\x1b[2J as Parquet."
    proposal = await shell.get_json("propose", "--kind", "decision", statement)
    assert f"!approve {proposal['id'][:8]}" in await shell.get_output("propose", statement)
    assert "I don't know" in await shell.get_output("ask", "how", "do we store invoices?")

    await workspace.ask_agent(workspace.olga, eng, f"!approve {proposal['id']}")
    for arguments in (["ask", "how do we store invoices?"], ["brief", "invoices"], ["brief"]):
        output = await shell.get_output(*arguments)
        assert "Parquet" in output and "proposed by bob" in output and "\x1b" not in output


async def test_private_channel_requires_membership_and_channel_option(workspace, api):
    workspace.create_channel("eng")
    board = workspace.create_channel("board", [workspace.alice], private=True)
    workspace.post_message(workspace.alice, board, "we decided to close the okapi deal in May")
    await api.start_agent()
    member, non_member = (
        create_shell(api.url, workspace.alice),
        create_shell(api.url, workspace.bob),
    )
    assert "in May" not in await member.get_output("ask", "okapi deal?")
    assert "in May" in await member.get_output("ask", "--channel", "board", "okapi deal?")
    assert "HTTP 404" in await non_member.get_error("ask", "--channel", "board", "okapi deal?")
    assert "HTTP 403" in await create_shell(api.url, Keys.generate()).get_error("brief")


async def test_reports_invalid_environment_and_unreachable_agent():
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}"
        for key, expected in [
            ("", "set BUZZ_PRIVATE_KEY"),
            ("nsec1hush", "BUZZ_PRIVATE_KEY is not understood"),
            (Keys.generate().get_secret_hex(), f"No silobuzz agent answers at {url}"),
        ]:
            error = await Shell({"BUZZ_PRIVATE_KEY": key}).get_error("brief", "--url", url)
            assert expected in error and "hush" not in error
