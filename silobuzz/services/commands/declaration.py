"""The types that declare a command. The type determines where the command runs."""

from collections.abc import Awaitable, Callable

import attrs

from silobuzz.domain.answers import Answer
from silobuzz.nlp.intent.commands import Command, CommandName
from silobuzz.services.commands.context import ChatContext, QueryContext


@attrs.frozen
class Declaration:
    name: CommandName
    """The word after `!`, which is also stored in `requests.verb`."""
    syntax: str
    """The arguments: `<required>` or `[optional]`."""
    help: str

    @property
    def usage(self) -> str:
        return f"!{self.name} {self.syntax}".rstrip()

    def has_required_arguments(self, argument: str) -> bool:
        required_count = self.syntax.count("<")
        return len(argument.split(maxsplit=required_count)) >= required_count


@attrs.frozen
class Mutation[Target](Declaration):
    """A command that runs in the ChannelSegmenter's transaction, and so in channel order."""

    permission: Callable[[ChatContext, Command], Target]
    handler: Callable[[ChatContext, Target], Answer]
    resolve_argument: Callable[[QueryContext], Awaitable[str]] | None = None
    """Looks up the argument in a remote store when the request is deferred to the Responder."""


@attrs.frozen
class Query[Target](Declaration):
    """A command that runs in the Responder, and so may wait for a model or a remote store."""

    permission: Callable[[QueryContext, Command], Target]
    handler: Callable[[QueryContext, Target], Awaitable[Answer]]
