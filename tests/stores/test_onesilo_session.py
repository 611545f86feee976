"""The MCP session's own tasks never let a network error escape."""

import contextlib

import trio

from silobuzz.stores.onesilo import session


async def test_a_handshake_that_fails_as_the_session_closes_raises_nothing(monkeypatch):
    has_started, failures = trio.Event(), []

    @contextlib.asynccontextmanager
    async def open_failing_client(*_, **__):
        has_started.set()
        try:
            await trio.sleep_forever()
        except trio.Cancelled as cancellation:
            failures.append(ConnectionError())
            raise BaseExceptionGroup("handshake", [*failures, cancellation]) from None
        yield

    monkeypatch.setattr(session, "Client", open_failing_client)
    monkeypatch.setattr(session, "streamable_http_client", lambda *_, **__: None)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(session.Session(nursery, None, "", 60).call_tool, "get_scope")
        await has_started.wait()
        nursery.cancel_scope.cancel()
    assert len(failures) == 1
