"""Runs a complete scenario and returns its invariant violations."""

import random

from tests.chaos.fault_injector import FaultInjector, ProcessFaultInjector
from tests.chaos.harness import open_harness
from tests.chaos.scenario import generate_random_scenario, generate_sigkill_scenario
from tests.transports.drivers import select_behavior


async def run_random_scenario(directory, seed, transport="buzz"):
    scenario = generate_random_scenario(seed)
    async with _open_scenario_harness(scenario, directory, transport) as harness:
        harness.driver.set_faults(rng=random.Random(seed))
        harness.post_history(scenario.history)
        await harness.workspace.start_agent()
        await FaultInjector(harness).run_steps(scenario.steps)
        return await harness.collect_violations()


async def run_sigkill_scenario(directory, seed, kill_count, transport="buzz"):
    scenario = generate_sigkill_scenario(seed, kill_count)
    async with (
        _open_scenario_harness(scenario, directory, transport) as harness,
        ProcessFaultInjector(harness).run_agent() as injector,
    ):
        await injector.run_steps(scenario.steps)
        return await harness.collect_violations()


def _open_scenario_harness(scenario, directory, transport):
    return open_harness(
        directory,
        scenario.mode,
        scenario.rooms,
        select_behavior(transport, is_variant=scenario.is_old_relay),
    )
