"""The Web API's `conversations.*` methods, by the journal's channel ids.

Slack may change a channel's id. Message ids and tombstones are derived from the first one, so the
journal keeps it, and it is translated here.
"""

import sqlite3
import time
from collections.abc import Mapping

import attrs

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.tables import meta
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.fields import JsonObject, get_object, list_objects
from silobuzz.transports.slack.web_api import SlackError, WebApi

_PAGE_SIZE = 200
_ALIASES_KEY = "slack channel ids"


@attrs.frozen
class Page:
    messages: Mapping[int, JsonObject] = attrs.field(repr=False)
    """By `ts` in microseconds, in the order of the response."""
    fetched_at: float
    """The wall time before the request. Any later change may be missing."""
    next_cursor: str = ""


class Conversations:
    def __init__(self, api: WebApi, current_ids: dict[ChannelId, str]) -> None:
        """`current_ids` is the result of `load_current_ids`."""
        self._api = api
        self._current_ids = current_ids

    def get_slack_id(self, channel: ChannelId) -> str:
        return self._current_ids.get(channel, channel)

    def parse_channel_id(self, slack_id: object) -> ChannelId | None:
        """Return the journal's id for `slack_id`, or None if that is malformed."""
        if not (isinstance(slack_id, str) and ids.is_slack_channel_id(ChannelId(slack_id))):
            return None
        originals = (first for first, current in self._current_ids.items() if current == slack_id)
        return next(originals, ChannelId(slack_id))

    def record_id_change(self, db: sqlite3.Connection, channel: ChannelId, slack_id: str) -> None:
        self._current_ids = self._current_ids | {channel: slack_id}
        meta.set_value(db, _ALIASES_KEY, to_json(self._current_ids).decode())

    async def list_joined(self) -> dict[ChannelId, JsonObject]:
        listed = await self._api.fetch_list(
            "users.conversations",
            "channels",
            dict,
            types="public_channel,private_channel,mpim,im",
            limit=999,
        )
        return {channel: c for c in listed if (channel := self.parse_channel_id(c.get("id")))}

    async def fetch_info(self, channel: ChannelId) -> JsonObject | None:
        """Return None if `channel` is deleted, or is private and lacks the agent."""
        try:
            result = await self._api.call_method(
                "conversations.info", channel=self.get_slack_id(channel)
            )
        except SlackError:
            return None
        return get_object(result, "channel")

    async def fetch_members(self, channel: ChannelId, *, background: bool) -> list[str]:
        return await self._api.fetch_list(
            "conversations.members",
            "members",
            str,
            background=background,
            channel=self.get_slack_id(channel),
            limit=1000,
        )

    async def fetch_history_page(
        self,
        channel: ChannelId,
        oldest: int | None,
        latest: int | None,
        cursor: str = "",
        *,
        background: bool = False,
    ) -> Page:
        """Fetch a page of the top-level messages in an inclusive range of microseconds."""
        fetched_at = time.time()
        response, next_cursor = await self._api.fetch_page(
            "conversations.history",
            "messages",
            cursor,
            background=background,
            **self._build_arguments(channel, oldest, latest),
        )
        return Page(_index_by_ts(list_objects(response, "messages")), fetched_at, next_cursor)

    async def fetch_history(
        self, channel: ChannelId, oldest: int, latest: int | None, *, background: bool = False
    ) -> Page:
        """Fetch every top-level message in an inclusive range of microseconds."""
        arguments = self._build_arguments(channel, oldest, latest)
        return await self._fetch_messages("conversations.history", arguments, background)

    async def fetch_thread(
        self, channel: ChannelId, root_ts: int, *, background: bool = False
    ) -> Page:
        """Fetch a thread with its root. The result is empty if the root is deleted or hidden."""
        arguments = {**self._build_arguments(channel, None, None), "ts": ids.format_ts(root_ts)}
        fetched_at = time.time()
        try:
            return await self._fetch_messages("conversations.replies", arguments, background)
        except SlackError as error:
            if error.code != "thread_not_found":
                raise
            return Page({}, fetched_at)

    async def _fetch_messages(self, method: str, arguments: JsonObject, background: bool) -> Page:
        fetched_at = time.time()
        messages = await self._api.fetch_list(
            method, "messages", dict, background=background, **arguments
        )
        return Page(_index_by_ts(messages), fetched_at)

    def _build_arguments(
        self, channel: ChannelId, oldest: int | None, latest: int | None
    ) -> JsonObject:
        return {
            "channel": self.get_slack_id(channel),
            "oldest": ids.format_ts(oldest) if oldest else None,
            "latest": ids.format_ts(latest) if latest else None,
            "inclusive": True,
            "include_all_metadata": True,
            "limit": _PAGE_SIZE,
        }


def load_current_ids(db: sqlite3.Connection) -> dict[ChannelId, str]:
    """Return Slack's current id of each channel whose id has changed."""
    return dict(from_json(meta.get_value(db, _ALIASES_KEY) or "{}"))


def _index_by_ts[Message: JsonObject](messages: list[Message]) -> dict[int, JsonObject]:
    return {ids.get_microseconds(ts): m for m in messages if ids.is_ts(ts := m.get("ts"))}
