import pytest

from silobuzz.journal.database import Journal
from silobuzz.journal.tables import listings, meta, search_entries
from silobuzz.journal.tables.rows import select_column
from silobuzz.journal.tables.search_entries import hash_term
from silobuzz.nlp.intent.question import parse_question
from tests.search.conftest import Corpus
from tests.waiting import wait_until

TEXTS_BY_QUERY = {
    "where is the kuberentes runbook?": "the kubernetes runbook is in the ops wiki",
    "terraform": "we moved the terrafrom state to a bucket",
    "elastic": "elasticsearch needs more heap",
    "Drucker": "der Etikettendrucker steht im Keller",
    "healthcheck": "the health check fails on deploy",
    "load balancer": "the loadbalancer was swapped",
    "poolIdleLimit": "the pool idle limit is 30",
    "9f3c2ab": "it came in with 9f3c2ab41d07e6655b8a90cd13ef7a2b4c6d8e01",
    "port8080": "nginx listens on port 8080",
    "12,500": "the booth costs $12.5k",
    "🚨": "🚨 checkout is down",
    "הפגישה": "יש פגישה מחר",
}


def build_query(corpus, text):
    def read_query(db):
        with corpus.service.search.open_retriever(db, frozenset({"eng"})) as retriever:
            return retriever.build_query(parse_question(text, now=corpus.now))

    return corpus.journal.read_blocking(read_query)


async def test_words_match_as_typed(corpus):
    for text in TEXTS_BY_QUERY.values():
        corpus.add_message(text)
    for question, text in TEXTS_BY_QUERY.items():
        query = build_query(corpus, question)
        assert query.term_weights.keys() <= query.find_terms(text) and not query.absent_terms
    for question in ("where is the kuberentes runbook?", "12,500", "🚨"):
        assert (await corpus.recall_texts(question))[0] == TEXTS_BY_QUERY[question]


async def test_question_in_another_script_needs_no_complete_match(corpus):
    for text in ("الاجتماع يوم الخميس", "تمت الموافقة على الميزانية أمس", "the wifi is slow"):
        corpus.add_message(text)
    assert await corpus.recall_texts("متى موعد الاجتماع؟") == ["الاجتماع يوم الخميس"]


def test_hidden_and_erased_words_do_not_affect_expansion(corpus):
    corpus.add_message("Hallbrook signed")
    expected = build_query(corpus, "Hallbrok")
    corpus.add_message("Hallbrok and Hallbroker are merging", channel="board")
    corpus.delete_message(corpus.add_message("Hallbroke signed"))
    corpus.edit_message(corpus.add_message("Hallbrock signed"), "nobody signed")
    query = build_query(corpus, "Hallbrok")
    assert query.question.text == "hallbrook"
    assert (query.aliases, query.term_weights) == (expected.aliases, expected.term_weights)
    assert build_query(corpus, "mergign").absent_terms == {hash_term("mergign")}


def test_held_and_correct_words_are_not_expanded(corpus):
    for text in ("grafana is up", "grafna is a cat", "the firmware is signed", "launch is today"):
        corpus.add_message(text)
    for question in ("grafna", "which firm audits us?", "when is lunch?"):
        query = build_query(corpus, question)
        expected_count = 0 if question == "grafna" else len(query.term_weights)
        assert query.question.text == question and len(query.absent_terms) == expected_count


def test_rare_completion_is_found_among_common_ones(corpus):
    corpus.add_message("the interferometer in the basement was calibrated again")
    for index in range(40):
        corpus.add_message(f"interview {index}")
    assert build_query(corpus, "interfero").question.text == "interferometer"


async def test_another_identifier_is_no_answer(corpus):
    texts = "OPS-412 is waiting on the vendor", "OPS-421 is blocked", "Dana reviews PR 4812"
    for text in texts:
        corpus.add_message(text)
    for question in ("what is the status of OPS-412?", "status of ops 412?"):
        found = await corpus.recall_texts(question)
        assert found[0] == texts[0] and texts[1] not in found
    for question in ("status of OPS-977?", "who fixes WEB-412?", "who reviews #4821?"):
        assert await corpus.recall_texts(question) == []


async def test_link_or_id_selects_a_readable_message(corpus):
    message = corpus.add_message("we decided to bill annually")
    hidden = corpus.add_message("we decided to sell the company", channel="board")
    corpus.add_message("the link to the wiki says nothing")

    def build_link(memory):
        return f"buzz://message?channel={memory.channel}&id={memory.event}"

    for question in (f"what does {build_link(message)} say?", message.id[:8], message.event):
        assert (await corpus.recall_texts(question))[0] == message.text
    for question in (f"what does {build_link(hidden)} say?", f"id {hidden.event}"):
        assert await corpus.recall_texts(question) == []


