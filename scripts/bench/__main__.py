"""Times each feature as users call it: `make bench ARGS="growth --messages 100000"`."""

import multiprocessing
import os
import tempfile

import click
import trio

from scripts.bench import (
    contention,
    interfaces,
    lists,
    member_pages,
    operator_pages,
    restart,
    several_workspaces,
    shared_database,
    slack_chat,
    slack_export,
    soak,
    stores,
    upgrade,
    workloads,
)

PARTS = {
    "chat": workloads.benchmark_chat,
    "history": workloads.benchmark_history,
    "slack": slack_chat.benchmark_slack_chat,
    "shell": interfaces.benchmark_shell,
    "server": interfaces.benchmark_server,
    "lists": lists.benchmark_lists,
    "member": member_pages.benchmark_member_pages,
    "operator": operator_pages.benchmark_operator_pages,
    "import": slack_export.benchmark_import,
    "stores": stores.benchmark_replication,
    "postgres": shared_database.benchmark_shared_database,
    "workspaces": several_workspaces.benchmark_workspaces,
    "model": stores.benchmark_slow_model,
    "restart": restart.benchmark_restart,
    "upgrade": upgrade.benchmark_upgrade,
    "contention": contention.benchmark_contention,
    "idle": workloads.benchmark_idle,
    "growth": workloads.benchmark_growth,
    "soak": soak.benchmark_soak,
}
_SLOW_PARTS = ("contention", "idle", "growth", "soak")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--messages",
    "message_count",
    type=click.IntRange(100),
    default=10_000,
    help="Number of messages to ingest, or in the journal.",
)
@click.option("--seed", default=1)
def main(parts, message_count, seed):
    failed_parts = []
    with tempfile.TemporaryDirectory() as directory:
        os.environ.setdefault("BENCH_JOURNAL_DIRECTORY", directory)
        for part in parts or [part for part in PARTS if part not in _SLOW_PARTS]:
            print(f"\n# {part}, {message_count:,} messages, {os.cpu_count()} cores", flush=True)
            # A process of its own: the peak memory of children is never reset.
            process = multiprocessing.get_context("spawn").Process(
                target=trio.run, args=(PARTS[part], message_count, seed)
            )
            process.start()
            process.join()
            failed_parts += [part] if process.exitcode else []
    if failed_parts:
        raise click.ClickException(f"these parts failed: {', '.join(failed_parts)}")


main()
