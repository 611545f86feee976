"""Structured logs: readable on a terminal, JSON elsewhere. No line holds chat text or a secret."""

import contextlib
import logging
import sys
import time
import traceback
from collections.abc import Iterable
from typing import TextIO

import structlog
from structlog.typing import EventDict, WrappedLogger

_log = structlog.get_logger()


class _LossyLogger(structlog.WriteLogger):
    """Drops a line when the disk is full or the pipe is closed, instead of raising."""

    def msg(self, message: str) -> None:
        with contextlib.suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = msg


def configure_logging(
    level: str = "info", log_format: str = "auto", stream: TextIO | None = None
) -> None:
    stream = stream or sys.stderr
    is_text = log_format == "text" or (log_format == "auto" and stream.isatty())
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if is_text else "iso", utc=not is_text),
            _format_stack_only,
            structlog.dev.ConsoleRenderer(colors=stream.isatty(), repr_native_str=True)
            if is_text
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _LossyLogger(stream),
    )
    # Suppress the libraries' logs, which are unstructured and contain URLs and payloads.
    logging.getLogger().addHandler(logging.NullHandler())


def trace_events(step: str, event_ids: Iterable[str | None], **details: object) -> None:
    """Log `step` for each of `event_ids` at debug level. At other levels it is not iterated."""
    if _log.is_enabled_for(logging.DEBUG):
        for event_id in event_ids:
            _log.debug(step, event_id=event_id, **details)


def get_elapsed_ms(wall_time: float) -> float:
    return round(1000 * (time.time() - wall_time), 1)


def _format_stack_only(_logger: WrappedLogger, _level: str, entry: EventDict) -> EventDict:
    """Format an exception's type and stack. Its message and locals may hold chat text."""
    if isinstance(failure := entry.pop("exc_info", None), BaseException):
        stack = "".join(traceback.format_tb(failure.__traceback__))
        entry["exception"] = f"{stack}{type(failure).__name__}"
    return entry
