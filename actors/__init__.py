"""A small actor runtime on Trio: typed mailboxes, and supervisors that restart what fails."""

from actors._child import (
    ChildSpec,
    ChildState,
    ChildStatus,
    CrashReport,
    Escalation,
    Restart,
    RestartPolicy,
)
from actors._mailbox import Address, AddressGroup, Inbox, Mailbox, Reply
from actors._supervisor import OnDemandSupervisor, Supervisor

__all__ = [
    "Address",
    "AddressGroup",
    "ChildSpec",
    "ChildState",
    "ChildStatus",
    "CrashReport",
    "Escalation",
    "Inbox",
    "Mailbox",
    "OnDemandSupervisor",
    "Reply",
    "Restart",
    "RestartPolicy",
    "Supervisor",
]
