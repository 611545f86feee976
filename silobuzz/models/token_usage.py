"""Attributes a language model's tokens to the task that caused the call."""

import contextlib
import contextvars
from collections.abc import Iterator

import attrs


@attrs.define
class TokenUsage:
    prompt_tokens: int = 0
    completion_tokens: int = 0


_current_usage = contextvars.ContextVar[TokenUsage | None]("token_usage", default=None)


@contextlib.contextmanager
def measure_tokens() -> Iterator[TokenUsage]:
    """Yield the running total of the calls in the block, including those of its child tasks."""
    usage = TokenUsage()
    with _current_usage.set(usage):
        yield usage


def report_tokens(prompt_tokens: int, completion_tokens: int = 0) -> None:
    """Add one call to the innermost `measure_tokens` block, if there is one."""
    if usage := _current_usage.get():
        usage.prompt_tokens += prompt_tokens
        usage.completion_tokens += completion_tokens
