"""Atomic file writes that leave no temporary file behind."""

import contextlib
import fcntl
import os
import re
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from silobuzz.common.errors import OperatorError

_TEMPORARY_DIRECTORY_NAME = re.compile(r"\..+\.[a-z0-9_]{8}")
_TEMPORARY_FILE_NAMES = {"draft", "draft-journal", "draft-wal", "draft-shm"}
_TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def write_atomically(
    path: Path, *, create_parents: bool = False, data_directory: Path | None = None
) -> Iterator[Path]:
    """Yield an empty file that only its owner can read, and on success move it to `path`.

    A symlink in `data_directory` lets `remove_stale_temporary_files` find the file after a crash.
    """
    try:
        if create_parents:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        remove_stale_temporary_files(path.parent)
        with (
            tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as name,
            _lock_directory(directory := Path(name), fcntl.LOCK_EX),
            _link_directory(directory, data_directory),
            _remove_on_termination(directory),
        ):
            temporary_path = directory / "draft"
            temporary_path.touch(0o600)
            yield temporary_path
            _fsync_path(temporary_path)
            temporary_path.replace(path)
        _fsync_path(path.parent)
    except OSError as error:
        raise OperatorError(f"Cannot write {path}: {error.strerror}.") from None


def remove_stale_temporary_files(directory: Path) -> None:
    """Delete the temporary files in `directory`, or linked from it, whose process has ended."""
    for entry in directory.glob(".*.*"):
        if not _TEMPORARY_DIRECTORY_NAME.fullmatch(entry.name):
            continue
        with contextlib.suppress(OSError):  # BlockingIOError if it is still being written.
            if not entry.is_symlink():
                _remove_unlocked_directory(entry)
            elif (target := entry.readlink()).name == entry.name:
                if target.exists():
                    _remove_unlocked_directory(target)
                if not target.exists():
                    entry.unlink()


def _remove_unlocked_directory(directory: Path) -> None:
    # An empty directory may be about to be locked, and any other file name is not ours.
    names = {path.name for path in directory.iterdir()}
    if names and names <= _TEMPORARY_FILE_NAMES:
        with _lock_directory(directory, fcntl.LOCK_EX | fcntl.LOCK_NB):
            shutil.rmtree(directory)


@contextlib.contextmanager
def _lock_directory(directory: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, mode)
        except OSError:
            # Some network file systems have no locks: a writer proceeds, and a remover does not.
            if mode & fcntl.LOCK_NB:
                raise
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _link_directory(directory: Path, link_parent: Path | None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if link_parent:
            link = link_parent / directory.name
            with contextlib.suppress(OSError):  # `link_parent` is read-only, or holds `directory`.
                link.symlink_to(directory.resolve())
                stack.callback(link.unlink, missing_ok=True)
        yield


@contextlib.contextmanager
def _remove_on_termination(directory: Path) -> Iterator[None]:
    """Remove `directory` on SIGTERM or SIGHUP, which would otherwise skip stack unwinding."""

    def remove_and_terminate(signal_number: int, _: object) -> None:
        shutil.rmtree(directory, ignore_errors=True)
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in _TERMINATION_SIGNALS:
                if signal.getsignal(signal_number) == signal.SIG_DFL:
                    signal.signal(signal_number, remove_and_terminate)
                    stack.callback(signal.signal, signal_number, signal.SIG_DFL)
        yield


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
