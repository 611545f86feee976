"""Permalinks to Slack messages, computed without the Web API."""

import re
from urllib.parse import quote, urlencode

from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.transports.slack.ids import build_message_id, get_message_ts

_DEFAULT_WORKSPACE_URL = "https://slack.com/"
"""For a workspace whose address is unknown, as in an export."""
_WORKSPACE_URL = re.compile(r"https://(?:[a-z0-9-]+\.)+slack(?:-gov)?\.com/")
_PERMALINK = re.compile(r"/archives/(\w+)/p([0-9]{1,12})([0-9]{6})\b")


def is_workspace_url(url: str) -> bool:
    """Return whether the untrusted `url` is the address of a Slack workspace."""
    return _WORKSPACE_URL.fullmatch(url) is not None


def build_permalink(
    channel: ChannelId, message: MessageId, thread: MessageId | None, workspace_url: str = ""
) -> str | None:
    """Return None if `message` is not a Slack message of `channel`."""
    if not (ts := get_message_ts(channel, message)):
        return None
    base_url = (workspace_url or _DEFAULT_WORKSPACE_URL).rstrip("/")
    link = f"{base_url}/archives/{quote(channel, safe='')}/p{ts.replace('.', '')}"
    if thread_ts := thread and get_message_ts(channel, thread):
        link += "?" + urlencode({"thread_ts": thread_ts, "cid": channel})
    return link


def list_linked_messages(text: str) -> list[tuple[ChannelId, MessageId]]:
    """Return the channel and the id of the message of each permalink in `text`."""
    return [
        (channel, build_message_id(channel, f"{seconds}.{fraction}"))
        for channel, seconds, fraction in _PERMALINK.findall(text)
    ]
