"""`[[workspace]]` tables: their layers, and the conflicts that are refused."""

from pathlib import Path

import pytest

from silobuzz.common.errors import OperatorError
from silobuzz.journal.database import Journal
from silobuzz.settings import isolation, model
from silobuzz.transports.buzz.keys import Keys
from tests.shell import Shell

KEY = Keys.generate().get_secret_hex()
DATABASE = 'SILO_DATABASE_URL = "postgresql://db.example/memory"'


def write_tables(top_level="", north="", south=""):
    Path("silobuzz.toml").write_text(
        f'{top_level}\n[[workspace]]\nname = "north"\n{north}\n'
        f'[[workspace]]\nname = "south-eu"\n{south}\n'
    )


def load_all_settings():
    return [model.parse_workspace(definition) for definition in model.load_workspaces()]


def test_a_table_overrides_the_top_level_and_has_its_own_files(monkeypatch):
    monkeypatch.setenv("AGENT_HANDLE", "everyone")
    write_tables(
        'RETENTION_DAYS = 9\nSILOBUZZ_DATA_DIR = "data"',
        'agent_handle = "nora"\nRETENTION_DAYS = ""\n[workspace.SILO_CHANNEL_MAP]\nname = "people"',
        'SILOBUZZ_DATA_DIR = "old"',
    )
    north, south = load_all_settings()
    assert (north.workspace_name, north.agent_handle, north.retention_days) == (
        "north",
        "nora",
        None,
    )
    assert north.silo_channel_map == {"name": "people"}
    assert (south.agent_handle, south.retention_days) == ("everyone", 9)
    for settings, directory in ((north, "data/workspaces/north"), (south, "old")):
        files = settings.journal_path, settings.agent_secret_key_path, settings.silo_token_path
        assert {path.parent for path in (*files, settings.silo_local_path)} == {Path(directory)}


def test_a_secret_comes_from_a_variable_of_its_workspace(monkeypatch):
    write_tables(north='SILO_API_KEY = "from-table"')
    Path(".env").write_text("NORTH__SILO_API_KEY=from-file\nSOUTH_EU__SILO_API_KEY=from-file\n")
    monkeypatch.setenv("SOUTH_EU__SILO_API_KEY", "from-environment")
    assert [s.silo_api_key for s in load_all_settings()] == ["from-file", "from-environment"]
    assert "from-" not in repr(model.load_workspaces())


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        (("", 'SILOBUZZ_LISTEN = "127.0.0.1:1"'), "SILOBUZZ_LISTEN applies to the whole process"),
        (("", "", 'SILOBUZZ_LOG_LEVEL = "debug"'), "workspace south-eu cannot set it"),
        (("", 'AGENT_HANDEL = "x"'), "AGENT_HANDEL, which is not a setting"),
        (("", '[[workspace]]\nname = "north"'), "two workspaces named north"),
        (("", "[[workspace]]"), "needs a name"),
        (("", '[[workspace]]\nname = "../up"'), "needs a name"),
        ((f'AGENT_SECRET_KEY = "{KEY}"',), "SOUTH_EU__AGENT_SECRET_KEY"),
        (('AGENT_SECRET_KEY_PATH = "key"',), "same AGENT_SECRET_KEY_PATH"),
        (('SLACK_BOT_TOKEN = "xoxb-1"\nSLACK_APP_TOKEN = "xapp-1"',), "same SLACK_BOT_TOKEN"),
        (('SILO_TOKEN_PATH = "oauth.json"',), "same SILO_TOKEN_PATH"),
        (('SILO_LOCAL_PATH = "memories.json"',), "same SILO_LOCAL_PATH"),
        (("", 'SILOBUZZ_DATA_DIR = "a"', 'SILOBUZZ_DATA_DIR = "b/../a"'), "same SILOBUZZ_DATA_DIR"),
        ((DATABASE,), "share the bucket 'default' in PostgreSQL"),
        (("", DATABASE, DATABASE.replace("db.example", "alias.example")), "share the bucket"),
        ((DATABASE, 'SILO_ID = "default"'), "share the bucket 'default'"),
        ((f'{DATABASE}\nSILO_ID = "all"',), "share the bucket 'all'"),
        (
            (f'{DATABASE}\nSILO_CHANNEL_MAP = "eng=tech"', 'SILO_ID = "a"', 'SILO_ID = "b"'),
            "share the bucket 'tech'",
        ),
        (('MEMORY_MODE = "local"',), "in the node"),
        (('MEMORY_MODE = "cloud"\nSILO_API_KEY = "key"', 'SILO_MODE = "relay"'), "in One Silo"),
    ],
)
def test_a_conflict_is_refused(tables, expected):
    write_tables(*tables)
    with pytest.raises(OperatorError, match=expected) as raised:
        model.load_workspaces()
    assert KEY not in str(raised.value)


