"""Access ends when a bucket is removed, a key leaves the workspace, or a key is denied."""

import json
import time

import attrs

from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.attestation import create_attestation
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.http_auth import build_authorization
from silobuzz.transports.buzz.keys import Keys, encode_npub
from tests.shell import Shell
from tests.waiting import wait_for_result

FORBIDDEN = (403, "forbidden")


def close_workspace(workspace):
    workspace.relay.behavior = attrs.evolve(workspace.relay.behavior, closed_relay=True)
    workspace.relay.admit_key(workspace.agent.public)


def create_attested_agent(workspace, owner):
    keys = Keys.generate()
    profile = json.dumps({"name": "coder"})
    workspace.relay.accept_event(
        sign_event(keys, kinds.PROFILE, profile, [create_attestation(owner, keys.public)])
    )
    return keys


async def test_token_of_removed_bucket_is_forbidden(workspace, api):
    workspace.create_channel("support")
    await api.start_agent(SILO_CHANNEL_MAP="support=helpdesk")
    token = await api.issue_token("write", "helpdesk")
    await api.call_operation(token, "remember", content="The refund limit is 400 euros.")
    await workspace.stop_agent()
    del workspace.settings["SILO_CHANNEL_MAP"]
    await api.start_agent()
    assert await api.get_error(token, "ask", question="refund limit?") == FORBIDDEN
    assert await api.get_error(token, "webhook", content="The SLA is 4 hours.") == FORBIDDEN
    assert "inactive" in await Shell(workspace.settings).get_output("grant")


async def test_removal_from_workspace_revokes_key_and_its_agents(workspace, api):
    close_workspace(workspace)
    agent = create_attested_agent(workspace, workspace.bob)
    workspace.create_channel("eng", [workspace.alice, workspace.bob, agent])
    await api.start_agent()
    for keys in (workspace.bob, agent):
        await api.call_operation(keys, "scope")

    forged_tags = [["member", workspace.bob.public, "owner"]]
    workspace.relay.remove_from_workspace(workspace.bob.public)
    workspace.relay.accept_event(
        sign_event(workspace.bob, kinds.WORKSPACE_MEMBERS, tags=forged_tags, at=time.time() + 60)
    )
    await wait_for_result(lambda: api.get_error(workspace.bob, "scope"), FORBIDDEN.__eq__)
    assert await api.get_error(agent, "scope") == FORBIDDEN
    await api.call_operation(workspace.alice, "scope")

    await workspace.stop_agent()
    for member_list in workspace.relay.list_events(None, {kinds.WORKSPACE_MEMBERS}):
        workspace.relay.store.remove_event(member_list.id)
    await api.start_agent()
    assert await api.get_error(workspace.bob, "scope") == FORBIDDEN

    await workspace.stop_agent()
    workspace.relay.behavior = attrs.evolve(workspace.relay.behavior, closed_relay=False)
    await api.start_agent()
    await api.call_operation(workspace.bob, "scope")


async def test_attestation_in_request_admits_agent_without_profile(workspace, api):
    close_workspace(workspace)
    agent = Keys.generate()
    workspace.create_channel("eng", [agent])
    await api.start_agent()
    assert await api.get_error(agent, "scope") == FORBIDDEN
    for owner, expected_status in [(workspace.alice, 200), (Keys.generate(), 403)]:
        tag = create_attestation(owner, agent.public, "kind=9")
        header = build_authorization(agent, "POST", f"{api.url}/v1/scope", b"{}", tag)
        response = await api.send_request("/v1/scope", b"{}", {"Authorization": header})
        assert response.status_code == expected_status


async def test_deny_list_revokes_key_and_its_agents(workspace, api):
    agent = create_attested_agent(workspace, workspace.bob)
    workspace.create_channel("eng", [workspace.alice, workspace.bob, agent])
    await api.start_agent(SILOBUZZ_DENIED_KEYS=encode_npub(workspace.bob.public))
    for keys in (workspace.bob, agent):
        assert await api.get_error(keys, "scope") == FORBIDDEN
    await api.call_operation(workspace.alice, "scope")
