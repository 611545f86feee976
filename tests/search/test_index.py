"""The index follows the journal, and holds nothing of what has been deleted."""

import subprocess
import sys

import attrs
import numpy as np
import pytest

from silobuzz.domain.memory import Kind
from silobuzz.journal.tables import encodings, memories, rows
from silobuzz.search.engine import SearchEngine
from tests.nlp.talk import DAY, MONDAY, build_message


def read_vectors(corpus, memory):
    query = "SELECT vectors FROM encodings JOIN memories USING (seq) WHERE id = ?"
    return corpus.journal.read_blocking(rows.select_column, query, memory.id)


async def test_message_is_found_before_it_is_indexed(corpus):
    memory = corpus.add_message("the grafana dashboards moved to metrics.internal")
    result = await corpus.service.recall_memories(corpus.readers, "grafana dashboards")
    assert [item.memory for item in result.items] == [memory]
    assert not read_vectors(corpus, memory)


async def test_newest_messages_are_indexed_first(corpus):
    newest = corpus.add_message("the newest", at=MONDAY + 9 * DAY)
    oldest = corpus.add_message("the oldest", at=MONDAY)
    await corpus.indexer.index_batch(1)
    assert read_vectors(corpus, newest)
    assert not read_vectors(corpus, oldest)


async def test_edit_and_deletion_show_at_once(corpus):
    memory = corpus.add_message("the wifi password is in the vault")
    assert await corpus.recall_texts("wifi vault")
    corpus.edit_message(memory, "the printer is on the second floor")
    assert await corpus.recall_texts("wifi vault") == []
    assert await corpus.recall_texts("printer floor") == ["the printer is on the second floor"]
    corpus.delete_message(memory)
    assert await corpus.recall_texts("printer floor") == []


async def test_deletion_erases_every_vector_that_read_the_message(corpus):
    question = corpus.add_message("which caterer do we take for the gala?")
    answer = corpus.add_message("the second one", after_seconds=30, by="bob")
    await corpus.index_all()
    in_context = read_vectors(corpus, answer)
    corpus.delete_message(question)
    assert not read_vectors(corpus, answer)
    await corpus.index_all()
    assert read_vectors(corpus, answer) not in ([], in_context)
    corpus.delete_message(answer)
    for table in ("encodings", "encoding_signs", "encoding_sources", "encoding_queue"):
        assert not corpus.journal.read_blocking(rows.select_column, f"SELECT 1 FROM {table}")


async def test_late_history_becomes_the_context_of_the_next_message(corpus):
    answer = corpus.add_message("the second one", at=MONDAY + 30)
    await corpus.index_all()
    alone = read_vectors(corpus, answer)
    corpus.add_message("which caterer do we take for the gala?", at=MONDAY)
    await corpus.index_all()
    assert read_vectors(corpus, answer) not in ([], alone)


async def test_encoding_of_stale_text_is_not_stored(corpus, monkeypatch):
    memory = corpus.add_message("we decided to ship on Friday")
    encode_pending = corpus.service.search.encode_pending

    def encode_then_edit(*arguments):
        batch = encode_pending(*arguments)
        corpus.edit_message(memory, "never mind")
        return batch

    monkeypatch.setattr(corpus.service.search, "encode_pending", encode_then_edit)
    await corpus.indexer.index_batch()
    assert not read_vectors(corpus, memory)
    assert corpus.journal.read_blocking(encodings.count_pending) == 1


async def test_rolled_back_entries_are_dropped(corpus):
    def add_search_and_fail(db):
        memories.add_memories(db, [memories.MemoryEntry(build_message("the launch is in Porto"))])
        corpus.service.search.preload_index(db)
        raise ValueError

    with pytest.raises(ValueError):
        corpus.journal.write_blocking(add_search_and_fail)
    corpus.add_message("invoices are paid monthly")
    assert await corpus.recall_texts("invoices") == ["invoices are paid monthly"]


async def test_running_engine_agrees_with_a_fresh_one(corpus):
    added = [corpus.add_message(f"service{number} runs in zone{number}") for number in range(6)]
    await corpus.recall_texts("service1")
    corpus.delete_message(added[1])
    corpus.edit_message(added[2], "service1 was merged into service2")
    running = await corpus.recall_texts("service1")
    corpus.service = attrs.evolve(corpus.service, search=SearchEngine())
    assert running == await corpus.recall_texts("service1")
    assert running[0] == "service1 was merged into service2"


async def test_embedding_model_indexes_everything_again_while_search_goes_on(corpus):
    class Embedder:
        name = "constant"

        def embed_texts(self, texts):
            return np.full((len(texts), 100), 0.1, np.float32)

        embed_queries = embed_texts

    memory = corpus.add_message("invoices are paid monthly")
    await corpus.index_all()
    await corpus.indexer.claim_encodings("constant")
    assert await corpus.recall_texts("invoices") == [memory.text]
    assert not read_vectors(corpus, memory)
    corpus.service.search.extra_embedder = Embedder()
    assert await corpus.recall_texts("invoices") == [memory.text]
    assert len(read_vectors(corpus, memory)[0]) == 2 * 384 + 100


async def test_interrupted_change_of_encoder_leaves_each_memory_encoded_or_queued(
    corpus, monkeypatch
):
    monkeypatch.setattr(encodings, "_DISCARD_BATCH_SIZE", 2)
    journal = corpus.journal
    added = [corpus.add_message(f"invoice {number} is paid") for number in range(5)]
    await corpus.index_all()
    assert not await journal.write(encodings.advance_encoder_change, "another")
    assert await journal.read(encodings.get_encoder_name) == corpus.service.search.encoder_name
    assert [bool(read_vectors(corpus, memory)) for memory in added] == [False] * 2 + [True] * 3
    assert await journal.read(encodings.count_pending) == 2
    await corpus.indexer.claim_encodings("another")
    assert not any(read_vectors(corpus, memory) for memory in added)
    assert await journal.read(encodings.count_pending) == len(added)


async def test_agreement_is_a_decision_that_cites_its_proposal(corpus):
    proposal = corpus.add_message("how about moving the nightly backups to 3am?")
    agreement = corpus.add_message("yeah let's do that", after_seconds=30, by="bob")
    await corpus.index_all()
    (stored,) = corpus.journal.read_blocking(rows.load_memories, [agreement.id])
    assert (stored.kind, stored.support) == (Kind.DECISION, (proposal.id,))


def test_starting_the_agent_loads_no_numpy():
    code = "import sys, silobuzz.app.startup; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


async def test_memory_that_cannot_be_encoded_does_not_block_the_queue(corpus):
    class Embedder:
        name = "fragile"

        def embed_texts(self, texts):
            if "poison" in texts[0]:
                raise RuntimeError
            return np.full((len(texts), 64), 0.125, np.float32)

    corpus.service.search.extra_embedder = Embedder()
    healthy = corpus.add_message("invoices are paid monthly")
    corpus.add_message("poison")
    await corpus.index_all()
    assert read_vectors(corpus, healthy)
    assert corpus.journal.read_blocking(encodings.count_pending) == 0
