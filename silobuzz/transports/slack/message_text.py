"""The mrkdwn that a message contributes to memory: its text, a bot's layout, and file names."""

from collections.abc import Iterator

from silobuzz.common.text import collapse_whitespace
from silobuzz.transports.slack.fields import JsonObject, get_object, get_string, list_objects
from silobuzz.transports.slack.markup import escape_text, remove_access_token

_FILES_MAX = 50
_FILE_LABEL_CHARACTERS_MAX = 1000
_NESTING_DEPTH_MAX = 6
_UNFURL_KEYS = ("from_url", "original_url", "is_share", "is_msg_unfurl", "is_app_unfurl")


def extract_mrkdwn(message: JsonObject) -> str:
    """Return the content of `message`, without the copies of other text that it embeds."""
    text = get_string(message, "text") or get_string(get_object(message, "comment"), "comment")
    is_bot = "bot_id" in message or message.get("subtype") == "bot_message"
    if is_bot or not text:  # A bot's `text` may be only the fallback for notifications.
        layout = _render_blocks(message)
        is_plain = all(b.get("type") == "rich_text" for b in list_objects(message, "blocks"))
        text = text if text and (is_plain or not layout) else layout
    lines = [text]
    if is_bot:
        lines += map(_render_attachment, list_objects(message, "attachments"))
    # The `file` of a comment is a copy of the upload's.
    if "files" in message or ("file" in message and message.get("subtype") != "file_comment"):
        files = list_objects(message, "files") or [get_object(message, "file")]
        lines += map(_describe_file, files[:_FILES_MAX])
    return "\n".join(filter(None, lines))


def _describe_file(file: JsonObject) -> str:
    labels = dict.fromkeys(get_string(file, key).strip() for key in ("name", "title", "alt_txt"))
    label = " — ".join(filter(None, labels))[:_FILE_LABEL_CHARACTERS_MAX]
    if not label or file.get("mode") == "tombstone":
        return ""
    url = remove_access_token(get_string(file, "permalink", "url_private"))
    return escape_text(collapse_whitespace(f"Attachment: {label} {url}"))


def _render_attachment(attachment: JsonObject) -> str:
    if any(attachment.get(key) for key in _UNFURL_KEYS):
        return ""
    lines = [get_string(attachment, key) for key in ("pretext", "title", "text")]
    for field in list_objects(attachment, "fields"):
        lines.append(": ".join(filter(None, (get_string(field, k) for k in ("title", "value")))))
    lines.append(_render_blocks(attachment))
    return "\n".join(filter(None, lines)) or get_string(attachment, "fallback")


def _render_blocks(container: JsonObject) -> str:
    lines = (line for block in list_objects(container, "blocks") for line in _iterate_lines(block))
    return "\n".join(filter(None, lines))


def _iterate_lines(block: JsonObject) -> Iterator[str]:
    match block.get("type"):
        case "rich_text":
            yield from (_render_element(e, 0).rstrip("\n") for e in list_objects(block, "elements"))
        case "markdown":
            yield escape_text(get_string(block, "text"))
        case "section" | "header" | "context":
            nested = *list_objects(block, "fields"), *list_objects(block, "elements")
            for part in (get_object(block, "text"), *nested):
                text = get_string(part, "text")
                yield text if part.get("type") == "mrkdwn" else escape_text(text)


def _render_element(element: JsonObject, depth: int) -> str:
    """Return the mrkdwn of one node of a `rich_text` block."""
    nested = list_objects(element, "elements") if depth < _NESTING_DEPTH_MAX else []
    children = [_render_element(child, depth + 1) for child in nested]
    text = escape_text(get_string(element, "text", "fallback"))
    match element.get("type"):
        case "rich_text_list":
            return "\n".join(f"• {child}" for child in children)
        case "rich_text_quote":
            return "&gt; " + "".join(children).replace("\n", "\n&gt; ")
        case "rich_text_preformatted":
            return f"```{''.join(children)}```"
        case "link":
            return f"<{escape_text(get_string(element, 'url'))}|{text}>"
        case "user":
            return f"<@{get_string(element, 'user_id')}>"
        case "channel":
            return f"<#{get_string(element, 'channel_id')}>"
        case "usergroup":
            return f"<!subteam^{get_string(element, 'usergroup_id')}>"
        case "broadcast":
            return f"<!{get_string(element, 'range')}>"
        case "emoji":
            return f":{get_string(element, 'name')}:"
    style = get_object(element, "style")
    marker = "`" if style.get("code") else "~" if style.get("strike") else ""
    return "".join(children) or f"{marker}{text}{marker}"
