import itertools

import pytest
import trio
import trio.testing

from actors import (
    ChildSpec,
    ChildState,
    Escalation,
    OnDemandSupervisor,
    Restart,
    RestartPolicy,
    Supervisor,
)

POLICY = RestartPolicy(3, 60, backoff_min_seconds=1, backoff_max_seconds=8, outages=(OSError,))


def build_worker_spec(name, log_entries, **options):
    """Return the spec of a worker that logs each message, and raises it if it is an exception."""

    async def run_worker(inbox):
        log_entries.append(f"start {name}")
        try:
            while True:
                if isinstance(message := await inbox.receive(), Exception):
                    raise message
                log_entries.append(f"{name} got {message}")
        finally:
            log_entries.append(f"stop {name}")

    return ChildSpec(name, run_worker, **options)


def get_statuses(supervisor):
    return {status.name: status for _, status in supervisor.get_status().walk_tree()}


async def test_children_start_in_order_and_stop_in_reverse(autojump_clock):
    log_entries = []
    with trio.move_on_after(1):
        await Supervisor(
            "root", [build_worker_spec(name, log_entries) for name in "abc"], POLICY, print
        ).run()
    assert log_entries == ["start a", "start b", "start c", "stop c", "stop b", "stop a"]


async def test_only_the_failed_child_restarts_and_its_messages_are_kept(nursery, autojump_clock):
    log_entries, crashes = [], []
    a, b = build_worker_spec("a", log_entries), build_worker_spec("b", log_entries)
    root = Supervisor("root", [a, b], POLICY, crashes.append)
    await nursery.start(root.run)
    a.mailbox.address.try_send(ValueError("bad"))
    a.mailbox.address.try_send("more")
    await trio.testing.wait_all_tasks_blocked()
    assert (get_statuses(root)["a"].state, get_statuses(root)["a"].mailbox_depth) == (
        ChildState.BACKING_OFF,
        1,
    )
    await trio.sleep(2)
    assert log_entries == ["start a", "start b", "stop a", "start a", "a got more"]
    assert (get_statuses(root)["a"].restarts, get_statuses(root)["a"].last_error) == (
        1,
        "ValueError: bad",
    )
    assert [(c.supervisor, c.child, c.phase) for c in crashes] == [("root", "a", "run")]


async def test_a_killed_child_is_restarted(nursery, autojump_clock):
    log_entries = []
    root = Supervisor("root", [build_worker_spec("a", log_entries)], POLICY, print)
    await nursery.start(root.run)
    root.kill_child("a")
    await trio.sleep(2)
    assert log_entries == ["start a", "stop a", "start a"]


async def test_too_many_failures_stop_the_rest_and_escalate(autojump_clock):
    log_entries = []
    a, b = build_worker_spec("a", log_entries), build_worker_spec("b", log_entries)
    for _ in range(4):
        b.mailbox.address.try_send(ValueError())
    with pytest.RaisesGroup(Escalation) as raised:
        await Supervisor("root", [a, b], POLICY, print).run()
    assert isinstance(raised.value.exceptions[0].__cause__, ValueError)
    assert (log_entries.count("start b"), log_entries[-1]) == (4, "stop a")


async def test_failures_spread_over_more_than_the_period_do_not_escalate(nursery, autojump_clock):
    a = build_worker_spec("a", [])
    root = Supervisor("root", [a], POLICY, print)
    await nursery.start(root.run)
    for _ in range(10):
        a.mailbox.address.try_send(ValueError())
        await trio.sleep(30)
    assert (get_statuses(root)["a"].state, get_statuses(root)["a"].restarts) == (
        ChildState.RUNNING,
        10,
    )


