"""Review: proposals, inferred replacements, feedback, suggested merges and topic edits."""

import secrets

from starlette.responses import Response

from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace
from silobuzz.console.operator_pages import requests
from silobuzz.console.page import NavigationEntry, Page, PageRequest, Role
from silobuzz.domain.answers import Paragraph
from silobuzz.domain.audience import Operator, get_bucket_channel
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Bucket, MemoryId
from silobuzz.domain.topics import RuleAction
from silobuzz.journal.tables import topic_rules
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.services.answers import replacements
from silobuzz.services.answers.recall import load_display_names
from silobuzz.services.commands import mutations
from silobuzz.services.commands.context import TransactionContext
from silobuzz.services.commands.queries import load_proposals
from silobuzz.services.feedback.report import build_report
from silobuzz.services.monitoring import visibility
from silobuzz.services.topics import editing
from silobuzz.services.topics.presentation import describe_rule
from silobuzz.services.topics.suggestions import suggest_merges

_REPLACEMENTS_PER_PAGE = 10
_BATCHES_PER_PAGE = 30


async def show_proposals(request: PageRequest) -> Response:
    result = await requests.read_as_operator(request, load_proposals)
    listed = requests.select_slice(request, [item.memory for item in result.items])
    return await request.render_page(
        "operator/proposals.html",
        listed=listed,
        lines={m.id: list(map(collapse_whitespace, m.text.splitlines())) for m in listed.entries},
        names=result.display_names,
    )


async def approve_proposal(request: PageRequest) -> Response:
    def apply_approval(context: TransactionContext) -> str:
        mutations.approve_proposal(context, context.find_proposal(request.form.get("id", "")))
        return "Approved: it is in memory now."

    return await requests.run_action(request, "/review", apply_approval)


async def reject_proposal(request: PageRequest) -> Response:
    def apply_rejection(context: TransactionContext) -> str:
        mutations.reject_proposal(context, context.find_proposal(request.form.get("id", "")))
        return "Rejected and erased."

    return await requests.run_action(request, "/review", apply_rejection)


async def show_replacements(request: PageRequest) -> Response:
    """Show one batch. With JavaScript, further ones are appended until the page is full."""
    position = (
        request.get_integer("before", replacements.NEWEST_POSITION[0]),
        request.get_integer("seq"),
    )
    batch = await replacements.find_replacements(
        request.services.recall_service, Operator(), position
    )
    shown_count = request.get_integer("shown") + len(batch.items)
    batch_count = request.get_integer("batches") + 1
    return await request.render_page(
        "operator/replacements.html",
        batch=batch,
        shown_count=shown_count,
        batch_count=batch_count,
        is_page_full=shown_count >= _REPLACEMENTS_PER_PAGE or batch_count >= _BATCHES_PER_PAGE,
    )


async def confirm_replacement(request: PageRequest) -> Response:
    def mark_replaced(context: TransactionContext) -> str:
        old, new = (context.find_memory(request.form.get(name, "")) for name in ("old", "new"))
        mutations.replace_memory(context, (old, new))
        return "Confirmed: the earlier message is replaced."

    return await requests.run_action(request, "/review/replacements", mark_replaced, "replace")


async def overrule_replacement(request: PageRequest) -> Response:
    def mark_current(context: TransactionContext) -> str:
        mutations.keep_memory(context, context.find_memory(request.form.get("old", "")))
        return "The earlier message is marked as still current."

    return await requests.run_action(request, "/review/replacements", mark_current, "keep")


async def show_feedback(request: PageRequest) -> Response:
    limit = request.get_integer("offset") + requests.PAGE_SIZE + 1
    report = await build_report(request.services.recall_service, Operator(), limit)
    return await request.render_page(
        "operator/feedback.html",
        listed=requests.select_slice(request, report.entries),
        names=report.display_names,
        build_message_link=request.services.renderer.build_message_link,
    )


async def show_merges(request: PageRequest) -> Response:
    services, buckets = request.services, request.services.settings.buckets.list_configured()
    if (bucket := Bucket(request.query.get("bucket", buckets[0]))) not in buckets:
        raise ApiError(ErrorCode.INVALID, f"bucket must be one of {', '.join(buckets)}.")
    return await request.render_page(
        "operator/merges.html",
        suggestions=await suggest_merges(services.recall_service, bucket),
        names=await services.journal.read_inline(load_display_names, []),
        buckets=buckets,
        bucket=bucket,
        bucket_channel=get_bucket_channel(bucket),
    )


async def show_topic_rules(request: PageRequest) -> Response:
    def load_variables(context: TransactionContext) -> dict[str, object]:
        rules = topic_rules.list_rules(context.db, context.readable_channels)
        buckets = context.audience.buckets.list_configured()
        return {
            "listed": requests.select_slice(request, rules[::-1]),
            "names": load_display_names(context.db, []),
            "bucket_channels": {get_bucket_channel(bucket): bucket for bucket in buckets},
            "channels": visibility.list_named_channels(context.audience),
        }

    variables = await requests.read_as_operator(request, load_variables)
    return await request.render_page("operator/topic_rules.html", status=200, **variables)


async def add_topic_rule(request: PageRequest) -> Response:
    form = request.form
    action, channel = form.get("action", ""), ChannelId(form.get("channel", ""))

    def add_rule(context: TransactionContext) -> Paragraph:
        if action not in RuleAction or channel not in context.readable_channels:
            raise OperatorError("Choose an edit, and the bucket or channel that it applies to.")
        try:
            rule = editing.record_rule(
                context.db,
                RuleAction(action),
                (form.get("name", ""), form.get("target", "")),
                rule_id=MemoryId(secrets.token_hex(8)),
                channel=channel,
                author=context.principal.key,
                created_at=int(context.now),
            )
        except editing.InvalidRule as error:
            raise OperatorError(str(error)) from None
        return describe_rule(rule)

    return await requests.run_action(request, "/review/topics", add_rule, "edit topic")


async def undo_topic_rule(request: PageRequest) -> Response:
    def undo_rule(context: TransactionContext) -> str:
        if not editing.delete_rule(context.db, request.form.get("id", ""), context.now):
            raise OperatorError("That edit no longer exists.")
        return "The edit is undone."

    return await requests.run_action(request, "/review/topics", undo_rule, "undo topic edit")


PAGES = (
    Page(
        "/review", show_proposals, role=Role.OPERATOR, navigation=NavigationEntry("Review", "inbox")
    ),
    Page("/review/approve", approve_proposal, role=Role.OPERATOR, method="POST"),
    Page("/review/reject", reject_proposal, role=Role.OPERATOR, method="POST"),
    Page("/review/replacements", show_replacements, role=Role.OPERATOR),
    Page("/review/replacements/confirm", confirm_replacement, role=Role.OPERATOR, method="POST"),
    Page("/review/replacements/overrule", overrule_replacement, role=Role.OPERATOR, method="POST"),
    Page("/review/feedback", show_feedback, role=Role.OPERATOR),
    Page("/review/merges", show_merges, role=Role.OPERATOR),
    Page("/review/topics", show_topic_rules, role=Role.OPERATOR),
    Page("/review/topics/add", add_topic_rule, role=Role.OPERATOR, method="POST"),
    Page("/review/topics/undo", undo_topic_rule, role=Role.OPERATOR, method="POST"),
)
