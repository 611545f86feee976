"""Reading and writing one element of `buzz_feedback`: a rating, or a declined question."""

from collections.abc import Callable, Sequence

import attrs

from silobuzz.archive.fields import Identifier, JsonObject, is_memory_id, unstructure_object
from silobuzz.common.text import sanitize_text
from silobuzz.domain.ids import ChannelId, MessageId, UserId, is_hex_id
from silobuzz.domain.memory import MemoryId
from silobuzz.journal.tables.feedback import Feedback, FeedbackKind, RatedRequest
from silobuzz.services.feedback.transfer import FeedbackRecord

KEY = "buzz_feedback"
_CITATIONS_MAX = 100


@attrs.frozen
class FeedbackFields:
    id: Identifier
    kind: Identifier
    author: Identifier
    created_at: int
    channel: Identifier
    request: Identifier
    thread: Identifier = ""
    asker: Identifier = ""
    question: str = attrs.field(default="", repr=False)
    cited: list[Identifier] = attrs.Factory(list)


def write_item(record: FeedbackRecord) -> JsonObject:
    entry, request = record.entry, record.entry.request
    fields = FeedbackFields(
        id=entry.id,
        kind=entry.kind.value,
        author=entry.author,
        created_at=entry.created_at,
        channel=request.channel,
        request=request.id,
        thread=request.thread or "",
        asker=request.asker,
        question=request.question,
        cited=list(record.cited_ids),
    )
    return unstructure_object(fields)


def read_item(
    fields: FeedbackFields, resolve_ids: Callable[[Sequence[MemoryId]], list[MemoryId]], now: int
) -> FeedbackRecord | None:
    """Return None if `fields` is invalid. `resolve_ids` maps the package's ids to local ones."""
    has_valid_ids = (
        is_memory_id(fields.id)
        and (is_hex_id(fields.request) or is_memory_id(fields.request))
        and is_hex_id(fields.author)
        and all(map(is_hex_id, filter(None, (fields.thread, fields.asker))))
    )
    if not (has_valid_ids and fields.kind in FeedbackKind):
        return None
    request = RatedRequest(
        ChannelId(fields.channel),
        MessageId(fields.request),
        MessageId(fields.thread) or None,
        UserId(fields.asker),
        sanitize_text(fields.question),
    )
    # A correction is a memory too, which gets a new id if it is not verified.
    (entry_id,) = resolve_ids([MemoryId(fields.id)]) or [MemoryId(fields.id)]
    created_at = min(max(fields.created_at, 0), now)
    return FeedbackRecord(
        Feedback(entry_id, FeedbackKind(fields.kind), UserId(fields.author), created_at, request),
        resolve_ids([*map(MemoryId, fields.cited[:_CITATIONS_MAX])]),
    )
