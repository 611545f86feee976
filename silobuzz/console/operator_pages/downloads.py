"""Health: downloading an export or a backup."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import trio
from starlette.responses import Response, StreamingResponse

from silobuzz.archive.exporter import Exporter
from silobuzz.common.errors import OperatorError
from silobuzz.common.files import write_atomically
from silobuzz.console.page import Page, PageRequest, Role
from silobuzz.journal import backup

_PAGE_PATH = "/health/data"
_TIMEOUT_SECONDS = 3600
_CHUNK_BYTES = 2**20


async def show_downloads(request: PageRequest) -> Response:
    return await request.render_page("operator/downloads.html")


async def download_export(request: PageRequest) -> Response:
    journal, include_private = request.services.journal, "private" in request.form
    memory_writer = request.services.recall_service.memory_writer
    exporter = Exporter(
        journal, await journal.read(memory_writer.include_populated_buckets), include_private
    )
    return await _send_file(
        request,
        "export with private" if include_private else "export",
        "silo",
        lambda path: exporter.write_package(path, lambda _: trio.from_thread.check_cancelled()),
    )


async def download_backup(request: PageRequest) -> Response:
    def write_backup(path: Path) -> None:
        with write_atomically(path) as temporary_path:
            backup.write_snapshot(request.services.journal, temporary_path)

    return await _send_file(request, "backup", "db", write_backup)


async def _send_file(
    request: PageRequest, audit_name: str, extension: str, write_file: Callable[[Path], object]
) -> Response:
    """Stream what `write_file` writes. The file is unlinked first, so no copy outlives this."""
    path = request.services.journal.path.with_name(f"download-{secrets.token_hex(8)}")

    def create_unlinked_file() -> BinaryIO:
        try:
            write_file(path)
            return path.open("rb")
        finally:
            path.unlink(missing_ok=True)

    await request.write_journal(lambda _: None, audit_name=audit_name)
    try:
        file = await trio.to_thread.run_sync(create_unlinked_file)
    except OperatorError as error:
        return request.build_redirect(_PAGE_PATH, str(error), is_error=True)
    headers = {
        "Content-Disposition": f'attachment; filename="silobuzz-{time.strftime("%F")}.{extension}"',
        "Content-Length": str(os.fstat(file.fileno()).st_size),
    }
    return StreamingResponse(_read_chunks(file), 200, headers, "application/octet-stream")


def _read_chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


PAGES = (
    Page(_PAGE_PATH, show_downloads, role=Role.OPERATOR),
    *(
        Page(path, handler, role=Role.OPERATOR, method="POST", timeout_seconds=_TIMEOUT_SECONDS)
        for path, handler in (
            ("/health/export", download_export),
            ("/health/backup", download_backup),
        )
    ),
)
