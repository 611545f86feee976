import email.utils
import json
import shutil
import time
from types import SimpleNamespace

import attrs

from silobuzz.common.errors import Outage
from silobuzz.testing.model import serve_model
from silobuzz.testing.node import serve_node
from silobuzz.testing.onesilo import serve_one_silo
from silobuzz.testing.relay import NEW
from silobuzz.testing.workspace import open_workspace
from silobuzz.transports.buzz.keys import Keys
from tests.shell import Shell


async def run_doctor(workspace, **settings):
    """Run `doctor`, and return the name and text of its first failed check."""
    result = await Shell(workspace.settings | settings).run_command("doctor", "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == (not report["ok"])
    text = [check["text"] for check in report["checks"] if check["verdict"] == "broken"]
    return report["first_broken"], next(iter(text), "")


async def test_a_valid_setup_passes_warns_of_a_guest_role_and_leaves_no_trace(workspace):
    workspace.create_channel("eng")
    workspace.relay.create_channel(
        "lobby", {workspace.olga.public: "owner", workspace.agent.public: "guest"}
    )
    output = await Shell(workspace.settings).get_output("doctor")
    assert "ok       channels   eng: open, with the role bot." in output
    assert (
        "warning  channels   lobby: the agent is a guest, whose posts some relays refuse" in output
    )
    assert (workspace.relay.published, list(workspace.directory.iterdir())) == ([], [])


async def test_doctor_names_the_first_failed_check_and_its_remedy(workspace):
    assert (await run_doctor(workspace, MEMORY_MODE="sideways"))[0] == "settings"
    no_key = {
        "AGENT_SECRET_KEY": "",
        "AGENT_SECRET_KEY_PATH": str(workspace.directory / "agent.key"),
    }
    assert (await run_doctor(workspace, **no_key))[0] == "key"
    link, text = await run_doctor(workspace)
    assert link == "channels" and "add @silo" in text
    eng, other = (
        workspace.create_channel("eng"),
        workspace.create_channel("other", with_agent=False),
    )
    link, text = await run_doctor(workspace, BUZZ_CHANNEL_IDS=f"{eng},{other}")
    assert link == "channels" and other in text
    journal = workspace.directory / ".silo/journal.db"
    journal.parent.mkdir()
    journal.write_bytes(b"rubbish" * 1000)
    link, text = await run_doctor(workspace)
    assert link == "journal" and "silobuzz restore" in text
    await workspace.relay.stop()
    link, text = await run_doctor(workspace)
    assert link == "relay" and "BUZZ_RELAY_URL" in text
    assert journal.read_bytes() == b"rubbish" * 1000


async def test_a_key_that_is_not_admitted_is_told_how_to_be(tmp_path):
    async with open_workspace(tmp_path, attrs.evolve(NEW, closed_relay=True)) as workspace:
        unadmitted_keys = Keys.generate()
        link, text = await run_doctor(workspace, AGENT_SECRET_KEY=unadmitted_keys.get_secret_hex())
    assert (
        link == "workspace" and f"buzz-admin add-member --pubkey {unadmitted_keys.public}" in text
    )


async def test_a_full_disk_and_a_wrong_clock_are_found(workspace, monkeypatch):
    workspace.create_channel("eng")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4096))
    assert (await run_doctor(workspace))[0] == "disk"
    late = email.utils.formatdate(time.time() - 600, usegmt=True)
    monkeypatch.setattr(email.utils, "formatdate", lambda **_: late)
    link, text = await run_doctor(workspace)
    assert link == "clock" and "ahead of the relay's" in text


async def test_the_store_its_grants_the_node_and_the_model_are_each_tried(workspace):
    workspace.create_channel("eng")
    async with serve_one_silo() as silo, serve_node() as node, serve_model(str) as model:
        workspace.settings |= silo.settings | node.settings
        workspace.settings |= {"MEMORY_MODE": "hybrid", "LLM_BASE_URL": model.url}
        assert await run_doctor(workspace) == (None, "")
        model.down = True
        assert (await run_doctor(workspace))[0] == "model"
        node.broken.add("compute")
        assert (await run_doctor(workspace))[0] == "node"
        assert (await run_doctor(workspace, SILO_ID="ungranted"))[0] == "grants"
        assert (await run_doctor(workspace, SILO_API_KEY="wrong"))[0] == "store"


async def test_the_embedding_model_is_loaded_and_an_unreachable_one_only_warns(
    workspace, monkeypatch
):
    def raise_outage(name, _):
        raise Outage(f"cannot fetch {name}")

    workspace.create_channel("eng")
    assert "ok       embedding  Loaded the built-in models." in await Shell(
        workspace.settings
    ).get_output("doctor")
    link, text = await run_doctor(workspace, EMBEDDING_MODEL=str(workspace.directory))
    assert link == "embedding" and "lacks tokenizer.json" in text
    monkeypatch.setattr("silobuzz.models.embedding.locate_model", raise_outage)
    output = await Shell(workspace.settings | {"EMBEDDING_MODEL": "some/model"}).get_output(
        "doctor"
    )
    expected = "Search is by the built-in models only: cannot fetch some/model."
    assert f"warning  embedding  {expected}" in output
