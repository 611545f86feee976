"""History, and what is found after downtime."""

import time

import attrs
import pytest

from silobuzz.journal.tables import channels
from silobuzz.testing.slack import DISTRIBUTED, DOCUMENTED, INVERTED, UNLIMITED
from silobuzz.testing.slack.workspace import open_slack_workspace
from silobuzz.transports.slack.connection import reader
from silobuzz.transports.timing import PollIntervals
from tests.chat import DAY, DECISION, QUESTION
from tests.waiting import wait_until


def list_texts(workspace):
    query = "SELECT text FROM memories WHERE origin = 'message' ORDER BY created_at, text"
    return workspace.tree.journal.read_blocking(lambda db: [text for (text,) in db.execute(query)])


def post_old(workspace, channel, text, age_days, **options):
    at = time.time() - age_days * DAY
    return workspace.post_message(workspace.alice, channel, text, at=at, **options)


@pytest.fixture
def finished_scans(monkeypatch):
    """Has an item for each full rescan that has ended."""
    finished, finish_scan = [], reader.Reader._finish_scan

    async def finish_and_record(self, scan):
        await finish_scan(self, scan)
        finished.append(scan)

    monkeypatch.setattr(reader.Reader, "_finish_scan", finish_and_record)
    return finished


@pytest.mark.parametrize("behavior", [UNLIMITED, INVERTED], ids=["default", "inverted"])
async def test_changes_to_old_messages_and_threads_are_found(tmp_path, monkeypatch, behavior):
    monkeypatch.setattr(reader, "_RECENT_MESSAGES", 1)
    async with open_slack_workspace(tmp_path, attrs.evolve(behavior, page_size_max=2)) as workspace:
        eng = workspace.create_channel("eng")
        names = "first", "edited", "deleted", "root", "deleted root", "deleted thread", "last"
        old = {name: post_old(workspace, eng, name, 90 - index) for index, name in enumerate(names)}
        for text, root, fields in (
            ("edited reply", "root", {}),
            ("deleted reply", "root", {}),
            ("broadcast", "root", {"subtype": "thread_broadcast"}),
            ("orphan", "deleted root", {}),
            ("deleted orphan", "deleted thread", {}),
        ):
            old[text] = post_old(workspace, eng, text, 50, reply_to=old[root], **fields)
        await workspace.start_agent()
        await workspace.wait_until_idle()
        assert sorted(list_texts(workspace)) == sorted(old)
        await workspace.stop_agent()

        workspace.slack.faults = attrs.evolve(workspace.slack.faults, drop_live=1)
        for name, message in old.items():
            if name.startswith("deleted"):
                workspace.delete_message(message)
            elif name.startswith("edited"):
                workspace.edit_message(message, f"{name} again")
        question = workspace.post_message(workspace.bob, eng, "!help", reply_to=old["first"])
        await workspace.start_agent()
        await workspace.wait_until_idle()

        expected = [
            "broadcast",
            "edited again",
            "edited reply again",
            "first",
            "last",
            "orphan",
            "root",
        ]
        assert sorted(list_texts(workspace)) == expected
        assert len(workspace.list_answers(question)) == 1


async def test_a_hidden_or_expired_message_is_not_a_deletion(workspace, finished_scans):
    slack = workspace.slack
    free, retained = workspace.create_channel("free"), workspace.create_channel("retained")
    hidden_root = post_old(workspace, free, "hidden root", 100)
    post_old(workspace, free, "visible", 80)
    post_old(workspace, free, "reply to hidden", 70, reply_to=hidden_root)
    deleted = post_old(workspace, free, "deleted", 60)
    post_old(workspace, retained, "pinned", 50, pinned_to=[retained])
    expired = [post_old(workspace, retained, text, 40) for text in ("expired", "expired root")]
    expired.append(post_old(workspace, retained, "expired reply", 39, reply_to=expired[1]))
    post_old(workspace, retained, "recent reply", 2, reply_to=expired[1])
    await workspace.start_agent()
    await workspace.wait_until_idle()
    expected = [text for text in list_texts(workspace) if text != "deleted"]
    await workspace.stop_agent()

    slack.behavior = attrs.evolve(slack.behavior, visible_seconds=90 * DAY)
    slack.delete_message(deleted)
    for message in expired:
        slack.expire_message(message)
    await workspace.start_agent()
    await wait_until(lambda: len(finished_scans) == 2)
    await workspace.wait_until_idle()

    assert list_texts(workspace) == expected


async def test_another_organisations_retention_is_not_a_deletion(workspace, finished_scans):
    slack, eve = workspace.slack, workspace.slack.create_user("eve", team_id="T0OTHER")
    shared = workspace.create_channel("shared", [workspace.alice, eve], is_ext_shared=True)
    post_old(workspace, shared, "ours", 90)
    expired, _, deleted = (
        slack.post_message(eve, shared, text, at=time.time() - age_days * DAY, team="T0OTHER")
        for text, age_days in (("expired", 60), ("retained", 20), ("deleted", 10))
    )
    await workspace.start_agent()
    await wait_until(lambda: len(list_texts(workspace)) == 4)
    await workspace.stop_agent()

    slack.expire_message(expired)
    slack.delete_message(deleted)
    await workspace.start_agent()
    await wait_until(lambda: finished_scans)
    await workspace.wait_until_idle()

    assert list_texts(workspace) == ["ours", "expired", "retained"]


