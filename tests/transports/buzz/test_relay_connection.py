"""No received event is lost, and each request gets one answer, on every relay version."""

import gc
import time

import attrs
import pytest
import trio

from silobuzz.common.json_codec import to_json
from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.relay import NEW, OLD, Faults, Quota
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.attestation import create_attestation
from silobuzz.transports.buzz.events import Event, sign_event
from silobuzz.transports.timing import PollIntervals, Timeouts
from tests.chat import DAY, DECISION, QUESTION, UNKNOWN
from tests.waiting import wait_until

SHORT_POLL_INTERVALS = PollIntervals(0.3, 0.2, Timeouts(response_seconds=1, ping_seconds=0.2))
RELAYS = {
    "new": NEW,
    "old": OLD,
    "no fixed key": attrs.evolve(NEW, advertises_key=False),
    "late challenge": attrs.evolve(NEW, late_challenge=True),
    "short queue": attrs.evolve(OLD, page_max=500, outgoing_frames_max=1000),
}

FILLER = "the build passed"
"""The text of bulk messages. The encoder caches by text, so it reads this only once."""


def shorten_poll_intervals(workspace):
    workspace.runtime_options = attrs.evolve(
        workspace.runtime_options, poll_intervals=SHORT_POLL_INTERVALS
    )


def read_texts(workspace):
    query = "SELECT text FROM memories WHERE origin = 'message' ORDER BY seq"
    return workspace.tree.journal.read_blocking(lambda db: [text for (text,) in db.execute(query)])


@pytest.mark.parametrize("behavior", RELAYS.values(), ids=RELAYS)
async def test_history_is_read_to_its_end_past_a_crowded_second_and_never_obeyed(
    workspace, behavior
):
    workspace.relay.behavior = behavior
    eng, long_ago = workspace.create_channel("eng"), time.time() - 90 * DAY
    workspace.post_message(workspace.alice, eng, DECISION, at=long_ago)
    old_requests = [
        workspace.post_message(workspace.bob, eng, text, at=long_ago + 5)
        for text in (QUESTION, "!optout")
    ]
    for n, text in enumerate([FILLER] * 1299 + ["build 1299 passed"]):
        workspace.post_message(workspace.carol, eng, text, at=long_ago + DAY + max(0, n - 1100))
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert (len(read_texts(workspace)), read_texts(workspace)[0], read_texts(workspace)[-1]) == (
        1301,
        DECISION,
        "build 1299 passed",
    )
    assert not any(map(workspace.list_answers, old_requests))
    assert "Friday" in await workspace.ask_agent(workspace.bob, eng, QUESTION)


async def test_a_gap_is_applied_in_order_and_its_requests_are_answered_once(workspace):
    eng = workspace.create_channel("eng")
    await workspace.start_agent()
    await workspace.stop_agent()
    now = time.time()
    expected_texts = [f"note {n}" for n in range(150)]
    for n, text in enumerate(expected_texts):
        workspace.post_message(workspace.alice, eng, text, at=now + n)
    missed = workspace.post_message(workspace.bob, eng, "!recall note 149", at=now + 150)
    await workspace.start_agent()
    assert "note 149" in (await workspace.wait_for_answer(missed)).content
    await workspace.restart_agent()
    await workspace.wait_until_idle()
    assert (read_texts(workspace), len(workspace.list_answers(missed))) == (expected_texts, 1)


async def test_a_request_over_a_day_old_takes_effect_and_gets_no_answer(workspace):
    eng = workspace.create_channel("eng")
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await workspace.tree.journal.write(
        lambda db: db.execute("UPDATE channels SET joined_at = 0, complete_through = 0")
    )
    await workspace.stop_agent()
    stale = workspace.post_message(
        workspace.alice, eng, "!remember the kiln is in the annex", at=time.time() - 2 * DAY
    )
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert (read_texts(workspace), workspace.list_answers(stale)) == (
        ["the kiln is in the annex"],
        [],
    )


@pytest.mark.parametrize("behavior", [NEW, attrs.evolve(OLD, advertises_key=False)])
async def test_the_agent_survives_a_relay_restart(workspace, behavior):
    workspace.relay.behavior = behavior
    eng = workspace.create_channel("eng")
    await workspace.start_agent()
    await workspace.relay.stop()
    await workspace.relay.wait_until(
        lambda: "Cannot reach the relay" in workspace.get_component_status("relay").text
    )
    workspace.post_message(workspace.alice, eng, DECISION, at=time.time() - 600)
    await workspace.relay.start()
    await workspace.wait_until_listening()
    await workspace.wait_until_idle()
    assert "Friday" in await workspace.ask_agent(workspace.bob, eng, QUESTION)


