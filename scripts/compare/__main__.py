"""Measures silobuzz and Mem0 on the same messages and questions, one after the other.

Mem0 is installed with pip in a virtual environment of its own, which later runs reuse.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from scripts.compare.mem0_environment import MEM0_VERSION, prepare_environment
from scripts.training.workspaces import load_workspaces

_PROJECT_DIRECTORY = Path(__file__).parents[2]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, metavar="[WORKSPACE]...")
@click.option(
    "--cache-directory",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=lambda: Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "silobuzz"),
    help="Where Mem0 and its model are installed. By default, in the user's cache directory.",
)
@click.option(
    "--no-vectors", is_flag=True, help="Ask silobuzz before it has encoded any of the messages."
)
def main(names, cache_directory, no_vectors):
    by_name = {workspace.name: workspace for workspace in load_workspaces()}
    if unknown := set(names) - by_name.keys():
        raise click.UsageError(f"not in scripts/training/data: {', '.join(sorted(unknown))}")
    workspaces = [by_name[n] for n in names] or [w for w in by_name.values() if w.split == "test"]
    inputs = [build_input(workspace) | {"no_vectors": no_vectors} for workspace in workspaces]
    expected = [keys for workspace in workspaces for *_, keys in list_questions(workspace)]
    mem0_python, model_directory = prepare_environment(cache_directory)
    commands = {
        "silobuzz": [sys.executable, "-m", "scripts.compare.silobuzz_worker"],
        f"Mem0 {MEM0_VERSION}": [mem0_python, "-m", "scripts.compare.mem0_worker", model_directory],
    }
    message_count = sum(len(workspace.messages) for workspace in workspaces)
    click.echo(
        f"{len(workspaces)} workspaces, {message_count:,} messages,"
        f" {sum(map(bool, expected)):,} answerable and {expected.count([]):,} unanswerable"
        f" questions, {os.process_cpu_count()} cores"
    )
    columns = [
        compute_metrics(run_worker(command, inputs), message_count, expected)
        for command in commands.values()
    ]
    click.echo(f"{'':44}" + "".join(f"{name:>14}" for name in commands))
    for metric in columns[0]:
        click.echo(f"{metric:44}" + "".join(f"{column[metric]:>14}" for column in columns))


def list_questions(workspace):
    """Return the channel, asker, text and expected keys of each wording of each question."""
    return [
        (question.channel, question.asker, text, question.expected_first)
        for question in workspace.questions
        for text in (question.text, *question.paraphrases)
    ]


def build_input(workspace):
    """Return what a worker gets of `workspace`: no labels and no expected answers."""
    return {
        "open_channels": sorted(workspace.open_channels),
        "bots": workspace.bots,
        "messages": [
            {
                "key": message.key,
                "channel": message.channel,
                "author": message.author,
                "timestamp": message.timestamp,
                "text": message.text,
                "reply_to": message.reply_to,
            }
            for message in workspace.messages
        ],
        "questions": [
            {"channel": channel, "asker": asker, "text": text}
            for channel, asker, text, _ in list_questions(workspace)
        ],
    }


def run_worker(command, inputs):
    """Return the `Measurements` that `command` prints for `inputs`, as a dictionary."""
    with tempfile.TemporaryDirectory() as directory:
        # Mem0 reads these on import. No worker may send telemetry or download anything.
        settings = {"MEM0_DIR": directory, "MEM0_TELEMETRY": "False", "HF_HUB_OFFLINE": "1"}
        process = subprocess.run(
            command,
            input=json.dumps(inputs).encode(),
            stdout=subprocess.PIPE,
            cwd=_PROJECT_DIRECTORY,
            env=os.environ | settings | {"TMPDIR": directory},
            check=True,
        )
    return json.loads(process.stdout)


def compute_metrics(measurements, message_count, expected):
    """`expected` has the right keys of each question, and is empty for an unanswerable one."""
    pairs = list(zip(measurements["answers"], expected, strict=True))
    matches = [[key in keys for key in answer] for answer, keys in pairs if keys]
    quantiles = statistics.quantiles(measurements["answer_seconds"], n=20, method="inclusive")
    shares = {
        "Answerable: the first result is right": [any(match[:1]) for match in matches],
        "Answerable: one of the first three is right": [any(match[:3]) for match in matches],
        "Answerable: declined": [not match for match in matches],
        "Unanswerable: declined": [not answer for answer, keys in pairs if not keys],
    }
    rate = message_count / measurements["index_cpu_seconds"]
    cpu_seconds = measurements["answer_cpu_seconds"] / len(expected)
    return {
        "Messages indexed per CPU-second": f"{rate:.0f}",
        "Answer, p50 (ms)": f"{1000 * quantiles[9]:.1f}",
        "Answer, p95 (ms)": f"{1000 * quantiles[18]:.1f}",
        "Answer, mean CPU time (ms)": f"{1000 * cpu_seconds:.1f}",
        "Resident memory (MB)": f"{measurements['resident_bytes'] / 1e6:.0f}",
    } | {name: f"{statistics.fmean(flags):.3f}" if flags else "-" for name, flags in shares.items()}


if __name__ == "__main__":
    main()
