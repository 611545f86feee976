"""A search for other versions is repeated exactly when a related message has changed."""

import pytest

from silobuzz.search.retriever import Retriever
from silobuzz.search.versions import find_version_pairs

DECISION = "we decided to move the launch to March 3"
UPDATE = "update: the launch has moved to March 10 instead of March 3"
UNRELATED = "the kafka brokers are low on disk space"


@pytest.fixture
def searches(monkeypatch):
    recorded, retrieve_versions = [], Retriever.retrieve_versions

    def record_search(retriever, candidate, *, is_later):
        recorded.append(candidate)
        return retrieve_versions(retriever, candidate, is_later=is_later)

    monkeypatch.setattr(Retriever, "retrieve_versions", record_search)
    return recorded


async def find_newer_text(corpus, memory, channels=("eng", "ops")):
    pairs = await corpus.journal.read(
        find_version_pairs, corpus.service.search, [memory], frozenset(channels), is_later=True
    )
    return pairs[0].newer.text if pairs else None


@pytest.fixture
async def decision(corpus):
    memory = corpus.add_message(DECISION)
    await corpus.index_all()
    assert await find_newer_text(corpus, memory) is None
    return memory


async def test_unrelated_and_hidden_messages_cause_no_search(corpus, decision, searches):
    searches.clear()
    corpus.add_message(UNRELATED, channel="ops")
    corpus.add_message(UPDATE, channel="board")
    await corpus.index_all()

    assert await find_newer_text(corpus, decision) is None
    assert searches == []
    assert await find_newer_text(corpus, decision, ("eng", "board")) == UPDATE
    assert await find_newer_text(corpus, decision) is None


@pytest.mark.parametrize("channel", ["eng", "ops"])
@pytest.mark.parametrize("is_encoded", [False, True])
async def test_a_successor_is_found_and_lost_at_once(corpus, decision, channel, is_encoded):
    update = corpus.add_message(UPDATE, channel=channel)
    if is_encoded:
        await corpus.index_all()
    assert await find_newer_text(corpus, decision) == UPDATE

    corpus.delete_message(update)
    assert await find_newer_text(corpus, decision) is None


async def test_an_edit_can_make_a_successor(corpus, decision):
    message = corpus.add_message(UNRELATED, channel="ops")
    await corpus.index_all()
    assert await find_newer_text(corpus, decision) is None

    corpus.edit_message(message, UPDATE)
    await corpus.index_all()

    assert await find_newer_text(corpus, decision) == UPDATE


async def test_history_that_arrives_later_is_found_as_a_predecessor(corpus):
    update, tracker = corpus.add_message(UPDATE), corpus.service.track_changes(frozenset({"eng"}))
    await corpus.index_all()
    assert await tracker.find_predecessors([update]) == []

    corpus.add_message(DECISION, at=update.created_at - 86400)
    await corpus.index_all()

    assert [older.text for older, _ in await tracker.find_predecessors([update])] == [DECISION]