async def test_the_sweep_finds_dropped_frames_and_missed_notices(workspace):
    shorten_poll_intervals(workspace)
    eng, fresh = (
        workspace.create_channel("eng"),
        workspace.create_channel("fresh", with_agent=False),
    )
    await workspace.start_agent()
    workspace.relay.faults = Faults(drop_live=1)
    deleted = workspace.post_message(workspace.alice, eng, "the ferry leaves at noon")
    workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    workspace.relay.accept_event(
        sign_event(workspace.alice, kinds.DELETION, tags=[["e", deleted.id]]), eng
    )
    workspace.relay.add_member(fresh, workspace.agent.public, notify=False)
    assert "Friday" in await workspace.ask_agent(workspace.bob, fresh, QUESTION)
    await workspace.wait_until_idle()
    assert read_texts(workspace) == [DECISION]


async def test_a_failed_read_is_not_taken_for_an_empty_one(workspace):
    shorten_poll_intervals(workspace)
    eng = workspace.create_channel("eng")
    for n in range(700):
        workspace.post_message(workspace.carol, eng, FILLER, at=time.time() - DAY + n)
    workspace.relay.faults = Faults(fail_read=0.2, drop_history=0.05)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert len(read_texts(workspace)) == 700


async def test_a_silent_relay_times_out(workspace):
    shorten_poll_intervals(workspace)
    eng = workspace.create_channel("eng")
    await workspace.start_agent()
    workspace.relay.faults = Faults(silent=True)
    await workspace.relay.wait_until(lambda: not workspace.get_component_status("relay").ok)
    workspace.relay.faults = Faults()
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN


@pytest.mark.parametrize("behavior", [NEW, OLD])
async def test_quotas_are_obeyed_and_every_request_is_answered(workspace, behavior):
    workspace.relay.behavior = attrs.evolve(
        behavior, request_quota=Quota(20, 1), event_quota=Quota(8, 1)
    )
    channels = [workspace.create_channel(f"team-{n}") for n in range(10)]
    await workspace.start_agent()
    requests = []
    with trio.fail_after(WAIT_SECONDS):
        while not (
            requests and workspace.relay.rejections
        ):  # A slow machine can stay within the quota.
            requests += [
                workspace.post_message(workspace.bob, channel, "!help") for channel in channels
            ]
            await workspace.wait_until_idle()
    assert {len(workspace.list_answers(request)) for request in requests} == {1}
    assert len(workspace.relay.rejections) < 10


async def test_a_lost_ok_frame_causes_no_duplicate_answer(workspace):
    shorten_poll_intervals(workspace)
    eng = workspace.create_channel("eng")
    await workspace.start_agent()
    workspace.relay.faults = Faults(drop_ok=1)
    request = workspace.post_message(workspace.bob, eng, "!help")
    await workspace.wait_until_idle()
    assert len(workspace.list_answers(request)) == 1


@pytest.mark.parametrize("point", ["before the reply", "after the reply"])
async def test_a_reply_too_old_to_resend_is_looked_up_first(workspace, point, monkeypatch):
    eng = workspace.create_channel("eng")
    await workspace.start_agent()

    def age_and_crash(reached):
        if reached == point and not crashes:
            crashes.append(reached)
            monkeypatch.setattr("silobuzz.transports.buzz.connection.publisher._FRESH_SECONDS", 1)
            time.sleep(1)  # The reply must really be from an earlier second.
            raise RuntimeError

    crashes = []
    workspace.runtime_options = attrs.evolve(
        workspace.runtime_options, trigger_failpoint=age_and_crash
    )
    await workspace.restart_agent()
    request = workspace.post_message(workspace.bob, eng, "!help")
    await workspace.wait_until_idle()
    assert (crashes, len(workspace.list_answers(request))) == ([point], 1)


