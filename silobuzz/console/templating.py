"""The Jinja environment. Every template is autoescaped, and an undefined variable is an error."""

import functools
import hashlib
from pathlib import Path
from urllib.parse import quote, urlencode

import jinja2
import trio
from starlette.responses import HTMLResponse

from silobuzz.console import charts, presentation
from silobuzz.console.dependencies import ConsoleServices
from silobuzz.services.answers import formatting

STATIC_PATH = "/static"
STATIC_DIRECTORY = Path(__file__).parent / "static"


class Templates:
    def __init__(self, services: ConsoleServices) -> None:
        self._environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._environment.globals.update(
            agent_handle=services.agent_handle,
            workspace_name=services.settings.workspace_name,
            viewer=None,
            notice=None,
            url=functools.partial(build_url, services.console_path),
            static_url=functools.partial(_build_static_url, services.console_path),
            build_permalink=services.renderer.build_permalink,
            build_bar_chart=charts.build_bar_chart,
            describe_item=presentation.describe_item,
            describe_source=presentation.describe_source,
            get_span_type=presentation.get_span_type,
        )
        self._environment.filters.update(
            count_of=formatting.format_count,
            short_id=formatting.shorten_id,
            number="{:,}".format,
            date=presentation.format_day,
            date_time=presentation.format_time,
            heading=presentation.format_heading,
            initials=presentation.get_initials,
            color_index=presentation.get_color_index,
        )

    async def render_response(
        self, template_name: str, status: int, /, **variables: object
    ) -> HTMLResponse:
        def render_template() -> str:
            return self._environment.get_template(template_name).render(variables)

        return HTMLResponse(await trio.to_thread.run_sync(render_template), status)


def build_url(console_path: str, path: str, /, **parameters: object) -> str:
    """Return the URL of the page at `path`, with those `parameters` that are not empty."""
    query = urlencode({name: value for name, value in parameters.items() if value})
    return console_path + quote(path) + (f"?{query}" if query else "")


@functools.cache
def _build_static_url(console_path: str, name: str) -> str:
    """Return a URL that changes with the file's content, so that browsers may cache it."""
    digest = hashlib.sha256((STATIC_DIRECTORY / name).read_bytes()).hexdigest()
    return f"{console_path}{STATIC_PATH}/{name}?v={digest[:12]}"
