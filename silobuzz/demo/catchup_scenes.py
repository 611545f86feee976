"""The demo's scenes for a thread summary, a catch-up and a scheduled digest."""

import sqlite3
import time

import attrs

from silobuzz.demo.stage import DemoWorkspace, print_comment, print_title
from silobuzz.journal.tables import subscriptions
from silobuzz.nlp.text.periods import DAY_SECONDS
from silobuzz.transports.buzz.events import Event


async def play_catchup_scenes(demo: DemoWorkspace) -> None:
    workspace, start = demo.workspace, time.time() - 3 * 3600

    print_title("Catching up: a thread's outcome, and a channel's news")
    root = demo.post_message("support", "carol", "the label printer jams on every batch", at=start)
    for minute, (author, text) in enumerate(
        [("bob", "the rollers are worn"), ("alice", "we decided to lease a new printer")], 1
    ):
        demo.post_message("support", author, text, at=start + 60 * minute, reply_to=root)
    await demo.ask_question("support", "olga", "@silo summarize this thread", reply_to=root)
    demo.post_message(
        "support", "bob", "checkout was down for 40 minutes because the TLS certificate had expired"
    )
    await workspace.wait_until_idle()
    await demo.ask_question("eng", "olga", "@silo what did I miss in #support?")

    print_title("A daily digest is posted once, even if the agent was down at its hour")
    await demo.ask_question("board", "olga", "!subscribe daily at 8am #eng")
    await workspace.wait_until_idle()
    print_comment("the subscription is dated back a day, and the agent restarts")
    earlier_count = len(_list_board_posts(demo))
    await workspace.tree.journal.write(_rewind_subscriptions)
    await workspace.restart_agent()
    await demo.wait_until(lambda: len(_list_board_posts(demo)) > earlier_count)
    demo.print_message("board", "silo", _list_board_posts(demo)[-1].content)


def _rewind_subscriptions(db: sqlite3.Connection) -> None:
    for subscription in subscriptions.list_subscriptions(db):
        rewound = attrs.evolve(
            subscription,
            checked_at=subscription.checked_at - DAY_SECONDS,
            covered_through=subscription.covered_through - DAY_SECONDS,
        )
        subscriptions.save_subscription(db, rewound)


def _list_board_posts(demo: DemoWorkspace) -> list[Event]:
    published = demo.workspace.relay.published
    return [e for e in published if e.content and e.get_tag_value("h") == demo.channels["board"]]
