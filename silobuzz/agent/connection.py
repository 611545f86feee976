"""The dependencies of a transport's connection actor."""

from collections.abc import Callable

import attrs

from actors import Address, AddressGroup
from silobuzz.agent.failpoints import FailpointHook
from silobuzz.agent.messages import (
    ConnectionMessage,
    IntakeProgressed,
    JournalChanged,
    RequestsQueued,
    SegmenterMessage,
)
from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.common.health import HealthRegistry
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.database import Journal
from silobuzz.services.answers.audience_lease import AudienceLease
from silobuzz.services.ingest.memory_writer import MemoryWriter


@attrs.frozen(kw_only=True)
class ConnectionDependencies:
    """The constructor arguments that are the same for every transport."""

    journal: Journal
    memory_writer: MemoryWriter
    health: HealthRegistry
    priority_gate: PriorityGate
    lease: AudienceLease
    """Renewed whenever the transport confirms the channels' members and visibility."""
    trigger_failpoint: FailpointHook
    own_address: Address[ConnectionMessage]
    get_segmenter: Callable[[ChannelId], Address[SegmenterMessage]]
    responder: Address[RequestsQueued]
    workers: AddressGroup[JournalChanged]
    background_workers: AddressGroup[IntakeProgressed]
