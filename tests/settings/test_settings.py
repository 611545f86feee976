import json
import os
from pathlib import Path

import pytest

from silobuzz.common.errors import OperatorError
from silobuzz.settings import model, sources
from silobuzz.settings.identity import load_identity
from silobuzz.transports.buzz.keys import Keys

CLEAN = "BUZZ_RELAY_URL=wss://buzz.example\nMEMORY_MODE=hybrid\nSILO_CHANNEL_MAP=eng=a,ops=b\n"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in model.NAMES & os.environ.keys():
        monkeypatch.delenv(name)


def load_dotenv(dotenv):
    Path(".env").write_bytes(dotenv.encode())
    return model.load_settings()


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\ufeff"),
        "".join(f"export {line}\n" for line in CLEAN.splitlines()),
        "BUZZ_RELAY_URL = 'wss://buzz.example/'\n MEMORY_MODE=\" Hybrid\" #"
        " note\nSILO_CHANNEL_MAP= Eng = a , ops=b,",
        CLEAN.replace("wss://", "https://") + "OTHER_TOOL='unclosed\n",
        CLEAN.replace("wss://", "") + "SILO_ID=\n",
        CLEAN.replace("ops=b", "ops=b, # by team") + "OTHER_TOOL=1\n\nother_tool=2\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(saved):
    assert load_dotenv(saved) == load_dotenv(CLEAN)


def test_flags_then_environment_then_dotenv_then_toml(monkeypatch):
    Path("silobuzz.toml").write_text(
        'agent_handle = "toml"\nSILO_ID = "toml"\nLLM_DEADLINE_SECONDS = 3\n'
        '[SILO_CHANNEL_MAP]\neng = "a"'
    )
    Path(".env").write_text(
        "AGENT_HANDLE=dotenv\nSILO_ID=dotenv\nEMBEDDING_MODEL=dotenv\nRETENTION_DAYS=1"
    )
    monkeypatch.setenv("EMBEDDING_MODEL", "environment")
    monkeypatch.setenv("RETENTION_DAYS", "2")
    s = model.load_settings({"RETENTION_DAYS": "3"})
    assert (s.retention_days, s.embedding_model, s.silo_id) == (3, "environment", "dotenv")
    assert (s.llm_deadline_seconds, s.silo_channel_map) == (3, {"eng": "a"})


def test_a_setting_inside_another_programs_unclosed_quote_is_named():
    with pytest.raises(OperatorError, match="MEMORY_MODE"):
        load_dotenv('OTHER="open\nMEMORY_MODE=local\nMORE="x"\n')


def test_a_blank_line_in_dotenv_does_not_hide_a_saved_choice():
    sources.save_setting("MEMORY_MODE", "cloud")
    assert load_dotenv("MEMORY_MODE=\n").memory_mode == "cloud"


def test_a_saved_choice_keeps_the_rest_of_the_file():
    Path("silobuzz.toml").write_text('# ours\nmemory_mode = ""\n[SILO_CHANNEL_MAP]\neng = "a"\n')
    sources.save_setting("MEMORY_MODE", "cloud")
    assert (model.load_settings().memory_mode, model.load_settings().silo_channel_map) == (
        "cloud",
        {"eng": "a"},
    )
    assert "# ours" in Path("silobuzz.toml").read_text()


