"""The demo's scene for a topic's status, its experts, and an admin's rename."""

import time

from silobuzz.demo.stage import DemoWorkspace, print_title

_MESSAGES = (
    ("support", "bob", "nordvik wants a two year contract, but only if we support single sign-on"),
    ("eng", "alice", "we decided to offer nordvik 12% off the contract price"),
    ("eng", "carol", "I'll send nordvik the security questionnaire"),
    ("board", "olga", "nordvik may buy us next year, so be nice to them"),
    ("support", "bob", "nordvik signed the contract today, and their onboarding starts in March"),
)


async def play_topic_scene(demo: DemoWorkspace) -> None:
    print_title("A topic: where it stands, and who knows about it")
    start = time.time() - 850
    for index, (channel, author, text) in enumerate(_MESSAGES):
        demo.post_message(channel, author, text, at=start + 30 * index)
        await demo.workspace.wait_until_idle()
    await demo.ask_question("eng", "olga", "@silo where are we with Nordvik?")
    await demo.ask_question("eng", "olga", "!topics rename nordvik to Nordvik Marine")
    await demo.ask_question("eng", "olga", "@silo who knows about Nordvik?")
