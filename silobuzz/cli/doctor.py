"""`silobuzz doctor`."""

import functools
from collections.abc import Callable

import attrs
import click
import trio

from silobuzz.app.dependencies import open_services
from silobuzz.cli.output import json_option, print_report
from silobuzz.common import logs
from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace
from silobuzz.doctor.chain import run_checks
from silobuzz.doctor.checks import Check, CheckStatus
from silobuzz.settings import model, workspaces
from silobuzz.settings.model import Settings


@click.command("doctor")
@json_option
def command(as_json: bool) -> None:
    """Check the settings, the connections and the disk, and name the first fault."""
    logs.configure_logging("error")
    names = _list_workspace_names()
    if not names or workspaces.get_selected_name():
        document = _check_workspace(model.load_settings, as_json)
    else:
        reports: list[dict[str, object]] = []
        for name in names:
            if not as_json:
                click.echo(f"{'\n' if reports else ''}[{name}]")
            load_settings = functools.partial(model.load_workspace_settings, name)
            reports.append({"workspace": name} | _check_workspace(load_settings, as_json))
        document = {"ok": all(report["ok"] for report in reports), "workspaces": reports}
    if as_json:
        print_report(as_json, document)
    if not document["ok"]:
        raise click.exceptions.Exit(1)


def _list_workspace_names() -> list[str]:
    try:
        return [definition.name for definition in model.load_workspaces()]
    except OperatorError:
        return []  # The check of the settings reports it.


def _check_workspace(load_settings: Callable[[], Settings], as_json: bool) -> dict[str, object]:
    """Return the JSON document. Unless `as_json`, also print each check as it ends."""
    checks: list[Check] = []

    def report_check(check: Check) -> None:
        checks.append(check)
        if not as_json:
            click.echo(f"{check.verdict:8} {check.link:10} {collapse_whitespace(check.text)}")

    trio.run(run_checks, load_settings, open_services, report_check)
    first_broken = next((check for check in checks if check.verdict is CheckStatus.BROKEN), None)
    if not as_json:
        click.echo(
            f"\nThe first failed check is {first_broken.link}:"
            f" {collapse_whitespace(first_broken.text)}"
            if first_broken
            else "\nNo check failed."
        )
    return {
        "ok": first_broken is None,
        "first_broken": first_broken and first_broken.link,
        "checks": [attrs.asdict(check) for check in checks],
    }
