"""An interrupted write leaves no temporary copy."""

import signal
import subprocess
import sys

import pytest

from silobuzz.common.files import remove_stale_temporary_files, write_atomically

INTERRUPTED_WRITE = """
import pathlib, signal, sys
from silobuzz.common.files import write_atomically
with write_atomically(pathlib.Path(sys.argv[1]), data_directory=pathlib.Path(sys.argv[2])) as draft:
    draft.write_text("private text")
    signal.raise_signal(int(sys.argv[3]))
"""


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("output_name", ["data", "backups"])
def test_draft_of_terminated_process_is_removed(tmp_path, signal_number, output_name):
    data_directory, output_directory = tmp_path / "data", tmp_path / output_name
    data_directory.mkdir()
    output_directory.mkdir(exist_ok=True)
    arguments = [output_directory / "backup.db", data_directory, str(signal_number.value)]
    process = subprocess.run([sys.executable, "-c", INTERRUPTED_WRITE, *arguments], check=False)
    assert process.returncode == -signal_number
    assert any(output_directory.iterdir()) is (signal_number == signal.SIGKILL)
    remove_stale_temporary_files(data_directory)
    assert [*data_directory.iterdir(), *output_directory.iterdir()] == []


def test_active_draft_and_unrelated_directory_are_kept(tmp_path):
    unrelated = tmp_path / ".notes.abcd1234" / "todo"
    unrelated.parent.mkdir()
    unrelated.touch()
    with write_atomically(tmp_path / "backup.db") as draft:
        remove_stale_temporary_files(tmp_path)
        assert draft.exists()
    assert unrelated.exists()
