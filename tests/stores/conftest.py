import pytest


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home directory, so that no test reads a real node's secrets."""
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def token_path(tmp_path):
    return tmp_path / ".silo" / "oauth.json"
