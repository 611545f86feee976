"""What replaced what, with the built-in models and with people's overrides."""

import pytest

from silobuzz.domain.memory import Kind, Origin
from silobuzz.journal.tables import overrides
from silobuzz.search.index import scan
from silobuzz.services.answers import lists

QUESTION = "when is the board meeting?"


@pytest.fixture
def versions(corpus):
    texts = (
        "we decided the board meeting is on May 4",
        "update: the board meeting moved to May 11",
    )
    return [corpus.add_message(text, kind=Kind.DECISION) for text in texts]


def list_links(items):
    return [(item.memory.id, item.replaced_by and item.replaced_by.id) for item in items]


async def test_current_version_leads_and_the_old_one_is_marked(corpus, versions):
    old, new = versions
    expected = [(new.id, None), (old.id, new.id)]
    assert list_links(await corpus.recall_items(QUESTION)) == expected
    listed = await lists.list_by_kind(corpus.service, corpus.readers, Kind.DECISION)
    assert list_links(listed.items) == expected
    for version in versions:
        history = await lists.get_history(corpus.service, corpus.readers, version)
        assert list_links(history.items) == expected


async def test_link_follows_a_deletion(corpus, versions):
    corpus.delete_message(versions[1])
    assert list_links(await corpus.recall_items(QUESTION)) == [(versions[0].id, None)]


async def test_look_alike_replaces_nothing(corpus):
    corpus.add_message("we decided the Berlin office opens in March", kind=Kind.DECISION)
    corpus.add_message("we decided to use Postgres for billing", kind=Kind.DECISION)
    await corpus.index_all()
    listed = await lists.list_by_kind(corpus.service, corpus.readers, Kind.DECISION)
    assert [item.replaced_by for item in listed.items] == [None, None]


async def test_hidden_change_looks_absent_even_when_stated(corpus):
    old = corpus.add_message("we decided the board meeting is on May 4")
    new = corpus.add_message("update: the board meeting moved to May 11", channel="board")
    corpus.journal.write_blocking(overrides.record_override, old.id, new.id)
    assert list_links(await corpus.recall_items(QUESTION)) == [(old.id, None)]


async def test_people_can_undo_a_link_and_set_one(corpus, versions):
    old, new = versions
    corpus.journal.write_blocking(overrides.record_override, old.id, None)
    assert not any(item.replaced_by for item in await corpus.recall_items(QUESTION))
    other = corpus.add_message("see the shared calendar")
    corpus.journal.write_blocking(overrides.record_override, new.id, other.id)
    assert list_links(await corpus.recall_items(QUESTION))[:2] == [
        (other.id, None),
        (new.id, other.id),
    ]


def test_override_may_not_close_a_cycle(corpus, versions):
    old, new = versions
    corpus.journal.write_blocking(overrides.record_override, old.id, new.id)
    with pytest.raises(ValueError, match="cannot replace"):
        corpus.journal.write_blocking(overrides.record_override, new.id, old.id)


async def test_handoff_neither_replaces_nor_is_replaced(corpus):
    corpus.add_message("we decided the board meeting is on May 4")
    corpus.add_message("update: the board meeting moved to May 11", kind=Kind.HANDOFF)
    assert not any(item.replaced_by for item in await corpus.recall_items(QUESTION))


@pytest.mark.parametrize("source", [{"by_bot": True}, {"origin": Origin.IMPORTED}])
async def test_bot_or_import_does_not_replace_a_person(corpus, source):
    corpus.add_message("we decided the board meeting is on May 4")
    corpus.add_message("update: the board meeting moved to May 11", **source)
    assert not any(item.replaced_by for item in await corpus.recall_items(QUESTION))


@pytest.mark.parametrize("remark_count", [0, 4])
async def test_a_change_leads_although_the_question_repeats_the_old_wording(corpus, remark_count):
    remarks = " Legal has read the draft and has no objections." * remark_count
    old = corpus.add_message(f"we decided to sign the lease in March.{remarks}")
    new = corpus.add_message("the lease signing is postponed to June")
    items = await corpus.recall_items("what did we decide about the lease?")
    assert list_links(items) == [(new.id, None), (old.id, new.id)]


async def test_a_change_to_one_value_leaves_the_other_current(corpus):
    both = corpus.add_message("the workshop is in Bristol on June 2")
    change = corpus.add_message("the workshop moved to June 16")
    assert list_links(await corpus.recall_items("where is the workshop?"))[0] == (both.id, None)
    assert (await corpus.recall_texts("when is the workshop?"))[0] == change.text


async def test_an_acknowledgement_does_not_outrank_the_decision(corpus):
    decision = corpus.add_message("we decided to move the help desk to Zendesk")
    corpus.add_message("nice", after_seconds=5)
    assert await corpus.recall_texts("what did we decide about the help desk?") == [decision.text]


async def test_a_coarse_scan_finds_a_replacement_among_other_messages(corpus, monkeypatch):
    monkeypatch.setattr(scan, "_COARSE_ROWS_MIN", 1)
    monkeypatch.setattr(scan, "_COARSE_SURVIVOR_COUNT", 3)
    old = corpus.add_message("we decided to launch on March 3")
    for subject in ("printer", "kitchen", "laptop", "badge", "elevator", "wifi"):
        corpus.add_message(f"the {subject} is broken again")
    new = corpus.add_message("update: the date moved, we now go live on March 17")
    await corpus.index_all()

    history = await lists.get_history(corpus.service, corpus.readers, old)

    assert [item.memory.id for item in history.items] == [new.id, old.id]
