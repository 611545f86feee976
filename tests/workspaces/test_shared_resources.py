"""What keeps the workspaces of one process from duplicating or delaying each other's work."""

import attrs
import pytest
import trio
import trio.testing

from silobuzz.app.shared_resources import SharedResources
from silobuzz.common.errors import OperatorError
from silobuzz.models.language import ModelScheduler


@pytest.fixture
def shared(monkeypatch):
    monkeypatch.setattr("silobuzz.agent.priority_gate.BACKGROUND_CORE_COUNT", 1)
    return SharedResources()


async def test_backlogs_take_turns_and_a_blocked_one_only_delays_the_others(shared, autojump_clock):
    steps = []

    async def index_backlog(name, step_seconds):
        for _ in range(3):
            async with shared.priority_gate.acquire_inference_slot():
                steps.append(name)
                await trio.sleep(step_seconds)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(index_backlog, "north", 1)
        await trio.testing.wait_all_tasks_blocked()
        await index_backlog("south", 1)
    assert steps == ["north", "south"] * 3

    async with trio.open_nursery() as nursery:
        nursery.start_soon(index_backlog, "blocked", 10**6)
        await trio.testing.wait_all_tasks_blocked()
        with trio.fail_after(60):
            await index_backlog("south", 1)
        nursery.cancel_scope.cancel()


async def test_an_embedding_model_is_loaded_once(shared, monkeypatch):
    loaded_names = []
    monkeypatch.setattr(
        "silobuzz.agent.embedder_pool.load_embedder", lambda name, _: loaded_names.append(name)
    )
    async with trio.open_nursery() as nursery:
        for name in ("first", "first", "second"):
            nursery.start_soon(shared.embedders.get_embedder, name)
    assert sorted(loaded_names) == ["first", "second"]


@attrs.define
class BlockedModel:
    call_count: int = 0

    async def complete_prompt(self, prompt, reply_format=None):
        self.call_count += 1
        try:
            await trio.sleep_forever()
        finally:
            self.call_count -= 1


async def test_a_question_preempts_another_workspace_at_the_same_model_server(shared, nursery):
    model = BlockedModel()
    north, south = (
        ModelScheduler(model, occupancy=shared.get_model_occupancy(url))
        for url in ("http://models.test/v1", "http://models.test")
    )
    nursery.start_soon(north.complete_prompt, "distill")
    await trio.testing.wait_all_tasks_blocked()
    with south.reserve_model():
        await trio.testing.wait_all_tasks_blocked()
        assert model.call_count == 0
    await trio.testing.wait_all_tasks_blocked()
    assert model.call_count == 1


def test_an_identity_runs_in_one_workspace_at_a_time(shared):
    with (
        shared.claim_identity("agent"),
        pytest.raises(OperatorError, match="same identity"),
        shared.claim_identity("agent"),
    ):
        pass
    with shared.claim_identity("agent"):
        pass
