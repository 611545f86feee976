"""`silobuzz demo`."""

import contextlib
import io
import signal
import tempfile
import webbrowser
from pathlib import Path

import click
import trio

from silobuzz.cli import terminal
from silobuzz.common import logs


@click.command("demo")
@click.option("--chat", is_flag=True, help="Then type to the agent yourself.")
@click.option("--web", is_flag=True, help="Open the web console instead, on a month of chat.")
@click.option("--no-browser", is_flag=True, help="With --web: only print the links.")
def command(chat: bool, web: bool, no_browser: bool) -> None:
    """Watch the agent work, offline, in a fictional workspace."""
    if (chat and web) or (no_browser and not web):
        raise click.UsageError("Give either --chat, or --web with or without --no-browser.")
    logs.configure_logging("error", stream=io.StringIO())  # The demo crashes actors on purpose.
    with tempfile.TemporaryDirectory() as directory:
        if web:
            trio.run(_run_web_demo, Path(directory), not no_browser)
        else:
            trio.run(_run_demo, Path(directory), chat)


async def _run_web_demo(directory: Path, opens_browser: bool) -> None:
    from silobuzz.demo.web import MEMBER_NAME, start_web_demo
    from silobuzz.testing.workspace import open_workspace

    async def serve_demo() -> None:
        click.echo("Filling a fictional workspace…")
        async with open_workspace(directory) as workspace:
            demo = await start_web_demo(workspace)
            if opens_browser:
                link = await demo.issue_link(as_member=False)
                await trio.to_thread.run_sync(webbrowser.open, link, abandon_on_cancel=True)
            with contextlib.suppress(EOFError):
                while True:
                    click.echo(f"\nAs the operator:\n{await demo.issue_link(as_member=False)}")
                    click.echo(
                        f"As {MEMBER_NAME}, a member:\n{await demo.issue_link(as_member=True)}"
                    )
                    click.echo("Each link works once. Enter prints new ones; Ctrl-C ends the demo.")
                    await terminal.read_line()
            await trio.sleep_forever()

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(serve_demo)
            await anext(signals)
            nursery.cancel_scope.cancel()


async def _run_demo(directory: Path, is_interactive: bool) -> None:
    from silobuzz.demo import catchup_scenes, chat, scenes, slack_scene, topic_scenes
    from silobuzz.demo.stage import DemoWorkspace
    from silobuzz.testing.workspace import open_workspace

    async with open_workspace(directory) as workspace:
        demo = DemoWorkspace(workspace)
        await scenes.play_embedded_scenes(demo)
        await catchup_scenes.play_catchup_scenes(demo)
        await topic_scenes.play_topic_scene(demo)
        await (
            chat.run_chat(demo, terminal.read_line)
            if is_interactive
            else scenes.play_hybrid_scene(demo)
        )
    if not is_interactive:
        await slack_scene.play_slack_scene(directory / "slack")
