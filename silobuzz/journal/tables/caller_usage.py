"""Each caller's requests and a language model's tokens, summed by UTC day."""

import sqlite3

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.journal.tables.audit import Interface
from silobuzz.nlp.text.periods import DAY_SECONDS

RETENTION_DAYS = 90


@attrs.frozen(kw_only=True)
class CallerUsage:
    caller: UserId
    name: str
    via: Interface | None
    """None for background work."""
    request_count: int
    prompt_tokens: int
    completion_tokens: int


def add_usage(db: sqlite3.Connection, usage: CallerUsage, now: float) -> None:
    db.execute(
        "INSERT INTO caller_usage VALUES (:day, :caller, :name, ifnull(:via, ''), :request_count,"
        " :prompt_tokens, :completion_tokens) ON CONFLICT DO UPDATE SET"
        " request_count = request_count + :request_count,"
        " prompt_tokens = prompt_tokens + :prompt_tokens,"
        " completion_tokens = completion_tokens + :completion_tokens",
        attrs.asdict(usage) | {"day": int(now) // DAY_SECONDS},
    )


def sum_usage(db: sqlite3.Connection, day_count: int, now: float) -> list[CallerUsage]:
    """Return the totals of the last `day_count` days, by tokens and then requests, descending."""
    # With `max`, SQLite takes the bare column `name` from the row of the latest day.
    found = db.execute(
        "SELECT max(day), caller, name, via, sum(request_count) AS requests,"
        " sum(prompt_tokens) AS prompts, sum(completion_tokens) AS completions"
        " FROM caller_usage WHERE day > ? GROUP BY caller, iif(caller = '', name, ''), via"
        " ORDER BY prompts + completions DESC, requests DESC, caller, via",
        (int(now) // DAY_SECONDS - day_count,),
    )
    return [
        CallerUsage(
            caller=caller,
            name=name,
            via=Interface(via) if via else None,
            request_count=request_count,
            prompt_tokens=prompt_tokens,
            completion_tokens=completion_tokens,
        )
        for _, caller, name, via, request_count, prompt_tokens, completion_tokens in found
    ]


def prune_usage(db: sqlite3.Connection, now: float) -> None:
    last_expired_day = int(now) // DAY_SECONDS - RETENTION_DAYS
    db.execute("DELETE FROM caller_usage WHERE day <= ?", (last_expired_day,))
