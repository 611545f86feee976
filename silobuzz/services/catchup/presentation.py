"""An `Overview` as an `Answer`, and the wording that all interfaces share."""

import datetime

from silobuzz.domain.answers import Answer, Block, Name, Paragraph, Section
from silobuzz.services.catchup.digests import Digest
from silobuzz.services.catchup.overview import Overview

NO_NEWS_TEXT = "I remember no decision, change or news from that time."
THREAD_TASK = "Summarize this conversation: its outcome first, then what is still open."
PARTIAL_NOTICE = "That is more than I read at once, so earlier messages may be missing."


def build_digest_task(topic: str = "") -> str:
    subject = f" with {topic}" if topic else ""
    return f"Tell someone who was away what happened{subject}, the most important first."


def build_answer(heading: Paragraph | None, overview: Overview) -> Answer:
    blocks: list[Block] = [heading] if heading else []
    blocks += [
        Section(Paragraph.from_text(t"{Name(group.title)}:"), group.items)
        for group in overview.groups
    ]
    blocks += [Paragraph.from_text(PARTIAL_NOTICE)] if overview.is_partial else []
    return Answer(
        blocks,
        overview.display_names,
        has_more=overview.has_more,
        quotes=tuple(memory for group in overview.groups for memory in group.title_sources),
    )


def describe_digest(digest: Digest, now: float, zone: datetime.tzinfo) -> Paragraph:
    """Return a heading that states the channels and the period, as they were understood."""
    period = digest.period
    first, last = (
        datetime.datetime.fromtimestamp(min(timestamp, now), zone).date()
        for timestamp in (period.start, period.end - 1)
    )
    if period.end > now:
        dates = f"since {first}" if period.start else "so far"
    else:
        dates = f"on {first}" if first == last else f"from {first} to {last}"
    return Paragraph.from_text("What happened", describe_channels(digest), f" {dates}:")


def describe_channels(digest: Digest) -> Paragraph:
    """Return the named channels with a leading " in", or nothing if none was named."""
    channels = digest.overview.display_names.channels
    names = ", ".join(sorted(channels[id_].name for id_ in digest.channels if id_ in channels))
    return Paragraph.from_text(t" in {Name(names)}" if names else "")
