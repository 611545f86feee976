"""Exchanging a one-time link for a session cookie."""

import sqlite3
import time

import attrs
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from silobuzz.console.dependencies import ConsoleServices
from silobuzz.console.security import read_form
from silobuzz.console.templating import Templates
from silobuzz.console.viewer import Viewer, load_viewer
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables import audit, console_credentials
from silobuzz.journal.tables.console_credentials import Credential


@attrs.frozen
class Authenticator:
    _services: ConsoleServices
    _templates: Templates

    def get_session_token(self, request: Request) -> str:
        return request.cookies.get(self._cookie_name, "")

    async def authenticate_request(self, request: Request) -> Viewer | None:
        """Return the viewer. Nothing is cached, so a departure applies to the next request."""
        token = self.get_session_token(request)
        with ALLOWS_PENDING_ERASURES.set(True):  # It reads no memory.
            return await self._services.journal.read_inline(
                lambda db: self._load_viewer(
                    db, console_credentials.get_session(db, token, time.time())
                )
            )

    async def handle_sign_in(self, request: Request) -> Response:
        """Only a POST redeems the link, since chat clients and proxies GET it for a preview."""
        journal, is_post = self._services.journal, request.method == "POST"
        token = (await read_form(request) if is_post else request.query_params).get("token", "")
        if not token:
            return await self.render_sign_in_page("signed_out")
        if not await journal.read_inline(self._load_link_viewer, token):
            return await self.render_sign_in_page("expired", 401)
        if not is_post:
            return await self.render_sign_in_page("ready", token=token)
        if not (session_token := await journal.write(self._redeem_link, token)):
            return await self.render_sign_in_page("expired", 401)
        response = RedirectResponse(f"{self._services.console_path}/", 303)
        response.set_cookie(
            self._cookie_name,
            session_token,
            console_credentials.SESSION_LIFETIME_SECONDS,
            path=self._services.console_path,
            secure=request.state.origin.startswith("https:"),
            httponly=True,
            samesite="lax",
        )
        return response

    async def render_sign_in_page(self, state: str, status: int = 200, token: str = "") -> Response:
        return await self._templates.render_response(
            "sign_in.html", status, state=state, token=token
        )

    @property
    def _cookie_name(self) -> str:
        """Unique to the agent, since agents on different ports of a host share their cookies."""
        return f"silobuzz_{self._services.agent_id[:8]}"

    def _redeem_link(self, db: sqlite3.Connection, token: str) -> str | None:
        if not (viewer := self._load_link_viewer(db, token)):
            return None
        audit.add_record(db, viewer.principal.build_audit_record("sign in", time.time()))
        return console_credentials.redeem_link(db, viewer.session, time.time())

    def _load_link_viewer(self, db: sqlite3.Connection, token: str) -> Viewer | None:
        return self._load_viewer(db, console_credentials.get_link(db, token, time.time()))

    def _load_viewer(self, db: sqlite3.Connection, credential: Credential | None) -> Viewer | None:
        denied_keys = self._services.settings.silobuzz_denied_keys
        return load_viewer(db, credential, denied_keys) if credential else None
