"""The first start's offer of a language model."""

import contextlib
from collections.abc import Sequence
from urllib.parse import urlsplit

import click
import trio

from silobuzz.common.errors import Outage
from silobuzz.common.network import is_loopback
from silobuzz.models.openai import open_openai
from silobuzz.settings import values

_PROBE_TIMEOUT_SECONDS = 2
_INTRODUCTION = """
Use a language model? With one, the agent reads the conversations and writes a short answer above
its sources, in the asker's language, and is right more often. An answer then takes seconds."""
_NONE = "the built-in models quote the best messages at once. No text goes to a language model."
_ENDPOINT = (
    "any OpenAI-compatible server. A hosted model is usually the most accurate, but the text of"
    " every channel, private ones included, leaves this machine."
)


def prompt_for_model(discovery_urls: Sequence[str]) -> dict[str, str]:
    """Return the settings for the chosen model, which may be one found at `discovery_urls`."""
    local_server = trio.run(_find_local_server, discovery_urls)
    descriptions = {"none": _NONE}
    if local_server:
        descriptions["local"] = (
            f"{local_server[1][0]}, found at {local_server[0]}. It is as accurate and as fast as"
            " that model is here. Chat text goes only to that server, on this machine."
        )
    descriptions["endpoint"] = _ENDPOINT
    click.echo(_INTRODUCTION)
    for name, description in descriptions.items():
        click.echo(f"  {name:9} {description}")
    choice = click.Choice(list(descriptions), case_sensitive=False)
    chosen = click.prompt("Model", "none", type=choice, value_proc=lambda t: choice(t.strip()))
    if chosen == "local" and local_server:
        url, models = local_server
        name = models[0]
        if len(models) > 1:
            name = click.prompt("Which one", name, type=click.Choice(models))
        return {"LLM_BASE_URL": url, "LLM_MODEL": name}
    return _prompt_for_endpoint() if chosen == "endpoint" else {}


async def _find_local_server(urls: Sequence[str]) -> tuple[str, list[str]] | None:
    """Return the first of `urls` that lists a model for chat, with the names of those models."""
    for url in urls:
        with trio.move_on_after(_PROBE_TIMEOUT_SECONDS), contextlib.suppress(Outage):
            async with open_openai(url, None, None) as server:
                if models := list(filter(str.isprintable, await server.list_chat_models())):
                    return url, models
    return None


def _prompt_for_endpoint() -> dict[str, str]:
    url = click.prompt("Its address, which usually ends in /v1", value_proc=_parse_endpoint_url)
    answers = {"LLM_BASE_URL": url}
    if not is_loopback(url):
        host = urlsplit(url).hostname
        if not click.confirm(f"Send the text of every channel, private ones included, to {host}?"):
            return {}
        answers["LLM_ALLOW_REMOTE"] = "1"
    answers["LLM_MODEL"] = click.prompt(
        "The model's name (Enter for the first that it lists)", "", show_default=False
    ).strip()
    answers["LLM_API_KEY"] = click.prompt(
        "Its API key (Enter for none)",
        "",
        hide_input=True,
        show_default=False,
        value_proc=_parse_key,
    )
    return {name: value for name, value in answers.items() if value}


def _parse_endpoint_url(text: str) -> str:
    try:
        url = values.parse_http_url(text.strip())
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if not (url.startswith("https:") or is_loopback(url)):
        raise click.UsageError("an address on another machine must use https")
    return url


def _parse_key(text: str) -> str:
    try:
        return text.strip() and values.parse_token(text.strip())
    except ValueError as error:
        raise click.UsageError(str(error)) from None
