"""The demo's scenes. Only the users' messages are scripted: the agent computes every answer."""

import time

from silobuzz.demo.stage import DemoWorkspace, print_comment, print_title
from silobuzz.nlp.text.periods import DAY_SECONDS
from silobuzz.testing.model import label_decisions
from silobuzz.testing.node import serve_node
from silobuzz.testing.onesilo import serve_one_silo


async def play_embedded_scenes(demo: DemoWorkspace) -> None:
    workspace, yesterday = demo.workspace, time.time() - DAY_SECONDS

    print_title("Yesterday, before the agent joined")
    for minute, (channel, author, text) in enumerate(
        [
            (
                "eng",
                "alice",
                "we decided to ship the payments migration on Friday, behind the flag",
            ),
            ("eng", "carol", "how about moving the nightly backups to 3am?"),
            ("eng", "alice", "lunch is here btw"),
            ("eng", "bob", "yeah let's do that"),
            ("eng", "bob", "I'll write the rollback runbook for the ledger"),
            ("board", "olga", "we decided the acquisition target is Northwind"),
        ]
    ):
        demo.post_message(channel, author, text, at=yesterday + 60 * minute)

    print_title("Today it joins, reads the history, and answers in another channel")
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await demo.ask_question(
        "support", "bob", "@silo what did we decide about the payments migration?"
    )
    await demo.ask_question("support", "bob", "@silo what did we decide about backups?")

    print_title("A plan changes: the current one leads")
    demo.post_message("eng", "alice", "update: the payments migration slipped to Monday")
    await demo.ask_question("eng", "carol", "@silo when does the payments migration ship?")

    print_title("An edit replaces what was remembered")
    original = demo.post_message("eng", "carol", "the grafana dashboards live on metrics.intranet")
    demo.edit_message("eng", "carol", original, "the grafana dashboards live on metrics.internal")
    await demo.ask_question("eng", "bob", "@silo where are the grafana dashboards?")

    print_title("A private channel stays private, even from its own members elsewhere")
    await demo.ask_question("eng", "alice", "@silo what is the acquisition target?")
    await demo.ask_question("board", "alice", "@silo what is the acquisition target?")

    print_title("Actors are killed in the middle of a flush, and nothing is lost")
    workspace.armed_failpoints += ["before the cut", "after the model call"]
    demo.post_message("eng", "alice", "we decided to rotate the signing keys every quarter")
    await demo.wait_until(lambda: not workspace.armed_failpoints)
    await workspace.wait_until_idle()
    for _, status in workspace.tree.root.get_status().walk_tree():
        if status.restarts:
            print_comment(f"the supervisor restarted {status.name.split()[0]}: {status.last_error}")
    await demo.ask_question("support", "carol", "@silo how often do we rotate the signing keys?")


async def play_hybrid_scene(demo: DemoWorkspace) -> None:
    workspace = demo.workspace
    print_title("Hybrid mode: a node distils, and only statements go to One Silo (both fakes)")
    async with serve_node(generate=_generate_statement) as node, serve_one_silo() as silo:
        await workspace.stop_agent()
        await workspace.start_agent(
            MEMORY_MODE="hybrid",
            NODE_URL=node.admin_url,
            NODE_LAN_URL=node.lan_url,
            NODE_ADMIN_TOKEN=node.admin_token,
            NODE_KEY=node.node_key,
            SILO_SERVER_URL=silo.url,
            SILO_API_KEY=silo.api_key,
        )
        await node.stop()
        print_comment("the node goes down")
        demo.post_message("eng", "bob", "ugh, the old vendor drives me up the wall")
        demo.post_message("eng", "alice", "we decided to move the status page to Fastly")
        await demo.ask_question("eng", "carol", "!recall status page")
        print_comment(f"the episode waits on disk, and One Silo holds: {silo.list_memories()}")
        await node.start()
        print_comment("the node comes back")
        await demo.wait_until(silo.list_memories)
        await workspace.wait_until_idle()
        first_lines = [memory.splitlines()[0] for memory in silo.list_memories()]
        print_comment(f"One Silo now holds: {first_lines}")
        print_comment(f"Bob's grumble reached One Silo: {b'up the wall' in silo.received}")
        await workspace.stop_agent()


def _generate_statement(prompt: str) -> str:
    """Fake the node's model: restate each decision in `prompt`."""
    return label_decisions(
        prompt, lambda text: f"The team {text[3:]}." if text.startswith("we decided") else None
    )
