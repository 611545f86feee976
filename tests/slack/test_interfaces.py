"""Chat, the console, the API and the shell, with an agent that runs on the fake Slack."""

import re
import time

from silobuzz.domain.memory import Origin
from silobuzz.testing.onesilo import serve_one_silo
from silobuzz.testing.slack.workspace import get_message_id
from silobuzz.transports.slack.links import build_permalink
from silobuzz.transports.slack.markup import escape_text
from tests.archive.packages import read_package, write_package
from tests.archive.test_round_trip import read_journal_contents
from tests.catchup.test_subscriptions import run_due_posts
from tests.chat import DECISION, QUESTION, UNKNOWN
from tests.console.client import ConsoleClient, get_origin, start_console
from tests.shell import Shell

DOCK_QUESTION = "@silo when does the loading dock close?"


async def test_guests_and_external_members_narrow_chat_and_the_console(workspace):
    slack, alice = workspace.slack, workspace.alice
    gus = slack.create_user("gus", is_restricted=True)
    eve = slack.create_user("eve", team_id="T0OTHER")
    eng, vendor = workspace.create_channel("eng"), workspace.create_channel("vendor", [alice, gus])
    partners = workspace.create_channel("partners", [alice, eve], is_ext_shared=True)
    gus_dm, eve_dm, alice_dm = map(workspace.create_dm, (gus, eve, alice))
    workspace.post_message(alice, eng, DECISION)
    workspace.post_message(alice, vendor, "the loading dock closes at 4pm")
    await start_console(workspace)

    assert DECISION in await workspace.ask_agent(alice, alice_dm, QUESTION)
    for person, channel in ((alice, vendor), (alice, partners), (gus, gus_dm), (eve, eve_dm)):
        assert await workspace.ask_agent(person, channel, QUESTION) == UNKNOWN
    assert "4pm" in await workspace.ask_agent(gus, gus_dm, DOCK_QUESTION)
    assert "Guests or external members" in await workspace.ask_agent(gus, vendor, "!status")

    for channel in (gus_dm, partners):
        answer = await workspace.wait_for_answer(
            slack.post_message(alice if channel == partners else gus, channel, f"!digest <#{eng}|>")
        )
        assert f"#{eng.lower()}" in answer.text

    link = re.search(r"http\S+", await workspace.ask_agent(gus, gus_dm, "!console"))[0]
    async with ConsoleClient(workspace) as client:
        await client.sign_in(link)
        page = await client.get_page("/ask", q="when does the loading dock close?")
        assert "https://example.slack.com/archives/" in page
        assert "behind the flag" not in await client.get_page("/ask", q="payments migration")
        assert f"Denied {gus.id}." in await Shell(workspace.settings).get_output("deny", gus.id)
        assert (await client.get("/")).status_code == 401

    slack.add_member(eng, gus)
    await workspace.wait_until_idle()
    assert DECISION in await workspace.ask_agent(gus, gus_dm, QUESTION)
    slack.update_user(alice, is_restricted=True)
    slack.remove_member(eng, alice)
    await workspace.wait_until_idle()
    assert await workspace.ask_agent(alice, alice_dm, QUESTION) == UNKNOWN


async def test_a_subscription_has_the_audience_of_its_guests_when_it_posts(workspace):
    slack, alice = workspace.slack, workspace.alice
    gus = slack.create_user("gus", is_restricted=True)
    eng, vendor = workspace.create_channel("eng"), workspace.create_channel("vendor", [alice, gus])
    project = workspace.create_channel("project", [alice])
    gus_dm, alice_dm = map(workspace.create_dm, (gus, alice))
    await workspace.start_agent()
    assert "no channel" in await workspace.ask_agent(gus, gus_dm, "!subscribe daily #eng")
    for person, channel, text in (
        (gus, gus_dm, "!subscribe daily"),
        (gus, vendor, "!watch payments migration"),
        (alice, project, "!subscribe daily #eng"),
        (alice, alice_dm, "@silo\N{NO-BREAK SPACE}!subscribe daily #eng"),
    ):
        assert "!un" in await workspace.ask_agent(person, channel, text)
    slack.add_member(project, gus)
    workspace.post_message(alice, eng, DECISION, at=time.time() + 5)
    workspace.post_message(alice, vendor, "we decided to close the loading dock at 4pm")
    answer_count = len(slack.published)

    await run_due_posts(workspace)

    posts = {post.channel: post.text for post in slack.published[answer_count:]}
    assert DECISION in posts.pop(alice_dm)
    assert "loading dock" in posts[gus_dm]
    assert not [text for text in posts.values() if "behind the flag" in text or "in eng" in text]


async def test_a_guest_is_shown_nothing_of_a_remote_silo(workspace, long_store_timeouts):
    alice, gus = workspace.alice, workspace.slack.create_user("gus", is_restricted=True)
    eng, vendor = workspace.create_channel("eng"), workspace.create_channel("vendor", [alice, gus])
    async with serve_one_silo() as silo:
        await workspace.start_agent(
            MEMORY_MODE="cloud", SILO_SERVER_URL=silo.url, SILO_API_KEY=silo.api_key
        )
        await workspace.ask_agent(alice, eng, f"!remember {DECISION}")
        await workspace.wait_until_idle()
        assert await workspace.ask_agent(gus, vendor, QUESTION) == UNKNOWN
        assert "silo_ask" not in dict(silo.tools.calls)
        await workspace.ask_agent(alice, eng, QUESTION)
        assert "silo_ask" in dict(silo.tools.calls)
        await workspace.stop_agent()


