"""A short run in which membership and privacy change."""

from tests.chaos.membership_harness import run_membership_scenario
from tests.chaos.membership_scenario import (
    ChangeMembership,
    DeleteChannel,
    ToggleFlag,
    generate_membership_scenario,
)
from tests.chaos.scenario import InjectFault

SEED = 380


async def test_invariants_hold_while_channels_change(tmp_path):
    assert {ChangeMembership, ToggleFlag, DeleteChannel, InjectFault} <= set(
        map(type, generate_membership_scenario(SEED).steps)
    )
    assert await run_membership_scenario(tmp_path, SEED) == []


def test_the_seed_determines_the_scenario():
    assert (
        generate_membership_scenario(7)
        == generate_membership_scenario(7)
        != generate_membership_scenario(8)
    )
