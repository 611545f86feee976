"""One Silo's memory tools, with an option for each behavior that its docs leave unspecified."""

import json
import uuid
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import attrs
from mcp import types

from silobuzz.testing.node.rows import Row, search_rows

Payload = dict[str, Any]


class _ToolError(Exception):
    pass


@attrs.define
class Tools:
    grants: dict[str, str] = attrs.Factory(dict)
    """`read_write` or `read_only`, for each silo besides the default."""
    absent: set[str] = attrs.Factory(set)
    structured: bool = True
    """Whether a payload is `structuredContent`, or JSON in a text block."""
    as_documented: bool = False
    """Whether to answer in the shapes of the docs, where the server is known to differ."""
    holds_writes: bool = False
    reports_stored: bool = False
    delays_ingestion: bool = False
    """Whether writes wait for `ingest_pending`."""
    rewrites_text: bool = False
    """Whether ingestion drops the trailer."""
    errors: list[str] = attrs.Factory(list)
    """The next calls fail with these messages."""

    default_silo_id: str = attrs.Factory(lambda: str(uuid.uuid4()))
    calls: list[tuple[str, Payload]] = attrs.Factory(list)
    _rows: defaultdict[str, list[Row]] = attrs.Factory(lambda: defaultdict(list))
    _queued: list[tuple[str, Row]] = attrs.Factory(list)

    def get_rows(self, silo_id: str) -> list[Row]:
        return self._rows[self._resolve_silo_id(silo_id)]

    def ingest_pending(self) -> None:
        for silo_id, row in self._queued:
            text = row.content.rpartition("\n\n[buzz ")[0] if self.rewrites_text else ""
            self.get_rows(silo_id).append(attrs.evolve(row, content=text or row.content))
        self._queued.clear()

    async def list_tools(self, context: Any, params: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(name=name, input_schema={"type": "object"})
            for name in self._get_enabled_tools()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self, context: Any, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = params.arguments or {}
        self.calls.append((params.name, arguments))
        try:
            if self.errors:
                raise _ToolError(self.errors.pop(0))
            if (tool := self._get_enabled_tools().get(params.name)) is None:
                raise _ToolError(f"Unknown tool: {params.name}")
            payload = tool(**arguments)
        except (_ToolError, TypeError) as error:  # The second is a missing or unknown argument.
            return types.CallToolResult(content=[_build_text_content(str(error))], is_error=True)
        if self.structured:
            return types.CallToolResult(content=[], structured_content=payload)
        return types.CallToolResult(content=[_build_text_content(json.dumps(payload))])

    def _get_enabled_tools(self) -> dict[str, Callable[..., Payload]]:
        tools: dict[str, Callable[..., Payload]] = {
            "get_scope": self._get_scope,
            "silo_remember": self._add_memory,
            "silo_recall": self._recall_memories,
            "silo_ask": self._answer_question,
            "silo_forget": self._forget_memories,
            "silo_search_memories": self._search_memories,
            "silo_get_context": self._get_context,
        }
        return {name: tool for name, tool in tools.items() if name not in self.absent}

    def _resolve_silo_id(self, silo_id: str) -> str:
        return self.default_silo_id if silo_id.lower() in ("default", "@default") else silo_id

    def _get_access_levels(self) -> dict[str, str]:
        return {self.default_silo_id: "read_write"} | self.grants

    def _open_silo(self, silo_id: str, *, writing: bool = False) -> list[Row]:
        access = self._get_access_levels().get(self._resolve_silo_id(silo_id))
        if access is None or (writing and access != "read_write"):
            raise _ToolError(f"This connection has no such grant for silo {silo_id}")
        return self.get_rows(silo_id)

    def _get_scope(self) -> Payload:
        title = "title" if self.as_documented else "name"
        silos = [
            {"silo_id": silo, title: "A silo", "access": access}
            | {"is_default": silo == self.default_silo_id, "memory_count": len(self.get_rows(silo))}
            for silo, access in self._get_access_levels().items()
        ]
        return {"silos": silos, "default_silo_id": self.default_silo_id, "available_shapes": []}

    def _add_memory(self, silo_id: str, content: str) -> Payload:
        rows = self._open_silo(silo_id, writing=True)
        if self.holds_writes:
            replaced = [{"id": row.id} for row in rows[-1:]]
            return {"status": "requires_confirmation", "would_replace_or_update": replaced}
        self._queued.append((silo_id, row := Row(content)))
        if not self.delays_ingestion:
            self.ingest_pending()
        return {"status": "stored", "id": row.id} if self.reports_stored else {"status": "queued"}

    def _recall_memories(self, silo_id: str, query: str, max_results: int = 10) -> Payload:
        hits = self._rank_rows(silo_id, query)[:max_results]
        result = {"memories": [_serialize_row(row) | {"score": score} for row, score in hits]}
        return {"query": query, "silo_id": silo_id} | (
            result if self.as_documented else {"context": result}
        )

    def _answer_question(self, silo_id: str, question: str) -> Payload:
        texts = [
            row.content.partition("\n\n[buzz ")[0] for row, _ in self._rank_rows(silo_id, question)
        ]
        answer = "\n".join(texts[:3]) or "I have nothing on that."
        return {"answer": answer, "_meta": {"silo_id": silo_id, "result_kind": "prose"}}

    def _forget_memories(self, silo_id: str, memory_ids: list[str]) -> Payload:
        rows = self._open_silo(silo_id, writing=True)
        deleted = [row.id for row in rows if row.id in memory_ids]
        rows[:] = [row for row in rows if row.id not in deleted]
        if self.as_documented:
            return {"deleted": deleted}
        return {
            "status": "forgotten",
            "silo_id": silo_id,
            "deleted_count": len(deleted),
            "deleted_memory_ids": deleted,
            "not_found_ids": [id_ for id_ in memory_ids if id_ not in deleted],
        }

    def _search_memories(self, silo_id: str, query: str) -> Payload:
        return {
            "memories": [
                _serialize_row(row) for row in self._open_silo(silo_id) if query in row.content
            ]
        }

    def _get_context(self, silo_id: str) -> Payload:
        return {"silo_id": silo_id, "memory_count": len(self._open_silo(silo_id))}

    def _rank_rows(self, silo_id: str, query: str) -> list[tuple[Row, float]]:
        if not query.strip():
            raise _ToolError("The query is empty")
        return search_rows(self._open_silo(silo_id), query)


def _serialize_row(row: Row) -> Payload:
    return {"id": row.id, "type": "fact", "content": row.content}


def _build_text_content(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text)
