"""What a question finds, with the built-in models."""

import pytest

from silobuzz.domain.memory import Origin
from silobuzz.journal import erasure, file_scrub
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from tests.nlp.talk import DAY, MONDAY

BACKGROUND = [
    "we decided the office plants get watered every Monday",
    "the VPN certificate expires in March",
    "anyone up for lunch at the Thai place?",
    "invoices over 500 euros need a purchase order",
]


@pytest.fixture(autouse=True)
def add_background(corpus):
    for text in BACKGROUND:
        corpus.add_message(text, channel="ops")


@pytest.mark.parametrize("question", ["", "who won the chess tournament in Oslo?", "zebra"])
async def test_unrelated_question_is_declined(corpus, question):
    assert await corpus.recall_texts(question) == []


async def test_paraphrase_is_found(corpus):
    memory = corpus.add_message("bicycles go in the basement, the code is on your badge")
    assert (await corpus.recall_texts("where can I park my bike?"))[0] == memory.text


async def test_fragment_is_shown_with_its_question(corpus):
    question = corpus.add_message("what port does the metrics exporter listen on?")
    answer = corpus.add_message("9102", after_seconds=40, by="bob")
    first, *_ = await corpus.recall_items("which port is the metrics exporter on?")
    assert (first.memory.id, [turn.id for turn in first.support]) == (answer.id, [question.id])


async def test_adjacent_turns_that_await_erasure_are_neither_results_nor_support(corpus):
    question = corpus.add_message("what port does the metrics exporter listen on?")
    answer = corpus.add_message("the exporter is on 9102", after_seconds=40, by="bob")
    correction = corpus.add_message("no, it moved to 9200", after_seconds=40)
    await corpus.index_all()
    forgotten_ids = [question.id, correction.id]
    with ALLOWS_PENDING_ERASURES.set(True):
        await corpus.journal.write(erasure.add_tombstones, forgotten_ids)
        await corpus.journal.write(file_scrub.enqueue_erasures, forgotten_ids)
        items = await corpus.recall_items("which port is the metrics exporter on?")
    assert [(i.memory.id, i.support, i.replaced_by) for i in items] == [(answer.id, (), None)]


async def test_newest_value_leads_after_many_changes(corpus):
    for number in range(40):
        corpus.add_message(f"the export timeout is {30 + number} seconds", after_seconds=5 * DAY)
    corpus.add_message("export timeout raised to 600 seconds")
    assert "600" in (await corpus.recall_texts("what is the export timeout?"))[0]


async def test_newest_value_leads_after_many_replies(corpus):
    root = corpus.add_message("the summer party is on June 12")
    for number in range(50):
        corpus.add_message(f"count me in, +{number}", after_seconds=600, replying_to=root)
    corpus.add_message("venue clash, so it moves to June 19", replying_to=root)
    assert "June 19" in (await corpus.recall_texts("when is the summer party?"))[0]


async def test_reply_is_later_than_its_parent_despite_the_clocks(corpus):
    root = corpus.add_message("the database upgrade is on Tuesday", at=MONDAY + 30 * DAY + 300)
    corpus.add_message(
        "the database upgrade moved to Thursday", at=MONDAY + 30 * DAY, replying_to=root
    )
    assert "Thursday" in (await corpus.recall_texts("when is the database upgrade?"))[0]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("запуск перенесли на среду", "запуск"),
        ("会議室は三階です", "会議室"),
        ("run node 22.4.1", "22.4"),
    ],
)
async def test_keywords_are_found_in_any_script(corpus, text, query):
    corpus.add_message("отчёт будет завтра")
    corpus.add_message(text)
    assert (await corpus.recall_texts(query))[0] == text


async def test_identifier_selects_its_own_message(corpus):
    for number in range(20):
        corpus.add_message(f"host{number} is racked in row{number}", after_seconds=60)
    for number in (0, 7, 19):
        assert (await corpus.recall_texts(f"host{number}"))[0].startswith(f"host{number} ")


