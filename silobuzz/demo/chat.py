"""The interactive chat that follows the scripted scenes."""

from collections.abc import Awaitable, Callable

import click

from silobuzz.demo.stage import DemoWorkspace, print_title


async def run_chat(demo: DemoWorkspace, read_line: Callable[[], Awaitable[str]]) -> None:
    workspace, channel = demo.workspace, "eng"
    user = workspace.relay.create_user("you")
    for channel_id in demo.channels.values():
        workspace.relay.add_member(channel_id, user.public)
    print_title(
        "Your turn. Try a decision, `@silo …?` or `!help`. `#support` changes channel; Ctrl-D ends"
    )
    while True:
        click.echo(f"{'#' + channel:9}{'<you>':8}", nl=False)
        try:
            line = await read_line()
        except EOFError:
            click.echo()
            return
        if line.removeprefix("#") in demo.channels:
            channel = line.removeprefix("#")
        elif line:
            message = workspace.post_message(user, demo.channels[channel], line)
            await workspace.wait_until_idle()
            for answer in workspace.list_answers(message):
                demo.print_message(channel, "silo", answer.content)
