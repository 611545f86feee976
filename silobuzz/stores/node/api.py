"""The HTTP client for a node's admin port and LAN port, each with its own secret."""

import contextlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import attrs
import httpx
import trio

from silobuzz.common.errors import Outage, RequestTimeout
from silobuzz.common.json_codec import from_json, to_json
from silobuzz.stores.node.address import NodeAddress, read_saved_secret

_RESPONSE_BYTES_MAX = 64 * 2**20


@attrs.frozen
class NodeResponse:
    status: int
    body: Any = attrs.field(repr=False)
    """None unless it is JSON."""

    def build_outage(self, action: str) -> Outage:
        # `body` is left out, since it may quote the request.
        return Outage(f"the node could not {action} (HTTP {self.status})")


class NodeApi:
    """Each request returns a `NodeResponse` or raises `Outage`, within its timeout."""

    def __init__(self, address: NodeAddress, timeout_seconds: float) -> None:
        self.address = address
        self._timeout_seconds = timeout_seconds
        self._reported_key: str | None = None
        # With a transport of its own httpx uses no proxy. Certificates are slow to load.
        uses_tls = any(url.lower().startswith("https:") for url in attrs.astuple(address)[:2])
        self._client = httpx.AsyncClient(
            transport=httpx.AsyncHTTPTransport(verify=uses_tls),
            follow_redirects=False,
            timeout=None,
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def is_reachable(self) -> bool:
        """Return whether the process is up, which says nothing about its capabilities."""
        try:
            response = await self._send_request(
                "GET", f"{self.address.admin_url}/healthz", {}, None, 3
            )
        except Outage:
            return False
        return response.status == 200 and isinstance(response.body, dict) and "ok" in response.body

    async def call_admin(
        self, method: str, path: str, body: object = None, *, timeout_seconds: float | None = None
    ) -> NodeResponse:
        token = self.address.admin_token or read_saved_secret("admin.token")
        if token is None:
            raise Outage("the node's admin token is unknown: set NODE_ADMIN_TOKEN")
        url, headers = self.address.admin_url + path, {"Authorization": f"Bearer {token}"}
        response = await self._send_request(method, url, headers, body, timeout_seconds)
        if response.status == 401:
            raise Outage("the node refused its admin token: check NODE_ADMIN_TOKEN")
        return response

    async def call_lan(self, method: str, path: str, body: object = None) -> NodeResponse:
        url, headers = self.address.lan_url + path, await self.get_headers()
        response = await self._send_request(method, url, headers, body)
        if response.status == 401 and await self.renew_credentials(headers):
            response = await self._send_request(method, url, await self.get_headers(), body)
        if response.status == 401:
            raise Outage("the node refused its key: check NODE_KEY")
        return response

    async def get_status(self) -> dict[str, Any]:
        """Return `/v1/status`. It contains the node's key, so it must not be logged."""
        response = await self.call_admin("GET", "/v1/status")
        if response.status != 200 or not isinstance(response.body, dict):
            raise response.build_outage("report its status")
        return response.body

    async def get_headers(self) -> dict[str, str]:
        """Return the authentication header for the LAN port."""
        key = self.address.node_key or self._reported_key or read_saved_secret("node.key")
        return {"X-Silo-Node-Key": key or await self._fetch_key()}

    async def renew_credentials(self, rejected_headers: Mapping[str, str]) -> bool:
        """Fetch the key again, which changes at a new setup, and return whether it differs."""
        if not self.address.node_key:
            self._reported_key = None
            with contextlib.suppress(Outage):
                await self._fetch_key()
        return await self.get_headers() != rejected_headers

    @property
    def remedy(self) -> str:
        return "check NODE_KEY, and that the node is signed in to One Silo"

    async def _fetch_key(self) -> str:
        try:
            key = (await self.get_status()).get("node_key")
        except Outage as outage:
            raise Outage(f"NODE_KEY is not set, and {outage}") from None
        if not key or not isinstance(key, str):
            raise Outage("the node did not report its key: set NODE_KEY")
        self._reported_key = key
        return key

    async def _send_request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: object,
        timeout_seconds: float | None = None,
    ) -> NodeResponse:
        timeout = timeout_seconds or self._timeout_seconds
        request = None if body is None else to_json(body)
        headers = {**headers, "Content-Type": "application/json"}
        content = bytearray()
        try:
            with trio.fail_after(timeout):
                async with self._client.stream(
                    method, url, headers=headers, content=request
                ) as stream:
                    async for chunk in stream.aiter_bytes():
                        content += chunk
                        if len(content) > _RESPONSE_BYTES_MAX:
                            raise Outage("the node's answer is too large to read")
        except trio.TooSlowError:
            raise RequestTimeout(f"the node did not answer within {timeout:g} s") from None
        # These two would quote the header.
        except httpx.LocalProtocolError, UnicodeEncodeError:
            raise Outage("the node's key or admin token holds an invalid character") from None
        except httpx.HTTPError:
            origin = httpx.URL(url).netloc.decode()
            raise Outage(f"the node is not answering at {origin}") from None
        try:
            return NodeResponse(stream.status_code, from_json(bytes(content)))
        except ValueError:
            return NodeResponse(stream.status_code, None)


def encode_path_segment(name: str) -> str:
    """Any text as one path segment. Dots are encoded too, since `..` would climb."""
    return quote(name, safe="").replace(".", "%2E")