async def test_struck_text_is_not_current(corpus):
    corpus.add_message("~~we decided to move the wiki to Confluence~~")
    corpus.add_message("~~I'll renew the domain~~ not needed")
    assert await corpus.recall_texts("Confluence") == []
    assert corpus.journal.read_blocking(listings.list_latest, ["eng"], 9) == []


async def test_reformatted_value_is_not_marked_as_replaced(corpus):
    corpus.add_message("we decided the cache TTL is 2 hours")
    corpus.add_message("cache TTL = 120 min")
    items = await corpus.recall_items("what is the cache TTL?")
    assert items and not any(item.replaced_by for item in items)


async def test_repeats_are_listed_and_forgotten_together(corpus):
    text = "we decided the release branch is cut on Tuesdays"
    ids = [corpus.add_message(t).id for t in (text, f"{text.title()}.", f"{text}!")]
    await corpus.index_all()
    read = corpus.journal.read_blocking
    assert len(read(listings.list_latest, ["eng"], 9)) == 1
    assert set(read(listings.include_duplicates, ids[:1], ["eng"])) == set(ids)


def test_bot_alerts_do_not_displace_other_keyword_matches(corpus):
    explanation = corpus.add_message("the checkout latency comes from a missing index on orders")
    for index in range(40):
        corpus.add_message(f"checkout latency {900 + index}", by_bot=True)

    def find_texts(db):
        with corpus.service.search.open_retriever(db, frozenset({"eng"})) as retriever:
            seqs = retriever._scan.find_by_terms({hash_term("latency"): 1}, 3)
            return [row.memory.text for row in retriever.load_rows(seqs)]

    assert explanation.text in corpus.journal.read_blocking(find_texts)


def outdate_entries(db, stored_version):
    db.execute("UPDATE search_entries SET terms = zeroblob(length(terms))")
    meta.set_value(db, "term version", stored_version)


@pytest.mark.parametrize("stored_version", [None, 1])
async def test_outdated_terms_are_upgraded_in_batches_that_resume(
    tmp_path, monkeypatch, stored_version
):
    monkeypatch.setattr(search_entries, "BATCH_ITEMS_MAX", 1)
    with Journal(tmp_path / "journal.db") as journal:
        corpus = Corpus(journal)
        for text in ("a SocketTimeoutException", "the invoice is late"):
            corpus.add_message(text)
        corpus.delete_message(corpus.add_message("a zebrafish"))
        await corpus.index_all()
        await journal.write(outdate_entries, stored_version)
    for expected_absent_count in (2, 1):
        with Journal(tmp_path / "journal.db") as journal:
            corpus = Corpus(journal)
            assert len(build_query(corpus, "timeout invoice").absent_terms) == expected_absent_count
            assert await corpus.indexer.upgrade_terms()
            assert not build_query(corpus, "invoice").absent_terms
            assert corpus.service.search._catalog.signs[1:3].any(axis=1).all()
    with Journal(tmp_path / "journal.db") as journal:
        assert not await Corpus(journal).indexer.upgrade_terms()


async def test_the_agent_upgrades_outdated_terms(workspace, eng):
    workspace.post_message(workspace.alice, eng, "a SocketTimeoutException")
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    with Journal(workspace.directory / ".silo/journal.db") as journal:
        await journal.write(outdate_entries, 1)

    await workspace.start_agent()

    journal = workspace.tree.journal
    await wait_until(lambda: not journal.read_blocking(search_entries.has_outdated_entries))
    (terms,) = await journal.read(select_column, "SELECT terms FROM search_entries")
    assert hash_term("timeout").to_bytes(4, "little") in terms


async def test_cross_post_is_found_within_an_hour_in_the_given_channels(corpus):
    text = "the release branch is cut on Tuesdays"
    original, cross_post, *_ = (
        corpus.add_message(text, after_seconds=60, **fields)
        for fields in (
            {},
            {"channel": "ops"},
            {"channel": "board"},
            {"channel": "ops", "by": "bob"},
        )
    )
    corpus.add_message(text, channel="ops")
    ids = await corpus.journal.read(listings.include_duplicates, [original.id], ["eng", "ops"])
    assert ids == [original.id, cross_post.id]
