"""A running agent with something on each of the operator's pages."""

import time
from types import SimpleNamespace

from silobuzz.domain.memory import Kind
from silobuzz.journal.queues import inbox
from silobuzz.journal.tables.audit import Interface
from silobuzz.services.lifecycle import review
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.codec import encode_event
from silobuzz.transports.buzz.events import sign_event
from tests.console.client import start_console

MARKUP = '<img src=x onerror="document.title=1">'
PRIVATE_TEXT = "We decided to buy Zebracorp for nine million."


async def start_populated_console(workspace):
    alice, bob, now = workspace.alice, workspace.bob, int(time.time())
    eng = workspace.create_channel("eng")
    board = workspace.create_channel("board", [bob], private=True)
    dm = workspace.create_dm(alice)
    workspace.post_message(alice, eng, "The launch is on March 3.", at=now - 2 * 86400)
    workspace.post_message(alice, eng, "Update: the launch has moved to March 10.", at=now - 60)
    workspace.post_message(bob, board, PRIVATE_TEXT, at=now - 86400)
    await start_console(workspace)
    question = workspace.post_message(bob, eng, "@silo when is the launch?")
    workspace.add_reaction(bob, await workspace.wait_for_answer(question), "👎")
    await workspace.ask_agent(bob, eng, "@silo who waters the office plants?")
    await workspace.wait_until_idle()
    proposals = [
        await add_proposal(workspace, eng, "Refunds take five days."),
        await add_proposal(workspace, board, f"Paste {MARKUP} here."),
    ]
    return SimpleNamespace(eng=eng, board=board, dm=dm, proposals=proposals)


async def add_proposal(workspace, channel, text):
    proposer = review.Principal(workspace.carol.public, "carol", Interface.API)
    submission = review.build_submission(proposer, Kind.FACT, text, channel, time.time())
    return await workspace.tree.journal.write(review.add_proposal, submission)


async def add_dead_letter(workspace, channel, text):
    """Store a message as an event that has failed, without sending it to the agent."""
    event = sign_event(workspace.alice, kinds.MESSAGE, text, [["h", channel]])
    row = (channel, inbox.InboxQueue.LIVE, event.pubkey, encode_event(event), time.time())
    query = "INSERT INTO inbox VALUES (NULL, ?, ?, 0, ?, ?, ?, 'ValueError at codec.py:1')"
    await workspace.tree.journal.write(lambda db: db.execute(query, row))
