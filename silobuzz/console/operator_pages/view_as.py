"""View as: gives the operator's session the audience of one channel."""

from starlette.responses import Response

from silobuzz.common.errors import OperatorError
from silobuzz.console.operator_pages import requests
from silobuzz.console.page import NavigationEntry, Page, PageRequest, Role
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.tables import channels, console_credentials
from silobuzz.services.commands.context import TransactionContext
from silobuzz.services.monitoring import visibility


async def show_view_as(request: PageRequest) -> Response:
    viewed, agent_id = request.viewer.channel, request.services.agent_id

    def load_variables(context: TransactionContext) -> dict[str, object]:
        audience = context.audience
        listed = visibility.list_channels(audience)
        readable, hidden = visibility.partition_sources(audience, viewed.id) if viewed else ([], [])
        return {
            "channels": listed,
            "visibility": visibility.load_visibility(
                context.db, audience, listed, agent_id, context.now
            ),
            "readable": readable,
            "hidden": hidden,
        }

    variables = await requests.read_as_operator(request, load_variables)
    return await request.render_page("operator/view_as.html", status=200, **variables)


async def set_viewed_channel(request: PageRequest) -> Response:
    channel = ChannelId(request.form.get("channel", ""))

    def set_channel(context: TransactionContext) -> str:
        if channel and channel not in channels.get_joined_channels(context.db):
            raise OperatorError("The agent is not in that channel.")
        session_id = request.viewer.session.id
        console_credentials.set_viewed_channel(context.db, session_id, channel or None)
        return "" if channel else "You see everything again."

    return await requests.run_action(request, "/view-as", set_channel)


PAGES = (
    Page(
        "/view-as", show_view_as, role=Role.OPERATOR, navigation=NavigationEntry("View as", "eye")
    ),
    Page("/view-as", set_viewed_channel, role=Role.OPERATOR, method="POST"),
)
