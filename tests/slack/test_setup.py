"""Selecting Slack: settings, the manifest, the guided start, `doctor` and the stored account."""

import json
from pathlib import Path

import attrs
import click
import pytest
from click.testing import CliRunner

from silobuzz.app.transport_selection import build_transport, check_journal_transport
from silobuzz.cli import guide
from silobuzz.common.errors import OperatorError
from silobuzz.domain.channels import Channel
from silobuzz.journal.tables import channels
from silobuzz.settings import model, sources
from silobuzz.settings.identity import get_workspace_host, load_identity
from silobuzz.testing.slack.workspace import get_user_id
from silobuzz.transports.slack import account as accounts
from silobuzz.transports.slack.manifest import build_manifest
from silobuzz.transports.timing import PollIntervals
from tests.cli.test_doctor import run_doctor
from tests.shell import Shell

TOKENS = {"SLACK_BOT_TOKEN": "xoxb-1-secret", "SLACK_APP_TOKEN": "xapp-1-secret"}


@pytest.mark.parametrize(
    ("raw_values", "expected"),
    [
        ({"SLACK_BOT_TOKEN": "xoxb-1-secret"}, "SLACK_APP_TOKEN is not set"),
        (TOKENS | {"SLACK_BOT_TOKEN": "xapp-1-secret"}, "SLACK_BOT_TOKEN .* starts with xoxb-"),
        (TOKENS | {"SLACK_API_URL": "http://slack.example/api"}, "must use https"),
    ],
)
def test_invalid_settings_are_refused_without_their_values(raw_values, expected):
    with pytest.raises(OperatorError, match=expected) as raised:
        model.parse_settings(raw_values)
    assert "1-secret" not in str(raised.value) + repr(model.parse_settings(TOKENS))


def test_the_manifest_file_is_the_one_that_the_guide_links():
    path = Path(__file__).parents[2] / "config/slack-app-manifest.json"
    assert json.loads(path.read_text()) == build_manifest()


def test_the_guide_saves_both_tokens_in_dotenv_and_asks_only_once(tmp_path, monkeypatch):
    @click.command()
    def prompt_command():
        guide.prompt_missing_settings({}, offer_node=False)

    monkeypatch.chdir(tmp_path)
    environment = dict.fromkeys(model.NAMES) | {"LLM_DISCOVERY_URLS": "none"}
    typed = "Slack\nxapp-1-secret\nxoxb-1-secret\nxapp-1-secret\n\n\n"
    output = CliRunner().invoke(prompt_command, input=typed, env=environment).output
    assert "manifest_json=" in output
    assert "starts with xoxb-" in output
    assert "secret" not in output + sources.TOML.read_text()
    assert sources.collect_values(model.NAMES, {}).items() >= TOKENS.items()
    assert sources.DOTENV.stat().st_mode & 0o077 == 0
    assert CliRunner().invoke(prompt_command, env=environment).output == ""


async def test_doctor_names_the_first_broken_link_and_opens_no_socket(workspace):
    slack = workspace.slack
    assert (await run_doctor(workspace))[0] == "channels"
    workspace.create_channel("partners", is_ext_shared=True)
    output = await Shell(workspace.settings).get_output("doctor")
    assert "partners: open, and shared externally" in output
    assert (slack.sockets, list(workspace.directory.iterdir())) == ([], [])
    for name, link in (("SLACK_BOT_TOKEN", "login"), ("SLACK_APP_TOKEN", "socket")):
        broken_link, text = await run_doctor(workspace, **{name: TOKENS[name]})
        assert (broken_link, name in text, "secret" in text) == (link, True, False)
    slack.scopes.remove("im:history")
    broken_link, text = await run_doctor(workspace)
    assert (broken_link, "im:history" in text) == ("scopes", True)
    await slack.stop()
    assert (await run_doctor(workspace))[0] == "slack"


async def test_the_stored_account_serves_an_outage_and_refuses_another_team(workspace):
    settings = model.parse_settings(workspace.settings)
    directory, identity = settings.silobuzz_data_dir, load_identity(settings, create=True)
    await build_transport(settings, identity, PollIntervals())
    assert get_workspace_host(settings) == "example.slack.com"
    assert identity.bot_token.encode() not in workspace.read_stored_bytes()
    await workspace.slack.stop()
    transport = await build_transport(settings, identity, PollIntervals())
    assert (transport.agent_id, transport.handle) == (get_user_id(workspace.agent), "silo")
    await workspace.slack.start()
    accounts.save_account(directory, attrs.evolve(accounts.load_account(directory), team_id="T2"))
    with pytest.raises(OperatorError, match="its own SILOBUZZ_DATA_DIR"):
        await build_transport(settings, identity, PollIntervals())


@pytest.mark.parametrize(
    ("channel", "own_values", "other_values"),
    [
        (Channel("C012AB3CD", workspace_url="https://example.slack.com/"), TOKENS, {}),
        (Channel("0a7e6c1e-52f5-4d0c-8a39-3f1c2d4e5b6a"), {}, TOKENS),
    ],
)
def test_a_journal_of_the_other_transport_is_refused(journal, channel, own_values, other_values):
    journal.write_blocking(channels.save_channel, channel)
    journal.read_blocking(check_journal_transport, model.parse_settings(own_values))
    with pytest.raises(OperatorError, match="holds the memory of a"):
        journal.read_blocking(check_journal_transport, model.parse_settings(other_values))
