"""The workspace of `silobuzz demo --web`: a month of chat, and some use of the agent."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Kind
from silobuzz.journal.tables import console_credentials
from silobuzz.journal.tables.audit import Interface
from silobuzz.nlp.text.periods import DAY_SECONDS
from silobuzz.services.lifecycle import review
from silobuzz.testing.workspace import Workspace
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.keys import Keys

MEMBER_NAME = "Amara Okafor"

_HISTORY_PATH = Path(__file__).with_name("web_history.txt")
_CONVERSATION = re.compile(r"^\[(\w+), (\d+), (\d+)\]\n((?:.+\n)+)", re.MULTILINE)
_TURN_SECONDS = 180
_STARTUP_TIMEOUT_SECONDS = 300
_OWNER_NAME = "Olivia Brandt"
_NAMES = (
    *(_OWNER_NAME, MEMBER_NAME, "Priya Nair", "Tomas Novak"),
    *("Mei Tanaka", "Jonas Berg", "Dmitri Petrov", "Sam Whitfield"),
)
_OPEN_CHANNELS = ("eng", "product", "support", "ops", "random")
_REQUESTS = (
    ("Sam", "eng", "@silo when does the payments migration launch?", "👍"),
    ("Jonas", "support", "@silo what discount does Harbor Cycles get?", "👍"),
    ("Mei", "product", "@silo what is the spring campaign budget?", "👍"),
    ("Tomas", "ops", "@silo who is our contact at Veloparcel?", "👎"),
    ("Dmitri", "random", "@silo what is the parental leave allowance?", ""),
    ("Amara", "product", "!subscribe weekly #product #support", ""),
    ("Amara", "support", "!watch Harbor Cycles", ""),
)
_PROPOSALS = (
    (Kind.FACT, "Ledgerline's webhooks are retried for 72 hours, so handlers must be idempotent."),
    (Kind.DECISION, "Staging is rebuilt from an anonymized production snapshot every Sunday."),
)


@attrs.frozen
class WebDemo:
    workspace: Workspace
    people: dict[str, Keys]
    """Keyed by first name."""
    channels: dict[str, ChannelId]
    member_dm: ChannelId

    async def issue_link(self, *, as_member: bool) -> str:
        """Return a sign-in link for `MEMBER_NAME`, or else for the operator."""
        journal, member = self.workspace.tree.journal, self.people[_get_first_name(MEMBER_NAME)]
        origin = await journal.read(console_credentials.get_origin) or ""
        holder = (member.public, self.member_dm) if as_member else (None, None)
        return await journal.write(console_credentials.issue_link, origin, time.time(), *holder)


async def start_web_demo(workspace: Workspace) -> WebDemo:
    """Fill `workspace`, and start its agent on a free loopback port."""
    demo = _create_directory(workspace)
    _post_history(demo)
    await workspace.start_agent(SILOBUZZ_LISTEN="127.0.0.1:0")
    await workspace.wait_until_idle(_STARTUP_TIMEOUT_SECONDS)
    for name, channel, text, reaction in _REQUESTS:
        request = workspace.post_message(demo.people[name], demo.channels[channel], text)
        answer = await workspace.wait_for_answer(request, _STARTUP_TIMEOUT_SECONDS)
        if reaction:
            workspace.add_reaction(demo.people[name], answer, reaction)
    proposer = review.Principal(UserId(Keys.generate().public), "coding-agent", Interface.MCP)
    for kind, text in _PROPOSALS:
        draft = review.build_submission(proposer, kind, text, demo.channels["eng"], time.time())
        await workspace.tree.journal.write(review.add_proposal, draft)
    await workspace.wait_until_idle(_STARTUP_TIMEOUT_SECONDS)
    return demo


def _create_directory(workspace: Workspace) -> WebDemo:
    relay = workspace.relay
    people = {_get_first_name(name): relay.create_user(name) for name in _NAMES}
    admin_roles = {
        workspace.agent.public: "bot",
        people[_get_first_name(_OWNER_NAME)].public: "owner",
        people["Priya"].public: "admin",
    }
    roles = {person.public: "member" for person in people.values()} | admin_roles
    channels = {name: relay.create_channel(name, dict(roles)) for name in _OPEN_CHANNELS}
    channels["leadership"] = relay.create_channel("leadership", admin_roles, private=True)
    dm = workspace.create_dm(people[_get_first_name(MEMBER_NAME)])
    return WebDemo(workspace, people, channels, dm)


def _post_history(demo: WebDemo) -> None:
    for channel, started_at, lines in _iterate_conversations():
        root: Event | None = None
        for index, line in enumerate(lines):
            name, _, text = line.removeprefix("> ").partition(": ")
            event = demo.workspace.post_message(
                demo.people[name],
                demo.channels[channel],
                text,
                at=started_at + index * _TURN_SECONDS,
                reply_to=root if line.startswith("> ") else None,
            )
            root = root or event


def _iterate_conversations() -> Iterator[tuple[str, float, list[str]]]:
    """Yield the channel name, the start time and the lines of each conversation."""
    midnight = time.mktime((*time.localtime()[:3], 0, 0, 0, 0, 0, -1))
    for channel, days_ago, hour, body in _CONVERSATION.findall(_HISTORY_PATH.read_text("utf-8")):
        yield channel, midnight - int(days_ago) * DAY_SECONDS + int(hour) * 3600, body.splitlines()


def _get_first_name(name: str) -> str:
    return name.partition(" ")[0]
