"""Converting memories, names and times into the plain text that templates display."""

import datetime
import re
import zlib

import attrs

from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.answers import DisplayNames, Paragraph, Span
from silobuzz.domain.memory import Memory, ResultItem
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.user_keys import replace_user_keys
from silobuzz.services.answers import formatting

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_COLOR_COUNT = 6
_EXCERPT_CHARACTERS = 600


@attrs.frozen
class SourceView:
    author: str
    channel: str
    """`#name`, "a DM", or empty."""
    text: str = attrs.field(repr=False)
    """An excerpt, on one line."""
    complete_text: str = attrs.field(repr=False)


@attrs.frozen
class ItemView:
    kind_label: str
    state_labels: list[str]
    state: Paragraph
    """Its owners, due date and reactions."""
    related: list[tuple[Memory, str, str]]


def describe_source(memory: Memory, display_names: DisplayNames, query: str = "") -> SourceView:
    channel = display_names.channels.get(memory.channel)
    prefix = "#" if channel and not channel.is_dm else ""
    text = replace_user_keys(memory.text, display_names.names)
    return SourceView(
        display_names.get_author_name(memory) or "Unknown",
        prefix + display_names.get_channel_name(memory),
        extract_excerpt(text, query, characters=_EXCERPT_CHARACTERS),
        "\n".join(map(collapse_whitespace, text.splitlines())),
    )


def describe_item(item: ResultItem, display_names: DisplayNames) -> ItemView:
    labels = _reformat_dates(formatting.format_label(item, display_names))
    kind_label, *state_labels = labels.split(", ")
    spans = formatting.describe_state(item, display_names).spans
    state = Paragraph(tuple(_reformat_dates(s) if isinstance(s, str) else s for s in spans))
    return ItemView(kind_label, state_labels, state, formatting.list_related(item))


def get_span_type(span: Span) -> str:
    return type(span).__name__


def format_day(timestamp: float, zone: datetime.tzinfo) -> str:
    if not timestamp:
        return "date unknown"
    return format_calendar_date(datetime.datetime.fromtimestamp(timestamp, zone))


def format_calendar_date(day: datetime.date) -> str:
    return f"{day.day} {day:%b %Y}"


def format_time(timestamp: float, zone: datetime.tzinfo) -> str:
    day = format_day(timestamp, zone)
    return f"{day}, {datetime.datetime.fromtimestamp(timestamp, zone):%H:%M}" if timestamp else day


def format_heading(name: str) -> str:
    """Capitalize `name`, unless it has a capital already, as "iOS" does."""
    return name.capitalize() if name.islower() else name


def get_initials(name: str) -> str:
    return "".join(word[0] for word in name.split()[:2]).upper()


def get_color_index(name: str) -> int:
    """Return a stable index into the stylesheet's `color-N` classes."""
    return zlib.crc32(name.encode()) % _COLOR_COUNT


def _reformat_dates(text: str) -> str:
    """Convert the ISO dates in the agent's own `text` to the console's format."""
    return _ISO_DATE.sub(lambda m: format_calendar_date(datetime.date.fromisoformat(m[0])), text)
