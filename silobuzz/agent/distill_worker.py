"""DistillWorker: turns episodes into statements, stores them and queues them for replication."""

import itertools
import sqlite3
import time
from collections.abc import Mapping
from typing import assert_never

import attrs
import structlog

from actors import Address, Inbox
from silobuzz.agent.failpoints import FailpointHook
from silobuzz.agent.messages import (
    DistillerMessage,
    EpisodesClosed,
    IntakeProgressed,
    JournalChanged,
    MemoriesAdded,
    MemoriesLabelled,
    NodeStatusChanged,
    OutboxEntriesQueued,
)
from silobuzz.agent.worker_loop import WorkerLoop
from silobuzz.common.errors import ModelRefused, Outage, describe_failure, is_poison
from silobuzz.common.health import HealthRegistry
from silobuzz.common.logs import get_elapsed_ms, trace_events
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Episode, Memory
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import episodes
from silobuzz.journal.queues.episodes import PendingEpisode
from silobuzz.journal.tables import encodings, people, rows
from silobuzz.models.language import PromptFailed
from silobuzz.models.token_usage import measure_tokens
from silobuzz.services.access.usage import record_usage
from silobuzz.services.ingest.annotations import save_annotations
from silobuzz.services.ingest.distillers import Distillation, Distiller
from silobuzz.services.ingest.memory_writer import MemoryWriter

log = structlog.get_logger()

_ATTEMPTS_MAX = 8
_PROMPT_FAILURES_MAX = 5


