"""Complete agents that share a database."""

import contextlib
import itertools
import re
import sys
from urllib.parse import urlsplit

import attrs
import pytest
import trio

from silobuzz.agent import store_writer
from silobuzz.agent.messages import JournalChanged
from silobuzz.app.dependencies import open_services
from silobuzz.common.errors import OperatorError
from silobuzz.domain.audience import InBucket, get_bucket_channel
from silobuzz.domain.memory import Kind, Origin, get_memory_id
from silobuzz.domain.sync import SyncBatch, Tombstone
from silobuzz.journal.tables import rows
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.services.answers import briefs
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle import review, shared_store
from silobuzz.settings import model
from silobuzz.testing.workspace import Workspace, open_workspace
from silobuzz.transports.buzz.codec import BuzzCodec
from silobuzz.transports.rendering import MarkdownRenderer
from tests.postgres.server import TcpProxy, replace_url_parts
from tests.process import read_log, run_agent_process, run_command
from tests.shell import Shell
from tests.stores.contract import build_memory
from tests.waiting import wait_for_result

DECISION = "We decided to ship payments on Friday"
QUESTION = "@silo when do we ship payments?"
SHARED = "SELECT name FROM shared_channels ORDER BY name"
MESSAGES = "SELECT text FROM memories WHERE origin = 'message' ORDER BY seq"

pytestmark = pytest.mark.usefixtures("long_store_timeouts")


@pytest.fixture(autouse=True)
def short_poll_interval(monkeypatch):
    """Shorten the poll interval, but leave workers enough idle time between polls."""
    monkeypatch.setattr(store_writer, "_POLL_SECONDS", 0.15)


@pytest.fixture
async def north(database, tmp_path):
    async with open_shared_workspace(database, tmp_path / "north") as workspace:
        yield workspace


@pytest.fixture
async def south(database, tmp_path):
    async with open_shared_workspace(database, tmp_path / "south") as workspace:
        yield workspace


@pytest.fixture
async def peer(north, database, tmp_path):
    """A second agent in the northern workspace."""
    async with trio.open_nursery() as nursery:
        second = Workspace(north.relay, tmp_path / "twin", nursery)
        second.settings |= {"SILO_DATABASE_URL": database.url, "AGENT_HANDLE": "twin"}
        yield second
        nursery.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def open_shared_workspace(database, directory):
    directory.mkdir()
    async with open_workspace(directory) as workspace:
        workspace.settings["SILO_DATABASE_URL"] = database.url
        yield workspace


async def wait_for_answer(words, workspace, person, channel, question):
    """Ask until the answer has `words`: sync is asynchronous, and a circuit breaker may be open."""
    return await wait_for_result(
        lambda: workspace.ask_agent(person, channel, question),
        lambda answer: words in answer,
        every_seconds=0.3,
    )


async def wait_until_erased(workspace, text):
    await workspace.relay.wait_until(lambda: text.encode() not in workspace.read_stored_bytes())


async def test_two_processes_share_open_talk_with_true_citations_and_forget_together(
    north, south, database
):
    eng, secret = north.create_channel("eng"), north.create_channel("merger", private=True)
    nina = north.relay.create_user("nina")
    south.relay.admit_key(nina.public)
    chat = south.create_channel("chat", [south.bob, nina])
    source = north.post_message(nina, eng, DECISION)
    north.post_message(north.alice, secret, "We decided to buy Initech for its payments")
    north.post_message(north.alice, north.create_dm(north.alice), "My salary is 90k")
    async with contextlib.AsyncExitStack() as stack:
        for workspace in (north, south):
            await stack.enter_async_context(run_agent_process(workspace, listening=False))
        await north.wait_until_listening()
        await south.wait_until_listening()
        await north.wait_until_idle()
        await database.wait_for_rows("SELECT name FROM authors", ["nina"])
        await database.wait_for_rows("SELECT count(*) FROM memories WHERE embedding IS NULL", [0])
        assert not re.search(f"Initech|salary|merger|{secret}", database.dump_tables())

        answer = await wait_for_answer(DECISION, south, south.bob, chat, QUESTION)
        relay_host = urlsplit(north.relay.url).netloc
        assert answer.count(DECISION) == 1
        assert f"nina, `#eng at {relay_host}, event {source.id[:8]}`" in answer
        assert "buzz://" not in answer

        for non_member in (south.bob, south.olga):  # Owning a channel here gives no right there.
            assert "Only its author" in await south.ask_agent(
                non_member, chat, f"!forget {source.id[:8]}"
            )
        assert "Forgotten" in await south.ask_agent(nina, chat, f"!forget {source.id[:8]}")
        await wait_until_erased(north, DECISION)
        assert not re.search("Friday|nina", database.dump_tables())
    assert "Traceback" not in read_log(north) + read_log(south)


