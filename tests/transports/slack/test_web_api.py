"""The Web API client, against the fake."""

import attrs
import pytest
import trio

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.testing.slack import DOCUMENTED
from silobuzz.transports.slack.rate_limits import RateLimiter
from silobuzz.transports.slack.web_api import SlackError, open_web_api
from tests.waiting import wait_until


@pytest.fixture
async def api(slack):
    async with open_web_api(slack.api_url, slack.bot_token, timeout_seconds=600) as client:
        yield client


async def test_a_short_or_empty_page_is_not_the_end(slack, api):
    members = [slack.create_user(f"user{index}") for index in range(12)]
    channel = slack.create_conversation("eng", members)
    slack.faults.rng.seed(1)
    slack.faults = attrs.evolve(slack.faults, shorten_page=0.8)

    listed = await api.fetch_list("conversations.members", "members", str, channel=channel, limit=3)

    assert listed == [user.id for user in members]


async def test_a_rate_limited_call_is_repeated_after_retry_after(slack, api, clock):
    slack.behavior = attrs.evolve(DOCUMENTED, calls_per_window={"auth.test": 1})
    await api.call_method("auth.test")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(api.call_method, "auth.test")
        await wait_until(lambda: slack.rate_limited_counts)
        clock.autojump_threshold = 0.2

    assert (len(slack.calls), slack.rate_limited_counts.total()) == (2, 1)


async def test_background_calls_leave_quota_for_the_others(autojump_clock):
    limiter = RateLimiter("conversations.history", 60)

    for background, count, expected_time in ((True, 40, 0), (False, 10, 0), (False, 1, 60)):
        for _ in range(count):
            await limiter.acquire_slot(background=background)
        assert trio.current_time() == expected_time


async def test_each_kind_of_failure_has_its_own_type_and_shows_no_token(slack, api):
    with pytest.raises(SlackError, match="channel_not_found"):
        await api.call_method("conversations.info", channel="C0MISSING")
    slack.scopes.remove("users:read")
    with pytest.raises(OperatorError, match="lacks the scope users:read"):
        await api.call_method("users.list")
    for token in (slack.app_token, "xoxb-wrong", "xoxb-a\nb", "xoxb-é"):
        with pytest.raises(OperatorError, match="SLACK_BOT_TOKEN") as refusal:
            await api.with_token(token).call_method("auth.test")
        assert token not in str(refusal.value)
    for faults in ({"fail_read": 1}, {"http_status": 503}, {"http_status": 200}):
        slack.faults = attrs.evolve(slack.faults, **faults)
        with pytest.raises(Outage):
            await api.call_once("auth.test")
    await slack.stop()
    with pytest.raises(Outage, match=r"Cannot reach Slack at 127\.0\.0\.1"):
        await api.call_once("auth.test")
