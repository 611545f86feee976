"""Access: grants, the deny list, usage and the audit log."""

from collections.abc import Callable

from starlette.datastructures import QueryParams
from starlette.responses import Response

from silobuzz.common.errors import OperatorError
from silobuzz.console.operator_pages import requests
from silobuzz.console.page import NavigationEntry, Page, PageRequest, Role
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Bucket
from silobuzz.journal.tables import audit, caller_usage
from silobuzz.journal.tables.grants import Access
from silobuzz.server.access_control import REQUESTS_PER_MINUTE
from silobuzz.services.access import deny_list, granting
from silobuzz.services.access.granting import GrantRequest, GrantView
from silobuzz.services.access.usage import describe_caller
from silobuzz.services.answers.recall import load_display_names
from silobuzz.services.commands.context import TransactionContext
from silobuzz.services.lifecycle.review import describe_audited_caller
from silobuzz.services.monitoring import visibility
from silobuzz.transports.users import format_user_id, parse_signing_key, parse_user_id


async def show_grants(request: PageRequest) -> Response:
    return await _render_grants(request)


async def create_grant(request: PageRequest) -> Response:
    """The token is in this response alone, so it is not a redirect."""
    try:
        grant_request = _parse_grant_form(request.form)
        created, token = await requests.write_as_operator(
            request,
            lambda context: granting.create_grant(
                context.db, context.audience, context.principal, grant_request, context.now
            ),
        )
    except OperatorError as error:
        return await _render_grants(request, error=str(error))
    if not token:
        return request.build_redirect("/access", f"Created {created.grant.name}.")
    return await _render_grants(request, created=created, token=token)


async def revoke_grant(request: PageRequest) -> Response:
    name = request.form.get("name", "")

    def apply_revocation(context: TransactionContext) -> str:
        granting.revoke_grant(context.db, context.principal, name, context.now)
        return f"Revoked {name}."

    return await requests.run_action(request, "/access", apply_revocation)


async def show_deny_list(request: PageRequest) -> Response:
    configured = request.services.settings.silobuzz_denied_keys
    entries = await request.services.journal.read(deny_list.list_denied_keys, configured)
    return await request.render_page(
        "operator/deny_list.html",
        listed=requests.select_slice(request, entries),
        format_user_id=format_user_id,
    )


async def deny_key(request: PageRequest) -> Response:
    def add_denial(context: TransactionContext) -> str:
        key = _parse_key(request.form.get("key", ""))
        deny_list.deny_key(context.db, context.principal, key, context.now)
        return "The key is denied, from its next request on."

    return await requests.run_action(request, "/access/denied", add_denial)


async def allow_key(request: PageRequest) -> Response:
    configured = request.services.settings.silobuzz_denied_keys

    def remove_denial(context: TransactionContext) -> str:
        key = _parse_key(request.form.get("key", ""))
        deny_list.allow_key(context.db, context.principal, key, configured, context.now)
        return "The key is no longer denied."

    return await requests.run_action(request, "/access/denied", remove_denial)


async def show_usage(request: PageRequest) -> Response:
    day_count = requests.get_day_count(request)
    entries = await request.read_journal(
        lambda context: caller_usage.sum_usage(context.db, day_count, context.now)
    )
    return await request.render_page(
        "operator/usage.html",
        entries=entries,
        listed=requests.select_slice(request, entries),
        day_count=day_count,
        day_counts=requests.DAY_COUNTS,
        describe_caller=describe_caller,
    )


async def show_audit_log(request: PageRequest) -> Response:
    offset, size = request.get_integer("offset"), requests.PAGE_SIZE
    caller = request.query.get("caller", "").strip()
    records = await request.services.journal.read(audit.list_records, size + 1, caller, offset)
    return await request.render_page(
        "operator/audit.html",
        listed=requests.Slice(records[::-1][:size], offset + size if records[size:] else None),
        names=await request.services.journal.read_inline(load_display_names, []),
        describe_caller=describe_audited_caller,
    )


async def _render_grants(
    request: PageRequest,
    *,
    created: GrantView | None = None,
    token: str | None = None,
    error: str | None = None,
) -> Response:
    audience, views = await requests.read_as_operator(
        request, lambda c: (c.audience, granting.list_grants(c.db, c.audience, c.now))
    )
    return await request.render_page(
        "operator/grants.html",
        status=400 if error else 200,
        listed=requests.select_slice(request, views[::-1]),
        buckets=audience.buckets.list_configured(),
        channels=visibility.list_named_channels(audience),
        default_rate=REQUESTS_PER_MINUTE,
        rate_max=granting.REQUESTS_PER_MINUTE_MAX,
        format_user_id=format_user_id,
        values=request.form if error else QueryParams(),
        created=created,
        token=token,
        error=error,
    )


def _parse_grant_form(form: QueryParams) -> GrantRequest:
    name, bucket, access, key, expiry, rate = (
        form.get(field, "").strip()
        for field in ("name", "bucket", "access", "key", "expiry", "rate")
    )
    if access not in Access:
        raise OperatorError(f"The access must be one of {', '.join(Access)}.")
    try:
        requests_per_minute = int(rate) if rate else None
    except ValueError:
        raise OperatorError("The rate limit must be a whole number.") from None
    return GrantRequest(
        name=name,
        bucket=Bucket(bucket),
        access=Access(access),
        key=_parse_key(key, parse_signing_key) if key else None,
        expiry=expiry or None,
        channels=form.getlist("channel"),
        requests_per_minute=requests_per_minute,
    )


def _parse_key(text: str, parse: Callable[[str], UserId] = parse_user_id) -> UserId:
    try:
        return parse(text)
    except ValueError as error:
        raise OperatorError(f"The key is not understood: {error}") from None


PAGES = (
    Page("/access", show_grants, role=Role.OPERATOR, navigation=NavigationEntry("Access", "key")),
    Page("/access", create_grant, role=Role.OPERATOR, method="POST"),
    Page("/access/revoke", revoke_grant, role=Role.OPERATOR, method="POST"),
    Page("/access/denied", show_deny_list, role=Role.OPERATOR),
    Page("/access/denied/add", deny_key, role=Role.OPERATOR, method="POST"),
    Page("/access/denied/remove", allow_key, role=Role.OPERATOR, method="POST"),
    Page("/access/usage", show_usage, role=Role.OPERATOR),
    Page("/access/audit", show_audit_log, role=Role.OPERATOR),
)