async def test_a_sweep_finds_a_dropped_edit_in_the_second_of_an_earlier_one(workspace):
    slack, eng = workspace.slack, workspace.create_channel("eng")
    workspace.set_poll_intervals(PollIntervals(sweep_seconds=0.1))
    await workspace.start_agent()
    message = workspace.post_message(workspace.alice, eng, "first")
    workspace.edit_message(message, "second")

    slack.faults = attrs.evolve(slack.faults, drop_live=1)
    workspace.edit_message(message, "third")

    await wait_until(lambda: list_texts(workspace) == ["third"])


async def test_a_rating_that_was_removed_during_downtime_goes_and_a_rejection_stays(workspace, eng):
    def list_ratings():
        query = "SELECT kind FROM feedback ORDER BY kind"
        return workspace.tree.journal.read_blocking(lambda db: db.execute(query).fetchall())

    workspace.post_message(workspace.alice, eng, DECISION)
    answer = await workspace.wait_for_answer(workspace.post_message(workspace.bob, eng, QUESTION))
    workspace.slack.add_reaction(workspace.carol, answer, "+1::skin-tone-2")
    await workspace.ask_agent(workspace.bob, eng, "@silo that's wrong", reply_to=answer)
    assert list_ratings() == [("disliked",), ("liked",)]
    await workspace.stop_agent()

    workspace.slack.remove_reaction(workspace.carol, answer, "+1::skin-tone-2")
    await workspace.start_agent()

    await wait_until(lambda: len(list_ratings()) < 2)
    assert list_ratings() == [("disliked",)]


async def test_history_is_read_to_its_end_when_cursors_expire(workspace):
    slack, eng = workspace.slack, workspace.create_channel("eng")
    expected = [post_old(workspace, eng, f"day {day}", 30 - day).text for day in range(15)]
    slack.behavior = attrs.evolve(slack.behavior, page_size_max=5)
    slack.faults = attrs.evolve(slack.faults, expire_cursor=1)

    await workspace.start_agent()

    await wait_until(lambda: list_texts(workspace) == expected)


async def test_a_deleted_file_and_a_bots_update_are_found_after_downtime(workspace, eng):
    slack, bot = workspace.slack, workspace.slack.create_user("ci", is_bot=True)
    deleted, hidden = (
        workspace.post_message(workspace.alice, eng, "see", files=[{"name": name}])
        for name in ("salaries.xls", "plan.pdf")
    )
    report = workspace.post_message(bot, eng, "the build is running")
    await workspace.wait_until_idle()
    await workspace.stop_agent()

    slack.update_message(deleted, files=[{"mode": "tombstone"}])
    slack.update_message(hidden, files=[{"mode": "hidden_by_limit"}])
    slack.update_message(report, text="the build has failed")
    await workspace.start_agent()

    expected = ["see", "see\nAttachment: plan.pdf", "the build has failed"]
    await wait_until(lambda: sorted(list_texts(workspace)) == expected)


async def test_a_bulk_change_is_read_again(workspace, eng):
    slack = workspace.slack
    slack.faults = attrs.evolve(slack.faults, drop_live=1)
    post_old(workspace, eng, "migrated", 30)
    slack.faults = attrs.evolve(slack.faults, drop_live=0)

    slack.send_event({"type": "channel_history_changed"})

    await wait_until(lambda: list_texts(workspace) == ["migrated"])


async def test_reads_stay_within_the_limits_and_a_question_goes_first(tmp_path):
    async with open_slack_workspace(tmp_path, DOCUMENTED) as workspace:
        slack = workspace.slack
        for _ in range(60):
            workspace.create_dm(workspace.bob)
        await workspace.launch_agent()

        def count_reads():
            return sum(method == "conversations.history" for method, _ in slack.calls)

        await slack.wait_until(lambda: count_reads() == 40)
        unread = set(slack.conversations) - {a.get("channel") for _, a in slack.calls}
        await workspace.ask_agent(workspace.bob, max(unread), "!help")

        assert (count_reads(), slack.rate_limited_counts) == (41, {})


async def test_a_distributed_app_answers_while_it_reads_history_across_a_restart(tmp_path):
    async with open_slack_workspace(
        tmp_path, attrs.evolve(DISTRIBUTED, window_seconds=0.2)
    ) as workspace:
        eng = workspace.create_channel("eng")
        for index in range(16):
            workspace.slack.post_message(
                workspace.alice, eng, "joined", at=time.time() - DAY - index, subtype="channel_join"
            )
        post_old(workspace, eng, "oldest", 2)

        def get_cursor():
            return workspace.tree.journal.read_blocking(channels.get_cursor, eng)

        await workspace.start_agent()
        await workspace.ask_agent(workspace.bob, eng, "!help")
        await wait_until(lambda: get_cursor().history_until != get_cursor().joined_at)
        await workspace.restart_agent()

        await wait_until(lambda: list_texts(workspace) == ["oldest"])
