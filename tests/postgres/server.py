"""Queries on a test's database, and a TCP proxy that can disconnect an agent from it."""

import contextlib
import functools
from urllib.parse import urlsplit

import attrs
import psycopg
import trio

from silobuzz.testing import WAIT_SECONDS


def replace_url_parts(url, **parts):
    return urlsplit(url)._replace(**parts).geturl()


@attrs.frozen
class Database:
    url: str

    def select_column(self, query, *values):
        with psycopg.connect(self.url, options="-c search_path=silobuzz,public") as db:
            found = db.execute(query, values or None)
            return [row[0] for row in found] if found.description else []

    def list_texts(self):
        return self.select_column("SELECT text FROM memories WHERE origin = 'message' ORDER BY seq")

    def dump_tables(self):
        tables = self.select_column("SELECT tablename FROM pg_tables WHERE schemaname = 'silobuzz'")
        return str(self.select_column(" UNION ".join(f"SELECT t::text FROM {t} t" for t in tables)))

    async def wait_for_rows(self, query, expected):
        with trio.move_on_after(WAIT_SECONDS):
            while self.select_column(query) != expected:  # noqa: ASYNC110
                await trio.sleep(0.03)
        assert self.select_column(query) == expected


class TcpProxy:
    """A loopback port that forwards to the database until `disconnect_clients` is called."""

    def __init__(self, database):
        self._target = urlsplit(database.url)
        self._connections = []
        self.is_forwarding = False
        self.url = ""

    def disconnect_clients(self):
        self.is_forwarding = False
        for scope in self._connections:
            scope.cancel()

    async def start_listening(self, nursery):
        serve = functools.partial(trio.serve_tcp, self._forward_connection, 0, host="127.0.0.1")
        [listener] = await nursery.start(serve)
        user, at, _ = self._target.netloc.rpartition("@")
        port = listener.socket.getsockname()[1]
        self.url = self._target._replace(netloc=f"{user}{at}127.0.0.1:{port}").geturl()

    async def _forward_connection(self, client_stream):
        async def forward_bytes(source, sink):
            with contextlib.suppress(trio.BrokenResourceError):
                async for data in source:
                    await sink.send_all(data)
            bidirectional_tasks.cancel_scope.cancel()

        if self.is_forwarding:
            server_stream = await trio.open_tcp_stream(
                self._target.hostname, self._target.port or 5432
            )
            async with server_stream, trio.open_nursery() as bidirectional_tasks:
                self._connections.append(bidirectional_tasks.cancel_scope)
                bidirectional_tasks.start_soon(forward_bytes, client_stream, server_stream)
                bidirectional_tasks.start_soon(forward_bytes, server_stream, client_stream)
