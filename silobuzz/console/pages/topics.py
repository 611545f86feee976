"""Topics: the active ones, and the status of one."""

import time

from starlette.responses import Response

from silobuzz.console import charts
from silobuzz.console.page import NavigationEntry, Page, PageRequest, Role
from silobuzz.nlp.text.periods import DAY_SECONDS, Period
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.services.topics.experts import rank_experts
from silobuzz.services.topics.listing import list_active_topics
from silobuzz.services.topics.presentation import format_counts
from silobuzz.services.topics.status import get_topic_status

_PAGE_LENGTH = 12
_PERIOD_LABELS = {
    "7": "7 days",
    "30": "30 days",
    "90": "90 days",
    "365": "1 year",
}
_DEFAULT_DAYS = "30"


async def list_topics(request: PageRequest) -> Response:
    days, page_text = request.query.get("days", _DEFAULT_DAYS), request.query.get("page", "1")
    if days not in _PERIOD_LABELS:
        raise ApiError(ErrorCode.INVALID, f"days must be one of {', '.join(_PERIOD_LABELS)}.")
    if not (page_text.isdecimal() and len(page_text) < 4 and (page := int(page_text))):
        raise ApiError(ErrorCode.INVALID, "page must be a number from 1 to 999.")
    period = Period(int(time.time()) - int(days) * DAY_SECONDS, 2**62)
    listed = await list_active_topics(
        request.services.recall_service, request.viewer.readers, period, page * _PAGE_LENGTH
    )
    return await request.render_page(
        "topics.html",
        topics=listed.topics[(page - 1) * _PAGE_LENGTH :],
        names=listed.display_names,
        next_page=page + 1 if listed.has_more else None,
        format_counts=format_counts,
        days=days,
        period_labels=_PERIOD_LABELS,
    )


async def show_topic(request: PageRequest) -> Response:
    service, readers = request.services.recall_service, request.viewer.readers
    if not (name := request.query.get("name", "").strip()):
        return request.build_redirect("/topics")
    if not (status := await get_topic_status(service, readers, name)):
        return await request.render_page("topic_missing.html", status=404, name=name)
    report = await rank_experts(service, readers, status.topic)
    times = [message.memory.created_at for message in status.topic.messages]
    return await request.render_page(
        "topic.html",
        report=status,
        experts=report.experts if report else [],
        graph_nodes=charts.compute_star_layout(len(status.neighbors)),
        activity=charts.build_histogram(times, time.time(), request.viewer.zone),
    )


PAGES = (
    Page("/topics", list_topics, role=Role.MEMBER, navigation=NavigationEntry("Topics", "topics")),
    Page("/topics/status", show_topic, role=Role.MEMBER),
)
