"""The error that a permission check or a handler raises to decline a command."""

from string.templatelib import Template

from silobuzz.domain.answers import Code, Paragraph


class CommandDeclined(Exception):
    """The command was not executed. `reason` is displayed to the caller."""

    def __init__(self, *parts: str | Template | Paragraph) -> None:
        super().__init__()
        self.reason = Paragraph.from_text(*parts)


class InvalidArgument(Exception):
    """The argument does not match the command's syntax. The reply is its usage line."""


def build_period_error() -> CommandDeclined:
    return CommandDeclined(
        t"I don't know that period. Try {Code('today')}, {Code('last week')}, {Code('3d')},"
        t" {Code('March')}, {Code('since Monday')} or {Code('Dec 3 to Dec 10')}."
    )