async def test_a_bucket_reaches_its_own_readers_only(north, south, database):
    north.post_message(north.alice, north.create_channel("eng"), DECISION)
    inside, outside = south.create_channel("inside", private=True), south.create_channel("outside")
    await north.start_agent()
    await south.start_agent(SILO_CHANNEL_MAP="outside=sales")
    await wait_for_answer(DECISION, south, south.bob, inside, QUESTION)
    assert DECISION not in await south.ask_agent(south.bob, outside, QUESTION)


async def test_a_channel_is_shared_only_while_it_is_open_and_has_an_agent(north, south, database):
    eng, chat = north.create_channel("eng"), south.create_channel("chat")
    north.post_message(north.alice, eng, DECISION)
    await north.start_agent()
    await south.start_agent()
    await north.wait_until_idle()  # Labelling replaces the row, unless the channel is private.
    await database.wait_for_rows(MESSAGES, [DECISION])

    async def is_recalled(shared):
        await database.wait_for_rows(SHARED, shared)
        return DECISION in await south.ask_agent(south.bob, chat, QUESTION)

    assert await is_recalled(["chat", "eng"])  # Or "not listed yet" would pass for "withdrawn".
    north.relay.set_private(eng, True)
    assert not await is_recalled(["chat"])
    north.post_message(north.alice, eng, "Said while private")
    await north.wait_until_idle()
    assert database.list_texts() == [DECISION]

    north.relay.set_private(eng, False)
    assert await is_recalled(["chat", "eng"])
    await database.wait_for_rows(MESSAGES, [DECISION, "Said while private"])
    north.relay.remove_member(eng, north.agent.public)
    assert not await is_recalled(["chat"])
    north.relay.add_member(eng, north.agent.public, "bot")
    assert await is_recalled(["chat", "eng"])


async def test_two_agents_in_a_channel_keep_one_row_across_an_edit_and_a_forget(
    north, peer, database
):
    eng = north.create_channel("eng")
    north.relay.add_member(eng, peer.agent.public, "bot")
    await north.start_agent()
    await peer.start_agent()
    source = north.post_message(north.alice, eng, DECISION)
    await database.wait_for_rows(
        "SELECT cardinality(journals) FROM memories WHERE origin = 'message'", [2]
    )

    await peer.stop_agent()
    north.edit_message(north.alice, source, edited := DECISION.replace("Friday", "Monday"))
    await database.wait_for_rows(MESSAGES, [edited])
    await peer.start_agent()
    await peer.wait_until_idle()
    assert database.list_texts() == [edited]
    assert "Friday" not in database.dump_tables()

    await peer.stop_agent()
    unshared = north.post_message(north.alice, eng, "The vault code is in the blue drawer")
    await north.wait_until_idle()
    for message in (source, unshared):
        await north.ask_agent(north.alice, eng, f"!forget {message.id[:8]}")
    await database.wait_for_rows(MESSAGES, [])
    await peer.start_agent()
    await peer.wait_until_idle()
    await wait_until_erased(peer, "Monday")
    assert "drawer" not in await peer.ask_agent(north.bob, eng, "@twin where is the vault code?")
    assert not re.search("Monday|drawer", database.dump_tables())


@pytest.mark.parametrize("is_imported_first", [False, True])
async def test_an_old_export_never_undoes_an_edit(north, south, database, is_imported_first):
    eng, file = north.create_channel("eng"), north.directory / "old.silo"
    source = north.post_message(north.alice, eng, DECISION)
    if is_imported_first:
        del north.settings["SILO_DATABASE_URL"]
    await north.start_agent()
    await north.wait_until_idle()
    await Shell(north.settings).get_output("export", file)
    north.edit_message(north.alice, source, edited := DECISION.replace("Friday", "Monday"))
    await north.wait_until_idle()
    await north.stop_agent()

    assert (await Shell(south.settings).get_json("import", file))["verified"] == 1
    await south.start_agent()
    await south.relay.wait_until(lambda: south.tree.health.counts["copies_delivered"])
    if is_imported_first:
        await north.start_agent(SILO_DATABASE_URL=database.url)
    await database.wait_for_rows("SELECT text FROM memories", [edited])
    assert database.select_column("SELECT workspace FROM memories") == [
        urlsplit(north.relay.url).netloc
    ]