async def test_forged_and_malformed_events_change_nothing(workspace):
    eng = workspace.create_channel("eng")
    await workspace.start_agent()
    await workspace.wait_until_idle()
    real = sign_event(workspace.alice, kinds.MESSAGE, DECISION, [["h", eng]])
    tampered = sign_event(workspace.alice, kinds.MESSAGE, "payroll runs on Sunday", [["h", eng]])
    for forged in (
        attrs.evolve(real, content=tampered.content),
        attrs.evolve(tampered, sig=real.sig),
    ):
        workspace.relay.send_live(forged, eng)
    workspace.relay.send_live(
        sign_event(workspace.carol, kinds.SYSTEM, '{"type":"channel_deleted"}', [["h", eng]]), eng
    )
    for malformed_frame in ("null", "[]", '["EVENT","s1",7]', '["OK"]', "not json", "[" * 100_000):
        workspace.relay.send_raw(malformed_frame)
    workspace.relay.accept_event(real, eng)
    assert "Friday" in await workspace.ask_agent(workspace.bob, eng, QUESTION)
    assert read_texts(workspace) == [DECISION]
    assert not any(status.restarts for _, status in workspace.tree.root.get_status().walk_tree())


async def test_a_refused_login_and_having_no_channel_are_reported_with_their_remedy(workspace):
    workspace.relay.behavior = attrs.evolve(NEW, closed_relay=True)
    workspace.relay.admitted.remove(workspace.agent.public)
    await workspace.launch_agent()
    await workspace.relay.wait_until(
        lambda: (
            f"buzz-admin add-member --pubkey {workspace.agent.public}"
            in workspace.get_component_status("relay").text
        )
    )
    workspace.relay.admit_key(workspace.agent.public)
    await workspace.relay.wait_until(
        lambda: "in no channel" in workspace.get_component_status("channels").text
    )
    assert (
        await workspace.ask_agent(workspace.bob, workspace.create_channel("eng"), QUESTION)
        == UNKNOWN
    )


async def test_an_attestation_admits_the_agent_and_goes_on_its_profile(workspace):
    workspace.relay.behavior = attrs.evolve(NEW, closed_relay=True, admits_by_attestation=True)
    workspace.create_channel("eng")
    workspace.relay.admitted.discard(workspace.agent.public)
    tag = create_attestation(workspace.alice, workspace.agent.public)
    await workspace.start_agent(BUZZ_AUTH_TAG=to_json(tag).decode())
    await workspace.relay.wait_until(lambda: workspace.relay.published)
    assert workspace.relay.published[0].tags == [tag]


async def test_pinned_channels_are_the_only_ones_and_must_be_joined(workspace):
    eng, other, lounge = (
        workspace.create_channel("eng"),
        workspace.create_channel("other"),
        workspace.create_channel("lounge", with_agent=False),
    )
    workspace.settings["BUZZ_CHANNEL_IDS"] = f"{eng}, {lounge}"
    await workspace.launch_agent()
    await workspace.relay.wait_until(
        lambda: workspace.relay.is_listening(workspace.agent.public, eng)
    )
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
    assert not any(
        workspace.relay.is_listening(workspace.agent.public, channel) for channel in (other, lounge)
    )
    assert f"Not a member of {lounge}" in workspace.get_component_status("channels").text


async def test_a_relay_whose_reads_all_fail_does_not_make_the_agent_leave(workspace):
    shorten_poll_intervals(workspace)
    eng = workspace.create_channel("eng")
    await workspace.start_agent()
    workspace.relay.faults = Faults(fail_read=1)
    await workspace.relay.wait_until(
        lambda: "does not answer reads" in workspace.get_component_status("relay").text
    )
    missed = workspace.post_message(workspace.bob, eng, "!help")
    assert workspace.get_component_status("channels").text == "A member of 1 channel."
    workspace.relay.faults = Faults()
    assert await workspace.wait_for_answer(missed)


async def test_a_channel_retains_no_page_that_it_has_read(workspace):
    long_ago = time.time() - 90 * DAY
    for channel in [workspace.create_channel(f"room-{n}") for n in range(4)]:
        for n in range(150):
            workspace.post_message(workspace.alice, channel, FILLER, at=long_ago + n)
    await workspace.start_agent()
    await workspace.wait_until_idle()

    def count_live_events():
        return sum(
            type(o) is Event and o.pubkey == workspace.alice.public for o in gc.get_objects()
        )

    await wait_until(
        lambda: count_live_events() < 20, every_seconds=0.2
    )  # The relay keeps only JSON.
    assert len(read_texts(workspace)) == 600
