"""A validated call of a tool, and its result."""

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import MemoryId
from silobuzz.journal.tables.grants import Access
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.principals import Caller, Scope
from silobuzz.server.tool_results import ToolResponse


@attrs.frozen
class ToolCall[Arguments]:
    caller: Caller
    scope: Scope
    arguments: Arguments = attrs.field(repr=False)

    @property
    def key(self) -> UserId:
        return self.caller.principal.key

    def require_write_or_propose_access(self) -> None:
        if self.scope.access is Access.READ:
            raise ApiError(ErrorCode.FORBIDDEN, "You may only read this silo or channel.")


@attrs.frozen
class ToolResult:
    response: ToolResponse = attrs.field(repr=False)
    memory_ids: tuple[MemoryId, ...] = ()
    """The ids that were returned, written or erased, for the audit log."""
    outcome: str = "ok"
