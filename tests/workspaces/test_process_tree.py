"""Workspaces in one process share a port and the models, but no memory and no failure."""

import re

import httpx
import pytest
import trio
from prometheus_client.parser import text_string_to_metric_families
from structlog.contextvars import merge_contextvars
from structlog.testing import capture_logs

from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.workspace import Workspace
from silobuzz.transports.buzz.http_auth import build_authorization
from silobuzz.transports.buzz.reply_events import ANSWERS_TAG
from tests.process import find_free_port
from tests.shell import Shell
from tests.waiting import wait_for_result, wait_until

shell = Shell({})


@pytest.fixture
async def http(deployment):
    deployment.top_level["SILOBUZZ_LISTEN"] = address = f"127.0.0.1:{find_free_port()}"
    async with httpx.AsyncClient(
        base_url=f"http://{address}", verify=False, trust_env=False, timeout=WAIT_SECONDS
    ) as client:
        yield client


async def wait_for_status(http, path, status=200):
    return await wait_for_result(lambda: http.get(path), lambda r: r.status_code == status)


async def read_metric(http, name):
    """Return the samples of the metric `name` by workspace."""
    families = list(text_string_to_metric_families((await http.get("/metrics")).text))
    assert len({family.name for family in families}) == len(families)
    samples = (sample for family in families for sample in family.samples)
    return {s.labels["workspace"]: s.value for s in samples if s.name == name}


async def test_memory_and_credentials_belong_to_one_workspace(deployment, http):
    north, south = deployment.workspaces.values()
    north_channel, south_channel = north.create_channel("eng"), south.create_channel("eng")
    async with deployment.run_process_tree():
        await wait_for_status(http, "/readyz")
        await north.ask_agent(north.alice, north_channel, "!remember the offsite is in Lisbon")
        assert "Lisbon" in await north.ask_agent(north.bob, north_channel, "!recall offsite")
        assert "Lisbon" not in await south.ask_agent(south.bob, south_channel, "!recall offsite")

        token = (await shell.get_json("grant", "ci", "--workspace", "north"))["token"]
        body, path = b'{"query": "offsite"}', "/workspaces/north/v1/recall"
        signature = build_authorization(north.bob, "POST", f"{http.base_url}{path}", body)
        for authorization in (f"Bearer {token}", signature):
            request = {"content": body, "headers": {"Authorization": authorization}}
            assert (await http.post(path.replace("north", "south"), **request)).status_code == 401
            assert (await http.post("/v1/recall", **request)).status_code == 404
            assert "Lisbon" in (await http.post(path, **request)).text

        link = httpx.URL(
            (await shell.get_output("console", "--no-browser", "--workspace", "north")).strip()
        )
        assert link.path == "/workspaces/north/console/sign-in"
        form = dict(link.params)
        assert (await http.post(link.path.replace("north", "south"), data=form)).status_code == 401
        page = await http.post(link.path, data=form, follow_redirects=True)
        assert "· north · silobuzz</title>" in page.text
        for url in set(re.findall(r'(?:href|src)="(/[^"]*)"', page.text)):
            assert url.startswith("/workspaces/north/console/")
        stylesheet = re.search(r'href="([^"]*console\.css[^"]*)"', page.text)[1]
        assert (await http.get(stylesheet)).status_code == 200
        [session] = http.cookies.values()
        cookie = {"Cookie": f"silobuzz_{south.agent.public[:8]}={session}"}
        assert (await http.get("/workspaces/south/console/ask", headers=cookie)).status_code == 401

        caller_shell = Shell({"BUZZ_PRIVATE_KEY": north.bob.get_secret_hex()})
        arguments = ("ask", "where is the offsite?", "--url", http.base_url)
        assert "Lisbon" in await caller_shell.get_output(*arguments, "--workspace", "north")
        assert "--workspace NAME" in await caller_shell.get_error(*arguments)


async def test_a_failed_workspace_is_reported_and_retried_while_the_other_runs(deployment, http):
    north, south = deployment.workspaces.values()
    north_channel, south_channel = north.create_channel("eng"), south.create_channel("eng")
    (north.directory / ".silo").mkdir(parents=True)
    (north.directory / ".silo/journal.db").write_bytes(b"not a database" * 100)
    with capture_logs([merge_contextvars]) as logs:
        async with deployment.run_process_tree():
            await wait_for_status(http, "/workspaces/south/readyz")
            assert "!recall" in await south.ask_agent(south.bob, south_channel, "!help")
            health = (await wait_for_status(http, "/healthz")).json()
            assert health == {"alive": True, "workspaces": {"north": False, "south": True}}
            assert (await http.get("/readyz")).status_code == 503
            assert (await http.get("/workspaces/north/healthz")).status_code == 503
            assert await read_metric(http, "silobuzz_workspace_up") == {"north": 0, "south": 1}
            failure_counts = await read_metric(http, "silobuzz_workspace_failures_total")
            assert failure_counts["north"] > failure_counts["south"] == 0
            assert re.search(r"north +failed .*is damaged", await shell.get_output("status"))
            assert (await shell.get_json("status", "--workspace", "south"))["failure"] is None
            assert any(e.get("workspace") == "north" and "damaged" in e["event"] for e in logs)
            assert {e["workspace"] for e in logs if e.get("part") == "relay"} == {"south"}

            # Each attempt reads the settings again.
            north.settings["RETENTION_DAYS"] = "soon"
            deployment.write_settings()
            await wait_until(lambda: any("RETENTION_DAYS" in entry["event"] for entry in logs))
            north.delete_journal()
            del north.settings["RETENTION_DAYS"]
            deployment.write_settings()
            await wait_for_status(http, "/readyz")
            assert "!recall" in await north.ask_agent(north.bob, north_channel, "!help")
            assert await read_metric(http, "silobuzz_ready") == {"north": 1, "south": 1}


async def test_a_workspace_that_gives_up_is_restarted_alone(deployment):
    north = deployment.workspaces["north"]
    north_channel = north.create_channel("eng")
    # The Indexers share these failpoints, so at least one exceeds its restart intensity.
    north.armed_failpoints += ["before the indexing"] * 21

    def list_restart_counts():
        return [child.restarts for child in deployment.root.get_status().children]

    async with deployment.run_process_tree():
        await wait_until(lambda: any(list_restart_counts()))
        assert sum(list_restart_counts()) == 1
        await north.wait_until_listening()
        assert "!recall" in await north.ask_agent(north.bob, north_channel, "!help")


async def test_two_identities_in_one_channel_do_not_answer_each_other(deployment):
    north = deployment.workspaces["north"]
    async with trio.open_nursery() as nursery:
        second = Workspace(north.relay, deployment.directory / "twin", nursery)
    second.settings["AGENT_HANDLE"] = "twin"
    deployment.workspaces["south"] = second
    channel = north.create_channel("eng", [north.alice, second.agent])
    async with deployment.run_process_tree():
        await north.wait_until_listening()
        await second.wait_until_listening()
        north.post_message(north.alice, channel, "@twin is our standby for the Lisbon offsite")
        north.post_message(second.agent, channel, "@silo where is the offsite?")
        await north.ask_agent(north.alice, channel, "@silo who is the standby for the offsite?")
        await north.wait_until_idle()
        await second.wait_until_idle()
    answered_ids = {event.get_tag_value(ANSWERS_TAG) for event in north.relay.published}
    askers = {e.pubkey for e in north.relay.list_events(channel) if e.id in answered_ids}
    assert askers == {north.alice.public}
