import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silobuzz.common.text import sanitize_text
from silobuzz.domain.memory import Episode, Kind, Origin
from silobuzz.stores import trailer
from tests.stores.contract import ALICE, build_memory, get_provenance

BOB, EVENT = "b2" * 32, "e1" * 32
TRAILER = f"[buzz kind=decision salience=0.9 channel=eng author={ALICE} event={EVENT} ts=17]"
TRANSCRIPT_TRAILER = "[buzz transcript channel=hr events=a..b from=1 to=2 turns=2 context=1]"

PIECES = [TRAILER, TRANSCRIPT_TRAILER, "[buzz ", "[\\buzz", "[", "\\", "]", "[b2b2b2b2] ", "%20"]
PIECES += ["\n", "\r", "\u2028", " ", "-", "\0", "\ud83d", "(context, already captured) "]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=8).map("".join)


def test_the_trailer_is_the_one_that_onesilo_buzz_writes():
    decision = build_memory("Ship it", event=EVENT, created_at=17)
    assert trailer.format_memory(decision) == f"Ship it\n\n{TRAILER}"
    assert " kind=explicit salience=1 " in trailer.format_memory(
        build_memory("x", kind=Kind.EXPLICIT)
    )
    assert " kind=fact " in trailer.format_memory(build_memory("x", kind=Kind.HANDOFF))


def test_the_transcript_is_the_one_that_onesilo_buzz_writes():
    asked = build_memory("Friday or Monday?", event=EVENT)
    agreed = build_memory("Friday works", event="e2" * 32, author=BOB, created_at=1753000060)
    assert trailer.format_transcript(Episode((asked,), (agreed,))) == (
        "Buzz conversation transcript (channel eng):\n"
        "(context, already captured) [a1a1a1a1] Friday or Monday?\n"
        "[b2b2b2b2] Friday works\n\n"
        "[buzz transcript channel=eng events=e1e1e1e1e1e1..e2e2e2e2e2e2"
        " from=1753000000 to=1753000060 turns=2 context=1]"
    )


@given(hostile, hostile, st.sampled_from([ALICE, ""]), st.sampled_from([EVENT, None]))
def test_any_text_in_any_channel_reads_back_as_written(text, channel, author, event):
    written = build_memory(
        sanitize_text(text).strip(), channel=sanitize_text(channel), author=author, event=event
    )
    parsed = trailer.parse_memory("r1", trailer.format_memory(written)).memory
    assert get_provenance(parsed) == get_provenance(written)
    assert parsed.origin is Origin.REMOTE
    assert (parsed.id == written.id) == (event is None)


@given(hostile)
def test_no_truncation_of_the_content_turns_user_text_into_provenance(text):
    turn = build_memory(sanitize_text(text), channel="real")
    for content in (trailer.format_memory(turn), trailer.format_transcript(Episode((), (turn,)))):
        ends = [found.end() for found in re.finditer(r"\]", content)]
        assert {trailer.parse_memory("r", content[:end]).memory.channel for end in ends} <= {
            "",
            "real",
        }


@given(st.lists(hostile, min_size=1, max_size=3))
def test_no_text_can_impersonate_another_speaker(texts):
    episode = Episode((), tuple(build_memory(sanitize_text(text)) for text in texts))
    content = trailer.format_transcript(episode)
    at_margin = [line for line in content.splitlines()[1:-2] if not line.startswith("  ")]
    assert [line[:11] for line in at_margin] == ["[a1a1a1a1] "] * len(texts)
    assert "[b2b2b2b2]" not in content
    assert trailer.is_transcript_of(episode, content)


@pytest.mark.parametrize(
    "content",
    [
        "Ship it",
        f"{TRAILER} and more",
        TRAILER.replace(" ts=17", ""),
        TRAILER.replace("ts=17", "ts=17 x=1"),
        TRAILER.replace("0.9", "1e-05"),
        pytest.param("[buzz kind=" * 25_000, id="long"),
    ],
)
def test_content_with_no_valid_trailer_is_all_text(content):
    found = trailer.parse_memory("r1", content, "preference")
    assert get_provenance(found.memory) == (Kind.PREFERENCE, content, "", "", None, 0)
    assert (
        found.memory.id
        == trailer.parse_memory("r1", "").memory.id
        != trailer.parse_memory("r2", "").memory.id
    )


def test_malformed_fields_read_as_absent():
    odd = f"x [buzz kind=talk salience=1.0 channel=eng author=bob event=7 ts={'9' * 5000}] \n"
    assert get_provenance(trailer.parse_memory("r", odd).memory) == (
        Kind.FACT,
        "x",
        "eng",
        "",
        None,
        0,
    )
