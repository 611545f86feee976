"""Health: the supervision tree, `doctor`'s checks and dead letters."""

import contextlib

from starlette.responses import Response

from silobuzz.console.operator_pages import requests
from silobuzz.console.page import NavigationEntry, Page, PageRequest, Role
from silobuzz.doctor import chain
from silobuzz.doctor.checks import Check
from silobuzz.journal.queues import progress
from silobuzz.journal.tables import channels
from silobuzz.services.answers.formatting import format_count
from silobuzz.services.answers.recall import load_display_names
from silobuzz.services.commands.context import TransactionContext
from silobuzz.services.monitoring.dead_letters import requeue_dead_letters

_CHECKS_TIMEOUT_SECONDS = 300


async def show_actors(request: PageRequest) -> Response:
    services = request.services
    actors = list(services.get_tree_status().walk_tree())
    return await request.render_page(
        "operator/actors.html",
        actors=actors,
        statuses=sorted(services.health_registry.statuses.items()),
        backlogs=await services.journal.read(progress.get_backlogs),
        names=await services.journal.read_inline(load_display_names, []),
    )


async def show_checks(request: PageRequest) -> Response:
    return await request.render_page("operator/checks.html", checks=[])


async def run_checks(request: PageRequest) -> Response:
    """Check the settings and the services of this process, which flags may have changed."""
    services = request.services
    checks: list[Check] = []
    await chain.run_checks(
        lambda: services.settings,
        lambda _: contextlib.nullcontext(services.checked_services),
        checks.append,
    )
    return await request.render_page("operator/checks.html", checks=checks)


async def show_dead_letters(request: PageRequest) -> Response:
    journal = request.services.journal
    dead_letters = await journal.read(progress.list_dead_letters)
    return await request.render_page(
        "operator/dead_letters.html",
        listed=requests.select_slice(request, dead_letters),
        total_count=len(dead_letters),
        names=await journal.read_inline(load_display_names, []),
    )


async def retry_dead_letters(request: PageRequest) -> Response:
    def requeue_jobs(context: TransactionContext) -> str:
        requeued = requeue_dead_letters(context.db, request.form.getlist("job"))
        return f"Requeued {format_count(len(requeued), 'job')}."

    response = await requests.run_action(request, "/health/dead-letters", requeue_jobs, "retry")
    for channel in await request.services.journal.read(channels.list_pending_channels):
        request.services.wake_segmenter(channel)
    return response


PAGES = (
    Page("/health", show_actors, role=Role.OPERATOR, navigation=NavigationEntry("Health", "pulse")),
    Page("/health/checks", show_checks, role=Role.OPERATOR),
    Page(
        "/health/checks",
        run_checks,
        role=Role.OPERATOR,
        method="POST",
        timeout_seconds=_CHECKS_TIMEOUT_SECONDS,
    ),
    Page("/health/dead-letters", show_dead_letters, role=Role.OPERATOR),
    Page("/health/dead-letters/retry", retry_dead_letters, role=Role.OPERATOR, method="POST"),
)
