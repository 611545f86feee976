"""The fake Slack, checked with Slack's own Python SDK."""

import queue

import pytest
import trio
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode.builtin import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse

from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.slack import Behavior, serve_slack


@pytest.fixture
async def slack(monkeypatch):
    for name in ("https_proxy", "http_proxy", "HTTPS_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)  # The SDK would send loopback traffic to it.
    behavior = Behavior(
        calls_per_window={"users.list": 1}, page_size_max=2, ack_timeout_seconds=0.3
    )
    async with serve_slack(behavior) as server:
        yield server


async def test_the_sdk_receives_acknowledges_and_reconnects_over_socket_mode(slack):
    alice, received = slack.create_user("alice"), queue.Queue()
    channel = slack.create_conversation("eng", [alice, slack.bot])
    client = SocketModeClient(slack.app_token, web_client=WebClient(base_url=slack.api_url))
    client.socket_mode_request_listeners.append(lambda _, request: received.put(request))

    async def receive_request():
        return await trio.to_thread.run_sync(received.get, True, WAIT_SECONDS)

    try:
        await trio.to_thread.run_sync(client.connect)
        message = slack.post_message(alice, channel, "hello")
        first, retry = await receive_request(), await receive_request()
        await trio.to_thread.run_sync(
            client.send_socket_mode_response, SocketModeResponse(retry.envelope_id)
        )
        await slack.wait_until(lambda: not slack.unacknowledged_count)
        [old] = slack.request_disconnect()
        await slack.wait_until(lambda: slack.sockets and old not in slack.sockets)
    finally:
        await trio.to_thread.run_sync(client.close)

    assert (first.type, first.payload["event"]["ts"]) == ("events_api", message.ts)
    assert (retry.payload, retry.retry_attempt) == (first.payload, 1)


async def test_the_sdk_posts_pages_and_recognises_errors(slack):
    channel = slack.create_conversation("eng", [slack.bot])
    client = WebClient(slack.bot_token, base_url=slack.api_url)

    def call_methods():
        posted = [client.chat_postMessage(channel=channel, text=text)["ts"] for text in "abc"]
        pages = client.conversations_history(channel=channel)
        assert [message["ts"] for page in pages for message in page["messages"]] == posted[::-1]
        with pytest.raises(SlackApiError, match="message_not_found"):
            client.chat_delete(channel=channel, ts="1.000001")
        client.users_list()
        with pytest.raises(SlackApiError) as limited:
            client.users_list()
        return limited.value.response

    response = await trio.to_thread.run_sync(call_methods)

    headers = {name.lower(): value for name, value in response.headers.items()}
    assert response.status_code == 429 and int(headers["retry-after"]) > 0
