"""The `StorePolicy` of the onesilo-node. Importing it loads no client library."""

from silobuzz.domain.replication import StorePolicy

NODE_POLICY = StorePolicy(
    name="the node",
    is_listable=True,
    may_hold_untracked_memories=True,
    resolves_remote_ids=True,
)
