"""The demo's scene on Slack: permalinks, an inert `@channel`, and a guest's narrower audience."""

import re
import time
from pathlib import Path

from silobuzz.demo.stage import print_comment, print_message, print_title
from silobuzz.nlp.text.periods import DAY_SECONDS
from silobuzz.testing.slack import Message, User
from silobuzz.testing.slack.workspace import SlackWorkspace, open_slack_workspace
from silobuzz.transports.slack.markup import unescape_text

_LINK = re.compile(r"<(?P<url>[^|>]+)\|(?P<label>[^>]+)>")


async def play_slack_scene(directory: Path) -> None:
    print_title("The same agent on Slack (a fake one), where gus is a guest in #vendor")
    async with open_slack_workspace(directory) as workspace:
        slack, alice, bob = workspace.slack, workspace.alice, workspace.bob
        gus = slack.create_user("gus", is_restricted=True)
        workspace.create_channel("sales")
        workspace.create_channel("vendor", [alice, bob, gus])
        stage, yesterday = _SlackStage(workspace), time.time() - DAY_SECONDS
        stage.post_message(
            "sales", alice, "we decided to cap the catering budget at $9,000", yesterday
        )
        stage.post_message("vendor", bob, "<!channel> the loading dock closes at 4pm", yesterday)
        await workspace.start_agent()
        await workspace.wait_until_idle()
        answer = await stage.ask_question("sales", bob, "what is the catering budget?")
        for link in _LINK.finditer(answer):
            print_comment(f"“{link['label']}” links to {unescape_text(link['url'])}")
        await stage.ask_question("sales", bob, "when does the loading dock close?")
        print_comment("the quoted @channel is plain text, and notifies nobody")
        await stage.ask_question("vendor", alice, "what is the catering budget?")
        print_comment("#sales is public, but gus cannot read it")
        await workspace.stop_agent()


class _SlackStage:
    """Prints each message as Slack's client displays it."""

    def __init__(self, workspace: SlackWorkspace) -> None:
        self._workspace = workspace
        self._channels = {c.name: c.id for c in workspace.slack.conversations.values()}

    def post_message(
        self, channel: str, author: User, mrkdwn: str, at: float | None = None
    ) -> Message:
        agent = self._workspace.agent
        text = mrkdwn.replace("<!channel>", "@channel").replace(f"<@{agent.id}>", f"@{agent.name}")
        print_message(channel, author.name, text)
        return self._workspace.post_mrkdwn(author, self._channels[channel], mrkdwn, at=at)

    async def ask_question(self, channel: str, author: User, question: str) -> str:
        agent = self._workspace.agent
        request = self.post_message(channel, author, f"<@{agent.id}> {question}")
        answer = (await self._workspace.wait_for_answer(request)).text
        print_message(channel, agent.name, unescape_text(_LINK.sub(r"\g<label>", answer)))
        return answer
