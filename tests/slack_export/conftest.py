import pytest

from tests.shell import Shell


@pytest.fixture
def shell(tmp_path):
    return Shell.for_directory(tmp_path)
