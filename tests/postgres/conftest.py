import os
import secrets

import psycopg
import pytest

from tests.postgres.server import Database, replace_url_parts


@pytest.fixture
def database():
    """An empty database of its own on the test server."""
    if not (server := os.environ.get("SILOBUZZ_TEST_DATABASE_URL")):
        pytest.skip("needs a server: run `make test-postgres`")
    name = f"silobuzz_test_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield Database(replace_url_parts(server, path=f"/{name}"))
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
