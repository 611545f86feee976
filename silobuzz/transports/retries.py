"""Quick retries of one idempotent call. A longer outage is the caller's to handle."""

from collections.abc import Awaitable, Callable

import tenacity

_ATTEMPTS_MAX = 4


async def retry_call[T](call: Callable[[], Awaitable[T]], error_type: type[Exception]) -> T:
    """Return the result of `call`, or raise the `error_type` of its last attempt."""
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(error_type),
        wait=tenacity.wait_exponential(0.05),
        stop=tenacity.stop_after_attempt(_ATTEMPTS_MAX),
        reraise=True,
    )
    return await retrying(call)
