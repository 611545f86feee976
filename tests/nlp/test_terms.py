import hypothesis
import hypothesis.strategies as st
import pytest

from silobuzz.nlp.text.terms import extract_terms


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Shipping the MIGRATIONS", "shipped a migration"),
        ("we bought it", "buy"),
        ("la Réunion à Genève", "la reunion a geneve"),
        ("Straße in Łódź", "strasse lodz"),
        ("когда релизы?", "Релиз"),
        ("ＡＰＩ", "api"),
        ("ana’s laptop", "Ana's laptop"),
    ],
)
def test_case_accents_and_endings_make_no_difference(one, other):
    assert extract_terms(one) == extract_terms(other) != []


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("移行", "本番データベースの移行は金曜日です"),
        ("データベース", "本番データベースの移行は金曜日です"),
        ("猫", "我们的猫叫小白"),
        ("배포", "금요일에 배포합니다"),
        ("ประชุม", "พรุ่งนี้มีประชุมทีม"),
        ("बैठक", "कल बैठक है"),
        ("redis", "把redis升级了"),
    ],
)
def test_a_word_is_found_in_any_script(query, text):
    assert set() < set(extract_terms(query)) <= set(extract_terms(text))


def test_stop_words_are_dropped_and_identifiers_are_kept():
    assert extract_terms("What is the zone7x of service_7?") == ["zone7x", "servic", "7"]


def test_signs_and_dots_stay_only_inside_a_term():
    assert extract_terms("C++, C# or C on V2.10.3.") == ["c++", "c#", "c", "2.10.3"]
    assert extract_terms("PR#48 at 10.0.4.17: a+b") == ["pr", "48", "10.0.4.17", "b"]


@hypothesis.given(st.text())
def test_any_text_gives_bounded_words(text):
    assert all(0 < len(term) <= 64 and " " not in term for term in extract_terms(text))
