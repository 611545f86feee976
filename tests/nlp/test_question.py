from datetime import UTC

from silobuzz.domain.memory import Kind
from silobuzz.nlp.intent.question import parse_question
from silobuzz.nlp.text.periods import parse_period
from tests.nlp.talk import MONDAY

PEOPLE = {"k1": "Alice Ng", "k2": "Alice Roy", "k3": "Zoë", "k4": "", "k5": "Bob", "k6": "Will"}


def parse_text(text):
    channels = {"c1": "Eng-Ops", "c2": "sales"}
    return parse_question(text, now=MONDAY, asker="k5", people=PEOPLE, channels=channels)


def extract_users(text):
    return [set(name.people) for name in parse_text(text).names]


def test_people_channels_periods_and_kinds_leave_the_subject():
    question = parse_text("What did zoe decide about backups in #eng-ops last week?")
    assert question.words == ("backups",)
    assert [name.people for name in question.names] == [{"k3"}]
    assert question.channels == {"c1"}
    assert question.period == parse_period("last week", MONDAY, UTC)
    assert question.kinds == {Kind.DECISION}


def test_a_first_name_means_every_user_with_that_name_and_a_full_name_one():
    assert extract_users("what did alice say?") == [{"k1", "k2"}]
    assert extract_users("what did Alice Roy tell @zoe?") == [{"k2"}, {"k3"}]


def test_the_asker_is_meant_only_by_a_question_about_them():
    assert extract_users("what did I promise?") == extract_users("when is my review?") == [{"k5"}]
    assert extract_users("how do I reach grafana?") == []


def test_a_channels_name_is_an_ordinary_word_unless_marked():
    assert parse_text("how are sales?").words == ("sales",)
    assert parse_text("news in the sales channel").channels == {"c2"}


def test_a_channel_needs_no_hash_after_a_verb_of_speech():
    assert parse_text("what did we decide in sales?").channels == {"c2"}
    assert parse_text("what was said in eng-ops about backups").channels == {"c1"}
    assert not parse_text("who works in sales?").channels
    assert not parse_text("what was said in sales training?").channels


def test_a_name_that_is_a_stop_word_counts_only_where_it_stands_as_a_name():
    assert extract_users("what did will say?") == extract_users("is Will on call?") == [{"k6"}]
    assert extract_users("Will it ship?") == extract_users("when will it ship?") == []


def test_a_huge_question_is_truncated():
    assert len(parse_text(" ".join(f"w{n}" for n in range(50_000))).words) < 1000
