"""Topics of a period, or of a name, with more messages than one request reads."""

import pytest

from silobuzz.journal.tables import activity, memories
from silobuzz.nlp.text.periods import Period
from silobuzz.search.topics import membership
from silobuzz.services.topics import listing, presentation, ranking
from silobuzz.services.topics.lookup import find_topic
from tests.nlp.talk import DAY, MONDAY, build_message

NORDVIK = "we decided that the nordvik discount is 12%"
NORDVIK_CHANGE = "update: the nordvik discount has changed to 15% instead of 12%"
KAFKA = "we decided to cut kafka retention to three days"
WEEK = Period(MONDAY, MONDAY + 7 * DAY)


def add_messages(corpus, text, count, start, **fields):
    added = [build_message(text, at=start + 10 * index, **fields) for index in range(count)]
    corpus.journal.write_blocking(memories.add_memories, list(map(memories.MemoryEntry, added)))
    return added


@pytest.fixture
async def busy_week(corpus, monkeypatch):
    """The newest messages, which alone would fill a request, are all about kafka."""
    monkeypatch.setattr(ranking, "GROUPED_MEMORIES_MAX", 30)
    monkeypatch.setattr(ranking, "_SAMPLE_SIZE", 24)
    add_messages(corpus, NORDVIK, 60, MONDAY, by="ana")
    add_messages(corpus, NORDVIK_CHANGE, 1, MONDAY + DAY, by="ana")
    add_messages(corpus, KAFKA, 35, MONDAY + 5 * DAY, by="ben", channel="ops")
    await corpus.index_all()


async def list_topics(corpus, period=WEEK):
    return (await listing.list_active_topics(corpus.service, corpus.readers, period, 5)).topics


async def test_a_busy_period_is_listed_whole_with_estimated_counts(corpus, busy_week):
    nordvik, kafka = sorted(await list_topics(corpus), key=lambda topic: "kafka" in topic.name)

    assert "nordvik" in nordvik.name and "kafka" in kafka.name
    assert nordvik.message_count == pytest.approx(61, abs=20)
    assert nordvik.message_count + kafka.message_count == 96
    assert nordvik.latest.memory.text == NORDVIK_CHANGE
    assert presentation.format_counts(kafka) == (
        f"about {kafka.message_count} messages",
        "at least 1 person",
    )


async def test_a_message_is_the_headline_of_one_topic(corpus, busy_week):
    text = "update: the nordvik discount and the kafka retention have both changed"
    add_messages(corpus, text, 1, MONDAY + 6 * DAY)
    await corpus.index_all()

    assert [topic.latest.memory.text for topic in await list_topics(corpus)].count(text) == 1


async def test_a_period_that_fits_has_exact_counts(corpus, busy_week):
    (topic,) = await list_topics(corpus, Period(MONDAY, MONDAY + 300))

    assert presentation.format_counts(topic) == ("30 messages", "1 person")
    assert topic.latest.memory.text == NORDVIK


async def test_hidden_and_later_messages_change_no_estimate(corpus, busy_week):
    expected = await list_topics(corpus)
    add_messages(corpus, NORDVIK_CHANGE, 20, MONDAY + 2 * DAY, channel="board")
    add_messages(corpus, NORDVIK_CHANGE, 20, WEEK.end)
    await corpus.index_all()

    assert await list_topics(corpus) == expected


@pytest.mark.parametrize(("size", "tolerance"), [(60, 0.25), (300, 0)])
def test_a_sample_is_spread_over_the_period(corpus, size, tolerance):
    added = add_messages(corpus, "ok", 2000, MONDAY)
    add_messages(corpus, "ok", 200, MONDAY, channel="board")

    sample = corpus.journal.read_blocking(activity.sample_period, ["eng"], WEEK, size)

    assert sample.population_size == pytest.approx(2000, rel=tolerance)
    assert len(sample.memories) == size and set(sample.memories) <= set(added)
    assert len(set(added[:1000]).intersection(sample.memories)) == pytest.approx(size / 2, rel=0.4)


async def test_a_truncated_topic_has_only_its_latest_period(corpus, monkeypatch):
    monkeypatch.setattr(membership, "_MENTIONS_MAX", 3)
    monkeypatch.setattr(membership, "_WORD_MENTIONS_MAX", 3)
    added = [corpus.add_message(f"we offered nordvik {share}% off") for share in range(5, 11)]
    await corpus.index_all()

    topic = await find_topic(corpus.service, corpus.readers, "nordvik")

    assert topic.is_truncated
    assert [message.memory for message in topic.messages] == added[-3:]
