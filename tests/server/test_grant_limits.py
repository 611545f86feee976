"""Grants with expiry, channel scope and a rate limit; the stored deny list; usage by caller."""

import datetime
import json
import time
import zoneinfo

import pytest
from starlette.responses import JSONResponse

from silobuzz.common.errors import OperatorError
from silobuzz.domain.audience import Audience, Buckets, InBucket
from silobuzz.domain.channels import Channel
from silobuzz.journal.tables import silo_access
from silobuzz.services.access.expiry import parse_expiry
from silobuzz.testing.model import serve_model
from silobuzz.transports.buzz.keys import encode_npub
from tests.shell import Shell

BERLIN = zoneinfo.ZoneInfo("Europe/Berlin")
NOW = datetime.datetime(2027, 1, 7, 12, tzinfo=BERLIN).timestamp()


async def create_token(shell, *arguments):
    return (await shell.get_output("grant", *arguments)).strip()


async def expire_grants(api):
    query = "UPDATE grants SET expires_at = ? WHERE expires_at IS NOT NULL"
    await api.journal.write(lambda db: db.execute(query, (int(time.time()),)))


async def call_mcp_tool(api, token, name, **arguments):
    params = {"name": name, "arguments": arguments}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    return await api.send_request("/mcp", body, headers | api.sign_request(token, "/mcp", body))


@pytest.mark.parametrize(
    ("text", "expected_hours"),
    [
        ("90m", 1.5),
        ("2W", 336),
        ("2027-01-07", 12),
        ("2027-01-07T13:00", 1),
        ("2027-01-07T13:00Z", 2),
    ],
)
def test_expiry_is_parsed_in_the_workspace_zone(text, expected_hours):
    assert parse_expiry(text, NOW, BERLIN) == NOW + expected_hours * 3600


@pytest.mark.parametrize("text", ["", "soon", "0d", "-1d", "2027-01-06", "9999-12-31", "999999w"])
def test_invalid_expiry_is_rejected(text):
    with pytest.raises(OperatorError, match="expiry"):
        parse_expiry(text, NOW, BERLIN)


async def test_token_limits_apply_on_every_interface(workspace, api):
    eng, ops = workspace.create_channel("eng"), workspace.create_channel("ops")
    workspace.create_channel("board", private=True)
    workspace.post_message(workspace.alice, eng, "The staging cluster has four nodes.")
    hidden = workspace.post_message(workspace.bob, ops, "The zebra cluster has nine nodes.")
    await api.start_agent()
    shell = Shell(workspace.settings)
    unlimited = await create_token(shell, "all", "--write")
    await api.call_operation(unlimited, "remember", content="The okapi cluster has two nodes.")
    token = await create_token(shell, "ci", "--write", "--channel", "#Eng", "--expires", "1h")
    assert "only #eng" in await shell.get_output("grant")

    assert await api.recall_texts(token, "cluster nodes") == ["The staging cluster has four nodes."]
    scope = await api.call_operation(token, "scope")
    assert [channel["name"] for channel in scope["silos"][0]["channels"]] == ["eng"]
    over_mcp = await call_mcp_tool(api, token, "silo_recall", query="cluster nodes")
    assert "staging" in over_mcp.text and "nine" not in over_mcp.text
    assert await api.get_error(token, "thread", message=hidden.id) == (404, "not_found")
    assert await api.get_error(token, "webhook", text="Hi.", channel="ops") == (404, "not_found")
    await api.call_operation(token, "webhook", text="Release 4.2 is in production.")
    assert (await api.read_audit_log())[-1].place == eng
    both = await create_token(shell, "both", "--write", "--channel", "eng", "--channel", ops)
    assert await api.get_error(both, "remember", content="Hi.") == (400, "invalid")

    await expire_grants(api)
    for operation in ("scope", "webhook"):
        assert await api.get_error(token, operation) == (401, "unauthenticated")
    assert (await call_mcp_tool(api, token, "get_scope")).status_code == 401
    assert "inactive: expired" in await shell.get_output("grant")
    token = await create_token(shell, "ci", "--rate-limit", "2")
    await api.call_operation(token, "scope")
    assert (await call_mcp_tool(api, token, "get_scope")).status_code == 200
    assert await api.get_error(token, "scope") == (429, "rate_limited")
    await api.call_operation(unlimited, "scope")

    for option, value, expected_text in [
        ("--channel", "board", "private"),
        ("--channel", "absent", "no channel"),
        ("--rate-limit", "0", "rate limit"),
        ("--expires", "2001-01-01", "future"),
    ]:
        assert expected_text in await shell.get_error("grant", "invalid", option, value)


