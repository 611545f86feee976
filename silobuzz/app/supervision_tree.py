"""Builds one workspace's supervision tree. Children start in order and stop in reverse."""

import functools
from typing import Any

import attrs
import trio

from actors import (
    AddressGroup,
    ChildSpec,
    CrashReport,
    OnDemandSupervisor,
    RestartPolicy,
    Supervisor,
)
from silobuzz.agent.channel_segmenter import ChannelSegmenter
from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.failpoints import FailpointHook
from silobuzz.agent.messages import (
    ConnectionMessage,
    JournalChanged,
    SegmenterMessage,
)
from silobuzz.agent.monitor import Monitor
from silobuzz.agent.node_health_probe import NodeHealthProbe
from silobuzz.agent.responder import Responder
from silobuzz.app.core_actors import CoreActors, build_actor_spec, report_actor_crash
from silobuzz.app.dependencies import Services
from silobuzz.app.shared_resources import SharedResources
from silobuzz.common.errors import Outage
from silobuzz.common.health import HealthRegistry
from silobuzz.common.network import is_loopback
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.replication import Disclosure
from silobuzz.domain.transport import Transport
from silobuzz.journal.database import Journal
from silobuzz.services.commands.context import QueryServices
from silobuzz.services.commands.dispatch import Answerer
from silobuzz.services.ingest.event_processor import IngestConfig
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.settings.model import Settings
from silobuzz.settings.modes import DistillMode
from silobuzz.transports.rendering import MarkdownRenderer
from silobuzz.transports.timing import PollIntervals


@attrs.frozen
class RuntimeOptions:
    """What is no setting. The demo and the tests use it to shorten delays or inject crashes."""

    poll_intervals: PollIntervals = attrs.Factory(PollIntervals)
    policy: RestartPolicy = attrs.Factory(lambda: RestartPolicy(outages=(Outage,)))
    trigger_failpoint: FailpointHook = lambda _point: None
    shared: SharedResources = attrs.Factory(SharedResources)
    retries_sign_in: bool = True
    """If false, an outage during the first sign-in to Slack is raised, for the caller to report."""


@attrs.frozen
class SupervisionTree:
    root: Supervisor
    channels: OnDemandSupervisor[ChannelId, SegmenterMessage]
    journal: Journal
    memory_writer: MemoryWriter
    health: HealthRegistry
    workers: AddressGroup[JournalChanged]


def build_supervision_tree(
    settings: Settings,
    transport: Transport[ConnectionDependencies, ConnectionMessage],
    services: Services,
    runtime_options: RuntimeOptions,
) -> SupervisionTree:
    shared, trigger_failpoint = runtime_options.shared, runtime_options.trigger_failpoint
    core = CoreActors(settings, services, shared, trigger_failpoint)
    recall_service, plan, health_registry = services.recall_service, services.plan, core.health
    renderer, reply_builder = transport.renderer, transport.reply_builder
    config = IngestConfig(
        transport.agent_id,
        renderer,
        reply_builder,
        transport.mentions,
        settings.limits,
        recall_service.memory_writer,
        approvers=settings.silobuzz_approvers,
        process_agent_ids=shared.agent_ids,
    )
    journal, memory_writer = recall_service.journal, recall_service.memory_writer
    history_lock, priority_gate, workers = trio.Lock(), shared.priority_gate, core.workers

    def build_segmenter_spec(channel: ChannelId) -> ChildSpec[SegmenterMessage]:
        actor = ChannelSegmenter(
            channel=channel,
            config=config,
            classifier=services.request_classifier,
            history_lock=history_lock,
            journal=journal,
            memory_writer=memory_writer,
            health=health_registry,
            priority_gate=priority_gate,
            trigger_failpoint=trigger_failpoint,
            responder=core.responder_mailbox.address,
            distiller=core.distiller_mailbox.address,
            indexer=core.indexer_mailbox.address,
            store_writer=core.writer_mailbox.address,
            workers=workers,
        )
        return build_actor_spec("ChannelSegmenter", actor.run, name_suffix=channel)

    def report_crash(crash: CrashReport) -> None:
        report_actor_crash(health_registry, crash, is_connection=crash.child == connection.name)

    channels = OnDemandSupervisor(
        "channels", build_segmenter_spec, runtime_options.policy, report_crash
    )

    model_urls = [
        settings.llm_base_url,
        settings.node_url if plan.distiller is DistillMode.NODE else None,
    ]
    disclosure = Disclosure(
        distills_at_store=plan.distiller is DistillMode.COMPUTE,
        model_is_remote=not all(map(is_loopback, filter(None, model_urls))),
    )
    connection = transport.build_connection_spec(
        ConnectionDependencies(
            journal=journal,
            memory_writer=memory_writer,
            health=health_registry,
            priority_gate=priority_gate,
            lease=core.lease,
            trigger_failpoint=trigger_failpoint,
            own_address=core.connection_mailbox.address,
            get_segmenter=channels.get_address,
            responder=core.responder_mailbox.address,
            workers=workers,
            background_workers=AddressGroup(
                core.distiller_mailbox.address, core.indexer_mailbox.address
            ),
        ),
        core.connection_mailbox,
    )

    children: list[ChildSpec[Any]] = [
        *core.build_background_specs(services.store, transport.agent_id),
        build_actor_spec(
            "Responder",
            Responder(
                answerer=Answerer(
                    QueryServices(
                        recall_service,
                        transport.handle,
                        core.answer_service,
                        health_registry,
                        disclosure,
                    )
                ),
                renderer=renderer,
                reply_builder=reply_builder,
                journal=journal,
                priority_gate=priority_gate,
                trigger_failpoint=trigger_failpoint,
                connection=core.connection_mailbox.address,
                workers=workers,
                own_address=core.responder_mailbox.address,
                shows_typing=services.answering_model is not None,
            ).run,
            core.responder_mailbox,
        ),
        channels.build_spec(),
        core.build_housekeeper_spec(channels.get_address),
        build_actor_spec(connection.name, connection.run, connection.mailbox),
    ]
    if services.node:
        check_readiness = functools.partial(services.node.check_readiness, plan.node_needs)
        probe = NodeHealthProbe(
            health_registry,
            AddressGroup(core.distiller_mailbox.address, core.writer_mailbox.address),
            check_readiness,
        )
        children.append(build_actor_spec("NodeHealthProbe", probe.run))
    if address := settings.silobuzz_listen:
        children.append(
            core.build_server_spec(
                address,
                agent_id=transport.agent_id,
                agent_handle=transport.handle,
                renderer=MarkdownRenderer(),
                get_tree_status=lambda: root.get_status(),
                get_segmenter=channels.get_address,
            )
        )
    monitor = Monitor(
        settings.silobuzz_data_dir,
        health_registry,
        lambda: root.get_status(),
        notifies_systemd=not settings.workspace_name,
    )
    children.append(build_actor_spec("Monitor", monitor.run))
    root: Supervisor = Supervisor("root", children, runtime_options.policy, report_crash)
    return SupervisionTree(root, channels, journal, memory_writer, health_registry, workers)
