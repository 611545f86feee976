"""Authorization of requests to One Silo, for any kind of secret and either HTTP library."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any, Protocol

from silobuzz.common.errors import Outage


class Credentials(Protocol):
    """Both methods may raise `Outage`."""

    @property
    def remedy(self) -> str:
        """What the operator should do once these are refused."""

    async def get_headers(self) -> dict[str, str]: ...

    async def renew_credentials(self, rejected_headers: Mapping[str, str]) -> bool:
        """Replace `rejected_headers` after a 401. Return False if there are no others to try."""


class RenewOnce:
    """An auth flow, to mix into `httpx.Auth` or `httpx2.Auth`: a 401 gets one renewal and retry."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    async def async_auth_flow(self, request: Any) -> AsyncGenerator[Any, Any]:
        headers = await self._credentials.get_headers()
        request.headers.update(headers)
        response = yield request
        if response.status_code == 401 and await self._credentials.renew_credentials(headers):
            request.headers.update(await self._credentials.get_headers())
            response = yield request
        if response.status_code == 401:
            raise Outage(f"One Silo refused the agent's credentials: {self._credentials.remedy}")
