"""The threads on which the built-in models run in parallel. All workspaces share them."""

import contextlib
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

_THREADS_MAX = 4
_CORE_COUNT = os.process_cpu_count() or 1
BACKGROUND_CORE_COUNT = max(_CORE_COUNT - 1, 1)
"""One core is reserved for the event loop and for questions."""
_FOREGROUND_THREAD_COUNT = min(_CORE_COUNT, _THREADS_MAX)
_thread_indices = itertools.count()


def _set_thread_affinity() -> None:
    """Give the calling thread a share of the cores that no other foreground thread has.

    Linux otherwise often wakes two of them on one core, and moves neither before it has finished.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # A sandbox may deny it.
            cores = sorted(os.sched_getaffinity(os.getpid()))
            os.sched_setaffinity(0, cores[next(_thread_indices) :: _FOREGROUND_THREAD_COUNT])


FOREGROUND_POOL = ThreadPoolExecutor(_FOREGROUND_THREAD_COUNT, "model", _set_thread_affinity)
"""For the inference of a request in progress."""
BACKGROUND_POOL = ThreadPoolExecutor(min(BACKGROUND_CORE_COUNT, _THREADS_MAX), "indexing")
