"""`Page`, which declares a route, and `PageRequest`, which its handler receives."""

import enum
import re
import sqlite3
import time
from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from typing import Concatenate, Literal

import attrs
from starlette.datastructures import QueryParams
from starlette.responses import RedirectResponse, Response

from silobuzz.console.dependencies import ConsoleServices
from silobuzz.console.templating import Templates, build_url
from silobuzz.console.viewer import Viewer
from silobuzz.domain.answers import Answer, Paragraph
from silobuzz.journal.tables import audit, encodings
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.services.commands.context import TransactionContext
from silobuzz.services.lifecycle.scrubber import scrub_before_confirming

_INTEGER = re.compile(r"[0-9]{1,12}")


class Role(enum.Enum):
    MEMBER = enum.auto()
    """Every viewer, the operator included."""
    OPERATOR = enum.auto()
    """For a member, the path does not exist."""


@attrs.frozen
class NavigationEntry:
    label: str
    icon: str
    """A key of `PATHS` in templates/icons.html."""


@attrs.frozen
class Page:
    """A route. Its handler runs after the checks of the session, `role` and CSRF token.

    The handler may raise `ApiError`, `CommandDeclined` or a filter's error, to show an error page.
    """

    path: str
    """Relative to `console_path`, in Starlette's syntax: `/topics/{name}`."""
    handler: Callable[[PageRequest], Awaitable[Response]]
    role: Role = attrs.field(kw_only=True)
    method: Literal["GET", "POST"] = attrs.field(default="GET", kw_only=True)
    navigation: NavigationEntry | None = attrs.field(default=None, kw_only=True)
    timeout_seconds: float = attrs.field(default=30, kw_only=True)


@attrs.frozen
class Notice:
    """The result of an action, displayed once on the next page."""

    text: Paragraph
    is_error: bool = False


@attrs.frozen(kw_only=True)
class PageRequest:
    services: ConsoleServices
    viewer: Viewer
    path: str
    path_parameters: Mapping[str, str]
    query: QueryParams = attrs.field(repr=False)
    form: QueryParams = attrs.field(repr=False)
    """Empty for a GET request."""
    is_partial: bool
    """htmx sent it, so the response may be a fragment."""
    _csrf_token: str = attrs.field(repr=False)
    _navigation: Sequence[Page]
    _templates: Templates
    _notices: MutableMapping[str, Notice]
    """Keyed by session id."""

    async def render_page(
        self, template_name: str, /, *, status: int = 200, **variables: object
    ) -> Response:
        """Render a template. It also receives `request`, `viewer` and `csrf_token`."""
        # The count covers every channel, so only the operator sees it.
        shows_backlog = self.viewer.is_operator and not self.is_partial
        backlog = await self.services.journal.read(encodings.count_backlog) if shows_backlog else 0
        return await self._templates.render_response(
            template_name,
            status,
            request=self,
            viewer=self.viewer,
            csrf_token=self._csrf_token,
            navigation=self._navigation,
            unindexed_count=backlog,
            notice=self._notices.pop(self.viewer.session.id, None),
            **variables,
        )

    def build_redirect(
        self, path: str, notice: str | Paragraph | None = None, *, is_error: bool = False
    ) -> Response:
        """Redirect to the form's `next` field, or else to `path`, and display `notice` there.

        A `str` notice is displayed as text, whatever its source.
        """
        if notice:
            self._notices[self.viewer.session.id] = Notice(Paragraph.from_text(notice), is_error)
        target, console_path = self.form.get("next", ""), self.services.console_path
        is_local = target.startswith(f"{console_path}/")
        return RedirectResponse(target if is_local else console_path + path, 303)

    def get_integer(self, name: str, default: int = 0) -> int:
        """Return the query parameter `name`. Raises `ApiError` if it is not a whole number."""
        if not (text := self.query.get(name)):
            return default
        if not _INTEGER.fullmatch(text):
            raise ApiError(ErrorCode.INVALID, f"The parameter “{name}” must be a whole number.")
        return int(text)

    def build_current_url(self, path: str = "", /, **changes: object) -> str:
        """Return this URL, or its query at `path`, with `changes`. None removes a field."""
        console_path = self.services.console_path
        return build_url(
            console_path, path or self.path.removeprefix(console_path), **{**self.query, **changes}
        )

    async def read_journal[**P, T](
        self,
        operation: Callable[Concatenate[TransactionContext, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `operation` on one snapshot, with the viewer's audience and permissions."""
        return await self.services.journal.read(
            lambda db: operation(self._build_context(db), *args, **kwargs)
        )

    async def write_journal[T](
        self, operation: Callable[[TransactionContext], T], *, audit_name: str | None = None
    ) -> T:
        """Commit `operation` as the viewer, and wake the workers.

        If `audit_name` is given, the same transaction records it in the audit log.
        """

        def run_operation(db: sqlite3.Connection) -> T:
            context = self._build_context(db)
            result = operation(context)
            if audit_name:
                audit.add_record(db, context.principal.build_audit_record(audit_name, context.now))
            return result

        result = await self.services.journal.write(run_operation)
        self.services.wake_workers()
        return result

    async def execute_action(
        self,
        audit_name: str,
        action: Callable[[TransactionContext], Answer],
        default_path: str,
        *,
        notice: str = "",
    ) -> Response:
        """Commit a command's handler, and redirect with `notice` or else with its answer."""
        answer = await self.write_journal(action, audit_name=audit_name)
        if answer.confirms_erasure:
            await scrub_before_confirming(self.services.journal)
        paragraphs = (block for block in answer.blocks if isinstance(block, Paragraph))
        return self.build_redirect(default_path, notice or Paragraph.from_text(*paragraphs))

    def _build_context(self, db: sqlite3.Connection) -> TransactionContext:
        viewer, memory_writer = self.viewer, self.services.recall_service.memory_writer
        caller_channels = [viewer.channel.id] if viewer.channel and not viewer.is_operator else []
        return TransactionContext(
            db, memory_writer, viewer.principal, viewer.readers, time.time(), caller_channels
        )
