"""Digests and thread summaries, on a journal with the real models."""

from datetime import UTC

import attrs
import pytest

from silobuzz.domain.paging import InvalidCursor, PageCursor, parse_cursor
from silobuzz.journal import erasure
from silobuzz.journal.tables import channels
from silobuzz.nlp.text.periods import Period
from silobuzz.services.catchup.digests import build_digest
from silobuzz.services.catchup.scopes import DigestScope, UnknownChannel, find_scope
from silobuzz.services.catchup.threads import summarize_thread
from tests.nlp.talk import DAY

DECISIONS = (
    "we decided to replace the load balancer",
    "we decided to hire two support engineers",
    "we decided to close the Oslo office",
    "we decided to bill annually",
)
INCIDENT = "checkout was down for 40 minutes this morning because the TLS certificate had expired"


async def load_digest(corpus, scope=None, cursor=None, **options):
    await corpus.index_all()
    scope, cursor = scope or DigestScope(), cursor or PageCursor(corpus.now)
    return (await build_digest(corpus.service, corpus.readers, scope, cursor, **options)).overview


def list_memories(overview):
    return [item.memory for item in overview.items]


async def test_a_digest_has_incidents_and_no_small_talk_alerts_or_hidden_text(corpus):
    corpus.add_message("we decided the logo stays purple")
    decision = corpus.add_message(DECISIONS[0], after_seconds=30 * DAY)
    incident = corpus.add_message(INCIDENT, channel="ops")
    corpus.add_message("haha nice")
    corpus.add_message("[FIRING] DiskUsage 81% on db-2", by_bot=True)
    corpus.add_message("we decided to acquire Northwind", channel="board")

    assert {m.id for m in list_memories(await load_digest(corpus))} == {decision.id, incident.id}
    named = await load_digest(corpus, DigestScope(channels=frozenset({"ops", "board"})))
    assert [memory.id for memory in list_memories(named)] == [incident.id]


async def test_messages_on_one_topic_share_a_group(corpus):
    first = corpus.add_message("we decided to move the Nordvik contract to annual billing")
    corpus.add_message(INCIDENT, channel="ops")
    second = corpus.add_message("Nordvik signed the contract today, 40 seats")

    groups = (await load_digest(corpus)).groups

    (group,) = (group for group in groups if "Nordvik" in group.title)
    assert [item.memory.id for item in group.items] == [second.id, first.id]
    assert group.title_sources


async def test_a_quiet_channel_gets_its_last_active_week(corpus):
    old = corpus.add_message(DECISIONS[0], channel="ops")
    corpus.add_message(DECISIONS[1], after_seconds=60 * DAY)

    overview = await load_digest(corpus, DigestScope(channels=frozenset({"ops"})))

    assert [memory.id for memory in list_memories(overview)] == [old.id]


async def test_a_later_page_skips_nothing_and_checks_the_audience_again(corpus, journal):
    for text in DECISIONS:
        corpus.add_message(text)
    corpus.add_message(INCIDENT, channel="ops")
    cursor = PageCursor(corpus.now)
    first = await load_digest(corpus, DigestScope(channels=frozenset({"eng"})), limit=2)
    journal.write_blocking(erasure.forget_memories, [first.items[0].memory.id], corpus.now)
    ops = journal.read_blocking(channels.get_channels)["ops"]
    journal.write_blocking(channels.save_channel, attrs.evolve(ops, is_open=False))

    token = cursor.get_next_token(first.items, has_more=first.has_more)
    second = await load_digest(corpus, cursor=parse_cursor(token, 0))

    assert sorted(m.text for m in list_memories(first) + list_memories(second)) == sorted(DECISIONS)
    assert not second.has_more


@pytest.mark.parametrize("token", ["x", "AAAA", "é", "AAAAAAAAAAAAAAAB"])
def test_a_malformed_cursor_is_rejected(token):
    with pytest.raises(InvalidCursor):
        parse_cursor(token, 0)


async def test_a_thread_summary_leads_with_the_outcome_and_stays_in_the_thread(corpus, journal):
    root = corpus.add_message("the label printer jams on every batch")
    replies = [
        corpus.add_message(text, after_seconds=60, replying_to=root)
        for text in ("the rollers are worn", "we decided to lease a new one", "great, thanks")
    ]
    other = corpus.add_message(DECISIONS[2])
    corpus.add_message("sounds good", after_seconds=60)
    await corpus.index_all()

    async def list_summary_ids(channel, thread):
        overview = await summarize_thread(corpus.service, corpus.readers, channel, thread)
        return [memory.id for memory in list_memories(overview)]

    ids = await list_summary_ids("eng", root.event)
    assert ids[:2] == [replies[1].id, root.id]
    assert other.id not in ids
    assert await list_summary_ids("eng", None) == [other.id]
    hidden = corpus.add_message(DECISIONS[3], channel="board")
    assert await list_summary_ids("board", hidden.event) == []


def test_find_scope(corpus, journal):
    audience = journal.read_blocking(corpus.service.memory_writer.get_audience)
    readable = audience.get_readable_channels(corpus.readers)

    def parse_sentence(sentence):
        return find_scope(sentence, audience, readable, corpus.now, UTC, "eng")

    assert parse_sentence("what did I miss in #OPS in the last 3 days?") == DigestScope(
        Period(corpus.now - 3 * DAY, corpus.now + 1), frozenset({"ops"})
    )
    assert parse_sentence("what's new in ops").channels == {"ops"}
    assert parse_sentence("what happened here").channels == {"eng"}
    assert parse_sentence("what did the board say") == DigestScope()
    for name in ("#board", "#absent"):
        with pytest.raises(UnknownChannel):
            parse_sentence(f"summary of {name}")
