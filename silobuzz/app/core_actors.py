"""Builds the actors that need no transport, and holds what all actors of a workspace share."""

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import structlog

from actors import Address, AddressGroup, ChildSpec, ChildStatus, CrashReport, Inbox, Mailbox
from silobuzz.agent.distill_worker import DistillWorker
from silobuzz.agent.failpoints import FailpointHook
from silobuzz.agent.housekeeper import Housekeeper
from silobuzz.agent.indexer import Indexer
from silobuzz.agent.messages import (
    ConnectionMessage,
    DistillerMessage,
    EventsRecorded,
    IndexerMessage,
    JournalChanged,
    ResponderMessage,
    SegmenterMessage,
    StoreWriterMessage,
)
from silobuzz.agent.store_writer import StoreWriter
from silobuzz.agent.worker_loop import WorkerLoop
from silobuzz.app.dependencies import Services
from silobuzz.app.model_services import build_answer_service, build_distillers
from silobuzz.app.shared_resources import SharedResources
from silobuzz.common.errors import OperatorError
from silobuzz.common.health import HealthRegistry
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.transport import Renderer
from silobuzz.journal.queues.inbox import InboxQueue
from silobuzz.services.answers.audience_lease import AudienceLease
from silobuzz.settings.model import Settings
from silobuzz.settings.modes import DistillMode
from silobuzz.stores.protocol import MemoryStore

if TYPE_CHECKING:
    from starlette.types import ASGIApp

log = structlog.get_logger()

type GetSegmenter = Callable[[ChannelId], Address[SegmenterMessage]]


