"""Builds a supervision tree that is ready to run from the settings."""

import contextlib
import sqlite3
import time
from collections.abc import AsyncIterator

import structlog

from silobuzz.app.dependencies import open_services
from silobuzz.app.supervision_tree import RuntimeOptions, SupervisionTree, build_supervision_tree
from silobuzz.app.transport_selection import build_transport, check_journal_transport
from silobuzz.common.errors import OperatorError
from silobuzz.common.files import remove_stale_temporary_files
from silobuzz.domain.replication import StorePolicy
from silobuzz.journal import deletion_log
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables import console_credentials, meta
from silobuzz.settings.identity import AgentIdentity
from silobuzz.settings.model import Settings
from silobuzz.stores.registry import set_active_policy

log = structlog.get_logger()


@contextlib.asynccontextmanager
async def open_agent(
    settings: Settings, identity: AgentIdentity, runtime_options: RuntimeOptions
) -> AsyncIterator[SupervisionTree]:
    """Yield the tree. The caller holds the data directory's lock, and runs `tree.root`."""
    transport = await build_transport(
        settings,
        identity,
        runtime_options.poll_intervals,
        retries_sign_in=runtime_options.retries_sign_in,
    )
    async with contextlib.AsyncExitStack() as stack:
        # Startup, intake and questions continue during an erasure. The Server sets its own policy.
        stack.enter_context(ALLOWS_PENDING_ERASURES.set(True))
        stack.enter_context(runtime_options.shared.claim_identity(transport.agent_id))
        services = await stack.enter_async_context(open_services(settings, runtime_options.shared))
        journal = services.recall_service.journal
        await journal.read(check_journal_transport, settings)
        await journal.write(_record_start, services.store.policy if services.store else None)
        remove_stale_temporary_files(journal.path.parent)
        # Before intake starts: a rebuilt or restored journal lacks the later deletions.
        with contextlib.suppress(OperatorError):  # The Housekeeper reports an unreadable file.
            await deletion_log.apply_deletions(journal, deletion_log.read_from_file(journal.path))
        if settings.silo_local_path.exists():
            from silobuzz.services.lifecycle.prototype_import import import_prototype_file

            codec = transport.codec
            if count := await journal.write(import_prototype_file, codec, settings.silo_local_path):
                log.info("Imported the memories of onesilo-buzz", count=count)
        log.info(
            services.plan.format_summary(),
            store=services.plan.store.value,
            distiller=services.plan.distiller.value,
        )
        yield build_supervision_tree(settings, transport, services, runtime_options)


def _record_start(db: sqlite3.Connection, policy: StorePolicy | None) -> None:
    set_active_policy(db, policy)
    console_credentials.set_origin(db, None)  # The Server sets it, if there is one.
    if meta.get_value(db, meta.FIRST_START) is None:
        meta.set_value(db, meta.FIRST_START, int(time.time()))
