"""The Markdown of Buzz's clients: decoding their escapes, and quoting text inertly."""

import re
from urllib.parse import urlencode

from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.transports.quoting import CODE_PATTERN, is_plain_name, quote_words

_ENTITIES = {"&lt;": "<", "&gt;": ">"}
_CODE_OR_ESCAPE = re.compile(
    rf"{CODE_PATTERN}|(?P<entity>&[lg]t;)|(?P<marker>^ *(?:\\[-+#]|\d+\\\.))",
    re.DOTALL | re.MULTILINE,
)
# Matches in a word that a client may render as more than text, or that could close the quotation.
_MARKUP = re.compile(
    r"""
    [`*_~|\\\[\]@\#“”]
    | <[^\d=-] | &\w+;          # HTML, an autolink, an entity
    | www\. | npub1
    | (?<!\d):. | :\D | :.*:    # A URI scheme or an emoji shortcode, but not 10:30
    """,
    re.VERBOSE | re.IGNORECASE,
)


def decode_escapes(content: str) -> str:
    """Undo the desktop editor's escaping of `<`, `>` and line-leading markers outside code."""
    if "&" not in content and "\\" not in content:
        return content

    def decode_match(match: re.Match[str]) -> str:
        if match["entity"]:
            return _ENTITIES[match[0]]
        return match[0].replace("\\", "") if match["marker"] else match[0]

    return _CODE_OR_ESCAPE.sub(decode_match, content)


def quote_code(text: str) -> str:
    """Return `text` as a code span, in which no client renders links, images, chips or mentions.

    Mobile cannot nest backticks, so they become apostrophes. Its link pattern also matches inside
    a code span, so `](` is split by a space.
    """
    code = collapse_whitespace(text).replace("`", "'").replace("](", "] (")
    return f"`{code or ' '}`"


def quote_prose(text: str) -> str:
    """Put `text` in quotation marks on one line, with code spans only around possible markup."""
    return quote_words(text, _MARKUP, quote_code)


def escape_name(text: str) -> str:
    """Return the untrusted name `text` unchanged if it is plain words, else as a code span.

    Brackets become parentheses: mobile drops a line's text from its first `[` through a later link.
    """
    if is_plain_name(text):
        return text
    return quote_code(text.replace("[", "(").replace("]", ")"))


def build_message_link(channel: ChannelId, event: MessageId, thread: MessageId | None) -> str:
    parameters = {"channel": channel, "id": event} | ({"thread": thread} if thread else {})
    return f"buzz://message?{urlencode(parameters)}"
