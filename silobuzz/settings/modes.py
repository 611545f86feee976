"""Resolves the three mode settings into a `Plan`: the store and the distiller."""

import enum

import attrs

from silobuzz.common.errors import OperatorError


class MemoryMode(enum.StrEnum):
    EMBEDDED = "embedded"
    LOCAL = "local"
    SHARED = "shared"
    HYBRID = "hybrid"
    CLOUD = "cloud"


class SiloMode(enum.StrEnum):
    EMBEDDED = "local"
    NODE = "node"
    POSTGRES = "postgres"
    DIRECT = "mcp"
    THROUGH_NODE = "relay"


class DistillMode(enum.StrEnum):
    RULES = "rules"
    """The built-in models. As a mode's default, it yields to the model at LLM_BASE_URL."""
    NODE = "node"
    CLOUD = "cloud"
    COMPUTE = "compute"


class Exposure(enum.IntEnum):
    NOTHING = 0
    STATEMENTS = 1
    TRANSCRIPTS = 2


_DEFAULTS = {
    MemoryMode.EMBEDDED: (SiloMode.EMBEDDED, DistillMode.RULES, Exposure.NOTHING),
    MemoryMode.LOCAL: (SiloMode.NODE, DistillMode.NODE, Exposure.NOTHING),
    MemoryMode.SHARED: (SiloMode.POSTGRES, DistillMode.RULES, Exposure.TRANSCRIPTS),
    MemoryMode.HYBRID: (SiloMode.DIRECT, DistillMode.NODE, Exposure.STATEMENTS),
    MemoryMode.CLOUD: (SiloMode.DIRECT, DistillMode.CLOUD, Exposure.TRANSCRIPTS),
}


@attrs.frozen
class Plan:
    store: SiloMode
    distiller: DistillMode

    @property
    def uses_one_silo(self) -> bool:
        return self.store in (SiloMode.DIRECT, SiloMode.THROUGH_NODE)

    @property
    def node_needs(self) -> list[str]:
        """The capabilities that a node must have running; none, if no node is used."""
        store = {SiloMode.NODE: ["memory"], SiloMode.THROUGH_NODE: ["gateway"]}
        return store.get(self.store, []) + ["compute"] * (self.distiller is DistillMode.NODE)

    @property
    def exposure(self) -> Exposure:
        is_distilled_remotely = self.distiller in (DistillMode.CLOUD, DistillMode.COMPUTE)
        if self.store is SiloMode.POSTGRES or is_distilled_remotely:
            return Exposure.TRANSCRIPTS
        return Exposure.STATEMENTS if self.uses_one_silo else Exposure.NOTHING

    def format_summary(self) -> str:
        if self.store is SiloMode.POSTGRES:
            return (
                "The messages of open channels, and questions,"
                " go to the shared PostgreSQL database."
            )
        if self.distiller is DistillMode.COMPUTE:
            return (
                "Transcripts go to One Silo's compute endpoint;"
                " statements, notes and questions to One Silo."
            )
        if self.uses_one_silo:
            sent = "Transcripts" if self.exposure is Exposure.TRANSCRIPTS else "Statements"
            return f"{sent}, notes and questions go to One Silo."
        location = "the onesilo-node" if self.store is SiloMode.NODE else "the data directory"
        return f"Memory lives in {location}."


def resolve_plan(
    mode: MemoryMode | None,
    store: SiloMode | None,
    distiller: DistillMode | None,
    *,
    has_database: bool,
    has_pairing: bool,
) -> Plan:
    effective_mode = mode or _infer_mode(
        store, distiller, has_database=has_database, has_pairing=has_pairing
    )
    default_store, default_distiller, exposure_max = _DEFAULTS[effective_mode]
    store = store or (SiloMode.POSTGRES if has_database else default_store)
    plan = Plan(store, distiller or default_distiller)
    if plan.distiller is DistillMode.CLOUD and not plan.uses_one_silo:
        plan = Plan(store, DistillMode.RULES)  # Only One Silo reads transcripts.
    if has_database != (store is SiloMode.POSTGRES):
        raise OperatorError(
            f"SILO_DATABASE_URL cannot be used with SILO_MODE={store}."
            if has_database
            else "A shared store needs SILO_DATABASE_URL."
        )
    if plan.distiller is DistillMode.COMPUTE and store is not SiloMode.DIRECT:
        raise OperatorError("DISTILL_MODE=compute needs SILO_MODE=mcp.")
    if mode and plan.exposure > exposure_max:
        conflicting_settings = "SILO_DATABASE_URL" if has_database else "SILO_MODE and DISTILL_MODE"
        raise OperatorError(
            f"MEMORY_MODE={mode} lets {exposure_max.name.lower()} leave this machine,"
            f" but {conflicting_settings} would send {plan.exposure.name.lower()}."
            f" Unset {conflicting_settings}, or change MEMORY_MODE."
        )
    return plan


def _infer_mode(
    store: SiloMode | None, distiller: DistillMode | None, *, has_database: bool, has_pairing: bool
) -> MemoryMode:
    if has_database or store is SiloMode.POSTGRES:
        return MemoryMode.SHARED
    if store is SiloMode.NODE:
        return MemoryMode.LOCAL
    if store is SiloMode.EMBEDDED:
        return MemoryMode.EMBEDDED
    if store or distiller not in (None, DistillMode.RULES):
        return MemoryMode.CLOUD
    if has_pairing:
        raise OperatorError(
            "This directory is paired with One Silo, but MEMORY_MODE is not set."
            " Set it to cloud or hybrid to use One Silo, or to embedded to keep memory here."
        )
    return MemoryMode.EMBEDDED
