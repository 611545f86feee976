"""The console's ASGI application: routing, and what precedes and follows every handler."""

import collections
import functools
import math
from http import HTTPStatus

import trio
from starlette.datastructures import MutableHeaders, QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from silobuzz.console import security
from silobuzz.console.dependencies import ConsoleServices
from silobuzz.console.page import Notice, Page, PageRequest, Role
from silobuzz.console.registry import MEMBER_PAGES, OPERATOR_PAGES
from silobuzz.console.sign_in import Authenticator
from silobuzz.console.templating import STATIC_DIRECTORY, STATIC_PATH, Templates
from silobuzz.console.viewer import Viewer
from silobuzz.domain.answers import Paragraph
from silobuzz.domain.ids import UserId
from silobuzz.journal.tables.console_credentials import CONSOLE_PATH, SIGN_IN_PATH
from silobuzz.server.access_control import translate_failures, wait_for_channels
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.rate_limiter import RateLimiter
from silobuzz.server.web import validate_origin
from silobuzz.services.commands.errors import CommandDeclined

MEMBER_REQUESTS_PER_MINUTE = 300
_SIGN_IN_TIMEOUT_SECONDS = 15
_NOT_FOUND_MESSAGE = "There is no such page."


class ConsoleApplication:
    def __init__(self, services: ConsoleServices, listen_host: str) -> None:
        self._services = services
        self._listen_host = listen_host
        self._templates = Templates(services)
        self._authenticator = Authenticator(services, self._templates)
        self._notices: dict[str, Notice] = {}
        self._rate_limiters = collections.defaultdict[UserId, RateLimiter](
            lambda: RateLimiter(MEMBER_REQUESTS_PER_MINUTE)
        )
        self._member_router = self._build_router(MEMBER_PAGES)
        self._operator_router = self._build_router((*MEMBER_PAGES, *OPERATOR_PAGES))
        self._static_path = services.console_path + STATIC_PATH
        self._static_router = Router(
            [Mount(self._static_path, StaticFiles(directory=STATIC_DIRECTORY))]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request({**scope, "app": self, "state": {}}, receive)
        is_static = scope["path"].startswith(f"{self._static_path}/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(security.SECURITY_HEADERS)
                is_cacheable = is_static and message["status"] < 400
                headers["Cache-Control"] = "max-age=31536000" if is_cacheable else "no-store"
            await send(message)

        try:
            public_url = self._services.settings.silobuzz_public_url
            request.state.origin = validate_origin(request, self._listen_host, public_url)
            app = self._static_router if is_static else await self._select_app(request)
            await app(request.scope, receive, send_with_headers)
            return
        except HTTPException:  # The router has no such path, or not for this method.
            error = ApiError(ErrorCode.NOT_FOUND, _NOT_FOUND_MESSAGE)
        except ApiError as caught:
            error = caught
        response = await self._render_error(request, error.reason.status, str(error))
        if error.retry_after_seconds:
            response.headers["Retry-After"] = str(error.retry_after_seconds)
        await response(scope, receive, send_with_headers)

    def _build_router(self, pages: tuple[Page, ...]) -> Router:
        routes = [
            Route(
                self._services.console_path + page.path,
                functools.partial(self._serve_page, page),
                methods=[page.method],
            )
            for page in pages
        ]
        return Router(routes, redirect_slashes=False)

    async def _select_app(self, request: Request) -> ASGIApp:
        """Return the router of the viewer's pages, or the response to a request without one."""
        base_path = self._services.base_path
        path = request.scope["path"].removeprefix(base_path)
        if path in ("", "/", CONSOLE_PATH):
            return RedirectResponse(f"{self._services.console_path}/", 303)
        with translate_failures(_SIGN_IN_TIMEOUT_SECONDS):
            if path == SIGN_IN_PATH:
                return await self._authenticator.handle_sign_in(request)
            viewer = await self._authenticator.authenticate_request(request)
            if viewer and not viewer.is_operator:
                self._apply_rate_limit(viewer)
                if not self._services.lease.is_valid:
                    await wait_for_channels(self._services.journal, self._services.lease)
                    viewer = await self._authenticator.authenticate_request(request)
        if not viewer:
            response = await self._authenticator.render_sign_in_page("signed_out", 401)
            response.headers["HX-Redirect"] = base_path + SIGN_IN_PATH
            return response
        request.state.viewer = viewer
        return self._operator_router if viewer.is_operator else self._member_router

    def _apply_rate_limit(self, viewer: Viewer) -> None:
        if wait_seconds := self._rate_limiters[viewer.key].try_acquire(trio.current_time()):
            message = f"More than {MEMBER_REQUESTS_PER_MINUTE} requests a minute. Wait a moment."
            retry_after_seconds = math.ceil(wait_seconds)
            raise ApiError(ErrorCode.RATE_LIMITED, message, retry_after_seconds=retry_after_seconds)

    async def _serve_page(self, page: Page, request: Request) -> Response:
        if page.role is Role.OPERATOR and not request.state.viewer.is_operator:
            raise ApiError(ErrorCode.NOT_FOUND, _NOT_FOUND_MESSAGE)
        form = await security.read_form(request)
        if page.method == "POST":
            security.validate_csrf_token(form, self._derive_csrf_token(request))
        page_request = self._build_page_request(request, form)
        with translate_failures(page.timeout_seconds):
            try:
                return await page.handler(page_request)
            except CommandDeclined as error:
                if "next" in form:
                    return page_request.build_redirect("/", error.reason, is_error=True)
                return await self._render_error(request, 400, error.reason)

    async def _render_error(
        self, request: Request, status: int, message: str | Paragraph
    ) -> Response:
        heading, reason = HTTPStatus(status).phrase.capitalize(), Paragraph.from_text(message)
        if hasattr(request.state, "viewer"):
            response = await self._build_page_request(request, QueryParams()).render_page(
                "error.html", status=status, heading=heading, reason=reason
            )
        else:
            response = await self._templates.render_response(
                "error.html", status, heading=heading, reason=reason
            )
        # The part of the page that htmx would select does not exist in an error page.
        response.headers.update(
            {"HX-Retarget": "main", "HX-Reselect": "main", "HX-Reswap": "outerHTML"}
        )
        return response

    def _build_page_request(self, request: Request, form: QueryParams) -> PageRequest:
        viewer: Viewer = request.state.viewer
        pages = (*MEMBER_PAGES, *(OPERATOR_PAGES if viewer.is_operator else ()))
        return PageRequest(
            services=self._services,
            viewer=viewer,
            path=request.scope["path"],
            path_parameters=request.path_params,
            query=security.sanitize_parameters(request.query_params),
            form=form,
            is_partial="HX-Request" in request.headers,
            csrf_token=self._derive_csrf_token(request),
            navigation=[page for page in pages if page.navigation],
            templates=self._templates,
            notices=self._notices,
        )

    def _derive_csrf_token(self, request: Request) -> str:
        return security.derive_csrf_token(self._authenticator.get_session_token(request))
