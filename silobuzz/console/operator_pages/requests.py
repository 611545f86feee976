"""Journal access and query parsing that the operator's pages share."""

from collections.abc import Callable, Sequence

import attrs
from starlette.responses import Response

from silobuzz.common.errors import OperatorError
from silobuzz.console.page import PageRequest
from silobuzz.domain.answers import Paragraph
from silobuzz.domain.audience import Operator
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.services.commands.context import TransactionContext

PAGE_SIZE = 25
DAY_COUNTS = (7, 30, 90)
_DEFAULT_DAY_COUNT = 30


@attrs.frozen
class Slice[T]:
    entries: Sequence[T]
    next_offset: int | None


async def read_as_operator[T](
    request: PageRequest, operation: Callable[[TransactionContext], T]
) -> T:
    return await request.read_journal(lambda context: operation(_widen_context(context)))


async def write_as_operator[T](
    request: PageRequest,
    operation: Callable[[TransactionContext], T],
    audit_name: str | None = None,
) -> T:
    return await request.write_journal(
        lambda context: operation(_widen_context(context)), audit_name=audit_name
    )


async def run_action(
    request: PageRequest,
    return_path: str,
    operation: Callable[[TransactionContext], str | Paragraph],
    audit_name: str | None = None,
) -> Response:
    """Commit `operation`, and redirect with its result or its `OperatorError` as the notice."""
    try:
        notice = await write_as_operator(request, operation, audit_name)
    except OperatorError as error:
        return request.build_redirect(return_path, str(error), is_error=True)
    return request.build_redirect(return_path, notice)


def get_day_count(request: PageRequest) -> int:
    day_count = request.get_integer("days", _DEFAULT_DAY_COUNT)
    if not 1 <= day_count <= max(DAY_COUNTS):
        raise ApiError(ErrorCode.INVALID, f"The parameter “days” must be 1 to {max(DAY_COUNTS)}.")
    return day_count


def select_slice[T](request: PageRequest, entries: Sequence[T]) -> Slice[T]:
    """Return the `PAGE_SIZE` entries from the query's `offset`, or the last ones if beyond them."""
    last_offset = max(len(entries) - 1, 0) // PAGE_SIZE * PAGE_SIZE
    start = min(request.get_integer("offset"), last_offset)
    end = start + PAGE_SIZE
    return Slice(entries[start:end], end if end < len(entries) else None)


def _widen_context(context: TransactionContext) -> TransactionContext:
    memory_writer = context.memory_writer.include_populated_buckets(context.db)
    return attrs.evolve(context, memory_writer=memory_writer, readers=Operator())