@pytest.mark.parametrize(
    "line",
    [
        "SILO_MODE=nodes",
        "CAPTURE_WINDOW_TURNS=5x",
        "CAPTURE_WINDOW_TURNS=0",
        "SILO_CHANNEL_MAP=eng",
        "BUZZ_RELAY_URL=ftp://x",
        "BUZZ_RELAY_URL=ws://x:port",
        "BUZZ_AUTH_TAG=[1]",
        "AGENT_SECRET_KEY=hunter2",
        "NODE_URL=https://node.example",
        "LLM_BASE_URL=https://llm.example",
        "LLM_BASE_URL=http://llm.example\nLLM_ALLOW_REMOTE=1",
        "MEMORY_MODE='cloud",
        "MEMORY_MODE: cloud",
        "SILO_CHANNEL_MAP=#sales=money, #hr=people",
        "SILO_CHANNEL_MAP = #sales=money",
        "SILO_CHANNEL_MAP=sales=money #hr=people",
        "SILO_CHANNEL_MAP=sales=money,\n  hr=people",
        "SILO_CHANNEL_MAP=sales=money,\n#hr=people",
        "BUZZ_CHANNEL_IDS=5ce3-470e,\n9beb-45b5",
        "SILO_ID=`money`",
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_repeated(line):
    with pytest.raises(OperatorError, match=line.replace(":", "=").partition("=")[0]) as raised:
        load_dotenv(line)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("given", "store", "distiller"),
    [
        ("", "local", "rules"),
        ("MEMORY_MODE=local", "node", "node"),
        ("MEMORY_MODE=hybrid", "mcp", "node"),
        ("MEMORY_MODE=cloud", "mcp", "cloud"),
        ("SILO_MODE=relay", "relay", "cloud"),
        ("SILO_MODE=node", "node", "node"),
        ("SILO_MODE=local", "local", "rules"),
        ("DISTILL_MODE=node", "mcp", "node"),
        ("DISTILL_MODE=compute", "mcp", "compute"),
        ("MEMORY_MODE=cloud SILO_MODE=node", "node", "rules"),
        ("MEMORY_MODE=hybrid SILO_MODE=local", "local", "node"),
        ("SILO_DATABASE_URL=postgresql://db/silo", "postgres", "rules"),
    ],
)
def test_the_mode_settings_make_one_plan(given, store, distiller):
    plan = load_dotenv(given.replace(" ", "\n")).build_plan()
    assert (plan.store, plan.distiller) == (store, distiller)


@pytest.mark.parametrize(
    "given",
    [
        "MEMORY_MODE=local SILO_MODE=mcp",
        "MEMORY_MODE=hybrid DISTILL_MODE=cloud",
        "MEMORY_MODE=hybrid DISTILL_MODE=compute",
        "MEMORY_MODE=embedded SILO_DATABASE_URL=postgresql://db/silo",
    ],
)
def test_a_plan_that_sends_more_than_the_mode_says_is_refused(given):
    with pytest.raises(OperatorError, match="leave this machine"):
        load_dotenv(given.replace(" ", "\n")).build_plan()


def test_a_pairing_with_no_mode_stops_the_start():
    Path(".silo").mkdir()
    Path(".silo/oauth.json").write_text(json.dumps({"refresh_token": "r"}))
    with pytest.raises(OperatorError, match="MEMORY_MODE is not set"):
        model.load_settings().build_plan()


def test_the_key_is_made_once_for_its_owner_alone_and_a_bad_one_is_kept():
    first, again = (load_identity(model.load_settings(), create=True) for _ in range(2))
    path = Path(".silo/agent.key")
    assert first.keys.public == again.keys.public == Keys.parse(path.read_text()).public
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_text("oops")
    with pytest.raises(OperatorError, match="holds no key"):
        load_identity(model.load_settings(), create=True)
    assert path.read_text() == "oops"


def test_the_examples_and_the_manual_name_every_setting():
    root = Path(__file__).parents[2]
    manual = (root / "docs/settings.md").read_text()
    assert [name for name in sorted(model.NAMES) if f"`{name}`" not in manual] == []
    Path("silobuzz.toml").write_text((root / "config/silobuzz.example.toml").read_text())
    assert load_dotenv((root / "config/example.env").read_text()).build_plan().store == "local"


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ("RETENTION_DAYS = true", "RETENTION_DAYS"),
        ('[SILO_CHANNEL_MAP]\neng = "a"\nRETENTION_DAYS = 90', "RETENTION_DAYS under"),
        ('[SILO_CHANNEL_MAP]\nteam.sales = "revenue"', "SILO_CHANNEL_MAP"),
        ('[SILO_CHANNEL_MAP]\nrevenue = ["sales"]', "SILO_CHANNEL_MAP"),
    ],
)
def test_toml_that_means_something_else_than_was_meant_is_refused(toml, named):
    Path("silobuzz.toml").write_text(toml)
    with pytest.raises(OperatorError, match=named):
        model.load_settings()


def test_a_path_may_name_a_variable(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    assert load_dotenv("SILOBUZZ_DATA_DIR=${HOME}/silo").silobuzz_data_dir == Path("/home/ann/silo")
