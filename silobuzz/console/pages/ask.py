"""Ask: an answer with its sources, and rating it."""

import time
from typing import Any

import trio
from starlette.responses import Response

from silobuzz.console.filter_form import load_filter_form
from silobuzz.console.page import NavigationEntry, Page, PageRequest, Role
from silobuzz.domain.memory import Kind
from silobuzz.domain.paging import parse_cursor
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables import listings
from silobuzz.journal.tables.feedback import FeedbackKind
from silobuzz.models.token_usage import measure_tokens
from silobuzz.nlp.intent.commands import QUESTION_CHARACTERS_MAX
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.services.access.usage import record_question
from silobuzz.services.answers import lists
from silobuzz.services.answers.conversations import load_conversation
from silobuzz.services.answers.forgotten_quotes import list_displayed_memories, read_during_erasure
from silobuzz.services.answers.questions import ComposedAnswer
from silobuzz.services.commands.context import TransactionContext
from silobuzz.services.feedback.recording import record_declined_in_console, record_rating

_LATEST_COUNT = 4
_CITED_IDS_MAX = 50
_USAGE_TIMEOUT_SECONDS = 1
_RATINGS = {kind.value: kind for kind in (FeedbackKind.LIKED, FeedbackKind.DISLIKED)}


async def redirect_to_ask(request: PageRequest) -> Response:
    return request.build_redirect("/ask")


async def show_answer(request: PageRequest) -> Response:
    with ALLOWS_PENDING_ERASURES.set(True):
        return await _render_answer(request)


async def _render_answer(request: PageRequest) -> Response:
    """`read_during_erasure` and `load_conversation` check all text against the tombstones."""
    viewer, form = request.viewer, await load_filter_form(request)
    question = request.query.get("q", "").strip()[:QUESTION_CHARACTERS_MAX]
    variables: dict[str, Any] = {
        "form": form,
        "question": question,
        "question_max": QUESTION_CHARACTERS_MAX,
    }
    if form.error:
        return await request.render_page("ask.html", status=form.status, **variables)
    if not (question or form.is_active):
        latest = await read_during_erasure(
            request.services.journal,
            lambda: lists.list_by_kind(
                request.services.recall_service, viewer.readers, Kind.DECISION, limit=_LATEST_COUNT
            ),
            lambda result: list_displayed_memories(result.items),
        )
        return await request.render_page("ask.html", latest=latest, **variables)
    cursor = parse_cursor(request.query.get("cursor"), time.time())
    with measure_tokens() as tokens:
        answer = await read_during_erasure(
            request.services.journal,
            lambda: request.services.answer_service.answer_question(
                viewer.readers,
                question,
                asker=viewer.key,
                memory_filter=form.memory_filter,
                cursor=cursor,
            ),
            ComposedAnswer.list_quotes,
        )
    items = answer.result.items
    if question and cursor.is_first_page:
        with trio.move_on_after(_USAGE_TIMEOUT_SECONDS):  # A full disk must not prevent reading.
            await request.services.journal.write(
                record_question, viewer.principal, tokens, time.time(), is_answered=bool(items)
            )
            if viewer.channel and not (items or viewer.is_operator or form.is_active):
                await request.services.journal.write(
                    record_declined_in_console, viewer.key, viewer.channel.id, question, time.time()
                )
    conversations = await request.read_journal(
        lambda context: [
            load_conversation(context.db, item.memory, context.readable_channels) for item in items
        ]
    )
    return await request.render_page(
        "ask.html",
        result=answer.result,
        prose=answer.prose,
        conversations=conversations,
        next_cursor=cursor.get_next_token(items, has_more=answer.result.has_more),
        **variables,
    )


async def rate_answer(request: PageRequest) -> Response:
    viewer, dm, form = request.viewer, request.viewer.channel, request.form
    if viewer.is_operator or not dm:
        raise ApiError(ErrorCode.FORBIDDEN, "Only a member can rate an answer.")
    if not (kind := _RATINGS.get(form.get("rating", ""))):
        raise ApiError(ErrorCode.INVALID, f"The rating must be {' or '.join(_RATINGS)}.")

    def store_rating(context: TransactionContext) -> None:
        cited = [
            memory
            for id_text in form.get("cited", "").split()[:_CITED_IDS_MAX]
            for memory in listings.find_by_id(context.db, id_text, context.readable_channels)
        ]
        question = form.get("question", "")[:QUESTION_CHARACTERS_MAX]
        record_rating(context.db, kind, viewer.key, dm.id, question, cited, context.now)

    await request.write_journal(store_rating)
    if request.is_partial:
        return await request.render_page("rating_saved.html")
    return request.build_redirect("/ask", "Thanks for your feedback.")


PAGES = (
    Page("/", redirect_to_ask, role=Role.MEMBER),
    Page("/ask", show_answer, role=Role.MEMBER, navigation=NavigationEntry("Ask", "search")),
    Page("/ask/rating", rate_answer, role=Role.MEMBER, method="POST"),
)
