"""The limit on open file descriptors, which is 256 by default on macOS."""

import contextlib
import resource

_OPEN_FILE_LIMIT = 10_240


def raise_open_file_limit() -> int:
    """Raise the soft `RLIMIT_NOFILE` toward `_OPEN_FILE_LIMIT`, and return the resulting limit."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft_limit, new_limit = (
        _OPEN_FILE_LIMIT if limit == resource.RLIM_INFINITY else min(limit, _OPEN_FILE_LIMIT)
        for limit in limits
    )
    if soft_limit < new_limit:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, limits[1]))
            return new_limit
    return soft_limit
