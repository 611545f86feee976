"""Slack's mrkdwn: decoding it to the Markdown that memories hold, and quoting text inertly."""

import re
from collections.abc import Mapping

import attrs

from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.channels import Channel
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.transports.quoting import CODE_PATTERN, is_plain_name, quote_words
from silobuzz.transports.slack.ids import build_user_id

_CONTROL_SEQUENCE = re.compile(r"<(?P<target>[^<>|\s]+)(?:\|(?P<label>[^<>]*))?>")
_USER_MENTION = re.compile(r"<@([A-Z0-9]+)(?:\|[^<>]*)?>")
_URL_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?://)?", re.IGNORECASE)
_ACCESS_TOKEN = re.compile(r"(?<=[?&])(?:t|token)=xox[a-z]-[^&#\s]*&?")
_CODE_OR_STRUCK = re.compile(
    rf"{CODE_PATTERN}|(?<![\w~/])~(?P<struck>[^\s~](?:[^~\n]*[^\s~])?)~(?![\w~])", re.DOTALL
)
_MARKDOWN_LINK = re.compile(r"\[([^\[\]]+)\]\(([a-z]+:[^\s()]+)\)")
"""What `decode_mrkdwn` makes of a labelled link. Slack would show its brackets."""
_BLOCK_QUOTE = re.compile(r"^&gt;&gt;&gt; ?(.*)", re.DOTALL | re.MULTILINE)
# Matches in a word that Slack may render as more than text, or that could close the quotation.
_MARKUP = re.compile(
    r"""
    [`*_~@\#“”]
    | [^\W\d]\.[^\W\d]{2}       # A host name, which Slack would link
    | (?<!\d):. | :\D | :.*:    # A URI scheme or an emoji shortcode, but not 10:30
    """,
    re.VERBOSE,
)


@attrs.frozen
class MentionNames:
    """The names that replace the ids in `<@U…>` and `<#C…>`. An unknown id stays as it is."""

    users: Mapping[UserId, str] = attrs.Factory(dict)
    """For the agent, this must hold its handle."""
    channels: Mapping[ChannelId, Channel] = attrs.Factory(dict)
    """Only the name of an open channel is used."""


def decode_mrkdwn(mrkdwn: str, names: MentionNames) -> str:
    """Return `mrkdwn` as Markdown, with names for ids and without escapes."""
    text = mrkdwn
    if "~" in text:
        text = _CODE_OR_STRUCK.sub(lambda m: f"~{m[0]}~" if m["struck"] else m[0], text)
    if "&gt;&gt;&gt;" in text and "```" not in text:
        text = _BLOCK_QUOTE.sub(lambda match: "> " + match[1].replace("\n", "\n> "), text)
    if "<" in text:
        text = _CONTROL_SEQUENCE.sub(lambda match: _decode_sequence(match, names), text)
    return unescape_text(text)


def list_mentioned_users(mrkdwn: str) -> list[str]:
    """Return the distinct Slack ids of the users whom `mrkdwn` notifies, in order."""
    return list(dict.fromkeys(_USER_MENTION.findall(mrkdwn))) if "<@" in mrkdwn else []


def remove_access_token(url: str) -> str:
    """Return `url` without the `t=xoxe-…` parameter that an export adds to file links."""
    return _ACCESS_TOKEN.sub("", url).rstrip("?&") if "=xox" in url else url


def escape_text(text: str) -> str:
    """Escape the three characters with which `text` could form a mention or a link."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape_text(text: str) -> str:
    if "&" not in text:
        return text
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def quote_code(text: str) -> str:
    """Return `text` as a code span. mrkdwn cannot nest backticks, so they become apostrophes."""
    code = escape_text(collapse_whitespace(text)).replace("`", "'")
    return f"`{code or ' '}`"


def quote_prose(text: str) -> str:
    """Put `text` in quotation marks on one line, with code spans only around possible markup."""
    return quote_words(_MARKDOWN_LINK.sub(r"\1 \2", text), _MARKUP, quote_code, escape_text)


def escape_name(text: str) -> str:
    """Return the untrusted name `text` unchanged if it is plain words, else as a code span."""
    return text if is_plain_name(text) else quote_code(text)


def _decode_sequence(match: re.Match[str], names: MentionNames) -> str:
    """Return the still escaped text that replaces one `<…>` sequence."""
    target, label = match["target"], match["label"] or ""
    match target[0], target[1:]:
        case "@", user:
            return "@" + (escape_text(names.users.get(build_user_id(user), "")) or label or user)
        case "#", channel_id:
            channel = names.channels.get(ChannelId(channel_id))
            name = escape_text(channel.name) if channel and channel.is_open else ""
            return "#" + (label or name or channel_id)
        case "!", command if command.startswith("date^"):
            return label or command.split("^")[1]
        case "!", command:
            return "@" + (label.removeprefix("@") or command.rpartition("^")[2])
    if not (scheme := _URL_SCHEME.match(target)):
        return match[0]
    url = escape_text(remove_access_token(unescape_text(target)))
    if label == target[scheme.end() :]:  # Slack linked a host name or an address that was typed.
        return label
    return url if label in ("", target) else f"[{label}]({url})"
