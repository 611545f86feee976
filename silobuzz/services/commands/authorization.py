"""The permissions that a command can declare.

Each resolves the argument into the value that the handler receives, or raises `CommandDeclined`.
A handler therefore cannot obtain its target without passing the check.
"""

from silobuzz.domain.memory import Memory
from silobuzz.nlp.intent.commands import Command
from silobuzz.services.commands.context import ChatContext, TransactionContext
from silobuzz.services.commands.errors import CommandDeclined
from silobuzz.services.lifecycle import permissions


def allow_anyone(_context: object, command: Command) -> str:
    """Return the argument unchanged."""
    return command.argument


def require_reader(context: TransactionContext, command: Command) -> Memory:
    """Return the identified memory if it is readable."""
    return context.find_memory(command.argument)


def require_author_or_admin(context: TransactionContext, command: Command) -> Memory:
    """Return the identified memory if the caller is its author or an admin of its channel."""
    memory = context.find_memory(command.argument)
    if not context.can_change(memory):
        raise CommandDeclined(
            f"Only its author, or an owner or admin of its channel, can {command.name} that."
        )
    return memory


def require_author_or_admin_of_first(
    context: TransactionContext, command: Command
) -> tuple[Memory, Memory]:
    """Return two identified memories: one that the caller may change, and a readable one."""
    first_id, *_, last_id = command.argument.split()
    first = require_author_or_admin(context, Command(command.name, first_id))
    return first, context.find_memory(last_id)


def require_other_reviewer(context: ChatContext, command: Command) -> Memory:
    """Return the identified proposal if the caller is a reviewer and not its proposer."""
    proposal = context.find_proposal(command.argument)
    if proposal.author == context.principal.key:
        raise CommandDeclined(f"Someone other than its proposer must {command.name} that.")
    _require_reviewer(context, command, proposal)
    return proposal


def require_proposer_or_reviewer(context: ChatContext, command: Command) -> Memory:
    """Return the identified proposal if the caller is its proposer or a reviewer."""
    proposal = context.find_proposal(command.argument)
    if proposal.author != context.principal.key:
        _require_reviewer(context, command, proposal)
    return proposal


def _require_reviewer(context: ChatContext, command: Command, proposal: Memory) -> None:
    if context.request.by_bot or not permissions.can_review(
        context.principal.key, proposal, context.audience, context.approvers
    ):
        raise CommandDeclined(
            "Only a channel owner or admin, or an approver named by the operator,"
            f" can {command.name} that: no bot or workflow."
        )