async def test_a_signed_import_is_shared_and_stays_its_authors(workspace, north, south, database):
    source, file = (
        workspace.post_message(workspace.alice, workspace.create_channel("eng"), DECISION),
        workspace.directory / "old.silo",
    )
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await Shell(workspace.settings).get_output("export", file)
    await Shell(north.settings).get_output("import", file)
    chat = south.create_channel("chat")
    await north.start_agent()
    await south.start_agent()
    await wait_for_answer(DECISION, south, south.bob, chat, QUESTION)
    assert "Only its author" in await south.ask_agent(south.olga, chat, f"!forget {source.id[:8]}")


async def test_a_channel_that_the_agent_has_left_stays_hidden_from_it(north, peer, database):
    eng, chat = north.create_channel("eng"), north.create_channel("chat")
    for channel in (eng, chat):
        north.relay.add_member(channel, peer.agent.public, "bot")
    await north.start_agent()
    await peer.start_agent()
    await database.wait_for_rows("SELECT count(*) FROM listings", [4])
    north.relay.remove_member(eng, peer.agent.public)
    await database.wait_for_rows("SELECT count(bucket) FROM listings", [3])
    north.post_message(north.alice, eng, DECISION)
    north.post_message(
        north.alice, north.create_channel("ops"), unshared := "We ship payments from the blue rack"
    )
    await database.wait_for_rows("SELECT count(*) FROM memories WHERE origin = 'message'", [2])
    question = QUESTION.replace("@silo", "@twin")
    answer = await wait_for_answer(unshared, peer, north.bob, chat, question)
    assert DECISION not in answer


async def test_a_forgotten_turn_erases_no_other_message_in_the_other_journal(journal):
    source, agreed = (build_memory(text, origin=Origin.MESSAGE) for text in ("Ship Friday?", "Yes"))
    source = attrs.evolve(source, id=get_memory_id(source.event))
    statement = build_memory(
        "We ship on Friday", event=source.event, support=(source.id, agreed.id)
    )
    await journal.write(
        MemoryWriter(codec=BuzzCodec()).add_memories,
        [*map(MemoryEntry, (source, agreed, statement))],
        0,
    )
    tombstones = [Tombstone(agreed.id), Tombstone(statement.id)]
    await journal.write(
        shared_store.apply_sync_batch, SyncBatch("", frozenset(), {}, {}, tombstones, 2), 0
    )
    assert await journal.read(rows.select_memories, "true") == [source]


async def test_forget_me_reaches_what_the_other_agent_wrote_and_the_answers_to_it(
    north, south, database
):
    south.relay.admit_key(north.alice.public)
    eng, chat = north.create_channel("eng"), south.create_channel("chat", [north.alice, south.bob])
    north.post_message(north.alice, eng, DECISION)
    north.post_message(north.bob, eng, "Lunch is at noon")
    await north.start_agent()
    await south.start_agent()
    await wait_for_answer(DECISION, south, south.bob, chat, QUESTION)
    for words in ("!forget me", "!forget me confirm"):
        await south.ask_agent(north.alice, chat, words)
    await database.wait_for_rows(MESSAGES, ["Lunch is at noon"])
    await wait_until_erased(north, DECISION)
    await south.relay.wait_until(
        lambda: all(DECISION not in e.content for e in south.relay.list_events(chat))
    )


async def test_an_outage_from_the_start_or_later_buffers_and_drains(north, database, nursery):
    proxy = TcpProxy(database)
    await proxy.start_listening(nursery)
    eng = north.create_channel("eng")
    await north.start_agent(SILO_DATABASE_URL=proxy.url)
    target = north.post_message(north.alice, eng, DECISION)
    assert DECISION in await north.ask_agent(north.bob, eng, QUESTION)
    proxy.is_forwarding = True
    await north.wait_until_idle()
    assert database.list_texts() == [DECISION]

    proxy.disconnect_clients()
    later = [f"Release {number} is out" for number in range(20)]
    for text in later:
        north.post_message(north.bob, eng, text)
    assert "Forgotten" in await north.ask_agent(north.alice, eng, f"!forget {target.id[:8]}")
    proxy.is_forwarding = True
    await database.wait_for_rows(MESSAGES, later)
    assert "actor_crashes" not in north.tree.health.counts


async def test_what_came_before_the_database_is_sent_and_again_in_a_new_epoch(workspace, database):
    workspace.post_message(workspace.alice, workspace.create_channel("eng"), DECISION)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    await workspace.start_agent(SILO_DATABASE_URL=database.url)
    await database.wait_for_rows(MESSAGES, [DECISION])
    await workspace.wait_until_idle()
    database.select_column("DELETE FROM memories; UPDATE store SET epoch = gen_random_uuid()")
    await database.wait_for_rows(MESSAGES, [DECISION])


