"""Records requests and a language model's tokens by caller, in the caller's transaction."""

import sqlite3

from silobuzz.domain.ids import UserId
from silobuzz.journal import erasure
from silobuzz.journal.tables import activity_counts, caller_usage
from silobuzz.journal.tables.caller_usage import CallerUsage
from silobuzz.models.token_usage import TokenUsage
from silobuzz.services.lifecycle.review import Principal


def record_usage(
    db: sqlite3.Connection, principal: Principal | None, tokens: TokenUsage, now: float
) -> None:
    """Count one request of `principal`, or with None only the `tokens` of background work.

    A caller who has opted out is counted anonymously.
    """
    named = principal
    if principal and erasure.is_opted_out_at(db, principal.key, int(now)):
        named = None
    usage = CallerUsage(
        caller=named.key if named else UserId(""),
        name=named.name if named else "",
        via=principal.via if principal else None,
        request_count=1 if principal else 0,
        prompt_tokens=tokens.prompt_tokens,
        completion_tokens=tokens.completion_tokens,
    )
    caller_usage.add_usage(db, usage, now)


def record_question(
    db: sqlite3.Connection,
    principal: Principal,
    tokens: TokenUsage,
    now: float,
    *,
    is_answered: bool,
) -> None:
    """Record the usage of a question, and count it unless it is the operator's own."""
    record_usage(db, principal, tokens, now)
    if not principal.is_operator:
        activity_counts.count_question(db, now, is_answered=is_answered)


def describe_caller(usage: CallerUsage) -> str:
    if usage.via is None:
        return "background work"
    return Principal(usage.caller, usage.name, usage.via).credit or "opted out"
