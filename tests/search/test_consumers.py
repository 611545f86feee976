"""The lists and the distillation that depend on the index."""

import attrs

from actors import Mailbox
from silobuzz.agent.distill_worker import DistillWorker
from silobuzz.agent.messages import MemoriesLabelled
from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.agent.worker_loop import WorkerLoop
from silobuzz.common.health import HealthRegistry
from silobuzz.domain.memory import Kind
from silobuzz.journal.queues import episodes
from silobuzz.journal.tables import overrides
from silobuzz.models.builtin import BuiltinClassifier
from silobuzz.services.commitments.open_items import list_open_items
from silobuzz.services.ingest.distillers import BuiltinDistiller
from tests.waiting import wait_until


class NoChangeDetector:
    async def score_replacements(self, pairs):
        return [0.0] * len(pairs)


async def test_replaced_action_items_do_not_count_toward_the_limit(corpus):
    oldest, older, replaced, newest = (
        corpus.add_message(f"I will renew the {subject}", kind=Kind.ACTION_ITEM)
        for subject in ("lease", "domain", "certificate", "licence")
    )
    corpus.journal.write_blocking(overrides.record_override, replaced.id, newest.id)
    service = attrs.evolve(corpus.service, change_detector=NoChangeDetector())

    two = await list_open_items(service, corpus.readers, limit=2)
    three = await list_open_items(service, corpus.readers, limit=3)

    assert ([item.memory for item in two.items], two.has_more) == ([newest, older], True)
    assert [item.memory for item in three.items] == [newest, older, oldest]
    assert not three.has_more


async def test_an_unlabelled_episode_does_not_block_other_channels(corpus, nursery):
    journal, health, mailbox = corpus.journal, HealthRegistry(), Mailbox()
    labelled = corpus.add_message("The lease ends in May", channel="ops")
    await corpus.index_all()
    unlabelled = corpus.add_message("The build is green", channel="eng")
    for turn in (labelled, unlabelled):
        journal.write_blocking(episodes.enqueue_turns, [turn], corpus.now)
    distiller = BuiltinDistiller(BuiltinClassifier(), feeds_store=False)
    worker = DistillWorker(
        distiller=distiller,
        builtin_distiller=distiller,
        runs_at_store=False,
        journal=journal,
        memory_writer=corpus.service.memory_writer,
        health=health,
        worker_loop=WorkerLoop(journal, health, PriorityGate()),
        trigger_failpoint=lambda _: None,
        store_writer=Mailbox().address,
        indexer=Mailbox().address,
    )

    nursery.start_soon(worker.run, mailbox.inbox)
    mailbox.address.try_send(MemoriesLabelled())
    await wait_until(lambda: health.counts["episodes_distilled"])

    assert await journal.read(episodes.get_pending_turn_ids, "ops") == set()
    assert await journal.read(episodes.get_pending_turn_ids, "eng") == {unlabelled.id}
