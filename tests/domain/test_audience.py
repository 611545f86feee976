"""The audience rule, checked against an explicit set of readers per channel."""

from hypothesis import given
from hypothesis import strategies as st

from silobuzz.domain.audience import Audience, Buckets, InBucket, InChannel, Member
from silobuzz.domain.channels import Channel, MembershipStatus

PEOPLE = ["ann", "ben", "cat"]
IDS = ["c0", "c1", "c2", "c3"]


@st.composite
def generate_audience(draw):
    channels = {}
    for id_ in IDS:
        visibility = draw(st.sampled_from(["open", "private", "dm"]))
        roles = dict.fromkeys(draw(st.sets(st.sampled_from(PEOPLE))), "member")
        membership_status = draw(
            st.sampled_from(
                [MembershipStatus.JOINED, MembershipStatus.JOINED, MembershipStatus.LEFT]
            )
        )
        channels[id_] = Channel(
            id_, membership_status, id_, visibility == "open", visibility == "dm", roles
        )
    mapped = draw(st.dictionaries(st.sampled_from(IDS), st.sampled_from(["x", "y", "default"])))
    return Audience(channels, Buckets("default", mapped))


def get_readers(channel):
    return {*PEOPLE, "anyone in the workspace"} if channel.is_open else set(channel.roles)


@given(generate_audience())
def test_nobody_reads_in_a_reply_what_they_could_not_read_at_its_source(audience):
    for destination in audience.channels.values():
        readable = audience.get_readable_channels(InChannel(destination.id))
        for source in (audience.channels[id_] for id_ in IDS if id_ in readable):
            assert source.membership is destination.membership is MembershipStatus.JOINED
            assert get_readers(destination) <= get_readers(source)
            assert source.is_open or source is destination or destination.is_dm


@given(generate_audience())
def test_open_memory_reaches_exactly_its_bucket(audience):
    joined = [c for c in audience.channels.values() if c.membership is MembershipStatus.JOINED]
    for source in (channel for channel in joined if channel.is_open):
        for destination in joined:
            shares_bucket = audience.get_bucket(destination.id) == audience.get_bucket(source.id)
            assert (
                source.id in audience.get_readable_channels(InChannel(destination.id))
            ) == shares_bucket


@given(generate_audience(), st.sampled_from([*IDS, None]))
def test_a_caller_sees_a_private_channel_only_as_a_member_who_names_it(audience, named):
    assert not audience.get_readable_channels(Member("stranger", "default", named))
    for channel in (channel for channel in audience.channels.values() if not channel.is_open):
        assert channel.id not in audience.get_readable_channels(
            InBucket(audience.get_bucket(channel.id))
        )
        if channel.id in audience.get_readable_channels(Member("ann", "default", named)):
            assert (channel.id, "ann" in channel.roles) == (named, True)


@given(generate_audience())
def test_private_text_leaves_only_for_a_silo_that_no_wider_audience_uses(audience):
    joined = [c for c in audience.channels.values() if c.membership is MembershipStatus.JOINED]
    for channel in (c for c in audience.channels.values() if audience.can_replicate(c.id)):
        bucket = audience.get_bucket(channel.id)
        assert channel.is_open or bucket != "default"
        sharing = (other for other in joined if audience.get_bucket(other.id) == bucket)
        assert all(get_readers(other) <= get_readers(channel) for other in sharing)


def test_a_later_channel_of_the_same_name_does_not_join_a_mapped_bucket():
    channels = {"archived": Channel("archived", MembershipStatus.IMPORTED, "finance")}
    channels |= {id_: Channel(id_, name="Finance", is_open=True) for id_ in ("first", "later")}
    audience = Audience(channels, Buckets("default", {"finance": "money"}))
    assert (audience.get_bucket("first"), audience.get_bucket("later")) == ("money", "default")


def test_a_mapped_name_follows_a_rename_and_passes_to_a_recreated_channel():
    channels = {
        "deleted": Channel("deleted", MembershipStatus.LEFT, "hr"),
        "renamed": Channel("renamed", name="people-ops", former_names=("hr",)),
        "new": Channel("new", name="hr"),
    }
    audience = Audience(channels, Buckets("default", {"hr": "people"}))
    assert [audience.get_bucket(id_) for id_ in channels] == ["people"] * 3
