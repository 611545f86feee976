"""Each tool's arguments. One attrs class yields its JSON Schema, its validation and its type."""

from typing import Any

import attrs

CONTENT_CHARACTERS_MAX = 8000
BRIEF_CHARACTERS = 6000
DEFAULT_RESULT_COUNT = 10
SUBMISSION_KINDS = ("decision", "fact", "preference", "action_item", "explicit")


def build_schema(arguments_type: type) -> dict[str, Any]:
    """Return the JSON Schema of `arguments_type`. A field without a default is required."""
    fields = sorted(attrs.fields(arguments_type), key=lambda field: field.inherited)
    return {
        "type": "object",
        "properties": {field.name: dict(field.metadata) for field in fields},
        "required": [field.name for field in fields if field.default is attrs.NOTHING],
        # A misspelled `channel` must not send private text to the whole bucket.
        "additionalProperties": False,
    }


def _declare_string(description: str, max_length: int = 2000, default: Any = attrs.NOTHING) -> Any:
    schema = {"type": "string", "description": description}
    return attrs.field(
        default=default, metadata=schema | {"pattern": r"\S", "maxLength": max_length}
    )


def _declare_string_list(description: str) -> Any:
    items = {"type": "string", "maxLength": 2000}
    schema = {"type": "array", "description": description, "items": items, "maxItems": 50}
    return attrs.field(default=(), metadata=schema)


def _declare_integer(description: str, minimum: int, maximum: int, default: int) -> Any:
    limits = {"minimum": minimum, "maximum": maximum, "default": default}
    return attrs.field(
        default=default, metadata={"type": "integer", "description": description, **limits}
    )


def _declare_cursor() -> Any:
    return _declare_string("The previous page's `next_cursor`.", 60_000, default=None)


def _declare_enum(description: str, choices: tuple[str, ...]) -> Any:
    schema = {"type": "string", "description": description, "enum": list(choices)}
    return attrs.field(default=None, metadata=schema)


@attrs.frozen
class NoArguments:
    pass


@attrs.frozen(kw_only=True)
class ScopedArguments:
    silo_id: str | None = _declare_string(
        "A silo from get_scope. Leave it out for your default one.", 200, default=None
    )
    channel: str | None = _declare_string(
        "A channel's id or name. Naming a private channel that you are in adds its memory to what"
        " you read, and keeps what you write inside it.",
        200,
        default=None,
    )


@attrs.frozen(kw_only=True)
class BriefArguments(ScopedArguments):
    task: str = _declare_string(
        "What you are about to do. Leave it out for the newest of each kind.", default=""
    )
    max_characters: int = _declare_integer("The brief's size.", 500, 30_000, BRIEF_CHARACTERS)


@attrs.frozen(kw_only=True)
class SearchArguments(ScopedArguments):
    channel: str | None = _declare_string(
        "Only this channel, by id or name. A private one is read only if it is named here.",
        200,
        default=None,
    )
    include_open_channels: bool = attrs.field(
        default=False,
        metadata={"type": "boolean", "description": "Search the open channels beside `channel`."},
    )
    author: str | None = _declare_string(
        "Only this person: a name, a key, or `me`.", 200, default=None
    )
    since: str | None = _declare_string(
        "Only from this time on: 2026-03-01, an ISO 8601 time, `yesterday`, `3d`.",
        100,
        default=None,
    )
    until: str | None = _declare_string(
        "Only up to this time, inclusive. The forms are those of `since`.", 100, default=None
    )


@attrs.frozen(kw_only=True)
class ThreadArguments(ScopedArguments):
    message: str = _declare_string("A link to, or the id of, any message of the thread.", 500)
    max_results: int = _declare_integer("How many messages at most.", 1, 200, 50)
    cursor: str | None = _declare_cursor()


@attrs.frozen(kw_only=True)
class SummarizeArguments(ScopedArguments):
    message: str = _declare_string("A link to, or the id of, any message of the thread.", 500)
    cursor: str | None = _declare_cursor()


