import pytest

from silobuzz.nlp.intent.commands import (
    Command,
    CommandName,
    interpret_message,
    is_follow_up,
    is_thanks,
    parse_command,
)


@pytest.mark.parametrize(
    ("text", "verb", "argument"),
    [
        ("  !REMEMBER: one\ntwo", CommandName.REMEMBER, "one\ntwo"),
        ("!forget  me confirm", CommandName.FORGET_ME, "confirm"),
        ("!forget mead1234", CommandName.FORGET, "mead1234"),
        ("please remember that the code is blue", CommandName.REMEMBER, "the code is blue"),
        ("remember when we shipped it?", CommandName.RECALL, "remember when we shipped it?"),
        ("remember that outage in March?", CommandName.RECALL, "remember that outage in March?"),
        ("what do you remember?", CommandName.MEMORIES, ""),
        (
            "what do you remember about billing?",
            CommandName.RECALL,
            "what do you remember about billing?",
        ),
        ("can you catch me up on last week, please?", CommandName.DIGEST, "last week"),
        ("what are my action items?", CommandName.TODOS, "my"),
        ("", CommandName.HELP, ""),
        ("remember the wifi name is Guest5", CommandName.REMEMBER, "the wifi name is Guest5"),
        ("please remember, the vault moved", CommandName.REMEMBER, "the vault moved"),
        ("FYI the VPN moved", CommandName.REMEMBER, "the VPN moved"),
        ("what did I miss since Monday?", CommandName.DIGEST, "since Monday"),
        ("catch me up on the migration", CommandName.RECALL, "catch me up on the migration"),
        ("any open action items?", CommandName.TODOS, ""),
        ("what's on my todo list?", CommandName.TODOS, "my"),
        ("what’s on my todo list?", CommandName.TODOS, "my"),
        ("any open action items for me?", CommandName.TODOS, "me"),
        ("what changed this week?", CommandName.DIGEST, "this week"),
        ("what changed in billing?", CommandName.RECALL, "what changed in billing?"),
        ("stop remembering me", CommandName.OPTOUT, ""),
        ("remember that I'm vegan, ok?", CommandName.REMEMBER, "I'm vegan"),
        (
            "remember the retro is at 3. Any takers?",
            CommandName.REMEMBER,
            "the retro is at 3. Any takers?",
        ),
        (
            "can you remember the wifi name is Guest5?",
            CommandName.REMEMBER,
            "the wifi name is Guest5",
        ),
        (
            "don’t forget that the demo is on March 3",
            CommandName.REMEMBER,
            "the demo is on March 3",
        ),
        ("can you remember to renew the cert?", CommandName.REMEMBER, "to renew the cert"),
        (
            "remember if it fails, clear the cache",
            CommandName.REMEMBER,
            "if it fails, clear the cache",
        ),
        ("fyi need VPN? ask Dana", CommandName.REMEMBER, "need VPN? ask Dana"),
        ("remember this ^", CommandName.REMEMBER, ""),
        ("list decisions", CommandName.DECISIONS, ""),
        ("forget 7d094244", CommandName.FORGET, "7d094244"),
        ("forget what I said about the postmortem", CommandName.FORGET, ""),
        ("please delete everything about me", CommandName.FORGET_ME, ""),
        ("delete button colour?", CommandName.RECALL, "delete button colour?"),
    ],
)
def test_everyday_words_and_commands_mean_the_same(text, verb, argument):
    assert interpret_message(text) == Command(verb, argument)


@pytest.mark.parametrize(
    "text", ["!important", "!remembering things", "!keep-alive", "say !help", "!hélp", "!todoś"]
)
def test_other_words_are_no_command(text):
    assert parse_command(text) is None


def test_only_a_question_with_no_subject_of_its_own_is_a_follow_up():
    assert is_follow_up("and who decided that?")
    assert is_follow_up("why?")
    assert is_follow_up("when was that decided?")
    assert is_follow_up("who made that decision?")
    assert is_follow_up("who signed off on that decision?")
    assert is_follow_up("who said so")
    assert not is_follow_up("when is the offsite?")
    assert not is_follow_up("is this quarter profitable?")
    assert not is_follow_up("and the mango cluster?")
    assert not is_follow_up("is it true that the Lisbon office lease renews in March?")


@pytest.mark.parametrize(
    "text",
    [
        "the launch is on Monday right",
        "we decided on Kafka or not",
        "opt out?",
        "can you remember the API rate limit?",
    ],
)
def test_an_explicit_question_is_no_possible_note(text):
    assert interpret_message(text) == Command(CommandName.RECALL, text)


def test_a_statement_is_a_question_until_it_is_classified():
    text = "my locker number is 42"
    assert interpret_message(text) == Command(CommandName.RECALL, text, possible_note=text)
    assert interpret_message(f"{text} cc").possible_note == text


def test_thanks_may_be_effusive_or_wordless():
    assert all(map(is_thanks, ["thanks so much", "thanks, that helps", "👍", "never mind"]))
    assert not any(map(is_thanks, ["", "?", "thanks, and who decided that", "great wall"]))
