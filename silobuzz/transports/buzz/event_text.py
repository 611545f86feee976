"""The text that an event contributes to memory: its content, and the tags that hold prose."""

import re
from collections.abc import Sequence

import attrs

from silobuzz.common.text import collapse_whitespace, sanitize_text
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.markup import decode_escapes

_ATTACHMENT_TAG = "imeta"
_PROSE_TAGS = frozenset({_ATTACHMENT_TAG, "title", "subject", "summary", "t"})
_TITLE_PREFIXES = {kinds.NOTE: "", kinds.ISSUE: "Issue: ", kinds.PULL_REQUEST: "Pull request: "}
_ATTACHMENTS_MAX = 50
_ALT_CHARACTERS_MAX = 1000
_MEDIA_LINE = re.compile(
    r"^\|*!?\[(?:[^\\\]\n]|\\.)*\]\((?P<url>[^\s()]+)\)\|*[ \t]*$", re.MULTILINE
)


def extract_text(event: Event) -> str:
    """Return the decoded content. That of a document has its title before it and labels after."""
    body = decode_escapes(extract_encoded_text(event))
    if event.kind not in _TITLE_PREFIXES:
        return body
    title = _get_title(event)
    full_stop = "." if title[-1:].isalnum() else ""  # A quotation joins the lines.
    labels = ", ".join(event.get_tag_values("t"))
    lines = [
        title and _TITLE_PREFIXES[event.kind] + title + full_stop,
        event.get_tag_value("summary"),
        body,
        labels and f"Labels: {labels}",
    ]
    return "\n".join(filter(None, lines))


def extract_encoded_text(event: Event) -> str:
    """Return the content, with a line that names each attachment in place of its Markdown link."""
    descriptions: dict[str, str] = {}
    for tag in event.tags:
        if tag and tag[0] == _ATTACHMENT_TAG and len(descriptions) < _ATTACHMENTS_MAX:
            fields = dict(item.partition(" ")[::2] for item in tag[1:])
            labels = dict.fromkeys(fields.get(key, "").strip() for key in ("filename", "alt"))
            if label := " — ".join(filter(None, labels))[:_ALT_CHARACTERS_MAX]:
                url = fields.get("url", "")
                descriptions[url or label] = collapse_whitespace(f"Attachment: {label} {url}")
    if not descriptions:
        return event.content
    content = _MEDIA_LINE.sub(lambda line: descriptions.pop(line["url"], line[0]), event.content)
    return "\n".join([content, *descriptions.values()]).strip()


def mask_event(event: Event) -> Event:
    """Return `event` with the secrets in its text masked, or unchanged if it has none."""
    content = sanitize_text(event.content)
    decoded = decode_escapes(content)
    masked = mask_secrets(decoded)
    if event.kind in _TITLE_PREFIXES:  # A title such as "VPN password" labels the first line.
        title = collapse_whitespace(_get_title(event))
        masked = mask_secrets(f"{title}\n{masked}").partition("\n")[2]
    if masked != decoded:
        content = masked
    tags = [_mask_tag(tag) if tag and tag[0] in _PROSE_TAGS else tag for tag in event.tags]
    is_unchanged = content == event.content and tags == list(event.tags)
    return event if is_unchanged else attrs.evolve(event, content=content, tags=tags)


def _get_title(event: Event) -> str:
    return event.get_tag_value("title") or event.get_tag_value("subject") or ""


def _mask_tag(tag: Sequence[str]) -> Sequence[str]:
    def mask_item(item: str) -> str:
        if tag[0] != _ATTACHMENT_TAG:
            return mask_secrets(sanitize_text(item))
        key, separator, value = sanitize_text(item).partition(" ")
        return key + separator + mask_secrets(value)

    masked = [tag[0], *map(mask_item, tag[1:])]
    return tag if masked == list(tag) else masked
