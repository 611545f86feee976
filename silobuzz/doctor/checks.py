"""The result of a check, and the services that are checked."""

import contextlib
import enum
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Protocol

import attrs

from silobuzz.domain.audience import Audience, Buckets
from silobuzz.domain.channels import Channel
from silobuzz.domain.ids import ChannelId
from silobuzz.models.language import LanguageModel, ModelScheduler
from silobuzz.settings.model import Settings
from silobuzz.settings.modes import Plan
from silobuzz.stores.protocol import MemoryStore

if TYPE_CHECKING:
    from silobuzz.stores.node.client import Node


class CheckStatus(enum.StrEnum):
    OK = "ok"
    WARNING = "warning"
    BROKEN = "broken"
    SKIPPED = "skipped"


@attrs.frozen
class Check:
    link: str
    verdict: CheckStatus
    text: str
    """For `WARNING` and `BROKEN`, the cause followed by the remedy."""


class CheckedServices(Protocol):
    @property
    def plan(self) -> Plan: ...
    @property
    def store(self) -> MemoryStore | None: ...
    @property
    def node(self) -> Node | None: ...
    @property
    def distilling_model(self) -> LanguageModel | None: ...
    @property
    def answering_model(self) -> ModelScheduler | None: ...


ReportCheck = Callable[[Check], None]
OpenServices = Callable[[Settings], contextlib.AbstractAsyncContextManager[CheckedServices]]


def check_channel_map(joined: Mapping[ChannelId, Channel], buckets: Buckets) -> Iterator[Check]:
    for entry in Audience(joined, buckets).list_unmatched_entries():
        text = f"No channel of the agent's matches {entry} in SILO_CHANNEL_MAP. Correct that entry."
        yield Check("channels", CheckStatus.WARNING, text)


def skip_checks(report_check: ReportCheck, check_names: str, reason: str) -> None:
    """Report each of the space-separated `check_names` as skipped for `reason`."""
    for name in check_names.split():
        report_check(Check(name, CheckStatus.SKIPPED, reason))
