"""A fake of One Silo's authorization server, which approves or denies without a prompt."""

import base64
import hashlib
import secrets
from typing import Any
from urllib.parse import parse_qsl, urlencode

import attrs
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route


@attrs.define
class FakeAuthorizationServer:
    issues_refresh_tokens: bool = True
    rotates_refresh_tokens: bool = True
    """Whether a refresh revokes the token that it used."""
    issues_client_secrets: bool = False
    allows_any_callback_port: bool = False
    owner_approves: bool = True
    advertised: dict[str, str] = attrs.Factory(dict)
    """Overrides fields of the discovery document."""

    clients: dict[str, dict[str, Any]] = attrs.Factory(dict)
    access_tokens: set[str] = attrs.Factory(set)
    refresh_tokens: dict[str, str] = attrs.Factory(dict)
    """Maps each refresh token to its client id."""
    refresh_count: int = 0
    _codes: dict[str, dict[str, str]] = attrs.Factory(dict)

    def expire_access_tokens(self) -> None:
        self.access_tokens.clear()

    def build_routes(self) -> list[Route]:
        return [
            Route("/.well-known/oauth-authorization-server", self._get_metadata),
            Route("/oauth/register", self._register_client, methods=["POST"]),
            Route("/oauth/authorize", self._authorize_client),
            Route("/oauth/token", self._exchange_token, methods=["POST"]),
        ]

    async def _get_metadata(self, request: Request) -> Response:
        base = str(request.base_url).rstrip("/")
        document = {
            "issuer": base,
            "authorization_endpoint": f"{base}/oauth/authorize",
            "token_endpoint": f"{base}/oauth/token",
            "registration_endpoint": f"{base}/oauth/register",
        }
        return JSONResponse(document | self.advertised)

    async def _register_client(self, request: Request) -> Response:
        client = await request.json()
        if not client.get("redirect_uris"):
            return _build_error_response("invalid_redirect_uri")
        issued = {"client_id": secrets.token_hex(8)}
        if self.issues_client_secrets:
            issued["client_secret"] = secrets.token_hex(16)
        self.clients[issued["client_id"]] = client | issued
        return JSONResponse(issued, 201)

    async def _authorize_client(self, request: Request) -> Response:
        query = dict(request.query_params)
        client, redirect_uri = self.clients.get(query.get("client_id", "")), query["redirect_uri"]
        if client is None:
            return _build_error_response("invalid_client")
        if redirect_uri not in client["redirect_uris"] and not self.allows_any_callback_port:
            return _build_error_response("invalid_redirect_uri")
        if (query.get("response_type"), query.get("code_challenge_method")) != ("code", "S256"):
            return _build_error_response("invalid_request")
        self._codes[code := secrets.token_urlsafe()] = query
        parameters = {"code": code} if self.owner_approves else {"error": "access_denied"}
        return RedirectResponse(
            f"{redirect_uri}?{urlencode(parameters | {'state': query['state']})}"
        )

    async def _exchange_token(self, request: Request) -> Response:
        is_json = "json" in request.headers.get("Content-Type", "")
        body = await request.json() if is_json else dict(parse_qsl((await request.body()).decode()))
        client = self.clients.get(body.get("client_id", ""))
        if client is None or client.get("client_secret") != body.get("client_secret"):
            return _build_error_response("invalid_client")
        match body:
            case {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}:
                authorization = self._codes.pop(code, {})
                digest = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
                presented = body | {"code_challenge": digest.decode().rstrip("=")}
                bound_keys = ("client_id", "redirect_uri", "code_challenge")
                if all(authorization.get(key) == presented.get(key) for key in bound_keys):
                    is_offline = "offline_access" in authorization.get("scope", "").split()
                    return self._issue_tokens(
                        body["client_id"], is_offline and self.issues_refresh_tokens
                    )
            case {"grant_type": "refresh_token", "refresh_token": token}:
                if self.refresh_tokens.get(token) == body["client_id"]:
                    self.refresh_count += 1
                    if self.rotates_refresh_tokens:
                        del self.refresh_tokens[token]
                    return self._issue_tokens(body["client_id"], self.rotates_refresh_tokens)
        return _build_error_response("invalid_grant")

    def _issue_tokens(self, client_id: str, with_refresh_token: bool) -> Response:
        tokens = {"access_token": secrets.token_urlsafe()}
        self.access_tokens.add(tokens["access_token"])
        if with_refresh_token:
            tokens["refresh_token"] = secrets.token_urlsafe()
            self.refresh_tokens[tokens["refresh_token"]] = client_id
        return JSONResponse({**tokens, "token_type": "Bearer", "expires_in": 3600})


def _build_error_response(error: str) -> Response:
    return JSONResponse({"error": error}, 400)
