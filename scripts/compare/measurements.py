"""Measures one worker process. It is imported in both virtual environments."""

import contextlib
import dataclasses
import json
import sys
import time

import psutil

RESULT_COUNT = 5
_WARM_UP_TEXT = "we decided to move the stand-up to ten"


@dataclasses.dataclass
class Measurements:
    index_cpu_seconds: float = 0
    """Of all threads."""
    answer_cpu_seconds: float = 0
    answer_seconds: list[float] = dataclasses.field(default_factory=list)
    answers: list[list[str]] = dataclasses.field(default_factory=list)
    """For each question, the keys of the messages that were returned, best first."""
    resident_bytes: int = 0
    """The most after any workspace's last question."""

    @contextlib.contextmanager
    def time_indexing(self):
        start_cpu_seconds = time.process_time()
        yield
        self.index_cpu_seconds += time.process_time() - start_cpu_seconds

    @contextlib.contextmanager
    def time_answer(self):
        start_time, start_cpu_seconds = time.perf_counter(), time.process_time()
        yield
        self.answer_seconds.append(time.perf_counter() - start_time)
        self.answer_cpu_seconds += time.process_time() - start_cpu_seconds

    def record_memory(self):
        self.resident_bytes = max(self.resident_bytes, psutil.Process().memory_info().rss)


def serve_worker(run_workspace):
    """Call `run_workspace(workspace, measurements)` for each workspace on standard input.

    An unmeasured workspace of one message comes first, so that imports and model loading count
    for neither system.
    """
    message = {"key": "m", "channel": "c", "author": "a", "timestamp": 1, "reply_to": None}
    warm_up = {
        "open_channels": ["c"],
        "bots": [],
        "messages": [message | {"text": _WARM_UP_TEXT}],
        "questions": [{"channel": "c", "asker": "a", "text": "when is the stand-up?"}],
    }
    measurements = Measurements()
    with contextlib.redirect_stdout(sys.stderr):
        run_workspace(warm_up, Measurements())
        for workspace in json.load(sys.stdin):
            run_workspace(workspace, measurements)
    json.dump(dataclasses.asdict(measurements), sys.stdout)
