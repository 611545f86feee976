"""Parsing of mentions, and escaping of markup."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silobuzz.transports.buzz import markup
from silobuzz.transports.buzz.keys import Keys, encode_npub
from silobuzz.transports.mentions import Mentions

KEY = Keys((2).to_bytes(32)).public
MENTIONS = Mentions(["silo", "Team Memory"], KEY)
WORDS = st.text("abcsilo .,?\n", max_size=20)


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("@silo when?", "when?"),
        ("@SILO: when?", "when?"),
        ("when, @silo.", "when, ."),
        ("@team memory when?", "when?"),
        (f"@silo ({KEY}) when?", "when?"),
        (f"nostr:{encode_npub(KEY)} when?", "when?"),
        ("@siloの予定は?", "の予定は?"),
    ],
)
def test_a_mention_is_found_and_removed(text, rest):
    assert MENTIONS.has_mention(text)
    assert MENTIONS.remove_mentions(text) == rest


@pytest.mark.parametrize(
    "text",
    ["@silos", "@silo-bot", "bob@silo", "@silo.dev", "x.com/@silo", "silo", f"@silo ({'a' * 64})"],
)
def test_a_look_alike_is_no_mention(text):
    assert not MENTIONS.has_mention(text)


@given(WORDS, WORDS)
def test_a_handle_counts_as_a_word_and_never_in_code(before, after):
    assert MENTIONS.has_mention(f"{before} @silo {after}")
    assert not MENTIONS.has_mention(f"{before} `{after} @silo` {after}")
    assert not MENTIONS.has_mention(f"```\n{before}\n@silo\n```{after}")


@given(st.text())
def test_a_quote_is_one_code_span_on_one_line(text):
    quoted = markup.quote_code(text)
    assert (quoted[0], quoted[-1], quoted.count("`"), len(quoted.splitlines())) == ("`", "`", 2, 1)
    assert len(quoted) > 2


@given(st.text("ab @#:.*_[]()!<>`\n", min_size=1))
def test_a_name_is_bare_only_if_it_is_plain_words(text):
    shown = markup.escape_name(text)
    assert shown == markup.quote_code(text.replace("[", "(").replace("]", ")")) or set(
        shown
    ) <= set("ab ")
