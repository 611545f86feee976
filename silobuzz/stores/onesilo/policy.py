"""The `StorePolicy` of One Silo. Importing it loads no client library."""

from silobuzz.domain.replication import StorePolicy

ONE_SILO_POLICY = StorePolicy(
    name="One Silo",
    composes_prose=True,
    locates_by_provenance=True,
    may_hold_untracked_memories=True,
)
