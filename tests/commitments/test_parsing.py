"""Due dates, names and reactions, as pure text logic."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from silobuzz.domain.reactions import ReactionKind
from silobuzz.nlp.intent.owners import OwnerEvidence, select_owners
from silobuzz.nlp.text.due_dates import find_due_date
from silobuzz.nlp.text.names import Roster
from silobuzz.nlp.text.reactions import parse_reaction
from silobuzz.transports.buzz.keys import encode_npub

WEDNESDAY = int(datetime(2027, 1, 6, 12, tzinfo=UTC).timestamp())
KEY = "ab" * 32
ROSTER = Roster(
    {"ann": "Ann Lee", "tom": "Tom", "ines": "Inês", "will": "Will Hart", "bot": "deploy"}
    | {"sam1": "Sam Cole", "sam2": "Sam Roy", KEY: "Sam Roy"},
    bots={"bot"},
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I'll send it by Friday", "2027-01-08"),
        ("I'll send it by Wednesday", "2027-01-06"),
        ("I'll send it Monday", "2027-01-11"),
        ("by fri please", "2027-01-08"),
        ("I'll call them tomorrow", "2027-01-07"),
        ("I'll do it this afternoon", "2027-01-06"),
        ("will have it by EOD", "2027-01-06"),
        ("ready by 5pm", "2027-01-06"),
        ("draft by the end of the week", "2027-01-08"),
        ("I'll look at it next week", "2027-01-15"),
        ("invoices by end of month", "2027-01-31"),
        ("report by the end of March", "2027-03-31"),
        ("lay out the guide by the 25th", "2027-01-25"),
        ("pay it by the 3rd", "2027-02-03"),
        ("renew it (tom, due Feb 2)", "2027-02-02"),
        ("due: 2027-04-01", "2027-04-01"),
        ("I'll migrate it in 2 weeks", "2027-01-20"),
        ("for the demo on Monday I'll have slides by Friday", "2027-01-08"),
        ("I'll fix the bug from Tuesday", None),
        ("I'll review Monday's report", None),
        ("I'll resend the March 3 invoice", None),
        ("I'll undo what I did on Dec 20", None),
        ("I'll run it every Friday", None),
        ("I may move the desks on the 3rd floor", None),
        ("I'll set up a 30 day trial", None),
        ("ship it by February 31", None),
    ],
)
def test_finds_the_due_date(text, expected):
    due = find_due_date(text, WEDNESDAY, UTC)
    assert (due and due.isoformat()) == expected


def test_counts_a_due_date_in_the_given_zone():
    assert find_due_date("tomorrow", WEDNESDAY, ZoneInfo("Pacific/Auckland")).day == 8
    assert find_due_date("tomorrow", 0, UTC) is None


def find_owners(text, tagged=(), self_assigned=0.02, **options):
    mentions = ROSTER.find_mentions(text, tagged)
    return select_owners(
        OwnerEvidence(
            text=text, author="ann", mentions=mentions, self_assigned=self_assigned, **options
        )
    )


@pytest.mark.parametrize(
    ("text", "tagged", "expected"),
    [
        ("@tom will renew the domain", (), ("tom",)),
        ("ines, can you renew the domain", (), ("ines",)),
        ("Tom and Inês will renew the domain", (), ("tom", "ines")),
        ("Tom is away, so the renewal goes to Ines", (), ("ines",)),
        ("ask Ines about the domain (tom)", (), ("tom",)),
        ("renew the domain -> Tom", (), ("tom",)),
        ("Sam will renew the domain", (), ()),
        ("Sam Cole will renew the domain", (), ("sam1",)),
        ("Sam C will renew the domain", (), ("sam1",)),
        ("@Sam Roy will renew the domain", (), ()),
        ("@Sam Roy will renew the domain", ("sam2",), ("sam2",)),
        (f"@Sam Roy ({KEY}) will renew the domain", (), (KEY,)),
        (f"nostr:{encode_npub(KEY)} will renew the domain", (), (KEY,)),
        ("@tommy will renew the domain", ("tom",), ("tom",)),
        ("@tommy will renew the domain", (), ()),
        ("Dana will deploy the fix", (), ()),
        ("Dana will write to tom@example.org about `tom`", (), ()),
        ("Will, please renew the domain", (), ("will",)),
    ],
)
def test_selects_the_owner_of_a_request(text, tagged, expected):
    assert find_owners(text, tagged) == expected


def test_a_named_person_does_not_own_what_the_author_takes_on():
    assert find_owners("I'll send the report to Tom", self_assigned=0.98) == ("ann",)


def test_a_label_assigns_a_list_item():
    assert find_owners("Tom: renew the domain", self_assigned=0.98, is_list_item=True) == ("tom",)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ("👍 👍🏽 + ✅ ✔️ :+1: :thumbsup::skin-tone-3: :White_Check_Mark:", ReactionKind.APPROVE),
        ("👎 👎🏿 - :-1: :thumbsdown_tone2:", ReactionKind.DISAPPROVE),
        ("🧠 :brain:", ReactionKind.KEEP),
        ("👀 🎉 :eyes: 👍👎 ::", None),
    ],
)
def test_parses_a_reaction(texts, expected):
    assert {parse_reaction(text) for text in texts.split()} == {expected}
