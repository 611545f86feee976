"""Which messages to the agent the built-in classifier stores, and which it answers."""

import pytest

from silobuzz.models.builtin import BuiltinRequestClassifier
from silobuzz.nlp.intent.commands import interpret_message
from silobuzz.nlp.protocols import Turn

READ_AS_QUESTION = pytest.mark.xfail(reason="The request reader takes it for a question")


async def is_stored(text, *, replies_to_answer=False):
    if not (note := interpret_message(text).possible_note):
        return False
    (labels,) = await BuiltinRequestClassifier().classify_turns([Turn(note)])
    return labels.is_note(replies_to_answer=replies_to_answer)


@pytest.mark.parametrize(
    "text",
    [
        "we decided to use Postgres for billing",
        "my locker number is 42",
        "we decided to freeze deploys when the oncall is away",
        "Priya is the one who owns billing",
        pytest.param("I moved the standup to 10am, which suits Berlin", marks=READ_AS_QUESTION),
        pytest.param("the upload limit is 10 MB or less", marks=READ_AS_QUESTION),
        "I’m on vacation March 3 to March 10",
        "check-in is at 3pm on Friday",
    ],
)
async def test_a_plain_statement_is_stored(text):
    assert await is_stored(text)


@pytest.mark.parametrize(
    "text",
    [
        "we decided on payments, what was it",
        "Summarize the decision on the case",
        "I forgot what we decided about pricing",
        "we decided on a vendor but which one",
        "need to know when the Berlin launch is",
        "confirm the API rate limit is 500 rps",
        "is staging on postgres 17",
        "does staging use postgres 17",
        "I'm new here, where is the runbook",
        "actually when is the offsite",
        "Bob's question: when is the offsite",
        "we're using which database",
        "I'm looking for the offsite date",
    ],
)
async def test_a_question_without_a_question_mark_is_not_stored(text):
    assert not await is_stored(text)


@pytest.mark.parametrize(
    ("text", "is_correction"),
    [
        ("no, it moved to Monday", True),
        ("that's outdated, we ship on Monday now", True),
        ("no, we went with MySQL", True),
        ("no, that's wrong", False),
        ("and who decided that", False),
        ("no I meant the other migration", False),
        ("when did it move to Monday", False),
        ("was it moved to Monday", False),
        ("why did it change", False),
    ],
)
async def test_a_reply_to_an_answer_is_stored_only_if_it_is_a_correction(text, is_correction):
    assert await is_stored(text, replies_to_answer=True) == is_correction
