"""Changes that come just after the agent has read the member lists, and before it acts on them."""

import attrs
import pytest
import trio

from silobuzz.journal.queues import inbox, progress
from silobuzz.journal.tables import channels
from silobuzz.services.commands.dispatch import Answerer
from silobuzz.testing.relay import NEW
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.connection.membership import Membership
from tests.waiting import wait_until


@pytest.fixture
def interrupt(monkeypatch):
    """Run an action during the next discovery of `channel_id`, and return the joined channels."""
    complete, report = Membership._fetch_missing, Membership._report_status

    async def interrupt(channel_id, action):
        outcomes, has_acted = [], trio.Event()

        async def fetch_and_act(membership, found, kind, expected):
            completed = await complete(membership, found, kind, expected)
            if kind == kinds.CHANNEL_METADATA and expected == channel_id and not has_acted.is_set():
                await action()
                has_acted.set()
            return completed

        async def record_status(membership, joined):
            outcomes.extend([set(joined)] * has_acted.is_set())
            await report(membership, joined)

        monkeypatch.setattr(Membership, "_fetch_missing", fetch_and_act)
        monkeypatch.setattr(Membership, "_report_status", record_status)
        await wait_until(lambda: outcomes)
        return outcomes[0]

    return interrupt


async def test_a_stale_member_list_does_not_bring_back_a_deleted_channel(workspace, eng, interrupt):
    """Otherwise an in-flight page of the channel would be stored and never erased."""

    async def delete_channel():
        workspace.relay.delete_channel(eng, notify=True)
        await wait_until(
            lambda: not workspace.tree.journal.read_blocking(channels.get_joined_channels)
        )

    await workspace.wait_until_idle()
    workspace.relay.add_member(eng, workspace.agent.public, "bot")
    assert await interrupt({eng}, delete_channel) == set()


async def test_a_stale_member_list_costs_no_request_its_answer(
    workspace, eng, interrupt, monkeypatch
):
    answer, requests, has_left = Answerer.answer_request, [], trio.Event()

    async def answer_slowly(answerer, request):
        await has_left.wait()
        return await answer(answerer, request)

    async def add_and_ask():
        workspace.relay.add_member(eng, workspace.agent.public, "bot")
        requests.append(workspace.post_message(workspace.bob, eng, "!memories"))
        await wait_until(
            lambda: is_received() or not workspace.relay.is_listening(workspace.agent.public, eng)
        )

    def is_received():
        return not workspace.tree.journal.read_blocking(inbox.filter_unseen, [requests[0].id])

    monkeypatch.setattr(Answerer, "answer_request", answer_slowly)
    workspace.relay.behavior = attrs.evolve(NEW, closes_on_removal=False)
    await workspace.wait_until_idle()
    workspace.relay.remove_member(eng, workspace.agent.public)
    assert await interrupt(set(), add_and_ask) == set()
    has_left.set()
    await workspace.wait_for_answer(requests[0])


@pytest.mark.parametrize("restriction", ["removal", "archiving"])
async def test_an_answer_is_retracted_once_its_channel_can_be_written_to_again(
    workspace, restriction
):
    eng, board = workspace.create_channel("eng"), workspace.create_channel("board", private=True)
    await workspace.start_agent()
    source = workspace.post_message(
        workspace.alice, eng, "we decided to hold the offsite in Lisbon"
    )
    await workspace.wait_until_idle()
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.bob, board, "!recall offsite")
    )
    await workspace.wait_until_idle()
    if restriction == "removal":
        workspace.relay.remove_member(board, workspace.agent.public)
    else:
        workspace.relay.archive_channel(board)
    workspace.delete_message(workspace.alice, source)
    await workspace.wait_until_idle()
    assert answer in workspace.relay.list_events(board)
    if restriction == "removal":
        workspace.relay.add_member(board, workspace.agent.public)
    else:
        workspace.relay.archive_channel(board, False)
    await workspace.relay.wait_until(lambda: answer not in workspace.relay.list_events(board))


async def test_a_reply_that_an_archived_channel_refused_is_sent_once_it_is_unarchived(
    workspace, eng
):
    await workspace.stop_agent()
    request = workspace.post_message(workspace.bob, eng, "!help")
    workspace.relay.archive_channel(eng)
    await workspace.start_agent()
    await wait_until(lambda: workspace.tree.journal.read_blocking(progress.list_dead_letters))
    workspace.relay.archive_channel(eng, archived=False)
    assert "!recall" in (await workspace.wait_for_answer(request)).content
