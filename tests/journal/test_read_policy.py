"""No interface shows the rows that a batched erasure has yet to remove."""

import time

import httpx
import pytest

from silobuzz.domain.memory import Kind, Memory, Origin, derive_id
from silobuzz.journal import erasure, file_scrub
from silobuzz.journal.database import Journal
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables import memories, rows
from silobuzz.journal.tables.memories import MemoryEntry
from tests.console.client import open_session
from tests.server.api_client import Api
from tests.shell import Shell


@pytest.fixture(autouse=True)
def batch_every_erasure(monkeypatch):
    monkeypatch.setattr(erasure, "BATCH_ITEMS_MAX", 0)
    monkeypatch.setattr(erasure, "_ERASURE_BATCH_SIZE", 2)


def start_erasure(db, channel="bucket:default"):
    """Add a new author's decisions, and leave their erasure pending."""
    now = time.time()
    author = derive_id(str(now)) * 4
    decisions = [
        Memory(
            id=derive_id(author, str(index)),
            kind=Kind.DECISION,
            text=f"we decided to call gecko {index} zanzibarquux",
            channel=channel,
            author=author,
            created_at=int(now) - 60,
            origin=Origin.SUBMITTED,
        )
        for index in range(3)
    ]
    memories.add_memories(db, [MemoryEntry(memory) for memory in decisions])
    erasure.forget_person(db, author, int(now), now)
    assert file_scrub.has_pending_erasures(db)


async def test_each_read_method_finishes_the_erasure_first(journal):
    await journal.write(start_erasure)
    with ALLOWS_PENDING_ERASURES.set(True):
        assert len(await journal.read(rows.select_memories, "TRUE")) == 3
    assert await journal.read(rows.select_memories, "TRUE") == []
    await journal.write(start_erasure)
    assert await journal.read_inline(rows.select_memories, "TRUE") == []
    await journal.write(start_erasure)
    assert journal.read_blocking(rows.select_memories, "TRUE") == []


async def test_shell_list_finishes_the_erasure_of_a_stopped_agent(tmp_path):
    with Journal(tmp_path / ".silo/journal.db") as journal:
        await journal.write(start_erasure)
    assert await Shell.for_directory(tmp_path).get_json("memories") == []


async def test_tools_pages_and_chat_lists_omit_forgotten_text(workspace):
    eng = workspace.create_channel("eng")
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        api = Api(workspace, http)
        await api.start_agent()
        for operation, arguments in (("recall", {"query": "gecko"}), ("brief", {}), ("digest", {})):
            await api.journal.write(start_erasure, eng)
            result = await api.call_operation(workspace.bob, operation, **arguments)
            assert "zanzibar" not in str(result)
    async with open_session(workspace) as operator:
        await api.journal.write(start_erasure, eng)
        assert "zanzibar" not in await operator.get_page("/decisions")
        await api.journal.write(start_erasure, eng)
        backup = await operator.submit_form("/health/backup")
        assert backup.content.startswith(b"SQLite") and b"zanzibar" not in backup.content
    await api.journal.write(start_erasure, eng)
    assert "zanzibar" not in await workspace.ask_agent(workspace.bob, eng, "!entities")


async def test_questions_do_not_wait_for_the_erasure(workspace, monkeypatch):
    eng = workspace.create_channel("eng")
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        api = Api(workspace, http)
        await api.start_agent()
        workspace.post_message(workspace.carol, eng, "the gecko lives in the annex")
        await workspace.wait_until_idle()
        async with open_session(workspace) as operator:
            monkeypatch.setattr(erasure, "_ERASURE_BATCH_SIZE", 0)  # It makes no progress.
            await api.journal.write(start_erasure, workspace.create_dm(workspace.alice))
            for send_question in (
                lambda: api.call_operation(workspace.bob, "recall", query="gecko"),
                lambda: api.call_operation(workspace.bob, "ask", question="where is the gecko?"),
                lambda: operator.get_page("/ask", q="gecko", channel=eng),
            ):
                await api.journal.write(start_erasure, eng)
                result = str(await send_question())
                assert ("annex" in result, "zanzibar" in result) == (True, False)
            with ALLOWS_PENDING_ERASURES.set(True):
                assert await api.journal.read(file_scrub.has_pending_erasures)
            monkeypatch.setattr(erasure, "_ERASURE_BATCH_SIZE", 2)
