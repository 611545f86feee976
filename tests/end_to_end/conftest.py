import pytest

from silobuzz.testing.model import label_decisions
from silobuzz.testing.node import serve_node
from silobuzz.testing.onesilo import serve_one_silo
from tests.chat import STATEMENT


def restate_decisions(prompt):
    statements = {"we decided to ship": STATEMENT, "Northwind": "The target is Northwind."}
    return label_decisions(
        prompt,
        lambda text: next((statements[keyword] for keyword in statements if keyword in text), None),
    )


@pytest.fixture
async def remote(workspace, long_store_timeouts):
    async with (
        serve_one_silo(generate=restate_decisions, grants={"board": "read_write"}) as silo,
        serve_node(gateway_to=silo, generate=restate_decisions) as node,
    ):
        workspace.settings |= silo.settings | node.settings
        yield silo, node