async def test_an_outage_backs_off_up_to_a_cap_and_never_escalates(autojump_clock):
    starts = []

    async def fail_to_connect(_):
        starts.append(trio.current_time())
        raise ExceptionGroup("from a nursery", [OSError()])

    with trio.move_on_after(200):
        await Supervisor("root", [ChildSpec("dial", fail_to_connect)], POLICY, print).run()
    waits = [later - earlier for earlier, later in itertools.pairwise(starts)]
    assert 0.5 <= waits[0] <= 1 <= waits[1] <= 2 <= waits[2] <= 4
    assert len(waits) > 20
    assert all(4 <= wait <= 8 for wait in waits[3:])


@pytest.mark.parametrize(("restart", "runs"), [(Restart.PERMANENT, 2), (Restart.TRANSIENT, 1)])
async def test_only_a_permanent_child_is_restarted_after_returning(restart, runs, autojump_clock):
    ran = []

    async def return_at_once(_):
        ran.append(True)

    with trio.move_on_after(1.1):
        await Supervisor(
            "root", [ChildSpec("once", return_at_once, restart=restart)], POLICY, print
        ).run()
    assert len(ran) == runs


async def test_a_child_that_exceeds_its_stop_timeout_blocks_no_other(autojump_clock):
    log_entries, crashes = [], []

    async def ignore_cancellation(_):
        with trio.CancelScope(shield=True):
            await trio.sleep(100)
        log_entries.append("stop stubborn")
        await trio.sleep_forever()

    specs = [
        build_worker_spec("a", log_entries),
        ChildSpec("stubborn", ignore_cancellation, stop_seconds=2),
    ]
    with trio.move_on_after(1):
        await Supervisor("root", specs, POLICY, crashes.append).run()
    assert log_entries == ["start a", "stop a", "stop stubborn"]
    assert [(crash.child, crash.phase) for crash in crashes] == [("stubborn", "stop")]


def test_child_names_must_be_unique():
    with pytest.raises(ValueError, match="unique names"):
        Supervisor("root", [build_worker_spec("a", []), build_worker_spec("a", [])], POLICY, print)


async def test_an_on_demand_child_that_always_fails_affects_no_other(nursery, autojump_clock):
    log_entries = []
    pool = OnDemandSupervisor(
        "pool", lambda key: build_worker_spec(key, log_entries), POLICY, print
    )
    root = Supervisor("root", [pool.build_spec()], POLICY, print)
    for _ in range(50):
        pool.get_address("bad").try_send(ValueError())
    await nursery.start(root.run)
    await trio.sleep(30)
    pool.get_address("good").try_send("hello")
    await trio.sleep(1)
    assert log_entries[-1] == "good got hello"
    assert (get_statuses(root)["bad"].state, get_statuses(root)["pool"].restarts) == (
        ChildState.FAILED,
        0,
    )
    await trio.sleep(60)
    assert log_entries.count("start bad") > 4


async def test_on_demand_children_restart_with_their_supervisor(nursery, autojump_clock):
    log_entries = []
    pool = OnDemandSupervisor(
        "pool", lambda key: build_worker_spec(key, log_entries), POLICY, print
    )
    root = Supervisor("root", [pool.build_spec()], POLICY, print)
    address = pool.get_address("a")
    await nursery.start(root.run)
    await trio.sleep(1)
    root.kill_child("pool")
    await trio.testing.wait_all_tasks_blocked()
    address.try_send("hello")
    await trio.sleep(2)
    assert log_entries == ["start a", "stop a", "start a", "a got hello"]


async def test_a_failure_at_the_moment_of_stopping_is_reported_and_not_raised(autojump_clock):
    crashes = []

    async def fail_when_cancelled(_):
        try:
            await trio.sleep_forever()
        except trio.Cancelled as cancelled:
            raise BaseExceptionGroup("from a nursery", [cancelled, OSError()]) from None

    with trio.move_on_after(1):
        await Supervisor(
            "root", [ChildSpec("a", fail_when_cancelled)], POLICY, crashes.append
        ).run()
    assert [(crash.phase, type(crash.reason)) for crash in crashes] == [("stop", OSError)]
