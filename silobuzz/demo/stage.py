"""A workspace that prints its messages."""

import re
from collections.abc import Callable

import click

from silobuzz.testing.workspace import Workspace
from silobuzz.transports.buzz.events import Event

_LINK = re.compile(r"\[(event \w+)\]\(buzz://[^)]+\)")


def print_title(title: str) -> None:
    click.secho(f"\n── {title}", bold=True)


def print_comment(text: str) -> None:
    click.secho(f"{'':17}({text})", dim=True)


def print_message(channel: str, author: str, text: str) -> None:
    body = text.replace("\n", f"\n{'':17}")
    click.secho(
        f"{'#' + channel:9}{f'<{author}>':8}{body}", fg="green" if author == "silo" else None
    )


class DemoWorkspace:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.people = {
            "olga": workspace.olga,
            "alice": workspace.alice,
            "bob": workspace.bob,
            "carol": workspace.carol,
        }
        self.channels = {
            "eng": workspace.create_channel("eng"),
            "support": workspace.create_channel("support"),
            "board": workspace.create_channel("board", [workspace.alice], private=True),
        }

    def post_message(
        self,
        channel: str,
        author: str,
        text: str,
        *,
        at: float | None = None,
        reply_to: Event | None = None,
    ) -> Event:
        self.print_message(channel, author, f"(in the thread) {text}" if reply_to else text)
        return self.workspace.post_message(
            self.people[author], self.channels[channel], text, at=at, reply_to=reply_to
        )

    def edit_message(self, channel: str, author: str, message: Event, text: str) -> None:
        self.print_message(channel, author, f"(edits that to) {text}")
        self.workspace.edit_message(self.people[author], message, text)

    async def ask_question(
        self, channel: str, author: str, text: str, *, reply_to: Event | None = None
    ) -> None:
        request = self.post_message(channel, author, text, reply_to=reply_to)
        answer = await self.workspace.wait_for_answer(request)
        self.print_message(channel, "silo", answer.content)

    def print_message(self, channel: str, author: str, text: str) -> None:
        """Print `text` with each link replaced by its label, as a client displays it."""
        print_message(channel, author, _LINK.sub(r"\1", text))

    async def wait_until(self, condition: Callable[[], object]) -> None:
        await self.workspace.relay.wait_until(condition)
