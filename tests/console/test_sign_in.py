"""Links, sessions and the checks that precede every page."""

import re

import attrs
import structlog.testing

from silobuzz.app.directory_lock import acquire_lock
from silobuzz.journal import deletion_log
from silobuzz.journal.tables import channels, console_credentials, workspace_members
from silobuzz.services.access import deny_list
from silobuzz.services.lifecycle.review import OPERATOR
from tests.console.client import ConsoleClient, issue_link, open_session, start_console
from tests.process import run_command
from tests.waiting import wait_until


async def test_link_survives_a_preview_and_signs_in_once(workspace):
    await start_console(workspace)
    link = await issue_link(workspace)
    async with ConsoleClient(workspace) as first, ConsoleClient(workspace) as second:
        assert (await first.get("/")).status_code == 401
        assert (await second.head(link)).status_code == 200
        assert "Sign in" in (await second.get(link)).text
        assert not second.cookies

        response = await first.sign_in(link)
        assert "Operator" in response.text
        cookie = response.history[0].headers["Set-Cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie
        assert (await second.sign_in(link)).status_code == 401

        stored = workspace.read_stored_bytes()
        for token in (link.partition("=")[2], *first.cookies.values()):
            assert token.encode() not in stored


async def test_post_needs_the_csrf_token_and_the_same_origin(workspace):
    dm = workspace.create_dm(workspace.alice)
    await start_console(workspace)
    async with open_session(workspace, workspace.alice, dm) as client:
        fields = {"csrf_token": client.csrf_token}
        for response in (
            await client.post("/sign-out"),
            await client.submit_form("/sign-out", csrf_token="é"),
            await client.post("/sign-out", data=fields, headers={"Origin": "http://other.test"}),
        ):
            assert response.status_code == 403
        for path, status in (("/", 200), ("/missing", 404), ("/static/console.css", 200)):
            response = await client.get(path)
            assert response.status_code == status
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]

        assert "signed out" in (await client.submit_form("/sign-out")).text
        assert (await client.get("/")).status_code == 401


async def request_link(workspace, person, dm):
    return re.search(r"https?://\S+", await workspace.ask_agent(person, dm, "!console"))[0]


async def test_chat_gives_a_link_only_in_a_one_to_one_dm_and_retains_none(workspace):
    alice, eng = workspace.alice, workspace.create_channel("eng")
    dm, group = workspace.create_dm(alice), workspace.create_dm(alice, workspace.bob)
    await start_console(workspace, SILOBUZZ_LOG_LEVEL="debug")
    with structlog.testing.capture_logs() as log_entries:
        for channel in (eng, group):
            assert "one-to-one DM" in await workspace.ask_agent(alice, channel, "!console")
        link = await request_link(workspace, alice, dm)
        workspace.post_message(alice, eng, f"my console link is {link}")
        await workspace.wait_until_idle()
        token = link.partition("sbz_")[2]
        assert token.encode() not in workspace.read_stored_bytes()

        async with ConsoleClient(workspace) as client:
            assert "alice" in (await client.sign_in(link)).text
    assert token not in str(log_entries)


async def test_session_ends_with_the_dm_or_the_membership_and_is_not_revived(workspace):
    alice, bob, relay = workspace.alice, workspace.bob, workspace.relay
    alice_dm, bob_dm = workspace.create_dm(alice), workspace.create_dm(bob)
    await start_console(workspace)
    journal = workspace.tree.journal
    async with (
        open_session(workspace, alice, alice_dm) as alice_client,
        open_session(workspace, bob, bob_dm) as bob_client,
    ):
        dm = (await journal.read(channels.get_channels))[alice_dm]
        group = attrs.evolve(dm, roles={**dm.roles, bob.public: "member"})
        for version in (group, dm):
            await journal.write(channels.save_channel, version)
        assert (await alice_client.get("/")).status_code == 401
        assert (await bob_client.get("/")).status_code == 200

        for members in (relay.admitted - {bob.public}, relay.admitted):
            await journal.write(workspace_members.set_members, members)
        assert (await bob_client.get("/")).status_code == 401


async def test_denial_ends_sessions_and_links_permanently(workspace):
    alice, dm = workspace.alice, workspace.create_dm(workspace.alice)
    await start_console(workspace)
    journal = workspace.tree.journal
    async with open_session(workspace, alice, dm) as client:
        link = await issue_link(workspace, alice, dm)
        await journal.write(deny_list.deny_key, OPERATOR, alice.public, 1)
        await wait_until(lambda: deletion_log.read_from_file(journal.path).denials)
        await journal.write(deny_list.allow_key, OPERATOR, alice.public, (), 2)
        assert (await client.get("/")).status_code == 401
        assert (await client.sign_in(link)).status_code == 401


def test_links_and_sessions_expire(journal):
    def get_token(now):
        link = journal.write_blocking(console_credentials.issue_link, "http://127.0.0.1", now)
        return link.partition("=")[2]

    token = get_token(0)
    assert not journal.read_blocking(console_credentials.get_session, token, 0)
    assert not journal.read_blocking(console_credentials.get_link, token, 600)
    link = journal.read_blocking(console_credentials.get_link, token, 599)
    session_token = journal.write_blocking(console_credentials.redeem_link, link, 0)
    assert journal.read_blocking(console_credentials.get_session, session_token, 12 * 3600 - 1)
    assert not journal.read_blocking(console_credentials.get_session, session_token, 12 * 3600)


async def test_public_url_names_the_links_and_makes_the_cookie_secure(workspace):
    dm, public_url = workspace.create_dm(workspace.alice), "https://silo.example.test"
    await start_console(workspace, SILOBUZZ_PUBLIC_URL="https://Silo.example.test:443/")
    async with ConsoleClient(workspace) as proxy:
        for headers in ({"Host": "silo.example.test"}, {}):
            link = await request_link(workspace, workspace.alice, dm)
            assert link.startswith(f"{public_url}/console/sign-in?")
            response = await proxy.post(
                "/sign-in",
                data={"token": link.partition("=")[2]},
                headers=headers | {"Origin": public_url},
                follow_redirects=False,
            )
            assert "Secure" in response.headers["Set-Cookie"]
        assert (await proxy.get("/", headers={"Host": "other.test"})).status_code == 421


async def test_shell_command_prints_a_link_or_says_what_is_missing(workspace):
    async def run_console(*arguments):
        return await run_command(workspace.directory, workspace.settings, "console", *arguments)

    dm = workspace.create_dm(workspace.alice)
    await workspace.start_agent()
    assert "SILOBUZZ_LISTEN" in await workspace.ask_agent(workspace.alice, dm, "!console")
    with acquire_lock(workspace.directory / ".silo"):
        assert "Set SILOBUZZ_LISTEN" in (await run_console("--no-browser")).stderr
    await workspace.stop_agent()

    await start_console(workspace)
    with acquire_lock(workspace.directory / ".silo"):
        link = (await run_console("--no-browser")).stdout.strip()
    async with ConsoleClient(workspace) as client:
        assert "Operator" in (await client.sign_in(link)).text
        await run_console("--sign-out-all")
        assert (await client.get("/")).status_code == 401
