"""Verifies large batches of signatures in a subprocess, which exits when it is idle.

A thread would be slower: it must reacquire the GIL after every signature.
"""

import math
import subprocess
import sys
from collections.abc import Sequence

import attrs
import structlog
import trio

from actors import Mailbox, Reply
from silobuzz.transports.buzz import signatures
from silobuzz.transports.buzz.events import Event

log = structlog.get_logger()

_SUBPROCESS_BATCH_MIN = 32
_IDLE_TIMEOUT_SECONDS = 1
_TIMEOUT_SECONDS = 10
_COMMAND = [sys.executable, "-P", signatures.__file__]


@attrs.frozen
class _VerifyRequest:
    events: Sequence[Event]
    reply: Reply[bytes | None]


class Verifier:
    def __init__(self) -> None:
        self._mailbox = Mailbox[_VerifyRequest]()

    async def verify_events(self, events: Sequence[Event]) -> list[bool]:
        if len(events) < _SUBPROCESS_BATCH_MIN:
            return _verify_in_process(events)
        results: bytes | None = await self._mailbox.address.request(
            lambda reply: _VerifyRequest(events, reply), timeout_seconds=math.inf
        )
        if results is None:
            return await trio.to_thread.run_sync(_verify_in_process, events)
        return [
            bool(is_valid) and event.has_valid_id()
            for event, is_valid in zip(events, results, strict=True)
        ]

    async def run(self) -> None:
        """Serve requests. If the subprocess fails, reply None so that callers verify in process."""
        requests: list[_VerifyRequest] = []
        try:
            while True:
                requests += await self._mailbox.inbox.receive_all()
                await self._serve_requests(requests)
        except (OSError, trio.BrokenResourceError, trio.TooSlowError) as failure:
            log.warning("The process that checks signatures failed", cause=repr(failure))
        while True:
            for request in requests:
                request.reply.send(None)
            requests = await self._mailbox.inbox.receive_all()

    async def _serve_requests(self, requests: list[_VerifyRequest]) -> None:
        """Serve and remove each of `requests`, and any that arrive within the idle timeout."""
        # In a session of its own, so that Ctrl-C does not reach it. It ends when its input does.
        process = await trio.lowlevel.open_process(
            _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        assert process.stdio
        inbox = self._mailbox.inbox
        try:
            async with process.stdio as pipe:
                while requests:
                    with trio.fail_after(_TIMEOUT_SECONDS):
                        results = await _verify_over_pipe(pipe, requests[0].events)
                    requests.pop(0).reply.send(results)
                    requests += await inbox.receive_all(
                        timeout_seconds=0 if requests else _IDLE_TIMEOUT_SECONDS
                    )
        finally:
            process.kill()
            with trio.CancelScope(shield=True):
                await process.wait()


async def _verify_over_pipe(pipe: trio.abc.Stream, events: Sequence[Event]) -> bytes:
    line = " ".join(f"{event.pubkey} {event.id} {event.sig}" for event in events)
    await pipe.send_all(f"{line}\n".encode())
    results = b""
    while len(results) < len(events) and (chunk := await pipe.receive_some()):
        results += chunk
    if len(results) != len(events) or not set(results) <= {False, True}:
        raise ChildProcessError("the verifier exited or wrote malformed output")
    return results


def _verify_in_process(events: Sequence[Event]) -> list[bool]:
    return [event.is_authentic() for event in events]
