import zlib

import hypothesis
import hypothesis.strategies as st
import pytest

from silobuzz.journal.tables.search_entries import TERM_VERSION
from silobuzz.nlp.text import values
from silobuzz.nlp.text.equality import align_values, is_restatement, normalize_text
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.identifiers import find_identifiers
from silobuzz.nlp.text.similar_words import WordMatcher, get_affix_keys
from silobuzz.nlp.text.spellings import extract_index_words
from silobuzz.nlp.text.strikethrough import is_retraction, remove_struck_text

SPELLINGS = [
    ("timeout", "a SocketTimeoutException"),
    ("server", "an HTTPServer"),
    ("retrybackoff", "retry_backoff is 3"),
    ("oncall", "Ana is on call"),
    ("oncall", "the on-call rota"),
    ("ops412", "see OPS-412"),
    ("12500", "it costs $12,500"),
    ("12500.5", "12.500,50 €"),
    ("15000", "about $15k"),
    ("40", "a 40GB disk"),
    ("15:00", "at 3 p.m."),
    ("2025550143", "call +1 (202) 555-0143"),
    ("👍", "👍🏽"),
    ("ميزانية", "بالميزانية"),
    ("תקציב", "והתקציב"),
]


@pytest.mark.parametrize(("word", "text"), SPELLINGS)
def test_text_is_indexed_by_other_spellings(word, text):
    assert word in extract_index_words(text)


@pytest.mark.parametrize(
    ("word", "text"), [("35", "3-5 days"), ("2.1", "version 2.10"), ("friday", "~~Friday~~ Monday")]
)
def test_text_is_not_indexed_by_other_values(word, text):
    assert word not in extract_index_words(text)


def test_term_version_changes_with_the_terms():
    words = sorted(extract_index_words(" ; ".join(text for _, text in SPELLINGS)))
    terms = " ".join(term for word in words for term in (word, *get_affix_keys(word)))
    assert (TERM_VERSION, zlib.crc32(terms.encode())) == (2, 1021344378)


@pytest.mark.parametrize(
    ("word", "other", "expected"),
    [
        ("kuberentes", "kubernetes", True),
        ("kube", "kubernetes", True),
        ("drucker", "etikettendrucker", True),
        ("rechnungen", "rechnung", True),
        ("9f3c2ab", "9f3c2ab41d07", True),
        ("9f3c2ac", "9f3c2ab41d07", False),
        ("12500", "12600", False),
        ("saml", "yaml", False),
        ("lunch", "launch", False),
        ("plan", "planet", False),
    ],
)
def test_similar_words(word, other, expected):
    matcher = WordMatcher({"lunch", "launch", "plan", "planet"}.__contains__)
    assert bool(matcher.find_similar(word, [other])) == expected


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("the budget is $15,000", "Budget is $15k!"),
        ("the budget is $15,000", "reminder: the budget is 15k"),
        ("standup at 3pm", "standup at 15:00"),
        ("the audit is on February 16th", "the audit is on 2027-02-16"),
        ("TTL is 2 hours", "TTL = 120 min"),
        ("twenty-five percent off", "25% off"),
    ],
)
def test_reformatted_value_is_a_restatement(older, newer):
    assert is_restatement(older, newer)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("the budget is $15,000", "the budget is €15k"),
        ("the budget is $15,000", "the budget is not $15k"),
        ("standup at 3pm", "standup at 3:00"),
        ("standup at 3pm", "standup before 15:00"),
        ("standup at 3pm", "standup at 15:00 is cancelled"),
        ("standup at 3pm with Ana", "standup at 15:00 with Ben"),
        ("from 3pm to 4pm", "from 16:00 to 15:00"),
        ("audit on February 16, 2027", "audit on 2028-02-16"),
        ("we run 2.10", "we run 2.1"),
        ("the offset is -5", "the offset is 5"),
        ("we use C++", "we use C#"),
        ("tests ✅", "tests ❌"),
    ],
)
def test_different_statement_is_no_restatement_or_repeat(older, newer):
    assert not is_restatement(older, newer)
    assert normalize_text(older) != normalize_text(newer)


def test_equal_values_are_aligned():
    assert align_values("$15k by 15:00, or $9k", "$15,000 by 3pm") == "$15,000 by 3pm, or $9k"


@pytest.mark.parametrize("text", ["`~~a~~`", "~~ 5 or ~~ 6", "~~a\n\nb~~", "~~~\nx\n~~~"])
def test_other_tildes_strike_nothing(text):
    assert remove_struck_text(text) == text


def test_retraction_differs_from_a_correction():
    assert is_retraction("~~I'll renew the domain~~ not needed")
    assert not is_retraction("the launch is ~~on Friday the 13th of May~~ Monday")


def test_excerpt_omits_struck_text_and_tolerates_a_typo():
    assert extract_excerpt("ship on ~~Friday~~ Monday") == "ship on Monday"
    assert "locker 58" in extract_excerpt("filler " * 200 + "archive in locker 58", "archvie")


@hypothesis.given(
    st.lists(st.sampled_from([*"019٢²,.:-/ $%kmİıſ~#_aZ", "may", "six", "pm", "min"]))
)
def test_any_text_is_parsed(parts):
    text = "".join(parts)
    assert all(extract_index_words(text)) and is_restatement(text, text)
    assert all(identifier.value for identifier in find_identifiers(text))


@pytest.mark.parametrize(
    "text",
    [
        "İİ: Twenty-one days, $15k, USD 4, 007, 120 or half an hour, by NOON on Sept 3rd",
        "x1 a$2 (3)",
    ],
)
def test_value_prefilter_skips_no_match(text):
    spans = [match.span() for match in values._VALUE.finditer(text)]
    assert [(value.start, value.end) for value in values.find_values(text)] == spans
