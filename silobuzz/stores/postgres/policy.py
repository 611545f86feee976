"""The `StorePolicy` of the PostgreSQL store. Importing it loads no client library."""

from silobuzz.domain.replication import ReplicationScope, StorePolicy

POSTGRES_POLICY = StorePolicy(
    name="the shared database",
    scope=ReplicationScope.EVERYTHING,
    batch_max=256,
    candidate_limit=100,
    is_shared=True,
)
