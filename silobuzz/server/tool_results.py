"""Each tool's result. Field names and their order are those of the JSON response."""

import attrs


@attrs.frozen(kw_only=True)
class Citation:
    memory_id: str
    origin: str
    author: str | None
    author_name: str | None
    credit: str | None
    channel: str | None
    channel_name: str | None
    date: str | None
    event: str | None
    link: str | None


@attrs.frozen(kw_only=True)
class ChannelSummary:
    id: str
    name: str
    is_open: bool


@attrs.frozen(kw_only=True)
class SiloSummary:
    silo_id: str
    name: str
    access: str
    needs_approval: bool
    is_default: bool
    channels: list[ChannelSummary]


@attrs.frozen(kw_only=True)
class ScopeResponse:
    silos: list[SiloSummary]
    default_silo_id: str
    available_shapes: list[str] = attrs.Factory(list)
    pending_ids: list[str]


@attrs.frozen
class Person:
    key: str
    name: str | None


@attrs.frozen(kw_only=True)
class RecalledMemory:
    id: str
    type: str
    content: str
    score: float
    replaced_by: str | None
    done: bool
    citation: Citation
    support: list[Citation]
    owners: list[Person]
    due: str | None
    is_overdue: bool
    closed_by: Citation | None
    agreed_by: list[Person]
    kept_by: list[Person]


@attrs.frozen
class RecallContext:
    memories: list[RecalledMemory]


@attrs.frozen(kw_only=True)
class RecallResponse:
    query: str
    silo_id: str
    context: RecallContext
    next_cursor: str | None
    attribution: str


@attrs.frozen(kw_only=True)
class ThreadMessage:
    id: str
    type: str
    content: str
    parent: str | None
    citation: Citation


@attrs.frozen(kw_only=True)
class ThreadResponse:
    silo_id: str
    messages: list[ThreadMessage]
    next_cursor: str | None
    attribution: str


@attrs.frozen
class MemoryGroup:
    title: str
    memories: list[RecalledMemory]


@attrs.frozen
class ModelSummary:
    text: str
    citations: list[Citation]


@attrs.frozen(kw_only=True)
class OverviewResponse:
    silo_id: str
    summary: ModelSummary | None
    groups: list[MemoryGroup]
    is_partial: bool
    next_cursor: str | None
    attribution: str


@attrs.frozen(kw_only=True)
class SubscriptionEntry:
    id: str
    channel: str
    frequency: str
    schedule: str
    topic: str | None
    source_channels: list[str]


@attrs.frozen
class SubscriptionsResponse:
    silo_id: str
    subscriptions: list[SubscriptionEntry]


@attrs.frozen(kw_only=True)
class AnswerMetadata:
    silo_id: str
    citations: list[Citation]
    result_kind: str


@attrs.frozen(kw_only=True)
class AskResponse:
    answer: str
    _meta: AnswerMetadata
    attribution: str


@attrs.frozen(kw_only=True)
class BriefResponse:
    silo_id: str
    brief: str
    left_out: int
    citations: list[Citation]
    attribution: str


@attrs.frozen
class MemoryReference:
    id: str


@attrs.frozen(kw_only=True)
class SubmissionResponse:
    status: str
    id: str
    silo_id: str
    type: str
    masked: bool
    would_replace_or_update: list[MemoryReference]
    message: str


@attrs.frozen(kw_only=True)
class ForgetMatch:
    memory_id: str
    content: str


@attrs.frozen(kw_only=True)
class ForgetMatchesResponse:
    matches: list[ForgetMatch]
    citations: list[Citation]
    attribution: str


@attrs.frozen(kw_only=True)
class ForgetResponse:
    status: str
    silo_id: str
    deleted_count: int
    deleted_memory_ids: list[str]
    not_found_ids: list[str]
    remote_copies_to_erase: int


@attrs.frozen(kw_only=True)
class OpenItemsResponse:
    silo_id: str
    items: list[RecalledMemory]
    next_cursor: str | None
    attribution: str


@attrs.frozen(kw_only=True)
class DoneResponse:
    status: str
    id: str
    silo_id: str


@attrs.frozen(kw_only=True)
class Correction:
    content: str
    citation: Citation


@attrs.frozen(kw_only=True)
class RatedQuestion:
    question: str | None
    asker: Person | None
    channel: str
    channel_name: str | None
    link: str | None
    updated_at: int
    is_declined: bool
    liked_by: list[Person]
    disliked_by: list[Person]
    corrections: list[Correction]
    cited: list[Citation]


@attrs.frozen(kw_only=True)
class FeedbackResponse:
    questions: list[RatedQuestion]
    liked_count: int
    next_cursor: str | None


@attrs.frozen(kw_only=True)
class TopicOwner:
    key: str
    name: str | None
    action_item_count: int
    decision_count: int
    message_count: int


@attrs.frozen(kw_only=True)
class RelatedEntity:
    name: str
    type: str


@attrs.frozen(kw_only=True)
class TopicResponse:
    silo_id: str
    summary: ModelSummary | None
    name: str
    aliases: list[str]
    message_count: int
    is_partial: bool
    latest: list[RecalledMemory]
    owner: TopicOwner | None
    decisions: list[RecalledMemory]
    open_items: list[RecalledMemory]
    timeline: list[RecalledMemory]
    related: list[RelatedEntity]
    attribution: str


@attrs.frozen(kw_only=True)
class TopicEntry:
    name: str
    message_count: int
    person_count: int
    is_estimate: bool
    latest: RecalledMemory


@attrs.frozen(kw_only=True)
class TopicsResponse:
    silo_id: str
    topics: list[TopicEntry]
    attribution: str


@attrs.frozen(kw_only=True)
class ExpertEntry:
    key: str
    name: str | None
    message_count: int
    evidence: list[RecalledMemory]


@attrs.frozen(kw_only=True)
class ExpertsResponse:
    silo_id: str
    experts: list[ExpertEntry]
    attribution: str


@attrs.frozen(kw_only=True)
class EntityEntry:
    name: str
    type: str
    aliases: list[str]
    message_count: int
    occurs_with: list[str]


@attrs.frozen(kw_only=True)
class EntitiesResponse:
    silo_id: str
    entities: list[EntityEntry]


@attrs.frozen(kw_only=True)
class EditTopicsResponse:
    status: str
    silo_id: str


type ToolResponse = (
    ScopeResponse
    | TopicResponse
    | TopicsResponse
    | ExpertsResponse
    | EntitiesResponse
    | EditTopicsResponse
    | OpenItemsResponse
    | DoneResponse
    | FeedbackResponse
    | RecallResponse
    | AskResponse
    | ThreadResponse
    | OverviewResponse
    | SubscriptionsResponse
    | BriefResponse
    | SubmissionResponse
    | ForgetMatchesResponse
    | ForgetResponse
)
