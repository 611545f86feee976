"""Answers as mrkdwn: inert quotations, permalinks and the size limit."""

import re

import attrs
import pytest

from silobuzz.domain.answers import Answer, Code, DisplayNames, Name, Paragraph, Section, Summary
from silobuzz.domain.channels import Channel
from silobuzz.domain.memory import Kind, Memory, ResultItem, get_memory_id
from silobuzz.services.answers.remote_citations import build_citable_memories
from silobuzz.stores.protocol import SourceLocation, StoredMemory
from silobuzz.transports.rendering import ANSWER_CHARACTERS_MAX, MarkdownRenderer
from silobuzz.transports.slack.ids import build_message_id, build_user_id
from silobuzz.transports.slack.rendering import SlackRenderer

PERMALINK = "https://acme.slack.com/archives/C1/p1700000000000100"
MESSAGE_ID = build_message_id("C1", "1700000000.000100")


def build_answer(text, name="Ana", item_count=1):
    memory = Memory(
        id=get_memory_id(MESSAGE_ID),
        kind=Kind.TALK,
        text=text,
        channel="C1",
        author="ana",
        created_at=1700000000,
        event=MESSAGE_ID,
    )
    channel = Channel("C1", name=name, workspace_url="https://acme.slack.com/")
    heading = Paragraph.from_text(t"About <topic> {Code(text)} {Name(name)}")
    blocks = [Summary(text), Section(heading, [ResultItem(memory)] * item_count)]
    return Answer(blocks, DisplayNames({"ana": name}, {"C1": channel}))


@pytest.mark.parametrize(
    "text",
    ["<!channel> now", "`<!here>` <@U1>", "<https://a.example|b>", "*a* _b_ ~c~ @everyone #x :y:"],
)
def test_quoted_markup_is_inert(text):
    mrkdwn = SlackRenderer().render_answer(build_answer(text, name=text)).text
    assert re.findall(r"<[^>]*>?", mrkdwn) == [f"<{PERMALINK}|view message>"]
    assert not re.search(r"[*_~@#`]|:y:", re.sub(r"`[^`]*`", "", mrkdwn))


def test_markdown_cites_a_slack_message_by_its_permalink():
    markdown = MarkdownRenderer().render_answer(build_answer("We ship")).text
    assert f"[view message]({PERMALINK})" in markdown


def test_summary_numbers_its_links():
    answer = build_answer("We ship")
    summary = Summary("We ship", [answer.blocks[1].items[0].memory] * 2)
    mrkdwn = SlackRenderer().render_answer(Answer([summary], answer.display_names)).text
    assert mrkdwn.endswith(f"<{PERMALINK}|message 1>, <{PERMALINK}|message 2>")


def test_message_of_another_workspace_is_cited_without_an_event_id():
    memory = build_answer("We ship").blocks[1].items[0].memory
    stored = StoredMemory(
        memory=attrs.evolve(memory, author=build_user_id("U012AB3CD")),
        remote_id="1",
        location=SourceLocation("acme.slack.com", "eng", "Ana"),
    )
    (citable,) = build_citable_memories([stored], "other.slack.com", "bucket:default")
    assert (citable.memory.credit, citable.memory.id) == ("#eng at acme.slack.com", memory.id)


@pytest.mark.parametrize("text", ["We ship on Friday. " * 8, "a & b " * 900, "`<b>` " * 900])
def test_answer_fits_one_message(text):
    rendered = SlackRenderer().render_answer(build_answer(text, item_count=40))
    assert len(rendered.text) <= ANSWER_CHARACTERS_MAX
    assert rendered.has_more
    assert rendered.text.count("`") % 2 == 0
    assert not re.search(r"&(?!amp;|lt;|gt;)", rendered.text)
