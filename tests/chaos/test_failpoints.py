"""Crashes at each failpoint of a flush."""

import random

import attrs
import pytest

from tests.chaos.checker import Room
from tests.chaos.harness import open_harness
from tests.chaos.scenario import FAILPOINTS, MODES, USERS, PostRequest, StepGenerator

GENERAL = Room("general", "open", USERS)


@pytest.mark.parametrize("mode", MODES)
async def test_invariants_hold_after_a_crash_at_each_failpoint(tmp_path, mode):
    """Crash the actor at each failpoint, then kill all actors at each failpoint."""
    generator, reached, kill_all_points = StepGenerator(random.Random(0), [GENERAL]), set(), []
    points = [point for point in FAILPOINTS if mode != "embedded" or "remote write" not in point]
    async with open_harness(tmp_path, mode, [GENERAL]) as harness:
        workspace, crash_if_armed = (
            harness.workspace,
            harness.workspace.runtime_options.trigger_failpoint,
        )

        def trigger_failpoint(point):
            reached.add(point)
            crash_if_armed(point)
            if point in kill_all_points:
                kill_all_points.remove(point)
                for child in workspace.tree.root.get_status().children:
                    workspace.tree.root.kill_child(child.name)

        workspace.runtime_options = attrs.evolve(
            workspace.runtime_options, trigger_failpoint=trigger_failpoint
        )
        await harness.workspace.start_agent()
        for pending in (workspace.armed_failpoints, kill_all_points):
            for point in points:
                pending.append(point)
                decision = generator.generate_post("decision")
                await harness.run_steps(
                    decision, PostRequest(GENERAL, "bob", "recall", decision.topic)
                )
                await harness.wait_until(
                    lambda: not (workspace.armed_failpoints or kill_all_points)
                )
                await harness.wait_until_idle()

        assert await harness.collect_violations() == []
        assert reached == set(points)
