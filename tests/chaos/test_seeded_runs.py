"""A short campaign with fixed seeds."""

import pytest

from tests.chaos.runner import run_random_scenario, run_sigkill_scenario
from tests.chaos.scenario import generate_random_scenario, generate_sigkill_scenario

SEEDS = {"embedded": 4, "local": 16, "hybrid": 20}


@pytest.mark.parametrize(("mode", "seed"), SEEDS.items())
async def test_invariants_hold_in_a_randomised_run(tmp_path, mode, seed):
    assert generate_random_scenario(seed).mode == mode
    assert await run_random_scenario(tmp_path, seed) == []


async def test_invariants_hold_in_a_randomised_run_on_slack(tmp_path):
    assert await run_random_scenario(tmp_path, SEEDS["embedded"], "slack") == []


async def test_invariants_hold_when_the_process_is_killed(tmp_path):
    assert await run_sigkill_scenario(tmp_path, seed=1, kill_count=2) == []


def test_the_seed_determines_the_scenario():
    assert generate_random_scenario(7) == generate_random_scenario(7) != generate_random_scenario(8)
    assert (
        generate_sigkill_scenario(7, 5)
        == generate_sigkill_scenario(7, 5)
        != generate_sigkill_scenario(8, 5)
    )
