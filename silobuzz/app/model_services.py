"""Builds the services that use a language model if the settings name one."""

import contextlib
from collections.abc import AsyncIterator

from silobuzz.app.dependencies import Services
from silobuzz.domain.replication import ReplicationScope
from silobuzz.models.labelers import LanguageModelChangeDetector, LanguageModelClassifier
from silobuzz.models.language import ModelScheduler
from silobuzz.services.answers.questions import AnswerService
from silobuzz.services.answers.reader import LanguageModelReader
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.answers.summaries import Summarizer
from silobuzz.services.ingest.distillers import BuiltinDistiller, Distiller
from silobuzz.services.ingest.model_distiller import ModelDistiller
from silobuzz.settings.model import Settings
from silobuzz.settings.modes import DistillMode


def build_answer_service(settings: Settings, services: Services) -> AnswerService:
    if not services.answering_model:
        return AnswerService(services.recall_service)
    reader = _build_reader(settings, services.recall_service, services.answering_model)
    return AnswerService(services.recall_service, reader)


@contextlib.asynccontextmanager
async def open_summarizer(
    settings: Settings, base_url: str, recall_service: RecallService
) -> AsyncIterator[Summarizer]:
    """Yield a summarizer for the shell, which has no `Services`."""
    from silobuzz.models.openai import open_openai

    async with open_openai(base_url, settings.llm_model, settings.llm_api_key) as client:
        reader = _build_reader(settings, recall_service, ModelScheduler(client))
        yield Summarizer(recall_service, reader)


def _build_reader(
    settings: Settings, recall_service: RecallService, model: ModelScheduler
) -> LanguageModelReader:
    return LanguageModelReader(
        recall_service,
        model,
        deadline_seconds=settings.llm_deadline_seconds,
        context_tokens=settings.llm_context_tokens,
    )


def build_distillers(settings: Settings, services: Services) -> tuple[Distiller, Distiller]:
    """Return the built-in distiller, and the one that the settings select."""
    recall_service = services.recall_service
    route = recall_service.memory_writer.route
    feeds_store = route is not None and route.scope is ReplicationScope.STATEMENTS
    builtin = BuiltinDistiller(services.classifier, feeds_store)
    if not (model := services.distilling_model):
        return builtin, builtin
    return builtin, ModelDistiller(
        classifier=LanguageModelClassifier(model, settings.llm_context_tokens),
        change_detector=LanguageModelChangeDetector(model, settings.llm_context_tokens),
        list_splitter=None if feeds_store else builtin,
        runs_at_store=services.plan.distiller is DistillMode.COMPUTE,
        journal=recall_service.journal,
        engine=recall_service.search,
        memory_writer=recall_service.memory_writer,
    )
