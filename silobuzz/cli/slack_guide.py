"""The guided start's prompts for a Slack app's two tokens."""

from collections.abc import Callable

import click

from silobuzz.settings import sources, values
from silobuzz.transports.slack.manifest import DEFAULT_HANDLE, build_creation_url


def prompt_for_slack_tokens(handle: str | None) -> dict[str, str]:
    """Prompt for both tokens, save them, and return them by setting name."""
    click.echo(
        "\n1. Create the app in your workspace. This link fills in its manifest:\n\n"
        f"{build_creation_url(handle or DEFAULT_HANDLE)}\n\n"
        "2. Under Install App, install it and copy the Bot User OAuth Token."
    )
    tokens = {"SLACK_BOT_TOKEN": _prompt_for_token("xoxb-…", values.parse_slack_bot_token)}
    click.echo(
        "3. Under Basic Information, generate an app-level token with the scope connections:write."
    )
    tokens["SLACK_APP_TOKEN"] = _prompt_for_token("xapp-…", values.parse_slack_app_token)
    for name, token in tokens.items():
        sources.save_secret(name, token)
    click.echo(f"The tokens are saved in {sources.DOTENV}.")
    return tokens


def _prompt_for_token(example: str, parse: Callable[[str], str]) -> str:
    while True:  # With `hide_input`, click would replace a parser's message with its own.
        try:
            return parse(click.prompt(f"   Token ({example}, not shown)", hide_input=True).strip())
        except ValueError as error:
            click.echo(f"   Error: {error}")
