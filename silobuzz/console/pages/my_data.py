"""My data: what is remembered from the viewer, their subscriptions, and their privacy choices."""

import time

from starlette.responses import Response

from silobuzz.console.page import NavigationEntry, Page, PageRequest, Role
from silobuzz.domain.answers import Answer
from silobuzz.domain.paging import parse_cursor
from silobuzz.journal.tables import console_credentials, subscriptions
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.services.answers.personal_data import load_personal_data
from silobuzz.services.catchup.subscriptions import find_by_id, list_own_subscriptions
from silobuzz.services.commands import mutations
from silobuzz.services.commands.context import TransactionContext
from silobuzz.services.commands.errors import CommandDeclined

_PATH = "/my-data"
_PAGE_LENGTH = 10


async def show_personal_data(request: PageRequest) -> Response:
    viewer, cursor = request.viewer, parse_cursor(request.query.get("cursor"), time.time())
    sessions = await request.services.journal.read_inline(
        console_credentials.list_sessions, viewer.session.member, time.time()
    )
    if viewer.is_operator:
        return await request.render_page("my_data.html", sessions=sessions)
    data = await request.read_journal(
        lambda context: load_personal_data(
            context.db,
            context.audience,
            context.readable_channels,
            viewer.key,
            _PAGE_LENGTH,
            cursor,
        )
    )
    next_cursor = cursor.get_next_token(data.memories.items, has_more=data.memories.has_more)
    return await request.render_page(
        "my_data.html", sessions=sessions, data=data, next_cursor=next_cursor
    )


async def opt_out(request: PageRequest) -> Response:
    _require_member(request)
    return await request.execute_action(
        "optout",
        lambda context: mutations.start_opt_out(context, ""),
        _PATH,
        notice="You have opted out: nothing that you say from now on is remembered.",
    )


async def opt_in(request: PageRequest) -> Response:
    _require_member(request)
    return await request.execute_action(
        "optin", lambda context: mutations.end_opt_out(context, ""), _PATH
    )


async def forget_viewer(request: PageRequest) -> Response:
    _require_member(request)
    if request.form.get("confirm") != "yes":
        raise CommandDeclined("Nothing was erased: confirm that this cannot be undone.")
    return await request.execute_action("forget me", mutations.forget_confirmed_caller, _PATH)


async def end_subscription(request: PageRequest) -> Response:
    _require_member(request)

    def delete_subscription(context: TransactionContext) -> Answer:
        own = list_own_subscriptions(context.db, context.principal.key, context.readable_channels)
        if not (ended := find_by_id(own, request.form.get("id", ""))):
            raise CommandDeclined("You have no subscription with that id.")
        subscriptions.delete_subscriptions(context.db, ended)
        return Answer.from_text("Ended the subscription.")

    return await request.execute_action("unsubscribe", delete_subscription, _PATH)


def _require_member(request: PageRequest) -> None:
    if request.viewer.is_operator:
        raise ApiError(ErrorCode.FORBIDDEN, "The operator has no messages or subscriptions.")


PAGES = (
    Page(
        _PATH, show_personal_data, role=Role.MEMBER, navigation=NavigationEntry("My data", "person")
    ),
    Page(f"{_PATH}/opt-out", opt_out, role=Role.MEMBER, method="POST"),
    Page(f"{_PATH}/opt-in", opt_in, role=Role.MEMBER, method="POST"),
    Page(f"{_PATH}/forget", forget_viewer, role=Role.MEMBER, method="POST"),
    Page(f"{_PATH}/unsubscribe", end_subscription, role=Role.MEMBER, method="POST"),
)