class CoreActors:
    def __init__(
        self,
        settings: Settings,
        services: Services,
        shared: SharedResources,
        trigger_failpoint: FailpointHook,
    ) -> None:
        self.settings = settings
        self.services = services
        self.shared = shared
        self.journal = services.recall_service.journal
        self.answer_service = build_answer_service(settings, services)
        self.health = HealthRegistry()
        self.lease = AudienceLease()
        self.connection_mailbox = Mailbox[ConnectionMessage]()
        self.distiller_mailbox = Mailbox[DistillerMessage]()
        self.writer_mailbox = Mailbox[StoreWriterMessage]()
        self.indexer_mailbox = Mailbox[IndexerMessage]()
        self.responder_mailbox = Mailbox[ResponderMessage]()
        self.workers = AddressGroup[JournalChanged](
            self.connection_mailbox.address,
            self.distiller_mailbox.address,
            self.writer_mailbox.address,
            self.indexer_mailbox.address,
            self.responder_mailbox.address,
        )
        self._trigger_failpoint = trigger_failpoint
        self._worker_loop = WorkerLoop(self.journal, self.health, shared.priority_gate)

    def build_background_specs(
        self, store: MemoryStore | None, agent_id: UserId
    ) -> list[ChildSpec[Any]]:
        """Return the StoreWriter, which only scrubs if `store` is None, and the two after it."""
        recall_service = self.services.recall_service
        store_writer = StoreWriter(
            store=store,
            agent_id=agent_id,
            journal=self.journal,
            memory_writer=recall_service.memory_writer,
            health=self.health,
            worker_loop=self._worker_loop,
            priority_gate=self.shared.priority_gate,
            trigger_failpoint=self._trigger_failpoint,
            connection=self.connection_mailbox.address,
            workers=self.workers,
            own_address=self.writer_mailbox.address,
        )
        indexer = Indexer(
            memory_indexer=self.services.indexer,
            search=recall_service.search,
            embedding_model=self.settings.embedding_model,
            embedders=self.shared.embedders,
            journal=self.journal,
            health=self.health,
            priority_gate=self.shared.priority_gate,
            trigger_failpoint=self._trigger_failpoint,
            distiller=self.distiller_mailbox.address,
            store_writer=self.writer_mailbox.address,
        )
        distill_worker = self.build_distill_worker()
        return [
            build_actor_spec("StoreWriter", store_writer.run, self.writer_mailbox),
            build_actor_spec("DistillWorker", distill_worker.run, self.distiller_mailbox),
            build_actor_spec("Indexer", indexer.run, self.indexer_mailbox),
        ]

    def build_distill_worker(self) -> DistillWorker:
        builtin_distiller, episode_distiller = build_distillers(self.settings, self.services)
        return DistillWorker(
            distiller=episode_distiller,
            builtin_distiller=builtin_distiller,
            journal=self.journal,
            memory_writer=self.services.recall_service.memory_writer,
            health=self.health,
            worker_loop=self._worker_loop,
            trigger_failpoint=self._trigger_failpoint,
            store_writer=self.writer_mailbox.address,
            indexer=self.indexer_mailbox.address,
            runs_at_store=self.services.plan.distiller is DistillMode.COMPUTE,
        )

    def build_housekeeper_spec(self, get_segmenter: GetSegmenter) -> ChildSpec[Any]:
        housekeeper = Housekeeper(
            journal=self.journal,
            health=self.health,
            get_segmenter=get_segmenter,
            workers=self.workers,
            recall_service=self.services.recall_service,
            retention_days=self.settings.retention_days,
        )
        return build_actor_spec("Housekeeper", housekeeper.run)

    def build_server_spec(
        self,
        address: tuple[str, int],
        *,
        agent_id: UserId,
        agent_handle: str,
        renderer: Renderer,
        get_tree_status: Callable[[], ChildStatus],
        get_segmenter: GetSegmenter,
    ) -> ChildSpec[Any]:
        from silobuzz.console.dependencies import ConsoleServices
        from silobuzz.server.actor import ConsoleMount, Server
        from silobuzz.server.operations import Operations

        settings, services = self.settings, self.services
        wake_workers = functools.partial(self.workers.try_send, JournalChanged())
        operations = Operations(
            services.recall_service,
            renderer,
            self.answer_service,
            wake_workers,
            self.lease,
            settings.silobuzz_denied_keys,
            services.classifier,
            self.shared.priority_gate,
        )
        console_services = ConsoleServices(
            settings=settings,
            agent_id=agent_id,
            agent_handle=agent_handle,
            recall_service=services.recall_service,
            answer_service=self.answer_service,
            renderer=renderer,
            lease=self.lease,
            checked_services=services,
            health_registry=self.health,
            get_tree_status=get_tree_status,
            wake_workers=wake_workers,
            wake_segmenter=lambda channel: get_segmenter(channel).try_send(
                EventsRecorded(InboxQueue.LIVE)
            ),
        )

        def build_console() -> ASGIApp:
            from silobuzz.console.application import ConsoleApplication

            return ConsoleApplication(console_services, address[0])

        server = Server(
            self.shared.port or address,
            settings.workspace_name,
            operations,
            self.health,
            get_tree_status,
            ConsoleMount(build_console, settings.silobuzz_public_url),
        )
        return build_actor_spec("Server", server.run)


def build_actor_spec[M](
    actor: str,
    run: Callable[[Inbox[M]], Awaitable[object]],
    mailbox: Mailbox[M] | None = None,
    *,
    name_suffix: str = "",
) -> ChildSpec[M]:
    async def run_with_log_context(inbox: Inbox[M]) -> None:
        structlog.contextvars.bind_contextvars(actor=actor)
        await run(inbox)

    return ChildSpec(f"{actor} {name_suffix}".rstrip(), run_with_log_context, mailbox or Mailbox())


def report_actor_crash(
    health_registry: HealthRegistry, crash: CrashReport, *, is_connection: bool
) -> None:
    if crash.is_outage:
        health_registry.report_status(
            "relay" if is_connection else "journal", str(crash.reason), ok=False
        )
        return
    health_registry.counts["actor_crashes"] += 1
    if is_connection:
        is_explained = isinstance(crash.reason, OperatorError)
        text = str(crash.reason) if is_explained else "The connection to the workspace failed."
        health_registry.report_status("relay", text, ok=False)
    cause = (
        {"cause": str(crash.reason)}
        if isinstance(crash.reason, OperatorError)
        else {"exc_info": crash.reason}
    )
    log.error(
        "An actor failed",
        supervisor=crash.supervisor,
        child=crash.child,
        phase=crash.phase,
        **cause,
    )
