"""`silobuzz retry`."""

import click

from silobuzz.cli.operating import open_existing_journal
from silobuzz.cli.output import json_option, print_report
from silobuzz.common.text import collapse_whitespace
from silobuzz.journal.queues import outbox_erasure
from silobuzz.journal.tables import channels, silo_access
from silobuzz.services.answers.formatting import format_count
from silobuzz.services.monitoring.dead_letters import requeue_dead_letters, select_dead_letters
from silobuzz.settings import model


@click.command("retry")
@click.argument("jobs", nargs=-1)
@click.option("--list", "only_list", is_flag=True, help="List them, and requeue nothing.")
@click.option(
    "--cleaned",
    is_flag=True,
    help="The silo's owner has deleted what the agent could not: stop warning.",
)
@click.option(
    "--no-inherited-data",
    is_flag=True,
    help="No silo holds private text from onesilo-buzz: show the silos' own memories.",
)
@json_option
def command(
    jobs: tuple[str, ...], only_list: bool, cleaned: bool, no_inherited_data: bool, as_json: bool
) -> None:
    """List and requeue the dead letters (failed jobs), or only those named."""
    if cleaned and no_inherited_data:
        raise click.UsageError("Pass --cleaned and --no-inherited-data in separate commands.")
    with open_existing_journal(model.load_settings()) as journal:
        if no_inherited_data:
            journal.write_blocking(silo_access.dismiss_inherited_data)
            text = "Messages from before the first start no longer restrict the silos."
            print_report(as_json, {"inherited_data": False}, text)
            return
        if cleaned:
            dismissed_count = journal.write_blocking(outbox_erasure.dismiss_unerasable)
            print_report(
                as_json,
                {"dismissed": dismissed_count},
                f"Dismissed {format_count(dismissed_count, 'warning')}.",
            )
            return
        if only_list:
            dead_letters = journal.read_blocking(select_dead_letters, jobs)
        else:
            dead_letters = journal.write_blocking(requeue_dead_letters, jobs)
        names = {c.id: c.name for c in journal.read_blocking(channels.get_channels).values()}
    job_count = format_count(len(dead_letters), "job")
    outcome = f"{job_count} failed." if only_list else f"Requeued {job_count} for the agent."
    print_report(
        as_json,
        [
            {
                "job": job.name,
                "what": job.job_type,
                "number": job.number,
                "channel": job.channel,
                "error": job.error,
                "requeued": not only_list,
            }
            for job in dead_letters
        ],
        *(
            collapse_whitespace(
                f"{job.name} in {names.get(job.channel) or job.channel}: {job.error}"
            )
            for job in dead_letters
        ),
        outcome if dead_letters else "There are no dead letters.",
    )
