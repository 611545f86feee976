"""Runs many random and SIGKILL scenarios: `python -m tests.chaos.campaign --help`."""

import concurrent.futures
import functools
import gc
import os
import random
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

import attrs
import click
import trio

from tests.chaos.membership_harness import run_membership_scenario
from tests.chaos.membership_scenario import generate_membership_scenario
from tests.chaos.runner import run_random_scenario, run_sigkill_scenario
from tests.chaos.scenario import generate_random_scenario, generate_sigkill_scenario
from tests.transports.drivers import TRANSPORTS

_KILLS_PER_RUN = 5
_JOBS_PER_CORE = 4  # A run spends most of its time waiting.
_VIOLATIONS_SHOWN_MAX = 6


@attrs.frozen
class Case:
    seed: int
    kill_count: int = 0
    changes_membership: bool = False
    transport: str = "buzz"

    @property
    def replay_options(self):
        if self.changes_membership:
            return f"--seed {self.seed} --runs 0 --kills 0 --reshuffles 1"
        counts = f"--runs {int(not self.kill_count)} --kills {self.kill_count}"
        return f"--seed {self.seed} {counts} --transport {self.transport}"

    def run_scenario(self):
        """Return None on success. On failure, keep the directory and return a report."""
        directory = Path(tempfile.mkdtemp(prefix=f"chaos-{self.seed}-"))
        arguments = (self.seed, self.kill_count) if self.kill_count else (self.seed,)
        generate_scenario, run = generate_random_scenario, run_random_scenario
        if self.kill_count:
            generate_scenario, run = generate_sigkill_scenario, run_sigkill_scenario
        elif self.changes_membership:
            generate_scenario, run = generate_membership_scenario, run_membership_scenario
        if not self.changes_membership:
            run = functools.partial(run, transport=self.transport)
        try:
            problems = [str(violation) for violation in trio.run(run, directory, *arguments)]
        except Exception as error:
            problems = [
                "".join(traceback.format_exception(leaf)) for leaf in _flatten_exceptions(error)
            ]
        if not problems:
            shutil.rmtree(directory)
            return None
        scenario = generate_scenario(*arguments)
        (directory / "scenario.txt").write_text(
            "\n".join(map(str, scenario.history + scenario.steps))
        )
        heading = f"FAILED {self.replay_options} ({scenario.mode}; files in {directory})"
        return "\n  ".join([heading, *problems[:_VIOLATIONS_SHOWN_MAX]])


def _flatten_exceptions(error):
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [leaf for member in error.exceptions for leaf in _flatten_exceptions(member)]


@click.command()
@click.option("--runs", "run_count", type=click.IntRange(0), default=1000, help="Randomised runs.")
@click.option(
    "--kills", "kill_count", type=click.IntRange(0), default=200, help="SIGKILLs, five to a run."
)
@click.option(
    "--reshuffles",
    "membership_run_count",
    type=click.IntRange(0),
    default=0,
    help="Runs that change channel membership and privacy.",
)
@click.option(
    "--transport", type=click.Choice(TRANSPORTS), help="By default, runs alternate between both."
)
@click.option("--seed", type=int, help="The first run's seed. Each later run takes the next.")
@click.option("--jobs", "job_count", type=click.IntRange(1), help="Number of worker processes.")
def main(run_count, kill_count, membership_run_count, transport, seed, job_count):
    """Check the agent's invariants under injected faults."""
    seed = random.randrange(10**9) if seed is None else seed
    kill_counts = [
        min(_KILLS_PER_RUN, kill_count - done_count)
        for done_count in range(0, kill_count, _KILLS_PER_RUN)
    ]
    cases = [Case(seed + index, count) for index, count in enumerate(kill_counts)]
    cases += [Case(seed + index) for index in range(run_count)]
    cases = [
        attrs.evolve(case, transport=transport or TRANSPORTS[case.seed % len(TRANSPORTS)])
        for case in cases
    ]
    cases += [Case(seed + index, changes_membership=True) for index in range(membership_run_count)]
    click.echo(
        f"Seed {seed}: {run_count} random runs, {membership_run_count} membership runs,"
        f" and {kill_count} SIGKILLs in {len(kill_counts)} runs"
    )
    gc.freeze()
    failure_count = 0
    job_count = job_count or _JOBS_PER_CORE * (os.cpu_count() or 1)
    with concurrent.futures.ProcessPoolExecutor(min(job_count, len(cases) or 1)) as pool:
        for done_count, report in enumerate(pool.map(Case.run_scenario, cases), 1):
            if report:
                failure_count += 1
                click.echo(report)
            if done_count % 100 == 0:
                click.echo(f"{done_count} of {len(cases)} done")
    click.echo(f"{len(cases) - failure_count} passed, {failure_count} failed")
    sys.exit(bool(failure_count))


if __name__ == "__main__":
    main()
