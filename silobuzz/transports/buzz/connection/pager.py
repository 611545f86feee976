"""Fetches pages past the first, one at a time, over the socket or else over HTTP."""

import structlog
import trio

from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.common.errors import Outage
from silobuzz.domain.ids import ChannelId
from silobuzz.transports.buzz import pagination, relay_http
from silobuzz.transports.buzz.connection.retries import read_confirming_empty
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.pagination import Position
from silobuzz.transports.buzz.relay_http import Filter, RelayInfo
from silobuzz.transports.buzz.session import ReadFailed, Session

log = structlog.get_logger()


class Pager:
    def __init__(
        self,
        identity: Identity,
        priority_gate: PriorityGate,
        session: Session,
        relay_url: str,
        relay_info: RelayInfo,
    ) -> None:
        self.page_size = relay_info.page_max
        self._is_buzz = relay_info.is_buzz
        self._session = session
        self._identity = identity
        self._priority_gate = priority_gate
        self._relay_url = relay_url
        self._socket_ignores_before_id = False
        self._lock = trio.Lock()

    async def fetch_page(
        self, channel: ChannelId, since: int, position: Position
    ) -> tuple[list[Event], Position | None]:
        """Return the page at `position` and the next position. Raises `ReadFailed`."""
        query = pagination.build_channel_filter(channel, since, self.page_size)
        return await self.fetch_matching_page(query, position)

    async def fetch_matching_page(
        self, query: Filter, position: Position
    ) -> tuple[list[Event], Position | None]:
        page = await self._query_page(query, position)
        if page is None:
            log.warning(
                "One second holds more events than this relay can page; some are missed",
                at=position.until,
            )
            return [], Position(position.until - 1)
        return page, pagination.get_next_position(page, self.page_size, position, query["kinds"])

    async def _query_page(self, query: Filter, position: Position) -> list[Event] | None:
        query_filter = pagination.build_page_filter(query, self.page_size, position)
        async with self._lock:
            await self._priority_gate.yield_to_foreground()
            if not (position.before_id and self._socket_ignores_before_id):
                page = await self._session.query_events([query_filter], background=True)
                # A page should repeat the last one's end. Without it, the read may have failed.
                page = page or await read_confirming_empty(
                    self._session, query_filter, background=True
                )
                if not pagination.is_before_id_ignored(page, position):
                    return page
                self._socket_ignores_before_id = True
            try:
                fetched = await relay_http.query_events(
                    self._relay_url, self._identity, query_filter, is_buzz=self._is_buzz
                )
            except Outage as outage:
                raise ReadFailed(str(outage)) from outage
        return (
            None
            if fetched is None or pagination.is_before_id_ignored(fetched, position)
            else fetched
        )
