"""The connection to PostgreSQL: one whole transaction a call, in a thread, with a deadline.

The driver's messages can quote the URL or a row, so none of them is ever passed on.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Concatenate, Self

import psycopg
import trio
from psycopg import Connection, errors
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from silobuzz.common.errors import OperatorError, Outage, StoreRefused
from silobuzz.models.builtin import ENCODER_NAME
from silobuzz.stores.postgres.migrations import (
    DatabaseUnusable,
    acquire_write_lock,
    check_version,
    migrate_schema,
)

_CONNECTIONS_MAX = 4
_TIMEOUT_SECONDS = 40
_DEFAULT_PARAMETERS: dict[str, str | int | None] = {
    "application_name": "silobuzz",
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "tcp_user_timeout": 30_000,
}
# The timeouts release the write lock of an agent that died while holding it.
_SESSION_SETUP = """
    SET statement_timeout = '30s';
    SET idle_in_transaction_session_timeout = '15s';
    SET default_transaction_isolation = 'read committed';
    SET jit = off;
    SELECT set_config('search_path', 'silobuzz, ' || current_setting('search_path'), false);
"""
_CONNECTION_FAULTS = {
    "password": "it did not accept the user and password",
    "does not exist": "it has no such database or user",
    "pg_hba": "it does not admit this user from this machine",
    "resolve host": "its host name is unknown",
    "refused": "it refused the connection",
    "timeout": "it did not answer in time",
    "ssl": "the TLS connection failed",
}


class Database:
    def __init__(self, url: str, embedding_model: str) -> None:
        try:
            url_parameters = conninfo_to_dict(url)
        except psycopg.Error, ValueError:
            raise OperatorError(
                "SILO_DATABASE_URL is not a valid URL. Percent-encode any sign in its password."
            ) from None
        self._url = make_conninfo("", **_DEFAULT_PARAMETERS | url_parameters)
        self._model = embedding_model
        self._limiter = trio.CapacityLimiter(_CONNECTIONS_MAX)
        self._idle_connections: list[Connection] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_idle_connections()

    async def read[**P, T](
        self,
        operation: Callable[Concatenate[Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        return await self._run_transaction(
            lambda db: operation(db, *args, **kwargs), is_write=False
        )

    async def write[**P, T](
        self,
        operation: Callable[Concatenate[Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Commit `operation` under the write lock. If cancelled, it may still commit."""
        return await self._run_transaction(lambda db: operation(db, *args, **kwargs), is_write=True)

    async def _run_transaction[T](
        self, operation: Callable[[Connection], T], *, is_write: bool
    ) -> T:
        def run_in_thread() -> T:
            with _translate_errors(), self._acquire_connection() as db, db.transaction():
                if is_write:
                    acquire_write_lock(db)
                self._check_compatibility(db)
                return operation(db)

        with trio.move_on_after(_TIMEOUT_SECONDS):
            return await trio.to_thread.run_sync(
                run_in_thread, abandon_on_cancel=True, limiter=self._limiter
            )
        raise Outage("it did not answer in time")

    def _check_compatibility(self, db: Connection) -> None:
        """Check `version` and `model` in each transaction: another agent may migrate."""
        [(version, model)] = db.execute("SELECT version, model FROM store")
        check_version(version)
        if model is None:
            acquire_write_lock(db)
            query = "UPDATE store SET model = coalesce(model, %s) RETURNING model"
            [(model,)] = db.execute(query, [self._model])
        if model != self._model:
            remedy = (
                "Unset EMBEDDING_MODEL" if model == ENCODER_NAME else f"Set EMBEDDING_MODEL={model}"
            )
            raise DatabaseUnusable(
                f"The shared database uses the embedding model {model}, and this agent"
                f" {self._model}. {remedy}, or use another database."
            )

    @contextlib.contextmanager
    def _acquire_connection(self) -> Iterator[Connection]:
        try:
            db, is_new = self._idle_connections.pop(), False
        except IndexError:
            db, is_new = psycopg.connect(self._url, autocommit=True, prepare_threshold=None), True
        try:
            if is_new:
                if db.info.parameter_status("server_encoding") != "UTF8":
                    raise DatabaseUnusable(
                        "The shared database must be created with the encoding UTF8."
                    )
                db.execute(_SESSION_SETUP)
                with db.transaction():
                    migrate_schema(db)
            yield db
        except BaseException:
            db.close()
            self._close_idle_connections()  # The same fault has probably broken them.
            raise
        self._idle_connections.append(db)

    def _close_idle_connections(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle_connections.pop().close()


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except errors.FeatureNotSupported, errors.UndefinedFile:
        raise DatabaseUnusable(
            "The shared database's server does not have pgvector installed."
        ) from None
    except errors.InsufficientPrivilege:
        raise DatabaseUnusable(
            "The user in SILO_DATABASE_URL lacks a privilege. It must own the database,"
            " and a superuser must have run CREATE EXTENSION vector."
        ) from None
    except (psycopg.DataError, psycopg.IntegrityError, errors.ProgramLimitExceeded) as error:
        raise StoreRefused(f"PostgreSQL refused it ({type(error).__name__})") from None
    except psycopg.Error as error:
        if error.sqlstate:
            raise Outage(f"it answered {type(error).__name__}") from None
        message = str(error).lower()
        causes = (cause for substring, cause in _CONNECTION_FAULTS.items() if substring in message)
        raise Outage(next(causes, "the connection failed")) from None
