"""Prometheus metrics. They need no authentication, so they name no channel or person."""

import collections
import math
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping

import attrs
import trio
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.journal.queues import progress
from silobuzz.journal.queues.progress import Backlog
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables import proposals
from silobuzz.server.health import HealthCheck

_BACKLOG_TTL_SECONDS = 1


class MetricsExporter:
    """Collects the metrics of one workspace, labelled with its name if it has one."""

    def __init__(self, health: HealthCheck, workspace_name: str | None) -> None:
        self._health = health
        self._labels = {"workspace": workspace_name} if workspace_name else {}
        self._backlog_lock = trio.Lock()
        self._backlogs: dict[str, Backlog] = {}
        self._backlogs_read_at = -math.inf

    async def refresh_backlogs(self) -> None:
        """Read the journal, at most once a second. An unreadable one has no backlog samples."""
        async with self._backlog_lock:
            if trio.current_time() - self._backlogs_read_at >= _BACKLOG_TTL_SECONDS:
                try:
                    with ALLOWS_PENDING_ERASURES.set(True):  # It reads only counts.
                        self._backlogs = await self._health.journal.read(_read_backlogs)
                except OperatorError, Outage, sqlite3.Error:
                    self._backlogs = {}
                self._backlogs_read_at = trio.current_time()

    def collect_metrics(self) -> list[Metric]:
        families = [
            *self._collect_health_metrics(),
            *self._collect_actor_metrics(),
            *self._collect_backlog_metrics(),
        ]
        for family in families:
            family.samples = [
                sample._replace(labels=sample.labels | self._labels) for sample in family.samples
            ]
        return families

    def _collect_health_metrics(self) -> Iterator[Metric]:
        health_registry = self._health.registry
        is_ready = all(self._health.get_readiness().values())
        yield GaugeMetricFamily("silobuzz_ready", "1 if /readyz returns 200.", is_ready)
        yield _add_samples(
            GaugeMetricFamily("silobuzz_part_ok", "1 if the component is healthy."),
            "part",
            {component: status.ok for component, status in health_registry.statuses.items()},
        )
        yield from _build_counters(health_registry.counts)

    def _collect_actor_metrics(self) -> Iterator[Metric]:
        restart_counts, mailbox_depths = collections.Counter[str](), collections.Counter[str]()
        for _, status in self._health.get_tree_status().walk_tree():
            actor_type = status.name.partition(" ")[0]  # The rest of `name` identifies a channel.
            restart_counts[actor_type] += status.restarts
            mailbox_depths[actor_type] += status.mailbox_depth
        yield _add_samples(
            CounterMetricFamily("silobuzz_actor_restarts", "Restarts, summed by actor type."),
            "actor",
            restart_counts,
        )
        yield _add_samples(
            GaugeMetricFamily("silobuzz_mailbox_depth", "Queued messages, summed by actor type."),
            "actor",
            mailbox_depths,
        )

    def _collect_backlog_metrics(self) -> Iterator[Metric]:
        now = time.time()
        yield _add_samples(
            GaugeMetricFamily("silobuzz_waiting", "Pending items in each queue."),
            "type",
            {queue: backlog.count for queue, backlog in self._backlogs.items()},
        )
        yield _add_samples(
            GaugeMetricFamily("silobuzz_waiting_age_seconds", "Age of the oldest pending item."),
            "type",
            {
                queue: round(max(now - backlog.since, 0), 3) if backlog.count else 0
                for queue, backlog in self._backlogs.items()
            },
        )


def build_process_metrics(
    liveness: Mapping[str, bool], failure_counts: Mapping[str, int], counts: Mapping[str, int]
) -> list[Metric]:
    """Return the metrics that exist while a workspace is down. The first two are by workspace."""
    up = GaugeMetricFamily("silobuzz_workspace_up", "1 if the workspace is running.")
    failures = CounterMetricFamily("silobuzz_workspace_failures", "Failed runs and starts.")
    return [
        _add_samples(up, "workspace", liveness),
        _add_samples(failures, "workspace", failure_counts),
        *_build_counters(counts),
    ]


def render_metrics(families: Iterable[Metric]) -> bytes:
    """Return the text exposition format, which allows each family's name only once."""
    merged: dict[str, Metric] = {}
    for family in families:
        if (first := merged.setdefault(family.name, family)) is not family:
            first.samples += family.samples
    return generate_latest(_FixedCollector(merged.values()))


@attrs.frozen
class _FixedCollector(Collector):
    _families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self._families


def _build_counters(counts: Mapping[str, int]) -> Iterator[Metric]:
    for name, count in counts.items():
        description = f"Count of {name.replace('_', ' ')} since the agent started."
        yield CounterMetricFamily(f"silobuzz_{name}", description, count)


def _read_backlogs(db: sqlite3.Connection) -> dict[str, Backlog]:
    count, since = proposals.get_backlog(db)
    return progress.get_backlogs(db) | {"proposals": Backlog(count, since or math.inf)}


def _add_samples(
    family: CounterMetricFamily | GaugeMetricFamily, label: str, samples: Mapping[str, float]
) -> Metric:
    """Add a sample to `family` for each value of `label` in `samples`, and return `family`."""
    name = f"{family.name}_total" if family.type == "counter" else family.name
    for label_value, value in sorted(samples.items()):
        family.add_sample(name, {label: label_value}, value)
    return family