@attrs.define(kw_only=True)
class DistillWorker:
    _distiller: Distiller
    _builtin_distiller: Distiller
    _runs_at_store: bool
    """If true, `_distiller` gets only the channels that may be replicated to the store."""
    _journal: Journal
    _memory_writer: MemoryWriter
    _health: HealthRegistry
    _worker_loop: WorkerLoop
    _trigger_failpoint: FailpointHook
    _store_writer: Address[OutboxEntriesQueued]
    _indexer: Address[MemoriesAdded]
    _last_channel: str = attrs.field(default="", init=False)

    async def run(self, inbox: Inbox[DistillerMessage]) -> None:
        # The previous run may have crashed between a commit and its message.
        self._notify_consumers()
        await self._worker_loop.run(
            inbox, self._needs_scan, self.distill_pending, "distillation", self._distiller.name
        )

    def _needs_scan(self, message: DistillerMessage) -> bool:
        match message:
            case EpisodesClosed(channel_id, episode_ids):
                # A scan that was in progress when they closed has usually distilled them.
                return self._journal.read_blocking(episodes.is_any_pending, channel_id, episode_ids)
            case NodeStatusChanged(is_healthy):
                return is_healthy
            case IntakeProgressed():
                return False
            case MemoriesLabelled() | JournalChanged():
                return True
            case _:
                assert_never(message)

    def _notify_consumers(self) -> None:
        self._indexer.try_send(MemoriesAdded())
        if self._memory_writer.route:
            self._store_writer.try_send(OutboxEntriesQueued())

    async def distill_pending(self) -> bool:
        """Distill one batch. Return False if no episode was ready."""
        started_at = time.time()
        batch, names, self._last_channel = await self._journal.read(self._load_next_batch)
        if not batch:
            return False
        results: dict[PendingEpisode, Distillation] = {}
        with measure_tokens() as tokens:
            try:
                for pending, distiller in batch:
                    if distillation := await self._distill_episode(pending, distiller, names):
                        results[pending] = distillation
            finally:
                if tokens.prompt_tokens:
                    await self._journal.write(record_usage, None, tokens, time.time())
        self._trigger_failpoint("before the commit")
        await self._journal.write(self._commit_results, results)
        self._trigger_failpoint("after the commit")
        self._notify_consumers()
        self._health.counts["episodes_distilled"] += len(results)
        for pending, distillation in results.items():
            turns = (turn.event for turn in pending.episode.turns)
            trace_events(
                "Distilled",
                turns,
                channel=pending.channel,
                statements=len(distillation.statements),
                ms=get_elapsed_ms(started_at),
            )
        return True

    def _load_next_batch(
        self, db: sqlite3.Connection
    ) -> tuple[list[tuple[PendingEpisode, Distiller]], Mapping[UserId, str], str]:
        """Return the episodes that are ready, the display names, and the new `_last_channel`.

        A channel whose next episode lacks labels loses its turn, so that it blocks no other.
        """
        audience = self._memory_writer.get_audience(db)
        found = episodes.get_pending_episodes(db, self._last_channel, self._distiller.batch_max)
        ids = (turn.id for pending in found for turn in _get_all_turns(pending.episode))
        unlabelled = encodings.get_pending_ids(db, ids)
        ready = itertools.takewhile(
            lambda pending: unlabelled.isdisjoint(t.id for t in _get_all_turns(pending.episode)),
            found,
        )
        batch = [
            (
                pending,
                self._builtin_distiller
                if self._runs_at_store and not audience.can_replicate(pending.channel)
                else self._distiller,
            )
            for pending in ready
        ]
        last = batch[-1][0] if batch else next(iter(found), None)
        return batch, people.get_people(db).names, last.channel if last else self._last_channel

    async def _distill_episode(
        self, pending: PendingEpisode, distiller: Distiller, names: Mapping[UserId, str]
    ) -> Distillation | None:
        """Return the result of `pending`, or None if it was dead-lettered."""
        journal = self._journal
        if not pending.episode.turns:
            return Distillation()
        if pending.attempts >= _ATTEMPTS_MAX:
            await self._mark_dead_letter(
                pending, f"the worker crashed on it {pending.attempts} times"
            )
            return None
        # Count the attempt first, since a language model may outlast the process.
        if distiller is not self._builtin_distiller:
            await journal.write(episodes.adjust_attempt_count, pending.id, +1)
        self._trigger_failpoint("before the model call")
        try:
            distillation = await distiller.distill_episode(pending.episode, names)
        except PromptFailed as failure:
            # Unlike other outages it counts as an attempt, since the episode may be the cause.
            if pending.attempts + 1 < _PROMPT_FAILURES_MAX:
                raise
            await self._mark_dead_letter(pending, f"{failure} ({pending.attempts + 1} attempts)")
            return None
        except Outage:
            await journal.write(episodes.adjust_attempt_count, pending.id, -1)
            raise
        except Exception as failure:
            if not is_poison(failure):
                raise
            await self._mark_dead_letter(
                pending,
                str(failure) if isinstance(failure, ModelRefused) else describe_failure(failure),
            )
            return None
        self._trigger_failpoint("after the model call")
        return distillation

    async def _mark_dead_letter(self, pending: PendingEpisode, cause: str) -> None:
        log.error(
            "Set an episode aside; see `silobuzz retry`", channel=pending.channel, cause=cause
        )
        await self._journal.write(episodes.mark_dead_letter, pending.id, cause)

    def _commit_results(
        self, db: sqlite3.Connection, results: Mapping[PendingEpisode, Distillation]
    ) -> None:
        """Store `results`. An episode that was edited or purged meanwhile stays pending."""
        memory_writer, now = self._memory_writer, time.time()
        current_turns = set(
            rows.load_memories(
                db, {turn.id for pending in results for turn in _get_all_turns(pending.episode)}
            )
        )
        unchanged = [
            pending
            for pending in results
            if current_turns.issuperset(_get_all_turns(pending.episode))
        ]
        for pending in unchanged:
            if annotations := results[pending].annotations:
                save_annotations(db, memory_writer, annotations, now)
        statements = [each for pending in unchanged for each in results[pending].statements]
        memory_writer.add_distilled(
            db, [pending.episode for pending in unchanged if pending.episode.turns], statements, now
        )
        episodes.delete_episodes(db, [pending.id for pending in unchanged])


def _get_all_turns(episode: Episode) -> tuple[Memory, ...]:
    return episode.context + episode.turns
