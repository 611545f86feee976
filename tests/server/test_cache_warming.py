"""The lists that the server builds ahead of their first request."""

import pytest

from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.search.topics import documents
from silobuzz.server import cache_warming
from silobuzz.services.topics import listing
from tests.search.conftest import Corpus


@pytest.mark.parametrize(("memory_count_min", "parsed_count"), [(1, 0), (2, 2)])
async def test_only_a_large_journal_is_parsed_before_the_first_list(
    journal, monkeypatch, memory_count_min, parsed_count
):
    monkeypatch.setattr(cache_warming, "_IDLE_SECONDS", 0)
    monkeypatch.setattr(cache_warming, "_MEMORY_COUNT_MIN", memory_count_min)
    corpus, parsed = Corpus(journal), []
    corpus.add_message("the kafka brokers are at 81% disk usage")
    corpus.add_message("we decided to cut kafka retention to three days")
    await corpus.index_all()

    await cache_warming.warm_caches(corpus.service, PriorityGate())
    monkeypatch.setattr(documents, "parse_words", lambda text: parsed.append(text) or [])
    await listing.list_entities(corpus.service, corpus.readers)

    assert len(parsed) == parsed_count
