"""One MCP session, shared by callers that may be cancelled at any moment.

The session and each call run in tasks of their own. The library's task groups must be left by the
task that entered them, and it holds a cancelled caller for seconds while it tells the server.
"""

import contextlib
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from importlib.metadata import version
from typing import Any

import attrs
import httpx2
import trio
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import INVALID_PARAMS, Implementation

from silobuzz.common.errors import Outage, StoreRefused
from silobuzz.common.network import build_client_options
from silobuzz.stores.onesilo import results
from silobuzz.stores.onesilo.auth import Credentials, RenewOnce

_RESPONSE_BYTES_MAX = 16 * 2**20

# Its tracebacks quote the server's response, which contains users' text.
logging.getLogger("mcp.client.streamable_http").disabled = True


class _TransportError(httpx2.RequestError):
    """Wraps an `Outage`, since `mcp` hides HTTP statuses but propagates network errors."""

    def __init__(self, outage: Outage, status: int | None = None) -> None:
        super().__init__(str(outage))
        self.outage, self.status = outage, status


class _Auth(RenewOnce, httpx2.Auth):
    async def async_auth_flow(self, request: Any) -> AsyncGenerator[Any, Any]:
        async with contextlib.aclosing(super().async_auth_flow(request)) as flow:
            try:
                response = None
                while True:
                    response = yield await flow.asend(response)
            except StopAsyncIteration:
                pass
            except Outage as outage:
                raise _TransportError(outage) from None


async def _check_response(response: httpx2.Response) -> None:
    status = response.status_code
    if status >= 300 and status != 401:
        raise _TransportError(
            results.build_http_outage(status, response.headers.get("Retry-After")), status
        )
    if int(response.headers.get("Content-Length", 0)) > _RESPONSE_BYTES_MAX:
        raise _TransportError(Outage("One Silo's answer is too large to read"))


@attrs.define
class _Connection:
    client: Client
    retired: trio.Event = attrs.Factory(trio.Event)
    has_succeeded: bool = False


@attrs.define
class _Call:
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    done: trio.Event = attrs.Factory(trio.Event)
    connection: _Connection | None = None
    payload: Any = None
    failure: Outage | StoreRefused | None = None


class Session:
    def __init__(
        self, nursery: trio.Nursery, http: httpx2.AsyncClient, url: str, timeout_seconds: float
    ) -> None:
        self._nursery, self._http, self._url = nursery, http, url
        self._timeout_seconds = timeout_seconds
        self._connect_lock = trio.Lock()
        self._connection: _Connection | None = None

    async def call_tool(self, tool: str, **arguments: Any) -> Any:
        """Return the payload of `tool`. Retry only if the server certainly did not run the call."""
        call = _Call()
        self._nursery.start_soon(self._run_call, call, tool, arguments)
        try:
            with trio.fail_after(self._timeout_seconds):
                await call.done.wait()
        except trio.TooSlowError:
            if call.connection:
                call.connection.retired.set()
            raise Outage(f"One Silo did not answer within {self._timeout_seconds:g} s") from None
        finally:
            call.scope.cancel()
        if call.failure:
            raise call.failure
        return call.payload

    async def _run_call(self, call: _Call, tool: str, arguments: dict[str, Any]) -> None:
        try:
            with call.scope:
                call.payload = await self._call_tool(call, tool, arguments)
        except* Exception as errors:  # They may be grouped with the session's cancellation.
            cause = _unwrap_error(errors)
            call.failure = (
                cause if isinstance(cause, Outage | StoreRefused) else _build_outage(cause)
            )
        call.done.set()

    async def _call_tool(
        self, call: _Call, tool: str, arguments: dict[str, Any], *, is_retry: bool = False
    ) -> Any:
        call.connection = connection = await self._get_connection()
        try:
            result = await connection.client.call_tool(tool, arguments)
        except Exception as error:  # A malformed response can make `mcp` raise anything.
            cause = _unwrap_error(error)
        else:
            connection.has_succeeded = True
            return results.parse_payload(tool, arguments, result)
        if not is_retry and _is_session_unknown(cause, connection):
            connection.retired.set()
            return await self._call_tool(call, tool, arguments, is_retry=True)
        failure = _translate_error(cause, tool, arguments)
        # A new handshake does not help after a refusal or a `Retry-After`.
        if isinstance(failure, Outage) and not failure.retry_after_seconds:
            connection.retired.set()
        raise failure

    async def _get_connection(self) -> _Connection:
        async with self._connect_lock:
            if self._connection is None or self._connection.retired.is_set():
                self._connection = await self._nursery.start(self._maintain_connection)
            assert self._connection is not None
            return self._connection

    async def _maintain_connection(self, task_status: trio.TaskStatus[_Connection]) -> None:
        transport = streamable_http_client(
            self._url,
            http_client=self._http,
            terminate_on_close=False,  # The DELETE to a hung server would delay shutdown.
            keep_open_on_network_error=True,
            max_sse_event_size=_RESPONSE_BYTES_MAX,
        )
        connection = None
        try:
            async with Client(
                transport,
                mode="legacy",
                client_info=Implementation(name="silobuzz", version=version("silobuzz")),
                validate_tool_results=False,
            ) as client:
                connection = _Connection(client)
                task_status.started(connection)
                await connection.retired.wait()
                await trio.sleep(self._timeout_seconds)  # Other calls may still be using it.
        except* Exception:
            if connection is None:
                raise
            connection.retired.set()


@contextlib.asynccontextmanager
async def open_session(
    url: str, credentials: Credentials, timeout_seconds: float, *, proxied: bool
) -> AsyncIterator[Session]:
    """Open a `Session`, which connects at its first call."""
    http = httpx2.AsyncClient(
        auth=_Auth(credentials),
        event_hooks={"response": [_check_response]},
        timeout=2 * timeout_seconds,  # Only to reap the requests of abandoned calls.
        **build_client_options(url, proxied=proxied),
    )
    async with http, trio.open_nursery() as nursery:
        yield Session(nursery, http, url, timeout_seconds)
        nursery.cancel_scope.cancel()


def _unwrap_error(error: BaseException) -> BaseException:
    """Return the exception that `mcp` wrapped in `error`."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        return error.__cause__ or ConnectionError()
    return error


def _is_session_unknown(cause: BaseException, connection: _Connection) -> bool:
    """Return whether the server rejected the session without running the call."""
    if isinstance(cause, MCPError):  # Returned if `notifications/initialized` was lost.
        return cause.code == INVALID_PARAMS and not connection.has_succeeded
    # The specification says 404 for an expired session, and some servers say 400.
    return isinstance(cause, _TransportError) and cause.status in (400, 404)


def _translate_error(cause: BaseException, tool: str, arguments: dict[str, Any]) -> Exception:
    match cause:
        case MCPError():
            return results.build_rpc_error(tool, arguments, cause.code, cause.message)
        case _TransportError(status=400 | 413 | 422):
            return StoreRefused(f"One Silo refused {tool} (HTTP {cause.status})")
    return _build_outage(cause)


def _build_outage(cause: BaseException) -> Outage:
    if isinstance(cause, _TransportError):
        return cause.outage
    return Outage(f"One Silo cannot be reached ({type(cause).__name__})")
