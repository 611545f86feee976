"""Ending sessions."""

from starlette.responses import Response

from silobuzz.console.page import Page, PageRequest, Role
from silobuzz.journal.tables import console_credentials


async def sign_out(request: PageRequest) -> Response:
    session = request.viewer.session
    await request.write_journal(
        lambda context: console_credentials.delete_session(context.db, session.id),
        audit_name="sign out",
    )
    return request.build_redirect("/sign-in")


async def sign_out_everywhere(request: PageRequest) -> Response:
    member = request.viewer.session.member
    await request.write_journal(
        lambda context: console_credentials.delete_by_member(context.db, member),
        audit_name="sign out everywhere",
    )
    return request.build_redirect("/sign-in")


PAGES = (
    Page("/sign-out", sign_out, role=Role.MEMBER, method="POST"),
    Page("/sign-out-everywhere", sign_out_everywhere, role=Role.MEMBER, method="POST"),
)
