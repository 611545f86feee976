"""Opens what the settings name: the journal, the mode's store, and the models.

Each client is imported only by the mode that uses it, since some take a second to load.
"""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import attrs
import trio

from silobuzz.app.shared_resources import SharedResources
from silobuzz.common.errors import OperatorError
from silobuzz.domain.replication import ReplicationRoute
from silobuzz.journal.database import Journal
from silobuzz.models.builtin import (
    ENCODER_NAME,
    BuiltinClassifier,
    BuiltinRequestClassifier,
    load_models,
)
from silobuzz.models.language import LanguageModel, ModelScheduler
from silobuzz.nlp.protocols import Classifier
from silobuzz.search.engine import SearchEngine
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.answers.remote_reader import RemoteReader
from silobuzz.services.ingest.indexing import MemoryIndexer
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle import shared_store
from silobuzz.settings.identity import get_workspace_host
from silobuzz.settings.model import Settings
from silobuzz.settings.modes import DistillMode, Plan, SiloMode
from silobuzz.stores.node import NodeAddress, open_node
from silobuzz.stores.protocol import MemoryStore
from silobuzz.transports.codec import JournalCodec

if TYPE_CHECKING:
    from silobuzz.models.message_encoder import MessageEncoder
    from silobuzz.stores.node.client import Node


@attrs.frozen
class Services:
    plan: Plan
    recall_service: RecallService
    indexer: MemoryIndexer
    classifier: Classifier
    request_classifier: Classifier
    store: MemoryStore | None
    """None if memory lives in the journal alone."""
    node: Node | None
    distilling_model: LanguageModel | None
    answering_model: ModelScheduler | None


def build_node_address(settings: Settings) -> NodeAddress:
    return NodeAddress(
        settings.node_url, settings.node_lan_url, settings.node_admin_token, settings.node_key
    )


@contextlib.asynccontextmanager
async def open_services(
    settings: Settings, shared: SharedResources | None = None
) -> AsyncIterator[Services]:
    """Yield the services, which need not be reachable.

    A shared database that is reachable but incompatible raises `OperatorError`.
    """
    plan = settings.build_plan()
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        # In a thread: a migration or a locked file must not block other workspaces.
        journal = stack.enter_context(await trio.to_thread.run_sync(Journal, settings.journal_path))
        node = await enter(open_node(build_node_address(settings))) if plan.node_needs else None
        search = SearchEngine()
        store: MemoryStore | None = None
        answering_model, distilling_model = await enter(
            _open_models(settings, plan, node, shared or SharedResources())
        )

        if plan.store is SiloMode.DIRECT:
            from silobuzz.stores.onesilo import tokens
            from silobuzz.stores.onesilo.store import open_one_silo

            url = settings.silo_server_url
            credentials = tokens.create_credentials(
                url, settings.silo_token_path, settings.silo_api_key
            )
            store = await enter(open_one_silo(url, credentials))
            if plan.distiller is DistillMode.COMPUTE:
                distilling_model = await enter(tokens.open_compute(url, credentials))
        elif node and plan.store is SiloMode.THROUGH_NODE:
            from silobuzz.stores.onesilo.store import open_one_silo_through_node

            store = await enter(open_one_silo_through_node(settings.node_lan_url, node.credentials))
        elif node and plan.store is SiloMode.NODE:
            store = node.store
        elif plan.store is SiloMode.POSTGRES:
            store = await enter(_open_shared_store(settings, journal, search))

        sends_transcripts = plan.distiller is DistillMode.CLOUD
        route = ReplicationRoute(store.policy, sends_transcripts) if store else None
        memory_writer = MemoryWriter(settings.buckets, route, codec=JournalCodec())
        indexer = MemoryIndexer(journal, search, memory_writer, settings.limits)
        recall_service = RecallService(
            journal,
            memory_writer,
            search,
            RemoteReader(store, journal, memory_writer) if store else None,
            indexer,
        )
        yield Services(
            plan,
            recall_service,
            indexer,
            BuiltinClassifier(),
            BuiltinRequestClassifier(),
            store,
            node,
            distilling_model,
            answering_model,
        )


@contextlib.asynccontextmanager
async def _open_models(
    settings: Settings, plan: Plan, node: Node | None, shared: SharedResources
) -> AsyncIterator[tuple[ModelScheduler | None, LanguageModel | None]]:
    """Yield the model that answers and the model that distills, which may be the same."""
    node_model = None
    if node and plan.distiller is DistillMode.NODE:
        # Nobody chose this model for its speed, so a question preempts it only if it is fast.
        node_model = ModelScheduler(
            node.model, settings.llm_deadline_seconds, shared.get_model_occupancy(settings.node_url)
        )
    if not settings.llm_base_url:
        yield (
            None if plan.uses_one_silo else node_model,
            node_model,
        )  # One Silo writes its own prose.
        return
    from silobuzz.models.openai import open_openai

    async with open_openai(
        settings.llm_base_url, settings.llm_model, settings.llm_api_key
    ) as client:
        endpoint = ModelScheduler(
            client, occupancy=shared.get_model_occupancy(settings.llm_base_url)
        )
        may_distill = settings.distill_mode is not DistillMode.RULES
        yield endpoint, node_model or (endpoint if may_distill else None)


@contextlib.asynccontextmanager
async def _open_shared_store(
    settings: Settings, journal: Journal, search: SearchEngine
) -> AsyncIterator[MemoryStore]:

    try:
        from silobuzz.stores.postgres.store import open_postgres
    except ImportError:
        raise OperatorError(
            "SILO_DATABASE_URL needs the postgres extra: in a checkout, pip install '.[postgres]'"
        ) from None

    def get_encoder() -> MessageEncoder | None:
        if settings.embedding_model and not search.extra_embedder:
            return None
        encoder = load_models().encoder.with_embedder(search.extra_embedder)
        return attrs.evolve(encoder, name=search.encoder_name)

    assert settings.silo_database_url
    async with open_postgres(
        settings.silo_database_url,
        workspace=get_workspace_host(settings),
        journal=await journal.write(shared_store.get_journal_id),
        embedding_model=settings.embedding_model or ENCODER_NAME,
        get_encoder=get_encoder,
    ) as store:
        yield store
