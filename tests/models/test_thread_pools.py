import os
import sys
import threading

import pytest

from silobuzz.models.thread_pools import FOREGROUND_POOL


@pytest.mark.skipif(sys.platform != "linux" or os.process_cpu_count() < 2, reason="Needs two cores")
def test_concurrent_inferences_never_share_a_core():
    process_cores, barrier = os.sched_getaffinity(0), threading.Barrier(2, timeout=30)

    def get_cores(_):
        barrier.wait()
        return os.sched_getaffinity(0)

    first, second = FOREGROUND_POOL.map(get_cores, range(2))

    assert first.isdisjoint(second)
    assert first | second <= process_cores == os.sched_getaffinity(0)
