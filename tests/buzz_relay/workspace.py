"""A workspace on a real Buzz relay, driven only through the relay's public protocol."""

import contextlib
import json
import secrets
import uuid

import trio

from silobuzz.testing import WAIT_SECONDS
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.buzz.relay_http import RelayInfo
from silobuzz.transports.buzz.reply_events import ANSWERS_TAG
from silobuzz.transports.buzz.session import open_session
from silobuzz.transports.buzz.threads import build_reply_tags, parse_thread
from silobuzz.transports.timing import Timeouts
from tests.process import read_log, run_agent_process

ADD_MEMBER, REMOVE_MEMBER, EDIT_CHANNEL, CREATE_CHANNEL, DELETE_CHANNEL = (
    9000,
    9001,
    9002,
    9007,
    9008,
)
ADMIT_TO_WORKSPACE, OPEN_DM = 9030, 41010
TIMEOUT_SECONDS = 2 * WAIT_SECONDS
"""Longer than a quota window, and than two membership checks."""

_POLL_SECONDS = 0.2


async def wait_until(predicate):
    """Return the first true result of the async function `predicate`."""
    with trio.fail_after(TIMEOUT_SECONDS):
        while not (result := await predicate()):  # noqa: ASYNC110
            await trio.sleep(_POLL_SECONDS)
    return result


class BuzzWorkspace:
    """Every key is new, so tests share neither channels nor quotas. `alice` owns the channels."""

    def __init__(self, url, owner, directory):
        self.url, self.owner, self.directory = url, owner, directory
        self.agent, self.alice, self.bob = (Keys.generate() for _ in range(3))
        self.settings = {
            "BUZZ_RELAY_URL": url,
            "AGENT_SECRET_KEY": self.agent.get_secret_hex(),
            "AGENT_HANDLE": "silo",
        }
        self.channel_ids = []

    def get_identity(self, keys):
        auth_tag = self.settings.get("BUZZ_AUTH_TAG") if keys is self.agent else None
        return Identity(keys, ["test"], attestation=auth_tag and json.loads(auth_tag))

    def open_session(self, keys):
        return open_session(self.url, self.get_identity(keys), RelayInfo(is_buzz=True), Timeouts())

    async def query_events(self, keys, query):
        async with self.open_session(keys) as session:
            return await session.query_events([query])

    async def send_event(self, keys, event):
        """Return the relay's OK result for `event`, retrying while it is rate limited."""
        async with self.open_session(keys) as session:
            return await wait_until(lambda: session.publish_event(event))

    async def publish_event(self, keys, kind, content="", tags=(), at=None):
        event = sign_event(keys, kind, content, [*tags, ["nonce", secrets.token_hex(4)]], at=at)
        result = await self.send_event(keys, event)
        assert result.accepted, result.reason
        return event

    async def admit_key(self, keys):
        if self.owner:
            await self.publish_event(self.owner, ADMIT_TO_WORKSPACE, tags=[["p", keys.public]])

    async def create_channel(self, name, *, visibility="private", type="stream", with_agent=True):
        channel = str(uuid.uuid4())
        tags = [["h", channel], ["name", name], ["visibility", visibility], ["channel_type", type]]
        await self.publish_event(self.alice, CREATE_CHANNEL, tags=tags)
        self.channel_ids.append(channel)
        await self.add_member(channel, self.bob, "member")
        if with_agent:
            await self.add_member(channel, self.agent, "bot")
        return channel

    async def add_member(self, channel, keys, role):
        tags = [["h", channel], ["p", keys.public], ["role", role]]
        await self.publish_event(self.alice, ADD_MEMBER, tags=tags)

    async def remove_member(self, channel, keys):
        await self.publish_event(
            self.alice, REMOVE_MEMBER, tags=[["h", channel], ["p", keys.public]]
        )

    async def delete_channel(self, channel):
        await self.publish_event(self.alice, DELETE_CHANNEL, tags=[["h", channel]])
        self.channel_ids.remove(channel)

    async def open_dm(self, keys):
        result = await self.send_event(
            keys, sign_event(keys, OPEN_DM, tags=[["p", self.agent.public]])
        )
        return json.loads(result.reason.removeprefix("response:"))["channel_id"]

    async def post_message(
        self, keys, channel, text, *, kind=kinds.MESSAGE, parent=None, tags=(), at=None
    ):
        thread = build_reply_tags(parse_thread(parent)[0] or parent.id, parent.id) if parent else []
        return await self.publish_event(keys, kind, text, [["h", channel], *thread, *tags], at)

    async def list_answers(self, keys, channel):
        query = {"kinds": sorted(kinds.CHAT), "#h": [channel], "authors": [self.agent.public]}
        return await self.query_events(keys, query)

    async def wait_for_answer(self, keys, request):
        async def find_answer():
            answers = await self.list_answers(keys, request.get_tag_value("h"))
            return next(
                (event for event in answers if event.get_tag_value(ANSWERS_TAG) == request.id), None
            )

        return await wait_until(find_answer)

    async def ask_agent(self, keys, channel, text, **options):
        return await self.wait_for_answer(
            keys, await self.post_message(keys, channel, text, **options)
        )

    async def ask_until_contains(self, channel, text, expected):
        """Ask `text` until the answer contains `expected`: history loads in the background."""

        async def has_expected():
            return expected in (await self.ask_agent(self.bob, channel, text)).content

        await wait_until(has_expected)

    @contextlib.asynccontextmanager
    async def run_agent(self, ready_text="Connected to"):
        """Run `silobuzz run` until the block ends. No actor may crash."""
        (self.directory / "agent.log").unlink(missing_ok=True)
        async with run_agent_process(self, listening=False) as process:
            try:
                await self.wait_for_log(ready_text)
                yield
            finally:
                print(read_log(self))
            assert process.returncode is None
            assert "An actor failed" not in read_log(self)

    async def wait_until_disconnected(self):
        """Do nothing for `run_agent_process`: a real relay does not expose its connections."""

    async def wait_for_log(self, text):
        async def is_logged():
            return text in read_log(self)

        await wait_until(is_logged)

    def is_on_disk(self, word):
        contents = []
        for path in (self.directory / ".silo").iterdir():
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                contents.append(path.read_bytes())
        return any(word.encode() in content for content in contents)

    async def wait_until_erased(self, word):
        async def is_erased():
            return not self.is_on_disk(word)

        await wait_until(is_erased)