async def test_repeats_and_restatements_are_one_entry(corpus):
    memory = corpus.add_message("the guest wifi is called Harbour")
    corpus.add_message("The guest wifi is called Harbour!", by="bob")
    corpus.add_message("guest wifi: Harbour", origin=Origin.STATEMENT, event=memory.event)
    assert len(await corpus.recall_texts("what is the guest wifi called?")) == 1


async def test_messages_that_share_one_statement_are_separate_entries(corpus):
    shared, events = "We agreed to drop the beta.", set()
    for own in ("We chose Stripe for invoices.", "We chose Okta for logins."):
        message = corpus.add_message(f"Decisions: {own} {shared}")
        corpus.add_message(shared, origin=Origin.STATEMENT, event=message.event)
        events.add(message.event)
    items = await corpus.recall_items("decisions: Stripe invoices, Okta logins, beta", limit=10)
    assert {item.memory.event for item in items} == events


async def test_a_keyword_match_leads_a_later_message_that_lacks_the_keyword(corpus):
    template = "Decisions:\n- We decided to use {}.\n- We agreed to drop the beta."
    expected, later = map(template.format, ("duzonator for novokural", "modanapor for vonuzumil"))
    corpus.add_message(expected)
    corpus.add_message(later, after_seconds=5, by="bob")
    assert (await corpus.recall_texts("novokural"))[0] == expected


READS_CONTEXT_AS_VALUE = pytest.mark.xfail(reason="The reranker finds the location in the context")


@pytest.mark.parametrize(
    "gap_seconds", [pytest.param(5, marks=READS_CONTEXT_AS_VALUE), DAY, 5 * DAY]
)
async def test_a_change_of_date_leaves_the_location_current(corpus, gap_seconds):
    original = corpus.add_message("the offsite is in Lisbon on Sept 3")
    corpus.add_message("the offsite moved to Sept 10", after_seconds=gap_seconds)
    first, *_ = await corpus.recall_items("where is the offsite?")
    assert (first.memory.id, first.replaced_by) == (original.id, None)


async def test_hidden_messages_change_nothing(corpus):
    corpus.add_message("the hiring budget is 40k")
    expected = await corpus.recall_items("what is the hiring budget?")
    corpus.add_message("the hiring budget is cut to 10k", channel="board")
    assert expected
    assert await corpus.recall_items("what is the hiring budget?") == expected


async def test_question_with_no_subject_lists_its_period(corpus):
    corpus.add_message("the build is green again", after_seconds=30 * DAY)
    corpus.now += DAY
    assert await corpus.recall_texts("what happened yesterday?") == ["the build is green again"]


async def test_broad_recall_includes_a_warning_in_plain_talk(corpus):
    corpus.add_message("is anyone still using the audit_rows_v1 table?")
    warning = corpus.add_message(
        "dont delete it, finance reads it at month end", after_seconds=60, by="bob"
    )
    assert warning.text in await corpus.recall_texts(
        "delete the unused audit_rows_v1 table", limit=12
    )


async def test_a_repeated_statement_is_found_among_its_near_duplicates(corpus):
    texts = [f"the nightly export of the ledger finished as run {700 + n}" for n in range(30)]
    for text in texts:
        corpus.add_message(text)
    for text in texts[::7]:
        assert text in await corpus.recall_texts(text)


@pytest.mark.parametrize(
    ("subject", "absent_word"), [("the payments migration", "yeah"), ("backups", "lunch")]
)
async def test_a_settled_answer_has_no_entry_that_is_only_nearby(corpus, subject, absent_word):
    for text in (
        "we decided to ship the payments migration on Friday, behind the flag",
        "how about moving the nightly backups to 3am?",
        "lunch is here btw",
        "yeah let's do that",
        "I'll write the rollback runbook for the ledger",
    ):
        corpus.add_message(text, after_seconds=60)
    texts = await corpus.recall_texts(f"what did we decide about {subject}?")
    assert texts
    assert not any(absent_word in text for text in texts)
