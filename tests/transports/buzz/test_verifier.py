import attrs
import psutil
import pytest
import trio
import trio.testing

from silobuzz.transports.buzz.connection import verifier
from silobuzz.transports.buzz.connection.verifier import Verifier
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.keys import Keys

KEYS = Keys.generate()


def build_batch(size):
    return [sign_event(KEYS, 9, f"message {n}") for n in range(size)]


def list_verifier_processes():
    children = psutil.Process().children()
    return [c for c in children if c.status() != "zombie" and c.cmdline() == verifier._COMMAND]


@pytest.mark.parametrize("size", [8, 3000])
async def test_each_kind_of_forgery_is_found_in_a_batch_of_any_size(nursery, size):
    events = build_batch(size)
    events[1] = attrs.evolve(events[1], content="other words")
    events[3] = attrs.evolve(events[3], sig=events[2].sig)
    events[4] = attrs.evolve(events[4], pubkey=Keys.generate().public)
    events[-1] = attrs.evolve(events[-1], pubkey="f" * 64)
    event_verifier = Verifier()
    nursery.start_soon(event_verifier.run)
    results = await event_verifier.verify_events(events)
    assert [n for n, is_valid in enumerate(results) if not is_valid] == [1, 3, 4, size - 1]


async def test_a_cancelled_caller_leaves_no_results_for_the_next(nursery):
    event_verifier, valid = Verifier(), build_batch(100)
    nursery.start_soon(event_verifier.run)
    async with trio.open_nursery() as caller_nursery:
        caller_nursery.start_soon(event_verifier.verify_events, valid)
        await trio.testing.wait_all_tasks_blocked()
        caller_nursery.cancel_scope.cancel()
    forged = [attrs.evolve(event, sig="0" * 128) for event in valid]
    assert await event_verifier.verify_events(forged) == [False] * 100


async def test_the_process_ends_with_the_connection():
    event_verifier = Verifier()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(event_verifier.run)
        await event_verifier.verify_events(build_batch(100))
        nursery.cancel_scope.cancel()
    assert list_verifier_processes() == []


@pytest.mark.parametrize(
    "command", [["/no/such/program"], ["true"], ["sh", "-c", "printf %0100d 0; cat >/dev/null"]]
)
async def test_a_process_that_fails_or_writes_invalid_output_changes_no_result(
    monkeypatch, nursery, command
):
    monkeypatch.setattr(verifier, "_COMMAND", command)
    event_verifier, events = Verifier(), build_batch(100)
    events[0] = attrs.evolve(events[0], sig="0" * 128)
    nursery.start_soon(event_verifier.run)
    for _ in range(2):
        assert await event_verifier.verify_events(events) == [False] + [True] * 99
