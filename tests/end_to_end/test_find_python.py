"""The Makefile's choice of interpreter."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/find-python"


def find_python(directory, tools):
    """Run the script with only `tools` on its PATH, beside a `python3` of another version."""
    for name in ("bash", "cat", "dirname"):
        (directory / name).symlink_to(shutil.which(name))
    for name in (*tools, "python3"):
        (directory / name).write_text("#!/bin/sh\necho 3.15\n")
        (directory / name).chmod(0o755)
    return subprocess.run([SCRIPT], env={"PATH": str(directory)}, capture_output=True, text=True)


def test_required_version_is_chosen_over_python3(tmp_path):
    (tmp_path / "python3.14").symlink_to(sys.executable)
    assert find_python(tmp_path, ["cc", "make", "pkg-config"]).stdout == "python3.14\n"


@pytest.mark.parametrize(
    ("tools", "expected"),
    [(["cc", "make", "pkg-config"], "uv python install 3.14"), (["make"], "needs: cc pkg-config")],
)
def test_missing_prerequisite_is_named_in_one_line(tmp_path, tools, expected):
    result = find_python(tmp_path, tools)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert expected in line
