"""Links to messages of any transport. A message's id shows which transport it belongs to."""

import re

from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import Memory
from silobuzz.transports.buzz import links as buzz_links
from silobuzz.transports.buzz import markup as buzz_markup
from silobuzz.transports.slack import links as slack_links
from silobuzz.transports.slack.ids import get_message_ts

_LINK = re.compile(r"(?:\[[^\[\]]*\]\(|<)?\b[a-z]+://\S+")
"""A URL, with any Markdown around it."""
_BUZZ_MESSAGE_ID = re.compile(r"[?&]id=([0-9a-f]{64})")


def replace_message_links(text: str) -> str:
    """Return `text` with the message's id for each link to a message."""

    def replace_link(match: re.Match[str]) -> str:
        if linked := slack_links.list_linked_messages(match[0]):
            return linked[0][1]
        return id_match[1] if (id_match := _BUZZ_MESSAGE_ID.search(match[0])) else match[0]

    return _LINK.sub(replace_link, text)


def build_message_link(channel: ChannelId, message: MessageId, thread: MessageId | None) -> str:
    return slack_links.build_permalink(channel, message, thread) or buzz_markup.build_message_link(
        channel, message, thread
    )


def is_slack_message(memory: Memory) -> bool:
    return bool(memory.event and get_message_ts(memory.channel, memory.event))


def build_source_link(memory: Memory, display_names: DisplayNames) -> str | None:
    """Return the URL that opens the source of `memory`, or None if it has none."""
    if not memory.event:
        return None
    channel = display_names.channels.get(memory.channel)
    return slack_links.build_permalink(
        memory.channel, memory.event, memory.thread, channel.workspace_url if channel else ""
    ) or buzz_links.build_source_link(memory, display_names)
