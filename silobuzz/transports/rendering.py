"""The layout of an `Answer` as text. A `Dialect` escapes all untrusted parts of it."""

from collections.abc import Callable, Sequence

import attrs

from silobuzz.domain.answers import (
    Answer,
    BulletList,
    Code,
    DisplayNames,
    Name,
    Paragraph,
    Quotation,
    RenderedAnswer,
    Section,
    Span,
    Summary,
)
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import Memory, ResultItem
from silobuzz.nlp.text import relative_dates
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.user_keys import replace_user_keys
from silobuzz.services.answers.formatting import (
    describe_state,
    format_date,
    format_label,
    list_related,
    shorten_id,
)
from silobuzz.transports.buzz import markup
from silobuzz.transports.links import (
    build_message_link,
    build_source_link,
    is_slack_message,
    replace_message_links,
)

ANSWER_CHARACTERS_MAX = 4000
_TRUNCATION_NOTICE = "… and more."
_NEXT_PAGE_NOTICE = "… and more: say `!more`."


@attrs.frozen(kw_only=True)
class Dialect:
    """How one markup language writes each kind of `Span`, a link and a list item."""

    escape_text: Callable[[str], str]
    quote_prose: Callable[[str], str]
    quote_code: Callable[[str], str]
    escape_name: Callable[[str], str]
    format_link: Callable[[str, str], str]
    """Takes the label and the URL."""
    bullet: str


_MARKDOWN = Dialect(
    escape_text=str,
    quote_prose=markup.quote_prose,
    quote_code=markup.quote_code,
    escape_name=markup.escape_name,
    format_link=lambda label, url: f"[{label}]({url})",
    bullet="-",
)


@attrs.frozen
class MarkdownRenderer:
    """The `Renderer` for Buzz's clients, and for the shell and the server on any transport."""

    _dialect: Dialect = _MARKDOWN

    def build_message_link(
        self, channel: ChannelId, message: MessageId, thread: MessageId | None
    ) -> str:
        return build_message_link(channel, message, thread)

    def build_permalink(self, memory: Memory, display_names: DisplayNames) -> str | None:
        return build_source_link(memory, display_names)

    def replace_message_links(self, text: str) -> str:
        return replace_message_links(text)

    def render_answer(self, answer: Answer) -> RenderedAnswer:
        """Render `answer`, truncating its sections to fit `ANSWER_CHARACTERS_MAX`."""
        sections = [block for block in answer.blocks if isinstance(block, Section)]
        other_texts = [
            self._render_block(b, answer.display_names)
            for b in answer.blocks
            if not isinstance(b, Section)
        ]
        notice = _NEXT_PAGE_NOTICE if answer.page else _TRUNCATION_NOTICE
        reserved_characters = sum(len(text) + 2 for text in (*other_texts, notice))
        entries = self._fit_entries(sections, answer, ANSWER_CHARACTERS_MAX - reserved_characters)
        remaining_texts, remaining_entries = iter(other_texts), iter(entries)
        texts: list[str] = []
        items: list[ResultItem] = []
        for block in answer.blocks:
            if not isinstance(block, Section):
                texts.append(next(remaining_texts))
            elif fitted := next(remaining_entries):
                lines = (
                    f"{number}. {entry}" for number, entry in enumerate(fitted, len(items) + 1)
                )
                texts.append("\n".join([self.render_paragraph(block.heading), *lines]))
                items += block.items[: len(fitted)]
        has_more = answer.has_more or len(items) < sum(len(section.items) for section in sections)
        texts += [notice] if has_more and items else []
        return RenderedAnswer(answer, "\n\n".join(texts), items, has_more)

    def _fit_entries(
        self, sections: Sequence[Section], answer: Answer, characters_max: int
    ) -> list[list[str]]:
        """Render the items of `sections` round-robin while they fit, and at least one in all."""
        entries: list[list[str]] = [[] for _ in sections]
        length = 0
        for index in range(max((len(section.items) for section in sections), default=0)):
            for section, fitted in zip(sections, entries, strict=True):
                if index >= len(section.items):
                    continue
                entry = self._render_item(section.items[index], answer)
                length += len(f"\n99. {entry}")
                length += 0 if index else len(self.render_paragraph(section.heading)) + 2
                if length > characters_max and any(entries):
                    return entries
                fitted.append(entry)
        return entries

    def render_paragraph(self, paragraph: Paragraph) -> str:
        return "".join(map(self._render_span, paragraph.spans))

    def _render_span(self, span: Span) -> str:
        match span:
            case str():
                return self._dialect.escape_text(span)
            case Quotation(text):
                return self._dialect.quote_prose(text)
            case Code(text):
                return self._dialect.quote_code(text)
            case Name(text):
                return self._dialect.escape_name(text)

    def _render_block(
        self, block: Paragraph | BulletList | Summary, display_names: DisplayNames
    ) -> str:
        match block:
            case Paragraph():
                return self.render_paragraph(block)
            case BulletList(items, heading):
                lines = [f"{self._dialect.bullet} {self.render_paragraph(item)}" for item in items]
                return "\n".join([self.render_paragraph(heading), *lines] if heading else lines)
            case Summary(text, ()):
                return f"AI answer: {self._dialect.quote_prose(text)}"
            case Summary(text, citations):
                links = ", ".join(
                    self._render_link(m, display_names, f"message {number}")
                    or f"id {shorten_id(m.id)}"
                    for number, m in enumerate(citations, 1)
                )
                return f"AI summary: {self._dialect.quote_prose(text)} — {links}"

    def _render_item(self, item: ResultItem, answer: Answer) -> str:
        memory = item.memory
        excerpt = extract_excerpt(
            replace_user_keys(memory.text, answer.display_names.names), answer.query
        )
        author_zone = answer.display_names.get_author_zone(memory)
        dates = relative_dates.resolve_dates(excerpt, memory.created_at, author_zone)
        date_notes = "".join(
            f" ({self._dialect.escape_name(phrase)} = {date})" for phrase, date in dates[:2]
        )
        label = format_label(item, answer.display_names)
        lines = [
            f"{label}: {self._dialect.quote_prose(excerpt)}{date_notes}",
            f"   — {self._render_source(memory, answer)} (id {shorten_id(memory.id)})",
        ]
        if state := self.render_paragraph(describe_state(item, answer.display_names)):
            lines.append(f"   {state}")
        for other, relation, text in list_related(item):
            quotation = f" {self._dialect.quote_prose(text)} —" if text else ""
            lines.append(f"   {relation}{quotation} {self._render_source(other, answer)}")
        return "\n".join(lines)

    def _render_source(self, memory: Memory, answer: Answer) -> str:
        display_names = answer.display_names
        names = [display_names.get_author_name(memory), display_names.get_channel_name(memory)]
        parts = [
            " in ".join(self._dialect.escape_name(name) for name in names if name),
            memory.credit and self._dialect.escape_name(memory.credit),
            format_date(memory, display_names.zone),
            self._render_link(memory, display_names, "view message"),
        ]
        return ", ".join(filter(None, parts))

    def _render_link(self, memory: Memory, display_names: DisplayNames, slack_label: str) -> str:
        """Label a Buzz message with its event id. Slack shows no id, so it gets `slack_label`."""
        if not memory.event:
            return ""
        label = slack_label if is_slack_message(memory) else f"event {memory.event[:8]}"
        link = build_source_link(memory, display_names)
        return self._dialect.format_link(label, link) if link else label