def test_a_copied_key_file_is_refused():
    write_tables(north=f'AGENT_SECRET_KEY = "{KEY}"', south='AGENT_SECRET_KEY_PATH = "copy.key"')
    Path("copy.key").write_text(KEY)
    with pytest.raises(OperatorError, match="north and south-eu have the same AGENT_SECRET_KEY"):
        model.load_workspaces()


def test_a_variable_of_no_workspace_is_pointed_out(monkeypatch):
    write_tables()
    Path(".env").write_text("SOUTH-EU__SILO_ID=a\nSOUTH_EU__SILO_ID=a\nOTHER__PROGRAM=a\n")
    monkeypatch.setenv("SOUTH__RETENTION_DAYS", "1")
    warnings = model.list_variable_warnings()
    assert [text.split()[0] for text in warnings] == ["SOUTH-EU__SILO_ID", "SOUTH__RETENTION_DAYS"]
    assert "NORTH__, SOUTH_EU__" in warnings[0]


@pytest.mark.parametrize("header", ["[workspace]", "[[workspaces]]", "[[Workspace]]"])
def test_a_misspelled_table_header_is_refused(header):
    Path("silobuzz.toml").write_text(f'{header}\nname = "north"')
    with pytest.raises(OperatorError, match="double brackets"):
        model.load_settings()


@pytest.mark.parametrize(
    ("north", "south"),
    [
        ('SILO_ID = "north"', ""),
        ('SILO_ID = "all"', 'SILO_ID = "all"'),
        ('SILO_ID = "all"', 'SILO_CHANNEL_MAP = { eng = "all" }'),
        ('SILO_DATABASE_URL = ""', ""),
    ],
)
def test_separate_buckets_and_one_that_both_tables_name_are_accepted(north, south):
    write_tables(DATABASE, north, south)
    assert len(load_all_settings()) == 2


def test_a_table_with_a_relay_does_not_inherit_the_slack_tokens():
    write_tables(
        f'SLACK_BOT_TOKEN = "xoxb-1"\nSLACK_APP_TOKEN = "xapp-1"\nAGENT_SECRET_KEY = "{KEY}"',
        'BUZZ_RELAY_URL = "wss://north.example"',
    )
    assert [settings.uses_slack for settings in load_all_settings()] == [False, True]


def test_an_unused_journal_and_a_bucket_with_no_database_are_pointed_out():
    Path("journal.db").touch()
    write_tables(north='SILO_ID = "all"', south='SILO_ID = "all"')
    unused, unshared = isolation.list_warnings(load_all_settings(), Path())
    assert "SILOBUZZ_DATA_DIR" in unused and "SILO_DATABASE_URL" in unshared
    write_tables(north='SILOBUZZ_DATA_DIR = "."')
    assert not list(isolation.list_warnings(load_all_settings(), Path()))


def test_an_invalid_value_is_an_error_of_its_workspace_alone(monkeypatch):
    write_tables(north='RETENTION_DAYS = "soon"')
    monkeypatch.setenv("SILOBUZZ_WORKSPACE", "south-eu")
    assert model.load_settings().workspace_name == "south-eu"
    monkeypatch.setenv("SILOBUZZ_WORKSPACE", "north")
    with pytest.raises(OperatorError, match="RETENTION_DAYS is not understood"):
        model.load_settings()


async def test_a_backup_never_overwrites_a_file_of_another_workspace():
    write_tables()
    north, south = load_all_settings()
    with Journal(north.journal_path), Journal(south.journal_path):
        error = await Shell({}).get_error(
            "backup", south.journal_path, "--force", "--workspace=north"
        )
    assert "will not be overwritten" in error


async def test_the_shell_selects_a_workspace_or_lists_the_names():
    shell = Shell({})
    assert "has no [[workspace]] table" in await shell.get_error("memories", "--workspace", "north")
    write_tables()
    for arguments in (("--workspace", "north", "memories"), ("memories", "--workspace", "north")):
        assert "workspaces/north/journal.db" in await shell.get_error(*arguments)
    assert "--workspace NAME. There are: north, south-eu." in await shell.get_error("memories")
    assert "no workspace 'west'. There are: north, south-eu." in await shell.get_error(
        "topics", "rename", "a", "b", "--workspace", "west"
    )
