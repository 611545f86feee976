"""The policy of every store, for commands that run without opening one."""

import sqlite3

from silobuzz.domain.replication import StorePolicy
from silobuzz.journal.tables import meta
from silobuzz.stores.node.policy import NODE_POLICY
from silobuzz.stores.onesilo.policy import ONE_SILO_POLICY
from silobuzz.stores.postgres.policy import POSTGRES_POLICY

_POLICIES = {policy.name: policy for policy in (NODE_POLICY, ONE_SILO_POLICY, POSTGRES_POLICY)}


def get_active_policy(db: sqlite3.Connection) -> StorePolicy | None:
    """Return the policy of the store that the agent last started with, or None if it had none."""
    return _POLICIES.get(meta.get_value(db, meta.STORE_IN_USE))


def set_active_policy(db: sqlite3.Connection, policy: StorePolicy | None) -> None:
    """Record `policy` as that of the running agent's store."""
    meta.set_value(db, meta.STORE_IN_USE, policy.name if policy else None)
    untracked_store = policy.name if policy and policy.may_hold_untracked_memories else None
    meta.set_value(db, meta.UNTRACKED_STORE, untracked_store)
