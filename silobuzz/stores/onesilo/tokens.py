"""The agent's credentials for One Silo: an API key, or the tokens from pairing."""

import contextlib
import re
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import httpx
import structlog
import trio

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.common.network import build_client_options
from silobuzz.models.language import LanguageModel
from silobuzz.models.openai import OpenAIModel
from silobuzz.stores.onesilo import oauth, token_file
from silobuzz.stores.onesilo.auth import Credentials, RenewOnce
from silobuzz.stores.onesilo.origin import get_base_url

_VALID_HEADER_VALUE = re.compile(r"[!-~]+")

log = structlog.get_logger()


def create_credentials(
    server_url: str, token_path: Path, api_key: str | None = None
) -> Credentials:
    """Return credentials that all callers must share, since a refresh token may be single-use."""
    base_url = get_base_url(server_url)
    if not api_key:
        return _OAuthTokens(base_url, token_path)
    if not _VALID_HEADER_VALUE.fullmatch(api_key):
        raise OperatorError("The One Silo API key holds a space or another invalid character.")
    return _ApiKey(api_key)


@contextlib.asynccontextmanager
async def open_compute(server_url: str, auth: Credentials) -> AsyncIterator[LanguageModel]:
    """Open One Silo's language model, which receives the whole prompt. Nothing is sent on entry."""
    base_url = get_base_url(server_url)
    async with httpx.AsyncClient(auth=_Auth(auth), **build_client_options(base_url)) as client:
        yield OpenAIModel(client, f"{base_url}/v1", None)


class _Auth(RenewOnce, httpx.Auth):
    pass


@attrs.frozen
class _ApiKey:
    _key: str = attrs.field(repr=False)
    remedy = "check the API key"

    async def get_headers(self) -> dict[str, str]:
        return _build_bearer_header(self._key)

    async def renew_credentials(self, rejected_headers: Mapping[str, str]) -> bool:
        return False


class _OAuthTokens:
    remedy = "run `silobuzz connect`"

    def __init__(self, server_url: str, path: Path) -> None:
        self._server_url, self._path = server_url, path
        self._refresh_lock = trio.Lock()
        self._file_record: dict[str, Any] = {}
        self._record: dict[str, Any] = {}
        """Newer than `_file_record` only when the file could not be written."""

    async def get_headers(self) -> dict[str, str]:
        if not self._load_headers():
            await self.renew_credentials({})
        if not (headers := self._load_headers()):
            raise Outage(f"the agent is not paired with One Silo: {self.remedy}")
        return headers

    async def renew_credentials(self, rejected_headers: Mapping[str, str]) -> bool:
        async with self._refresh_lock:
            # Another task, or `silobuzz connect`, may already have replaced the token.
            if self._load_headers() == rejected_headers and self._record.get("refresh_token"):
                await self._refresh_tokens()
            return self._load_headers() != rejected_headers

    async def _refresh_tokens(self) -> None:
        server = await oauth.discover_server(self._server_url)
        previous = self._record
        # The server may revoke the old token as it issues the new one, so the response must be
        # saved.
        with trio.CancelScope(shield=True):
            try:
                tokens = await server.refresh_tokens(previous)
            except Outage as outage:
                if self._load_record() == previous:
                    raise Outage(f"{outage}; if this lasts, {self.remedy}") from None
            else:
                if self._load_record() == previous:  # A pairing made meanwhile wins.
                    self._save_record(previous | tokens)

    def _save_record(self, record: dict[str, Any]) -> None:
        self._record = record
        try:
            token_file.write_tokens(self._path, record)
        except OperatorError as error:
            log.warning("New One Silo tokens will be lost at the next restart", reason=str(error))

    def _load_record(self) -> dict[str, Any]:
        """Read the file at each call: it is small, and pairing may rewrite it at any time."""
        try:
            file_record = token_file.read_tokens(self._path)
        except OperatorError as error:
            raise Outage(str(error)) from None
        if file_record != self._file_record:
            self._file_record = self._record = file_record
        return self._record

    def _load_headers(self) -> dict[str, str]:
        token = self._load_record().get("access_token") or ""
        return _build_bearer_header(token) if _VALID_HEADER_VALUE.fullmatch(token) else {}


def _build_bearer_header(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}
