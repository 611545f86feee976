"""Terminal detection and cancellable line input."""

import io
import sys

import trio


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


async def read_line() -> str:
    """Read a line, or raise `EOFError`. Unlike `input`, it can be cancelled."""
    # Unbuffered, since a thread that holds the buffer lock would block interpreter shutdown.
    stdin = io.FileIO(sys.stdin.fileno(), closefd=False)
    line = await trio.to_thread.run_sync(stdin.readline, abandon_on_cancel=True)
    if not line:
        raise EOFError
    return line.decode(errors="replace").strip()
