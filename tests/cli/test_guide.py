import click
import pytest
import trio
from click.testing import CliRunner

from silobuzz.cli import guide
from silobuzz.settings import sources
from silobuzz.settings.model import NAMES
from silobuzz.settings.modes import MemoryMode
from silobuzz.testing.model import MODEL_NAME, serve_model

ENVIRONMENT = dict.fromkeys(NAMES) | {"LLM_DISCOVERY_URLS": "none"}


def test_the_first_start_suggests_the_default_address_of_buzz(tmp_path, monkeypatch):
    @click.command()
    def prompt_command():
        click.echo(guide.prompt_missing_settings({}, offer_node=False)["BUZZ_RELAY_URL"])

    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(prompt_command, input="\n\n\n", env=ENVIRONMENT)
    assert result.stdout.splitlines()[-1] == "ws://localhost:3000"


@pytest.mark.parametrize(
    ("input_text", "expected"),
    [(" LOCAL \n", "local"), ("\n", "embedded"), ("lokal\nlocal\n", "local")],
)
def test_the_mode_is_taken_as_people_type_it(input_text, expected):
    @click.command()
    def prompt_command():
        modes = [MemoryMode.EMBEDDED, MemoryMode.LOCAL]
        click.echo(f"\n{guide._prompt_for_mode(modes, has_default=True)}")

    assert CliRunner().invoke(prompt_command, input=input_text).stdout.splitlines()[-1] == expected


def run_guide(input_text, discovery_urls="none"):
    """Return the guide's output and the saved model settings, after the default relay and mode."""

    @click.command()
    def prompt_command():
        guide.prompt_missing_settings({}, offer_node=False)

    environment = ENVIRONMENT | {"LLM_DISCOVERY_URLS": discovery_urls}
    result = CliRunner().invoke(prompt_command, input=f"\n\n{input_text}", env=environment)
    assert result.exit_code == 0
    saved = sources.collect_values(NAMES, {})
    names = ["LLM_BASE_URL", "LLM_MODEL", "LLM_API_KEY", "LLM_ALLOW_REMOTE"]
    return result.stdout, {name: saved[name] for name in names if name in saved}


async def test_a_local_server_that_lists_a_model_is_offered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with serve_model(str) as stopped, serve_model(str) as running:
        stopped.down = True
        output, saved = await trio.to_thread.run_sync(
            run_guide, "local\n", f"{stopped.url},{running.url}"
        )
    assert f"{MODEL_NAME}, found at {running.url}" in output
    assert saved == {"LLM_BASE_URL": running.url, "LLM_MODEL": MODEL_NAME}


def test_a_remote_endpoint_needs_consent_and_its_key_stays_private(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    addresses = "endpoint\nhttp://llm.example/v1\nhttps://llm.example/v1\n"
    assert run_guide(f"{addresses}\n")[1] == {}
    sources.TOML.unlink()
    output, saved = run_guide(f"{addresses}y\nlarge\nsk-123\n")
    assert saved == {
        "LLM_BASE_URL": "https://llm.example/v1",
        "LLM_ALLOW_REMOTE": "1",
        "LLM_MODEL": "large",
        "LLM_API_KEY": "sk-123",
    }
    assert "sk-123" not in output + sources.TOML.read_text()
    assert sources.DOTENV.stat().st_mode & 0o077 == 0
