"""Whether the current task may read the rows that a batched erasure has yet to remove.

By default it may not: `Journal` finishes the erasure first. A task that opts out must check what
it has read against the tombstones before it sends any text.
"""

import contextvars

ALLOWS_PENDING_ERASURES = contextvars.ContextVar("allows_pending_erasures", default=False)
"""Use `with ALLOWS_PENDING_ERASURES.set(value):`. Child tasks and worker threads inherit it."""