async def test_the_message_after_an_answer_in_its_thread_is_a_reply_to_it(workspace):
    alice, bob, eng = workspace.alice, workspace.bob, workspace.create_channel("eng")
    root = workspace.post_message(alice, eng, DECISION)
    await workspace.start_agent()
    request = workspace.post_message(bob, eng, QUESTION)
    await workspace.wait_for_answer(request)
    await workspace.wait_until_idle()
    assert DECISION in await workspace.ask_agent(alice, eng, "who decided that?", reply_to=request)

    await workspace.ask_agent(bob, eng, QUESTION, reply_to=root)
    await workspace.wait_until_idle()
    unrelated = workspace.post_message(alice, eng, "why do you ask?", reply_to=root)
    await workspace.wait_until_idle()
    assert workspace.list_answers(unrelated) == []


async def test_a_private_channel_link_is_resolved_only_for_its_members(workspace):
    slack, alice, bob = workspace.slack, workspace.alice, workspace.bob
    board = workspace.create_channel("board", [alice], private=True)
    dms = {person: workspace.create_dm(person) for person in (alice, bob)}
    workspace.post_message(alice, board, DECISION)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    for person, dm in dms.items():
        answer = await workspace.wait_for_answer(
            slack.post_message(person, dm, f"!digest <#{board}|>")
        )
        assert (DECISION in answer.text, "board" in answer.text) == (person is alice,) * 2


async def test_a_permalink_stands_for_the_id_of_its_message(workspace):
    alice, eng = workspace.alice, workspace.create_channel("eng")
    root = workspace.post_message(alice, eng, DECISION)
    replies = [workspace.post_message(alice, eng, f"step {n}", reply_to=root) for n in (1, 2)]
    await workspace.start_agent()
    await workspace.wait_until_idle()
    shell = Shell(workspace.settings)
    first, second = (
        build_permalink(eng, get_message_id(reply), get_message_id(root)) for reply in replies
    )

    async def ask_in_mrkdwn(text):
        return (
            await workspace.wait_for_answer(workspace.slack.post_message(alice, eng, text))
        ).text

    for command in ("thread", "summarize"):
        assert DECISION in await shell.get_output(command, first)
    assert DECISION in await ask_in_mrkdwn(f"!summarize <{escape_text(first)}|this thread>")
    assert "Forgotten" in await ask_in_mrkdwn(f"!forget <{escape_text(first)}>")
    await shell.get_output("forget", second)
    assert [item["text"] for item in await shell.get_json("thread", get_message_id(root))] == [
        DECISION
    ]


async def test_tokens_and_packages_keep_slack_ids_threads_and_permalinks(workspace):
    alice, bob, eng = workspace.alice, workspace.bob, workspace.create_channel("eng")
    root = workspace.post_message(alice, eng, DECISION)
    reply = workspace.post_message(bob, eng, "@alice will write the R&D runbook", reply_to=root)
    await start_console(workspace)
    shell, path = Shell(workspace.settings), workspace.directory / "all.silo"
    permalink = f"https://example.slack.com/archives/{eng}/p{root.ts.replace('.', '')}"

    assert "grant a token" in await shell.get_error("grant", "bob", "--write", "--key", bob.id)
    token = (await shell.get_json("grant", "ci"))["token"]
    client_shell = Shell({"SILOBUZZ_TOKEN": token, "SILOBUZZ_URL": get_origin(workspace)})
    assert f"]({permalink})" in await client_shell.get_output("ask", "payments migration?")

    assert len(await shell.get_json("memories", "--author", bob.id)) == 1
    assert "Slack member ID" in await shell.get_error("deny", "BOB")

    await shell.get_output("export", path)
    target_shell = Shell.for_directory(workspace.directory / "copy")
    assert (await target_shell.get_json("import", path))["verified"] == 0
    original, copy = (
        read_journal_contents(directory)[0]
        for directory in (workspace.directory, workspace.directory / "copy")
    )
    assert copy == original
    assert permalink in await target_shell.get_output("recall", "payments migration")
    await target_shell.get_output("forget", get_message_id(reply))
    assert (await target_shell.get_json("import", path))["added"] == 0

    manifest, contents = read_package(path)
    for item in contents["memories"]:
        item["metadata"]["author"] = "a" * 64
    manifest["extensions"]["silobuzz"]["channels"][eng]["workspace_url"] = "https://evil.example/"
    forged_path = write_package(
        workspace.directory / "forged.silo", contents["memories"], **manifest
    )
    await Shell.for_directory(workspace.directory / "forged").get_output("import", forged_path)
    records, channels = read_journal_contents(workspace.directory / "forged")
    assert {record.memory.origin for record in records.values()} == {Origin.IMPORTED}
    assert channels[eng].workspace_url == ""
