"""`silobuzz status`."""

import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import click
import orjson

from silobuzz.agent.monitor import STATUS_FILE
from silobuzz.app import directory_lock
from silobuzz.cli.operating import open_existing_journal
from silobuzz.cli.output import json_option, print_report
from silobuzz.common.errors import OperatorError, Outage
from silobuzz.common.health import get_failure_counter, get_workspace_component
from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.channels import MembershipStatus
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables import channels
from silobuzz.services.answers.formatting import format_count
from silobuzz.services.monitoring.channel_reports import load_channel_reports
from silobuzz.settings import model, workspaces
from silobuzz.settings.model import Settings
from silobuzz.settings.workspaces import WorkspaceDefinition

Document = dict[str, Any]

_STALE_SECONDS = 30
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


@click.command("status")
@json_option
def command(as_json: bool) -> None:
    """Show the running actors, and how far each channel has got."""
    definitions, now = workspaces.filter_selected(model.load_workspaces()), time.time()
    if not definitions:
        status, lines = _build_report(model.load_settings(), now)
        print_report(as_json, status, *lines)
        return
    process = _load_agent_status(model.load_process_settings().silobuzz_data_dir, now)
    reports = [_build_workspace_report(definition, process, now) for definition in definitions]
    if workspaces.get_selected_name():
        print_report(as_json, reports[0][0], *reports[0][1])
        return
    statuses = [status for status, _ in reports]
    document = {"running": process["running"], "pid": process["pid"], "workspaces": statuses}
    print_report(as_json, document, *_format_workspace_table(statuses))


def _build_workspace_report(
    definition: WorkspaceDefinition, process: Document, now: float
) -> tuple[Document, list[str]]:
    name = definition.name
    last_report = process["conditions"].get(get_workspace_component(name))
    failure = last_report["text"] if last_report and not last_report["ok"] else None
    try:
        status, lines = _build_report(model.parse_workspace(definition), now)
    except (OperatorError, Outage) as error:  # The other workspaces are still reported.
        is_running = bool(last_report and last_report["ok"])
        status, lines = {"running": is_running, "conditions": {}, "channels": []}, []
        failure = failure or str(error)
    failure_count = process["counts"].get(get_failure_counter(name), 0)
    if failure:
        state = "failed"
    else:
        state = "stopped" if not status["running"] else "running" if last_report else "starting"
    summary = {
        "workspace": name,
        "state": state,
        "failure": failure,
        "failure_count": failure_count,
    }
    status = summary | status
    return status, [f"[{name}]", collapse_whitespace(failure or ""), *lines]


def _format_workspace_table(statuses: list[Document]) -> Iterator[str]:
    width = max(len("Workspace"), *(len(status["workspace"]) for status in statuses))
    yield f"{'Workspace':{width}}  State     Failures  Channels   Memories  Fault"
    for status in statuses:
        faults = [
            condition["text"] for condition in status["conditions"].values() if not condition["ok"]
        ]
        memory_count = sum(channel["memories"] for channel in status["channels"])
        yield (
            f"{status['workspace']:{width}}  {status['state']:8} {status['failure_count']:9}"
            f" {len(status['channels']):9} {memory_count:10,}"
            f"  {collapse_whitespace(status['failure'] or next(iter(faults), ''))}"
        ).rstrip()
    yield "\nFor actors and channels, add --workspace NAME."


def _build_report(settings: Settings, now: float) -> tuple[Document, list[str]]:
    """Return the status as a JSON document and as lines of text."""
    status = _load_agent_status(settings.silobuzz_data_dir, now)
    status["channels"] = []
    if settings.journal_path.exists():
        with open_existing_journal(settings) as journal, ALLOWS_PENDING_ERASURES.set(True):
            status["channels"] = journal.read_blocking(
                _load_channel_statuses, settings.channel_erase_grace_seconds, now
            )
    lines = [_format_headline(status, settings.silobuzz_data_dir.resolve())]
    for component, component_status in status["conditions"].items():
        lines.append(
            f"  {'ok' if component_status['ok'] else 'FAULT':6}{component}:"
            f" {collapse_whitespace(component_status['text'])}"
        )
    if status["tree"]:
        lines += [f"\n{'Actor':44} {'State':12} Restarts  Mailbox  Last error"]
        lines += _format_actor_tree(
            status["tree"], {c["id"]: c["name"] for c in status["channels"]}
        )
    for channel in status["channels"]:
        lines += _format_channel(channel, now)
    return status, lines


