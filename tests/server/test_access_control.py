"""Rejected requests, rate limits and the audit log."""

import time

import pytest
import trio

from silobuzz.journal.tables import audit
from silobuzz.server import access_control
from silobuzz.server.rate_limiter import RateLimiter
from silobuzz.server.web import BODY_BYTES_MAX
from silobuzz.services.answers import audience_lease
from silobuzz.transports.buzz.keys import Keys
from tests.process import find_free_port


async def test_signature_cannot_be_replayed_even_after_a_restart(workspace, api):
    workspace.create_channel("eng")
    await api.start_agent(SILOBUZZ_LISTEN=f"127.0.0.1:{find_free_port()}")
    proof = api.sign_request(workspace.alice, "/v1/scope", b"{}")
    assert (await api.send_request("/v1/brief", b"{}", proof)).status_code == 401
    assert (await api.send_request("/v1/scope", b"{ }", proof)).status_code == 401
    assert (await api.send_request("/v1/scope", b"{}", proof)).status_code == 200
    assert (await api.send_request("/v1/scope", b"{}", proof)).json()["error"] == "replayed"
    await workspace.stop_agent()
    await api.start_agent()
    assert (await api.send_request("/v1/scope", b"{}", proof)).json()["error"] == "replayed"


async def test_every_interface_rejects_the_same_invalid_requests(workspace, api):
    workspace.create_channel("eng")
    await api.start_agent()
    valid_headers = api.sign_request(await api.issue_token("write"), "", b"")

    async def stream_oversized_body():
        yield b" " * (BODY_BYTES_MAX + 1)

    for path in ("/mcp", "/v1/ask", "/v1/webhook"):
        for body, headers, status in [
            (b"{}", {}, 401),
            (b"{}", {"Authorization": b"Bearer sbz_\xe9"}, 401),
            (b"{}", {"Authorization": b"Nostr \xe9"}, 401),
            (b"{}", valid_headers | {"Host": "elsewhere.invalid"}, 421),
            (b"{}", valid_headers | {"Host": "["}, 421),
            (b"{}", valid_headers | {"Origin": "http://elsewhere.invalid"}, 403),
            (stream_oversized_body(), valid_headers, 413),
            (b"[" * 100_000, valid_headers | {"Content-Type": "application/json"}, 400),
        ]:
            assert (await api.send_request(path, body, headers)).status_code == status, (
                path,
                headers,
            )

    for arguments, message in [
        ({}, "Give a query"),
        ({"query": 7}, "`query` must have type string."),
        ({"query": "x" * 2001}, "`query` must have maxLength 2000."),
        ({"query": "x", "max_results": 26}, "`max_results` must have maximum 25."),
        ({"query": "x", "chanel": "board"}, "'chanel' was unexpected"),
    ]:
        response = await api.post_operation(workspace.alice, "recall", **arguments)
        assert response.status_code == 400 and message in response.json()["message"]
    assert (
        await api.recall_texts(workspace.alice, "half \ud83d \x00", channel=None, max_results=2.0)
        == []
    )

    for malformed_request in (
        b"\xff\x00\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\nHost: \xff\r\nUpgrade: h2c\r\nHTTP2-Settings: \xff\r\n\r\n",
    ):
        async with await trio.open_tcp_stream("127.0.0.1", int(api.url.split(":")[2])) as stream:
            await stream.send_all(malformed_request)
            await stream.receive_some()
    assert (await api.http.get(f"{api.url}/healthz")).status_code == 200
    assert not workspace.tree.health.counts["actor_crashes"]


async def test_callers_are_rate_limited_separately_and_audited_without_text(
    workspace, api, monkeypatch
):
    monkeypatch.setattr(access_control, "REQUESTS_PER_MINUTE", 2)
    monkeypatch.setattr(access_control, "AUDITED_DENIALS_PER_MINUTE", 2)
    workspace.create_channel("eng")
    await api.start_agent()
    proposal = await api.propose_memory(workspace.alice, "The zebra cluster has four nodes.")
    await api.post_operation(workspace.alice, "ask", question="zebra?", channel="zebra")
    limited = await api.post_operation(workspace.alice, "scope")
    assert limited.status_code == 429 and 0 < int(limited.headers["Retry-After"]) <= 30
    await api.call_operation(workspace.bob, "scope")
    for _ in range(6):
        await api.post_operation(Keys.generate(), "scope")

    records = await api.read_audit_log()
    assert [(r.name, r.operation, r.outcome, r.memories) for r in records] == [
        ("alice", "silo_remember", "proposed", (proposal,)),
        ("alice", "silo_ask", "not_found", ()),
        ("alice", "request", "rate_limited", ()),
        ("bob", "get_scope", "ok", ()),
        *[("", "request", "forbidden", ())] * 2,
    ]
    assert "zebra" not in repr(records)
    assert workspace.tree.health.counts["requests_turned_away"] == 7


def test_denials_never_evict_calls_from_the_audit_log(journal, monkeypatch):
    monkeypatch.setattr(audit, "CALL_RECORDS_MAX", 2)
    monkeypatch.setattr(audit, "DENIAL_RECORDS_MAX", 1)
    for number, denials in enumerate([False] * 3 + [True] * 3):
        record = audit.AuditRecord(
            time.time(), "", "", audit.Interface.API, f"{number}", turned_away=denials
        )
        journal.write_blocking(audit.add_record, record)
    assert [r.operation for r in journal.read_blocking(audit.list_records, 10)] == ["1", "2", "5"]


def test_rate_limiter_allows_a_burst_and_refills_evenly():
    limiter = RateLimiter(7)
    assert [limiter.try_acquire(1000.1) for _ in range(8)] == [*[0] * 7, pytest.approx(60 / 7)]
    assert limiter.try_acquire(1009) == 0
    assert limiter.try_acquire(1009) > 0


async def test_no_call_uses_stale_membership_before_the_relay_is_reached(workspace, api):
    eng = workspace.create_channel("eng")
    workspace.post_message(workspace.alice, eng, "we decided to hold the offsite in Lisbon")
    await api.start_agent()
    token = await api.issue_token("read")
    assert await api.recall_texts(token, "offsite")
    await workspace.stop_agent()
    workspace.relay.set_private(eng, True)
    workspace.relay.banned.add(workspace.agent.public)
    await workspace.launch_agent()
    await workspace.relay.wait_until(lambda: workspace.get_component_status("server").text)
    api.url = workspace.get_component_status("server").text.split()[-1]
    assert await api.get_error(token, "recall", query="offsite") == (503, "unavailable")
    workspace.relay.banned.clear()
    await workspace.wait_until_listening()
    assert await api.recall_texts(token, "offsite") == []


async def test_membership_lease_covers_a_short_outage_and_expires_in_a_long_one(
    workspace, api, monkeypatch
):
    eng = workspace.create_channel("eng")
    workspace.post_message(workspace.alice, eng, "we decided to hold the offsite in Lisbon")
    await api.start_agent()
    token = await api.issue_token("read")
    workspace.relay.banned.add(workspace.agent.public)
    workspace.relay.abort_connections()
    await workspace.wait_until_disconnected()
    workspace.relay.set_private(eng, True)
    assert await api.recall_texts(token, "offsite")
    with monkeypatch.context() as long_after:
        long_after.setattr(audience_lease, "_LEASE_SECONDS", 0)
        long_after.setattr(access_control, "_RELAY_TIMEOUT_SECONDS", 0)
        assert await api.get_error(token, "recall", query="offsite") == (503, "unavailable")
    workspace.relay.banned.clear()
    await workspace.wait_until_listening()
    assert await api.recall_texts(token, "offsite") == []