async def test_another_embedding_model_is_refused_in_one_line(north, database):
    async with open_services(model.parse_settings(north.settings)):
        before = database.dump_tables()
    north.post_message(north.alice, north.create_channel("eng"), DECISION)
    other = north.settings | {"EMBEDDING_MODEL": str(north.directory / "other")}
    result = await run_command(north.directory, other, "run")
    [line] = result.stderr.splitlines()
    assert result.returncode != 0
    assert "Unset EMBEDDING_MODEL" in line
    assert database.dump_tables() == before


@pytest.mark.parametrize("password", ["hunter2", "hunter2%zz"])
async def test_no_message_holds_the_password(north, database, password):
    host = urlsplit(database.url).netloc.rpartition("@")[2]
    north.settings["SILO_DATABASE_URL"] = replace_url_parts(
        database.url, netloc=f"x:{password}@{host}"
    )
    with pytest.raises(Exception, match=r"user and password|no such|not a valid URL") as failure:
        async with open_services(model.parse_settings(north.settings)) as services:
            await services.store.check_buckets([])
    assert "hunter2" not in str(failure.getrepr(style="native"))


async def test_a_missing_extra_is_named(north, monkeypatch):
    monkeypatch.setitem(sys.modules, "silobuzz.stores.postgres.store", None)
    with pytest.raises(OperatorError, match="needs the postgres extra"):
        async with open_services(model.parse_settings(north.settings)):
            pass


async def test_the_first_brief_names_an_author_of_another_workspace(north, south, database):
    north.post_message(north.relay.create_user("nina"), north.create_channel("eng"), DECISION)
    await north.start_agent()
    await database.wait_for_rows("SELECT name FROM authors", ["nina"])
    await database.wait_for_rows(SHARED, ["eng"])
    async with open_services(model.parse_settings(south.settings)) as services:
        brief = await briefs.build_brief(
            services.recall_service, MarkdownRenderer(), InBucket("default"), "ship payments", 2000
        )
    assert f"`{DECISION}` (nina, " in brief.text


async def test_a_brief_has_the_newest_handoff_whichever_agent_took_it(north, south, database):
    for workspace, step in ((north, 1), (south, 2)):
        text = briefs.format_handoff("migrate the ledger", {"Next steps": [f"run step {step}"]})
        submission = review.build_submission(
            review.OPERATOR, Kind.HANDOFF, text, get_bucket_channel("default"), step
        )
        await workspace.start_agent()
        tree = workspace.tree
        await tree.journal.write(review.add_submission, tree.memory_writer, submission, step)
        tree.workers.try_send(JournalChanged())
    await database.wait_for_rows("SELECT count(*) FROM memories", [2])
    for workspace, task in itertools.product((north, south), ("migrate the ledger", "")):
        async with open_services(model.parse_settings(workspace.settings)) as services:
            brief = await briefs.build_brief(
                services.recall_service, MarkdownRenderer(), InBucket("default"), task, 2000
            )
        assert re.findall(r"step \d", brief.text) == ["step 2"]


async def test_a_channel_that_changes_bucket_leaves_nothing_in_the_old_one(north, database):
    north.post_message(north.alice, north.create_channel("eng"), DECISION)
    await north.start_agent()
    await database.wait_for_rows("SELECT bucket FROM memories", ["default"])
    await north.wait_until_idle()
    await north.stop_agent()
    await north.start_agent(SILO_CHANNEL_MAP="eng=eng")
    await database.wait_for_rows("SELECT bucket FROM memories", ["eng"])


async def test_a_reply_is_found_by_its_context_and_by_a_typo_from_another_workspace(
    north, south, database
):
    eng, sales = north.create_channel("eng"), south.create_channel("sales")
    question = north.post_message(north.alice, eng, "which city did we pick for the offsite?")
    north.post_message(north.bob, eng, "Lisbon", reply_to=question)
    north.post_message(north.carol, eng, "The Kubernetes upgrade is on Tuesday")
    await north.start_agent()
    await south.start_agent()
    await north.wait_until_idle()
    await database.wait_for_rows(SHARED, ["eng", "sales"])
    await database.wait_for_rows("SELECT seq FROM memories WHERE embedding IS NULL", [])
    assert "Lisbon" in await south.ask_agent(south.bob, sales, "@silo where is the offsite?")
    assert "Tuesday" in await south.ask_agent(south.bob, sales, "!recall kubernets")
