"""The checks that depend on the mode: the store and its grants, the node, and the models."""

import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import attrs
import trio

from silobuzz.common.errors import ModelRefused, OperatorError, Outage, StoreRefused
from silobuzz.doctor.checks import (
    Check,
    CheckedServices,
    CheckStatus,
    OpenServices,
    ReportCheck,
    skip_checks,
)
from silobuzz.models.builtin import load_models
from silobuzz.models.embedding import load_embedder
from silobuzz.models.language import LanguageModel
from silobuzz.settings.model import Settings
from silobuzz.settings.modes import SiloMode
from silobuzz.stores.node.health import require_capabilities

_RESPONSE_TIMEOUT_SECONDS = 15
_MODEL_TIMEOUT_SECONDS = 60  # Includes loading the model.
_PROMPT = "Reply with the word OK."
_NODE_REMEDY = "Start onesilo-node, and check NODE_URL and NODE_LAN_URL."
_STORE_REMEDIES = {
    SiloMode.DIRECT: "Check SILO_SERVER_URL, and pair with `silobuzz connect` or set SILO_API_KEY.",
    SiloMode.POSTGRES: "Check SILO_DATABASE_URL, and that PostgreSQL is running.",
}


async def check_services(
    settings: Settings, open_services: OpenServices, report_check: ReportCheck
) -> None:
    # `open_services` opens a journal, and the agent's must be neither created nor migrated.
    with tempfile.TemporaryDirectory() as temporary_directory:
        try:
            async with open_services(
                attrs.evolve(settings, silobuzz_data_dir=Path(temporary_directory))
            ) as services:
                await _check_store(services, settings, report_check)
                await _check_node(services, report_check)
                await _check_models(services, report_check)
        except OperatorError as error:
            report_check(Check("store", CheckStatus.BROKEN, str(error)))
            skip_checks(report_check, "node model", "It needs the store's settings.")


async def check_embedding(settings: Settings) -> Check:
    """Check the embedding model. An outage is only a warning, since the agent retries."""
    await trio.to_thread.run_sync(load_models)
    if not (name := settings.embedding_model):
        return Check("embedding", CheckStatus.OK, "Loaded the built-in models.")
    problem = f"{name} did not load within {_MODEL_TIMEOUT_SECONDS} s"
    with trio.move_on_after(_MODEL_TIMEOUT_SECONDS):
        try:
            await trio.to_thread.run_sync(
                load_embedder, name, lambda _: None, abandon_on_cancel=True
            )
        except OperatorError as error:
            return Check("embedding", CheckStatus.BROKEN, f"{error} Correct it, or leave it unset.")
        except Outage as error:
            problem = str(error)
        else:
            return Check("embedding", CheckStatus.OK, f"Loaded {name}.")
    remedy = "Let this machine reach Hugging Face, or name a directory in EMBEDDING_MODEL."
    return Check(
        "embedding",
        CheckStatus.WARNING,
        f"Search is by the built-in models only: {problem}. {remedy}",
    )


async def _check_store(
    services: CheckedServices, settings: Settings, report_check: ReportCheck
) -> None:
    if not (store := services.store):
        report_check(Check("store", CheckStatus.OK, "The journal is the store."))
        return
    warnings: list[str] = []

    async def check_buckets() -> None:
        warnings.extend(await store.check_buckets(settings.buckets.list_configured()))

    if problem := await _get_call_error(check_buckets, _RESPONSE_TIMEOUT_SECONDS):
        remedy = _STORE_REMEDIES.get(services.plan.store, _NODE_REMEDY)
        report_check(
            Check(
                "store", CheckStatus.BROKEN, f"Cannot use {store.policy.name}: {problem}. {remedy}"
            )
        )
        skip_checks(report_check, "grants", "It needs the store.")
        return
    report_check(Check("store", CheckStatus.OK, f"Reached {store.policy.name}."))
    for warning in warnings:
        report_check(Check("grants", CheckStatus.BROKEN, warning))
    if not warnings:
        report_check(
            Check(
                "grants",
                CheckStatus.OK,
                f"May write to {', '.join(settings.buckets.list_configured())}.",
            )
        )


async def _check_node(services: CheckedServices, report_check: ReportCheck) -> None:
    if not (node := services.node):
        skip_checks(report_check, "node", "This mode uses none.")
        return
    capabilities = services.plan.node_needs
    if problem := await _get_call_error(
        lambda: require_capabilities(node.api, capabilities), _RESPONSE_TIMEOUT_SECONDS
    ):
        report_check(
            Check("node", CheckStatus.BROKEN, f"The node is not ready: {problem}. {_NODE_REMEDY}")
        )
    else:
        report_check(Check("node", CheckStatus.OK, f"The node runs {' and '.join(capabilities)}."))


async def _check_models(services: CheckedServices, report_check: ReportCheck) -> None:
    distilling_model, answering_model = services.distilling_model, services.answering_model
    if services.node and answering_model and answering_model.model is services.node.model:
        answering_model = None  # It is checked as the model that distills.
    if answering_model:
        report_check(
            await _check_model(answering_model, "Check LLM_BASE_URL, LLM_MODEL and LLM_API_KEY.")
        )
    if distilling_model and distilling_model is not answering_model:
        report_check(
            await _check_model(distilling_model, "Check the service that DISTILL_MODE names.")
        )
    if not (answering_model or distilling_model):
        skip_checks(report_check, "model", "No language model is set, and none is needed.")


async def _check_model(model: LanguageModel, remedy: str) -> Check:
    if problem := await _get_call_error(
        lambda: model.complete_prompt(_PROMPT), _MODEL_TIMEOUT_SECONDS
    ):
        return Check(
            "model", CheckStatus.BROKEN, f"No answer from {model.name}: {problem}. {remedy}"
        )
    return Check("model", CheckStatus.OK, f"Got an answer from {model.name}.")


async def _get_call_error(
    call: Callable[[], Awaitable[object]], timeout_seconds: float
) -> str | None:
    with trio.move_on_after(timeout_seconds):
        try:
            await call()
        except (Outage, OperatorError, StoreRefused, ModelRefused) as error:
            return str(error).removesuffix(".")
        return None
    return f"it was silent for {timeout_seconds} s"
