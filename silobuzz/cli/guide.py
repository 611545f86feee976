"""Interactive prompts for the settings that are missing at the first start."""

import re
from collections.abc import Mapping, Sequence

import click

from silobuzz.cli.slack_guide import prompt_for_slack_tokens
from silobuzz.settings import model, sources, values
from silobuzz.settings.model import Settings
from silobuzz.settings.modes import MemoryMode

_BUZZ_DEFAULT_URL = "ws://localhost:3000"
_SLACK = "slack"
_SLACK_ADDRESS = re.compile(r"slack|(?:https://)?(?:[\w-]+\.)*slack\.com(?:/.*)?", re.IGNORECASE)
_MODE_DESCRIPTIONS = {
    MemoryMode.EMBEDDED: "in this directory. Nothing to install, and nothing leaves this machine.",
    MemoryMode.LOCAL: (
        "in a onesilo-node, whose model distills the chat. Nothing leaves this machine."
    ),
    MemoryMode.HYBRID: "in One Silo. A node distills here; statements, notes and questions leave.",
    MemoryMode.CLOUD: "in One Silo, which distills for you. Whole transcripts leave this machine.",
}


def prompt_missing_settings(flags: Mapping[str, str], *, offer_node: bool) -> dict[str, str]:
    """Prompt for the missing settings, save them, and return them by name."""
    # An invalid setting must fail before the first prompt.
    model.load_settings(flags)
    configured_values = sources.collect_values(model.NAMES, flags)
    answers: dict[str, str] = {}
    settings = model.parse_settings(configured_values)
    if "BUZZ_RELAY_URL" not in configured_values and not settings.uses_slack:
        answers |= _prompt_for_workspace(settings)
    if modes := _list_selectable_modes(settings, offer_node=offer_node):
        answers["MEMORY_MODE"] = _prompt_for_mode(modes, has_default=not settings.has_pairing)
        sources.save_setting("MEMORY_MODE", answers["MEMORY_MODE"])
    if answers and not settings.llm_base_url:
        from silobuzz.cli.model_guide import prompt_for_model  # Imports the HTTP client.

        for name, value in prompt_for_model(settings.llm_discovery_urls).items():
            answers[name] = value
            if name == "LLM_API_KEY":
                sources.save_secret(name, value)
                click.echo(f"The key is saved in {sources.DOTENV}.")
            else:
                sources.save_setting(name, value)
    if answers:
        click.echo(f"Saved in {sources.TOML}.\n")
    return answers


def _prompt_for_workspace(settings: Settings) -> dict[str, str]:
    question = f"Your Buzz relay's address, or the word {_SLACK}"
    address = click.prompt(question, _BUZZ_DEFAULT_URL, value_proc=_parse_workspace_address)
    if address == _SLACK:
        return prompt_for_slack_tokens(settings.agent_handle)
    sources.save_setting("BUZZ_RELAY_URL", address)
    return {"BUZZ_RELAY_URL": address}


def _list_selectable_modes(settings: Settings, *, offer_node: bool) -> list[MemoryMode]:
    """Return the modes to choose from, or an empty list if `settings` determine the mode."""
    if settings.memory_mode or settings.distill_mode or settings.silo_database_url:
        return []
    if settings.silo_mode:
        return [MemoryMode.HYBRID, MemoryMode.CLOUD] if settings.build_plan().uses_one_silo else []
    return list(_MODE_DESCRIPTIONS) if offer_node else [MemoryMode.EMBEDDED, MemoryMode.CLOUD]


def _prompt_for_mode(modes: Sequence[MemoryMode], *, has_default: bool) -> str:
    """Return the chosen mode. A paired agent has no default, since Enter could disable its silo."""
    click.echo("\nWhere should memory live?")
    for mode in modes:
        click.echo(f"  {mode:9} {_MODE_DESCRIPTIONS[mode]}")
    choice = click.Choice([mode.value for mode in modes], case_sensitive=False)
    default = modes[0].value if has_default else None
    return str(click.prompt("Mode", default, type=choice, value_proc=lambda t: choice(t.strip())))


def _parse_workspace_address(text: str) -> str:
    if _SLACK_ADDRESS.fullmatch(text.strip()):
        return _SLACK
    try:
        return values.parse_relay_url(text.strip())
    except ValueError as error:
        raise click.UsageError(str(error)) from None
