import pytest
import trio

from silobuzz.agent.priority_gate import PriorityGate


async def measure_yield_seconds(priority_gate):
    start_time = trio.current_time()
    await priority_gate.yield_to_foreground()
    return trio.current_time() - start_time


async def test_with_nothing_in_flight_background_work_does_not_wait(autojump_clock):
    assert await measure_yield_seconds(PriorityGate()) == 0


async def test_background_work_waits_for_a_request_and_its_grace_period(autojump_clock, nursery):
    priority_gate = PriorityGate()

    async def hold_foreground(task_status):
        with priority_gate.claim_foreground():
            task_status.started()
            await trio.sleep(0.1)

    await nursery.start(hold_foreground)
    assert 0.12 <= await measure_yield_seconds(priority_gate) < 0.13


async def test_a_request_that_never_ends_cannot_starve_background_work(autojump_clock):
    priority_gate = PriorityGate()
    with priority_gate.claim_foreground():
        assert await measure_yield_seconds(priority_gate) == pytest.approx(0.2)


async def test_background_work_waits_while_a_page_is_received(autojump_clock, nursery):
    priority_gate = PriorityGate()

    async def receive_page(task_status):
        task_status.started(priority_gate.delay_background())
        for _ in range(50):
            await trio.sleep(0.001)
            priority_gate.delay_background()

    await nursery.start(receive_page)
    assert 0.05 <= await measure_yield_seconds(priority_gate) < 0.06
