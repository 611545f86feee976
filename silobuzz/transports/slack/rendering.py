"""Rendering an `Answer` as mrkdwn that notifies nobody and fits one message."""

import re

import attrs

from silobuzz.domain.answers import Answer, RenderedAnswer
from silobuzz.transports.rendering import ANSWER_CHARACTERS_MAX, Dialect, MarkdownRenderer
from silobuzz.transports.slack import markup

_MRKDWN = Dialect(
    escape_text=markup.escape_text,
    quote_prose=markup.quote_prose,
    quote_code=markup.quote_code,
    escape_name=markup.escape_name,
    format_link=lambda label, url: f"<{markup.escape_text(url)}|{label}>",
    bullet="•",
)
_INDIVISIBLE = re.compile(r"`[^`]*`|<[^<>]*>|&\w+;|.", re.DOTALL)
_ELLIPSIS = "…"


@attrs.frozen
class SlackRenderer(MarkdownRenderer):
    _dialect: Dialect = _MRKDWN

    def render_answer(self, answer: Answer) -> RenderedAnswer:
        """Slack may split a longer message, and a retraction would then delete only one part."""
        rendered = super().render_answer(answer)
        if len(rendered.text) <= ANSWER_CHARACTERS_MAX:
            return rendered
        ends = (match.end() for match in _INDIVISIBLE.finditer(rendered.text))
        end = max((end for end in ends if end < ANSWER_CHARACTERS_MAX), default=0)
        return attrs.evolve(rendered, text=rendered.text[:end] + _ELLIPSIS)
