"""The fake node reproduces the real node's validation and search behavior."""

import subprocess
import sys

import httpx
import pytest

from silobuzz.testing.node import serve_node


@pytest.fixture
async def node():
    async with serve_node() as node:
        yield node


@pytest.fixture
async def http(node):
    headers = {"Authorization": f"Bearer {node.admin_token}", "X-Silo-Node-Key": node.node_key}
    async with httpx.AsyncClient(headers=headers, verify=False, trust_env=False) as client:
        yield client


async def test_stores_duplicates_and_does_not_stem(node, http):
    silo = f"{node.lan_url}/v1/memory/default"
    for _ in range(2):
        await http.post(f"{silo}/remember", json={"content": "the payments"})
    for query, count in (("payment", 0), ("THE other", 2)):
        response = await http.post(f"{silo}/recall", json={"query": query})
        assert len(response.json()["results"]) == count
    assert node.received.count(b"the payments") == 2


async def test_rejects_what_the_real_node_rejects(node, http):
    recall = f"{node.lan_url}/v1/memory/default/recall"
    for url, body, status in (
        (f"{node.admin_url}/v1/compute/generate", {"prompt": "x", "model": "m"}, 400),
        (recall, {"query": "x", "limit": 5.0}, 400),
        (recall, {"query": "x\0"}, 500),
        (f"{node.lan_url}/v1/cloud/mcp", {}, 503),
    ):
        assert (await http.post(url, json=body)).status_code == status
    assert (await http.post(recall, headers={"X-Silo-Node-Key": "other"})).status_code == 401


def test_does_not_import_mcp():
    check = "import sys, silobuzz.testing.node; assert 'mcp' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
