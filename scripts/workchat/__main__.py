"""Scores the agent's answers and labels on labelled workspaces. See docs/evaluation.md."""

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import trio

from scripts.workchat.chats import TRANSPORTS
from scripts.workchat.metrics import Json, compute_means
from scripts.workchat.replay import serve_replay
from scripts.workchat.runner import run_workspace
from silobuzz.common.errors import OperatorError
from silobuzz.common.logs import configure_logging
from silobuzz.settings.model import NAMES, parse_settings


def _parse_assignments(_context: object, _option: object, texts: Sequence[str]) -> dict[str, str]:
    settings = {name: value for name, _, value in (text.partition("=") for text in texts)}
    if unknown := settings.keys() - set(NAMES):
        raise click.BadParameter(f"no such setting: {', '.join(sorted(unknown))}")
    try:
        parse_settings(settings)
    except OperatorError as error:
        raise click.BadParameter(str(error)) from None
    return settings


@click.command(help=__doc__)
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parse_assignments,
    help="A setting of the agent.",
)
@click.option(
    "--replay",
    type=click.Path(file_okay=False, path_type=Path),
    help="Record prompts in this directory, and replay the replies in it.",
)
@click.option(
    "--every", type=click.IntRange(1), default=1, metavar="N", help="Ask only every Nth question."
)
@click.option("--paraphrases", is_flag=True, help="Ask each question in its last wording.")
@click.option("--replay-labels", is_flag=True, help="With --replay, let the model distill too.")
@click.option("--transport", type=click.Choice(TRANSPORTS), default="buzz", show_default=True)
@click.option(
    "--shared-store",
    is_flag=True,
    help="Compare the journal with PostgreSQL. Run it under scripts/with-postgres.",
)
@click.option("--verbose", is_flag=True, help="Print each wrong answer.")
def main(
    paths: Sequence[Path],
    settings: dict[str, str],
    replay: Path | None,
    replay_labels: bool,
    every: int,
    paraphrases: bool,
    transport: str,
    shared_store: bool,
    verbose: bool,
) -> None:
    configure_logging("error", "text")
    if replay and not replay_labels:
        settings = {"DISTILL_MODE": "rules"} | settings
    workspaces = [json.loads(path.read_text("utf-8")) for path in paths]
    sampled = [data | {"questions": data["questions"][::every]} for data in workspaces]
    for data in sampled if paraphrases else ():
        for question in data["questions"]:
            question["text"] = [question["text"], *question.get("paraphrases", ())][-1]
    if shared_store:
        if replay or transport != "buzz":
            raise click.UsageError("--shared-store takes neither --replay nor --transport.")
        report = trio.run(_compare_stores, sampled, settings, verbose)
    else:
        report = trio.run(_score_workspaces, sampled, settings, replay, transport, verbose)
    click.echo(json.dumps(report, indent=1))


async def _compare_stores(
    workspaces: Sequence[Json], settings: dict[str, str], is_verbose: bool
) -> dict[str, Any]:
    from scripts.workchat.shared_store import compare_stores  # Needs the postgres extra.

    if not (url := os.environ.get("SILOBUZZ_TEST_DATABASE_URL")):
        raise click.UsageError("--shared-store needs SILOBUZZ_TEST_DATABASE_URL.")
    observations = []
    for data in workspaces:
        observations += await compare_stores(data, settings, url, is_verbose=is_verbose)
    question_count = sum(name == "answer_seconds: shared" for name, _ in observations)
    return {"questions": question_count} | compute_means(observations)


async def _score_workspaces(
    workspaces: Sequence[Json],
    settings: dict[str, str],
    replay_directory: Path | None,
    transport: str,
    is_verbose: bool,
) -> dict[str, Any]:
    report: dict[str, Any] = {"questions": sum(len(data["questions"]) for data in workspaces)}
    observations = []
    async with contextlib.AsyncExitStack() as stack:
        if replay_directory:
            model = await stack.enter_async_context(serve_replay(replay_directory))
            report["prompts"] = model.counts
            defaults = {"LLM_MODEL": "replay", "LLM_DEADLINE_SECONDS": "25"}
            settings = defaults | settings | {"LLM_BASE_URL": model.url}
        for data in workspaces:
            observations += await run_workspace(
                data, settings, transport=transport, is_verbose=is_verbose
            )
    return report | compute_means(observations)


main()
