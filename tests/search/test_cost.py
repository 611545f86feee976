"""A search runs the models only on uncertain candidates."""

from datetime import UTC
from unittest import mock

from silobuzz.models import cross_encoder, message_encoder
from silobuzz.models.builtin import BuiltinRequestClassifier
from silobuzz.nlp.intent.question import parse_question
from silobuzz.nlp.protocols import Turn
from silobuzz.search import candidates, offered, pipeline
from silobuzz.search.engine import SearchRequest
from silobuzz.search.index import scan
from tests.nlp.talk import build_message

OTHER_TEXTS = [
    f"the {part} of the {product} passed its review"
    for part in ("logo", "icon", "font", "menu")
    for product in ("shop", "blog", "forum", "wiki")
]


def spy_on_network(module):
    return mock.patch.object(module, "run_segments", wraps=module.run_segments)


async def test_a_request_is_encoded_once(corpus):
    corpus.add_message("the archive is kept in the basement")
    await corpus.index_all()
    question = "where is the archive kept, exactly?"
    with spy_on_network(message_encoder) as run_segments:
        await BuiltinRequestClassifier().classify_turns([Turn(question)])
        assert await corpus.recall_texts(question)
    assert run_segments.call_count == 1


async def test_the_terms_of_stored_candidates_come_from_the_index(corpus):
    for text in OTHER_TEXTS:
        corpus.add_message(text, after_seconds=60)
    with mock.patch.object(candidates, "hash_terms", wraps=candidates.hash_terms) as hash_terms:
        assert await corpus.recall_texts("did the wiki logo pass its review?")
    assert not {call.args[0] for call in hash_terms.call_args_list}.intersection(OTHER_TEXTS)


async def test_a_large_catalog_still_gives_the_later_value(corpus, monkeypatch):
    monkeypatch.setattr(scan, "_COARSE_ROWS_MIN", 10)
    monkeypatch.setattr(scan, "_RELATED_COUNT", 4)
    update = "the lease signing is postponed to June"
    for text in ("we decided to sign the lease in March", *OTHER_TEXTS, update):
        corpus.add_message(text)
    assert (await corpus.recall_texts("what did we decide about the lease?"))[0] == update


async def test_a_clear_answer_ends_the_cascade(corpus):
    for text in (*OTHER_TEXTS, "we decided to hold the offsite in Lisbon"):
        corpus.add_message(text)
    with spy_on_network(cross_encoder) as run_segments:
        assert "Lisbon" in (await corpus.recall_texts("where is the offsite?"))[0]
    assert run_segments.call_count <= 2


async def test_a_search_encodes_a_bounded_part_of_a_backlog(corpus):
    for index in range(60):
        corpus.add_message(f"invoice batch {index}: " + "the totals match the ledger. " * 20)
    with spy_on_network(message_encoder) as run_segments:
        result = await corpus.service.recall_memories(corpus.readers, "invoice totals")
    assert result.items
    assert run_segments.call_count <= 7


def retrieve_offered(corpus, question, texts):
    extra = [offered.OfferedMemory(build_message(text)) for text in texts]
    request = SearchRequest(
        text=question, channels=frozenset({"eng"}), now=corpus.now, zone=UTC, extra=extra
    )
    retrieval = corpus.journal.read_blocking(
        pipeline.retrieve_candidates,
        corpus.service.search,
        request,
        parse_question(question, now=corpus.now),
    )
    return [candidate.memory.text for candidate in retrieval.candidates]


async def test_the_text_of_an_offered_memory_is_hashed_once(corpus):
    spy = mock.Mock(wraps=offered.hash_terms)
    with (
        mock.patch.object(offered, "hash_terms", spy),
        mock.patch.object(candidates, "hash_terms", spy),
    ):
        assert retrieve_offered(corpus, "did the wiki logo pass its reveiw?", OTHER_TEXTS)
    assert all(spy.call_args_list.count(mock.call(text)) == 1 for text in OTHER_TEXTS)


async def test_offered_memories_are_encoded_within_a_budget_of_their_own(corpus):
    texts = [f"refund batch {index}: " + "the totals match the bank. " * 20 for index in range(32)]
    for text in texts[16:]:
        corpus.add_message(text)
    found = retrieve_offered(corpus, "refund totals", texts[:16])
    assert [text for text in found if text in texts[:16]] == texts[:6]
