"""Overview: activity over time, and each channel's progress and readers."""

from starlette.responses import Response

from silobuzz.console.operator_pages import requests
from silobuzz.console.page import NavigationEntry, Page, PageRequest, Role
from silobuzz.services.commands.context import TransactionContext
from silobuzz.services.monitoring import visibility
from silobuzz.services.monitoring.activity import load_activity
from silobuzz.services.monitoring.channel_reports import load_channel_reports


async def show_overview(request: PageRequest) -> Response:
    day_count = requests.get_day_count(request)
    agent_id = request.services.agent_id
    grace_seconds = request.services.settings.channel_erase_grace_seconds

    def load_variables(context: TransactionContext) -> dict[str, object]:
        db, audience, now = context.db, context.audience, context.now
        listed = requests.select_slice(request, visibility.list_channels(audience))
        activity = load_activity(db, day_count, now, request.viewer.zone)
        return {
            "activity": activity,
            "day_labels": [f"{day.day} {day:%b}" for day in activity.days],
            "reports": load_channel_reports(db, listed.entries, grace_seconds),
            "visibility": visibility.load_visibility(db, audience, listed.entries, agent_id, now),
            "next_offset": listed.next_offset,
        }

    return await request.render_page(
        "operator/overview.html",
        status=200,
        day_count=day_count,
        day_counts=requests.DAY_COUNTS,
        **await requests.read_as_operator(request, load_variables),
    )


PAGES = (
    Page(
        "/overview",
        show_overview,
        role=Role.OPERATOR,
        navigation=NavigationEntry("Overview", "chart"),
    ),
)
