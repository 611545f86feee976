"""HTTP/1.1 on a stream, for fakes that also serve WebSockets and inject connection faults."""

import email.utils
from collections.abc import Mapping

import attrs
import h11
import trio
import wsproto

_BODY_BYTES_MAX = 2**20


@attrs.frozen
class Request:
    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes


async def read_request(stream: trio.SocketStream, http: h11.Connection) -> Request | None:
    head, body = None, b""
    while len(body) <= _BODY_BYTES_MAX:
        match event := http.next_event():
            case h11.NEED_DATA:
                http.receive_data(await stream.receive_some())
            case h11.Request():
                head = event
            case h11.Data():
                body += event.data
            case h11.EndOfMessage() if head:
                headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
                return Request(head.method.decode(), head.target.decode(), headers, body)
            case _:
                break
    return None


async def send_response(
    stream: trio.SocketStream,
    http: h11.Connection,
    status: int,
    body: bytes,
    extra_headers: Mapping[str, str] | None = None,
    *,
    keep_alive: bool = False,
) -> None:
    headers = [
        ("Content-Type", "application/json"),
        ("Content-Length", str(len(body))),
        ("Date", email.utils.formatdate(usegmt=True)),
        ("Connection", "keep-alive" if keep_alive else "close"),
        *(extra_headers or {}).items(),
    ]
    events = h11.Response(status_code=status, headers=headers), h11.Data(body), h11.EndOfMessage()
    await stream.send_all(b"".join(http.send(event) or b"" for event in events))


async def accept_websocket(stream: trio.SocketStream, request: Request) -> None:
    handshake = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
    headers = [(name.encode(), value.encode()) for name, value in request.headers.items()]
    handshake.initiate_upgrade_connection(headers, request.path)
    await stream.send_all(handshake.send(wsproto.events.AcceptConnection()))
