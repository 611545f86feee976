"""Existing output files, unwritable directories, and control characters in JSON output."""

import json
import os
import subprocess

import pytest
from click.testing import CliRunner

from silobuzz.cli import main
from silobuzz.cli.output import format_json
from silobuzz.journal.database import Journal
from tests.process import COMMAND, build_environment
from tests.shell import Shell

# Root ignores file modes unless it lacks this capability.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture
def data_directory(tmp_path):
    with Journal(tmp_path / ".silo/journal.db"):
        return tmp_path / ".silo"


def run_command(directory, prefix, *arguments):
    command, env = [*prefix, *COMMAND, *arguments], build_environment(directory, {})
    return subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)


def test_json_escapes_non_printable_characters_only():
    document = {"key\u202e": "é日本🙂 \x1b\x7f\x9b\u202e\u2066\u2028\U000e0041"}
    output = format_json(document)
    assert output.replace("\n", "").isprintable()
    assert "é日本🙂" in output
    assert json.loads(output) == document


@pytest.mark.parametrize("command", ["backup", "export"])
async def test_existing_file_is_overwritten_only_with_force(tmp_path, data_directory, command):
    shell, output_path = Shell.for_directory(tmp_path), tmp_path / "output"
    output_path.write_bytes(b"original")
    assert "--force" in await shell.get_error(command, output_path)
    assert output_path.read_bytes() == b"original"
    await shell.get_output(command, output_path, "--force")
    assert output_path.read_bytes() != b"original"


@pytest.mark.parametrize("response", ["y", "n"])
def test_terminal_prompts_before_overwriting(tmp_path, data_directory, monkeypatch, response):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("silobuzz.cli.operating.is_interactive", lambda: True)
    monkeypatch.setattr("silobuzz.common.logs.configure_logging", lambda level: None)
    output_path = tmp_path / "output"
    output_path.write_bytes(b"original")
    env = {"SILOBUZZ_DATA_DIR": str(data_directory)}
    CliRunner().invoke(main, ["backup", "output"], input=response, env=env)
    assert (output_path.read_bytes() == b"original") == (response == "n")


@pytest.mark.parametrize("mode", [0o500, 0o400])
def test_read_only_data_directory_gives_one_line_error(tmp_path, data_directory, mode):
    (data_directory / "journal.db").chmod(0o400)
    data_directory.chmod(mode)
    try:
        result = run_command(tmp_path, UNPRIVILEGED, "memories")
    finally:
        data_directory.chmod(0o700)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr


def test_backup_write_failure_names_the_output_file(tmp_path, data_directory):
    # 64 KiB fits the journal's shared-memory file, but not the backup.
    result = run_command(tmp_path, ["prlimit", "--fsize=65536"], "backup", "output.db")
    assert result.stderr.startswith("Error: Cannot write output.db: ")
    assert not (tmp_path / "output.db").exists()
