"""Guests and external members narrow what a reply may quote."""

import attrs
import pytest

from silobuzz.domain.audience import Audience, Buckets, InBucket, InChannel, Member
from silobuzz.domain.channels import RESTRICTED_ROLE, Channel, MembershipStatus

ROLES = {"agent": "bot", "ana": "member", "gus": RESTRICTED_ROLE, "eve": RESTRICTED_ROLE}


def build_channel(channel_id, members, **fields):
    roles = {user: ROLES[user] for user in ("agent", *members.split())}
    return Channel(channel_id, name=channel_id, roles=roles, **fields)


CHANNELS = [
    build_channel("general", "ana", is_open=True),
    build_channel("vendor", "ana gus", is_open=True),
    build_channel("launch", "ana gus eve", is_open=True),
    build_channel("contract", "ana gus"),
    build_channel("connect", "ana eve", is_open=True, is_external=True),
    build_channel("archive", "ana gus eve", is_open=True, membership=MembershipStatus.IMPORTED),
    build_channel("dm-ana", "ana", is_dm=True),
    build_channel("dm-gus", "gus", is_dm=True),
    build_channel("dm-eve", "eve", is_dm=True, is_external=True),
]
OPEN = "general vendor launch connect archive bucket:default"


def build_audience(channels=CHANNELS, **buckets):
    return Audience({channel.id: channel for channel in channels}, Buckets(**buckets))


@pytest.mark.parametrize(
    ("readers", "expected"),
    [
        (InChannel("general"), OPEN),
        (InChannel("dm-ana"), f"{OPEN} contract dm-ana"),
        (InBucket("default"), OPEN),
        (InChannel("vendor"), "vendor launch"),
        (InChannel("launch"), "launch"),
        (InChannel("contract"), "contract vendor launch"),
        (InChannel("connect"), "connect"),
        (InChannel("dm-gus"), "dm-gus vendor launch contract"),
        (InChannel("dm-eve"), "dm-eve launch connect"),
        (Member("gus", "default"), "vendor launch"),
    ],
)
def test_restricted_readers_see_only_their_own_channels(readers, expected):
    assert build_audience().get_readable_channels(readers) == set(expected.split())


def test_external_dm_with_no_roster_reads_only_itself():
    channels = [*CHANNELS[:-1], attrs.evolve(CHANNELS[-1], roles={})]
    assert build_audience(channels).get_readable_channels(InChannel("dm-eve")) == {"dm-eve"}


def test_channel_map_matches_an_upper_case_id():
    audience = build_audience([Channel("C012AB3CD")], by_channel={"c012ab3cd": "sales"})
    assert audience.get_bucket("C012AB3CD") == "sales"