@attrs.frozen(kw_only=True)
class DigestArguments(ScopedArguments):
    channel: str | None = _declare_string(
        "Only this channel, by id or name. A private one is read only if it is named here.",
        200,
        default=None,
    )
    since: str | None = _declare_string(
        "As for silo_recall. Without it and `until`, the last week.", 100, default=None
    )
    until: str | None = _declare_string("As for silo_recall.", 100, default=None)
    topic: str = _declare_string("Only this topic.", 100, default="")
    max_results: int = _declare_integer("How many messages at most.", 1, 25, DEFAULT_RESULT_COUNT)
    cursor: str | None = _declare_cursor()


@attrs.frozen(kw_only=True)
class TopicArguments(ScopedArguments):
    name: str = _declare_string("A customer, project, system, identifier or subject.", 200)


@attrs.frozen(kw_only=True)
class TopicsArguments(ScopedArguments):
    since: str | None = _declare_string(
        "As for silo_recall. By default 30 days before the end.", 100, default=None
    )
    until: str | None = _declare_string("As for silo_recall.", 100, default=None)
    max_results: int = _declare_integer("How many topics at most.", 1, 50, DEFAULT_RESULT_COUNT)


@attrs.frozen(kw_only=True)
class EntitiesArguments(ScopedArguments):
    max_results: int = _declare_integer("How many of each type.", 1, 50, DEFAULT_RESULT_COUNT)


@attrs.frozen(kw_only=True)
class EditTopicsArguments(ScopedArguments):
    channel: str = _declare_string("A channel that you own or administer, by id or name.", 200)
    action: str = attrs.field(metadata={"type": "string", "enum": ["merge", "split", "rename"]})
    name: str = _declare_string("The topic to merge, split off or rename.", 200)
    target: str = _declare_string("What it is merged into, split from or renamed to.", 200)


@attrs.frozen(kw_only=True)
class SubscriptionsArguments(ScopedArguments):
    end: str | None = _declare_string("The id of one to end.", 16, default=None)


@attrs.frozen(kw_only=True)
class RecallArguments(SearchArguments):
    query: str = _declare_string(
        "A question, or keywords. Leave it out to list the newest that match the filters.",
        default="",
    )
    max_results: int = _declare_integer("How many memories at most.", 1, 25, DEFAULT_RESULT_COUNT)
    cursor: str | None = _declare_cursor()


@attrs.frozen(kw_only=True)
class AskArguments(SearchArguments):
    question: str = _declare_string("The question.")


@attrs.frozen(kw_only=True)
class OpenItemsArguments(ScopedArguments):
    person: str | None = _declare_string(
        "Only this person's: a name, a key, or `me`.", 200, default=None
    )
    max_results: int = _declare_integer("How many items at most.", 1, 50, 15)
    cursor: str | None = _declare_string("The previous page's `next_cursor`.", 60_000, default=None)


@attrs.frozen(kw_only=True)
class DoneArguments(ScopedArguments):
    memory_id: str = _declare_string("The id of an action item or a blocker.", 200)
    reopen: bool = attrs.field(
        default=False, metadata={"type": "boolean", "description": "Reopen it instead."}
    )


@attrs.frozen(kw_only=True)
class FeedbackArguments(ScopedArguments):
    max_results: int = _declare_integer("How many questions at most.", 1, 200, 20)
    cursor: str | None = _declare_cursor()


@attrs.frozen(kw_only=True)
class RememberArguments(ScopedArguments):
    content: str = _declare_string("The statement.", CONTENT_CHARACTERS_MAX)
    kind: str | None = _declare_enum(
        "Read from the wording if left out. A rule is a preference.", SUBMISSION_KINDS
    )


@attrs.frozen(kw_only=True)
class HandoffArguments(ScopedArguments):
    task: str = _declare_string("The work, in one line.", 300)
    verified: tuple[str, ...] = _declare_string_list("Facts that you checked, and how.")
    ruled_out: tuple[str, ...] = _declare_string_list("What you tried or excluded, and why.")
    state: str = _declare_string("Where the work stands.", default="")
    blockers: tuple[str, ...] = _declare_string_list("What stops it.")
    next_steps: tuple[str, ...] = _declare_string_list("What to do next, in order.")


@attrs.frozen(kw_only=True)
class ForgetArguments(ScopedArguments):
    memory_ids: tuple[str, ...] = _declare_string_list("The ids to erase.")
    query: str = _declare_string("Words to find candidates by.", default="")