def _load_agent_status(data_directory: Path, now: float) -> Document:
    started_at = directory_lock.get_lock_time(data_directory)
    status: Document = {
        "running": started_at is not None,
        "uptime_seconds": started_at and round(now - started_at, 1),
        "report_age_seconds": None,
        "pid": None,
        "tree": None,
        "conditions": {},
        "counts": {},
    }
    path = data_directory / STATUS_FILE
    try:
        # A file older than `started_at` was written by a previous run.
        if started_at is not None and (written_at := path.stat().st_mtime) >= started_at:
            age = {"report_age_seconds": round(max(now - written_at, 0), 1)}
            return status | dict(orjson.loads(path.read_bytes())) | age
    except OSError, ValueError:
        pass
    return status


def _load_channel_statuses(
    db: sqlite3.Connection, grace_seconds: int, now: float
) -> list[Document]:
    documents = []
    for report in load_channel_reports(db, channels.get_channels(db).values(), grace_seconds):
        channel, state = report.channel, report.progress
        waiting = {
            queue: {"count": work.count, "age_seconds": round(max(now - work.since, 0), 1)}
            for queue, work in state.waiting.items()
        }
        documents.append(
            {
                "id": channel.id,
                "name": channel.name,
                "standing": channel.membership,
                "erase_at": report.erase_at,
                "privacy": "dm" if channel.is_dm else "open" if channel.is_open else "private",
                **attrs.asdict(state),
                "waiting": waiting,
                "set_aside": report.dead_letter_count,
            }
        )
    return documents


def _format_headline(status: Document, data_directory: Path) -> str:
    if not status["running"]:
        return f"No agent is running on {data_directory}."
    uptime, report_age = _format_duration(status["uptime_seconds"]), status["report_age_seconds"]
    if report_age is None:
        return f"The agent started {uptime} ago, and has not reported yet."
    headline = f"The agent has been running for {uptime} (pid {status['pid']})."
    if report_age > _STALE_SECONDS:
        age = _format_duration(report_age)
        return f"{headline} Its last report is {age} old: stuck, or out of disk."
    return headline


def _format_actor_tree(actor: Document, names: dict[str, str], depth: int = 0) -> Iterator[str]:
    role, _, channel = actor["name"].partition(" ")
    name = "  " * depth + collapse_whitespace(f"{role} {names.get(channel) or channel}")
    yield (
        f"{name:44.44} {actor['state']:12} {actor['restarts']:8} {actor['mailbox_depth']:8}"
        f"  {collapse_whitespace(actor['last_error'] or '')}"
    ).rstrip()
    for child in actor["children"]:
        yield from _format_actor_tree(child, names, depth + 1)


def _format_channel(channel: Document, now: float) -> Iterator[str]:
    description = (
        f"{channel['name']} ({channel['id']}, {channel['privacy']}, {channel['standing']})"
    )
    memory_count = format_count(channel["memories"], "memory", "memories")
    yield f"\n{collapse_whitespace(description)}: {memory_count}"
    if channel["standing"] is MembershipStatus.JOINED:
        complete_through, pending_count = channel["complete_through"], channel["history_waiting"]
        age = _format_duration(max(now - complete_through, 0))
        yield f"  complete through {_format_timestamp(complete_through)}, {age} ago"
        if history_until := channel["history_until"]:
            date = _format_timestamp(history_until)
            yield f"  history: may be more before {date}; {pending_count:,} events to apply"
        elif pending_count:
            yield f"  history: all fetched, {pending_count:,} events to apply"
        else:
            yield "  history: all read"
    if erase_at := channel["erase_at"]:
        date = _format_timestamp(erase_at)
        yield f"  deleted in the workspace; its memory will be erased after {date}"
    for queue, work in channel["waiting"].items():
        age = _format_duration(work["age_seconds"])
        yield f"  waiting {queue}: {work['count']:,}, the oldest for {age}"
    if channel["held"]:
        yield f"  for the silo's owner to confirm: {format_count(channel['held'], 'write')}"
    if channel["stranded"]:
        item_count = format_count(channel["stranded"], "forgotten item")
        yield f"  for the silo's owner to delete: {item_count}"
    if channel["set_aside"]:
        job_count = format_count(channel["set_aside"], "job")
        yield f"  dead letters: {job_count}; see `silobuzz retry --list`"


def _format_duration(seconds: float) -> str:
    unit, size = next(((u, size) for u, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{seconds / size:.0f} {unit}"


def _format_timestamp(timestamp: int) -> str:
    return time.strftime("%F %T UTC", time.gmtime(timestamp))
