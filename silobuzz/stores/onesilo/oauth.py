"""OAuth with One Silo: the `mcp` package's `OAuthSteps`, given only same-origin endpoints.

Each function that sends a request raises `Outage` if it fails.
"""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import attrs
import httpx2
import trio
from mcp.client import oauth

from silobuzz.common.errors import Outage
from silobuzz.common.json_codec import from_json
from silobuzz.common.network import build_client_options
from silobuzz.stores.onesilo.origin import is_same_origin

_TIMEOUT_SECONDS = 15
_SCOPES = ["offline_access"]  # Without it, One Silo issues no refresh token.
_STEPS = oauth.OAuthSteps()


@attrs.frozen
class AuthorizationServer:
    """One Silo's OAuth endpoints. A `record` is the content of `oauth.json`."""

    _server_url: str
    _metadata: oauth.AuthorizationServerMetadata

    async def register_client(self, handle: str, redirect_uri: str) -> dict[str, str | None]:
        """Register a new client, and return its `client_id` and `client_secret`."""
        if self._metadata.registration_endpoint is None:
            raise Outage("One Silo offers no client registration")
        context = self._build_context(redirect_uri, f"Buzz Agent (@{handle})")
        with _translate_errors("registration"):
            client = await _STEPS.get_client(context, self._build_discovery(), [])
        return {"client_id": client.client_id, "client_secret": client.client_secret}

    async def start_authorization(
        self, record: Mapping[str, Any], redirect_uri: str
    ) -> oauth.PendingAuthorization:
        """Return the `url` for the owner to open, with its `state` and PKCE verifier."""
        return await _STEPS.start_authorization(
            self._build_context(redirect_uri),
            self._build_discovery(),
            self._build_client(record),
            _SCOPES,
            prompt=None,
        )

    async def exchange_code(
        self, pending: oauth.PendingAuthorization, query: Mapping[str, str]
    ) -> dict[str, str | None]:
        """Validate the `query` of the browser's redirect, and return the tokens for its code."""
        callback_url = f"{pending.redirect_uri}?{urlencode(query)}"
        with _translate_errors("authorization"):
            tokens = await _STEPS.finish_authorization(self._build_context(), pending, callback_url)
        return _serialize_tokens(tokens)

    async def refresh_tokens(self, record: Mapping[str, Any]) -> dict[str, str | None]:
        """Return new tokens. The `refresh_token` stays the same unless the server rotates it."""
        expired = oauth.Tokens(
            access_token="unused",  # Required by the model, though `record` may lack one.
            refresh_token=record["refresh_token"],
            authorization_server=self._metadata,
            client=self._build_client(record) if record.get("client_id") else None,
        )
        with _translate_errors("token request"):
            return _serialize_tokens(await _STEPS.refresh(self._build_context(), expired))

    def _build_discovery(self) -> oauth.Discovery:
        return oauth.Discovery(authorization_server=self._metadata, resource=self._server_url)

    def _build_client(self, record: Mapping[str, Any]) -> oauth.RegisteredClient:
        secret = record.get("client_secret") or None
        return oauth.RegisteredClient(
            kind="dynamic",
            issuer=self._metadata.issuer,
            client_id=record["client_id"],
            client_secret=secret,
            token_endpoint_auth_method="client_secret_post" if secret else "none",
        )

    def _build_context(
        self, redirect_uri: str | None = None, client_name: str | None = None
    ) -> oauth.StepContext:
        # A value of None removes a parameter that none of One Silo's own clients sends.
        settings = oauth.ServerSettings(
            redirect_uri=redirect_uri,
            allow_fixed_redirect_uri=True,
            registration_params={
                "client_uri": "https://buzz.xyz",
                "token_endpoint_auth_method": "none",
                "application_type": None,
            },
            authorization_params={"resource": None},
            token_params={"resource": None},
            token_timeout=_TIMEOUT_SECONDS,
            assume_pkce_support=True,
        )
        return oauth.StepContext(
            server_url=self._server_url,
            settings=settings,
            client_name=client_name,
            http_client_factory=functools.partial(_create_http_client, self._server_url),
        )


async def discover_server(server_url: str) -> AuthorizationServer:
    """Fetch the metadata of `server_url`, and reject an endpoint on any other origin.

    `OAuthSteps.discover` is not used: it accepts endpoints on other origins.
    """
    document = await _fetch_metadata(server_url)

    def get_pinned_endpoint(name: str) -> str:
        url = document.get(name)
        if not isinstance(url, str) or not is_same_origin(server_url, url):
            raise Outage(f"One Silo's {name} is not at {server_url}, so nothing was sent to it")
        return url

    issuer, can_register = document.get("issuer"), document.get("registration_endpoint")
    metadata = oauth.AuthorizationServerMetadata(
        issuer=issuer if issuer and isinstance(issuer, str) else server_url,
        authorization_endpoint=get_pinned_endpoint("authorization_endpoint"),
        token_endpoint=get_pinned_endpoint("token_endpoint"),
        registration_endpoint=get_pinned_endpoint("registration_endpoint")
        if can_register
        else None,
    )
    return AuthorizationServer(server_url, metadata)


async def _fetch_metadata(server_url: str) -> dict[str, Any]:
    try:
        async with _create_http_client(server_url) as client:
            with trio.fail_after(_TIMEOUT_SECONDS):
                response = await client.get(f"{server_url}/.well-known/oauth-authorization-server")
    except (httpx2.HTTPError, trio.TooSlowError) as error:
        raise Outage(f"One Silo did not answer the discovery ({type(error).__name__})") from None
    with contextlib.suppress(ValueError):
        if response.is_success and isinstance(document := from_json(response.content), dict):
            return document
    raise Outage(f"One Silo refused the discovery (HTTP {response.status_code})")


def _create_http_client(server_url: str) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(timeout=None, **build_client_options(server_url))


def _serialize_tokens(tokens: oauth.Tokens) -> dict[str, str | None]:
    return {"access_token": tokens.access_token, "refresh_token": tokens.refresh_token}


@contextlib.contextmanager
def _translate_errors(step: str) -> Iterator[None]:
    """Raise `Outage` with only the error's code, since its description may quote a secret."""
    try:
        yield
    except oauth.OAuthError as error:
        detail = error.error_code or error.reason
        if error.response is not None:
            detail = f"HTTP {error.response.status_code}, {detail}"
        elif isinstance(error, oauth.OAuthUnavailableError):
            raise Outage(f"One Silo did not answer the {step} ({detail})") from None
        raise Outage(f"One Silo refused the {step} ({detail})") from None