async def test_key_grant_and_deny_list_apply_without_restart(workspace, api, tmp_path):
    workspace.create_channel("eng")
    workspace.create_channel("board", private=True)
    await api.start_agent(SILOBUZZ_DENIED_KEYS=workspace.carol.public)
    shell, bob, npub = Shell(workspace.settings), workspace.bob, encode_npub(workspace.bob.public)

    async def get_submission_status(**arguments):
        content = f"The limit is {time.monotonic_ns()} euros."
        return (await api.call_operation(bob, "remember", content=content, **arguments))["status"]

    limits = ["--channel", "board", "--expires", "1d"]
    await shell.get_output("grant", "bob", "--write", "--key", npub, *limits)
    assert await get_submission_status(channel="board") == "stored"
    assert await get_submission_status(channel="eng") == "requires_confirmation"
    assert await get_submission_status() == "requires_confirmation"
    await expire_grants(api)
    assert await get_submission_status(channel="board") == "requires_confirmation"

    await shell.get_output("deny", npub)
    assert await api.get_error(bob, "scope") == (403, "forbidden")
    assert [entry["name"] for entry in await shell.get_json("deny")] == ["bob", "carol"]
    await shell.get_output("backup", tmp_path / "backup.db")
    await shell.get_output("deny", npub, "--remove")
    await shell.get_output("restore", tmp_path / "backup.db")
    await api.call_operation(bob, "scope")
    assert "SILOBUZZ_DENIED_KEYS" in await shell.get_error(
        "deny", workspace.carol.public, "--remove"
    )
    assert "not understood" in await shell.get_error("deny", "bob")

    rebuilt = Shell.for_directory(tmp_path / "rebuilt")
    await rebuilt.get_output("restore", tmp_path / "backup.db")
    assert [entry["name"] for entry in await rebuilt.get_json("deny")] == ["bob"]


async def test_usage_is_attributed_to_callers_and_erased_with_them(workspace, api):
    def build_reply(_prompt):
        choice = {"message": {"content": "{}"}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1000, "completion_tokens": 10}
        return JSONResponse({"choices": [choice], "usage": usage})

    async def get_usage():
        entries = await Shell(workspace.settings).get_json("usage")
        return {(entry["name"], entry["via"]): entry for entry in entries}

    eng = workspace.create_channel("eng")
    workspace.post_message(workspace.carol, eng, "The staging cluster has four nodes.")
    async with serve_model(build_reply) as model:
        await api.start_agent(LLM_BASE_URL=model.url, DISTILL_MODE="rules")
        token = await api.issue_token("read")
        await api.call_operation(token, "ask", question="How many nodes has staging?")
        call_count = len(model.prompts)
        await api.call_operation(token, "scope")
        await workspace.ask_agent(workspace.alice, eng, "@silo how many nodes has staging?")
        usage = await get_usage()
        assert call_count and usage["token ci", "api"]["request_count"] == 2
        assert usage["token ci", "api"]["completion_tokens"] == 10 * call_count
        assert usage["alice", "chat"]["prompt_tokens"] == 1000 * (len(model.prompts) - call_count)

        for command in ("!optout", "!forget me", "!forget me confirm", "!help"):
            await workspace.ask_agent(workspace.alice, eng, command)
        assert set(await get_usage()) == {("token ci", "api"), ("", "chat")}


def test_silo_prose_is_withheld_from_a_token_with_a_channel_scope(journal):
    audience = Audience({"eng": Channel("eng", is_open=True)}, Buckets())

    def get_restriction(channels):
        readable = audience.get_readable_channels(InBucket("default", channels))
        return journal.read_blocking(
            silo_access.get_restriction, audience, "One Silo", "default", readable
        )

    assert get_restriction(None) is None
    assert get_restriction(frozenset({"eng"})) is not None
