import itertools

from hypothesis import given
from hypothesis import strategies as st

from silobuzz.domain.memory import Kind, Memory
from silobuzz.domain.segmentation import SegmentationLimits, Window, append_turn

TURNS = st.lists(st.tuples(st.integers(0, 90), st.integers(1, 70)), max_size=40)
LIMITS = st.builds(
    SegmentationLimits, st.integers(1, 6), st.integers(0, 3), st.just(60), st.just(100)
)


def segment_turns(script, limits):
    window, episodes, turns, at = Window(), [], {}, 0
    for n, (pause, length) in enumerate(script):
        at += pause
        turn = Memory(
            id=str(n), kind=Kind.TALK, text="x" * length, channel="c", author="a", created_at=at
        )
        turns[turn.id] = turn
        window, closed = append_turn(window, turn, limits)
        episodes += closed
    return episodes, window, turns


@given(TURNS, LIMITS)
def test_each_turn_is_in_one_episode_in_order_after_its_overlap(script, limits):
    episodes, window, turns = segment_turns(script, limits)
    seen_ids = []
    for episode in (*episodes, window):
        assert list(episode.context) == seen_ids[max(len(seen_ids) - limits.overlap_turns, 0) :]
        seen_ids += episode.turns
    assert seen_ids == list(turns)


@given(TURNS, LIMITS)
def test_no_episode_exceeds_a_limit_or_spans_an_idle_gap(script, limits):
    episodes, _, turns = segment_turns(script, limits)
    for episode in episodes:
        episode_turns = [turns[id_] for id_ in episode.turns]
        assert 1 <= len(episode_turns) <= limits.turns_max
        assert sum(len(turn.text) for turn in episode_turns) <= limits.characters_max
        for earlier, later in itertools.pairwise(episode_turns):
            assert later.created_at - earlier.created_at < limits.idle_seconds
