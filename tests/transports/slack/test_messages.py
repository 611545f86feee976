"""Slack's ids, markup and message objects, without a connection."""

import pytest

from silobuzz.domain.channels import RESTRICTED_ROLE, Channel
from silobuzz.domain.events import MessageDeleted, MessageEdited
from silobuzz.domain.reactions import ReactionKind
from silobuzz.transports.codec import JournalCodec
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.codec import encode_event, get_event_author
from silobuzz.transports.slack.directory import get_role, parse_conversation
from silobuzz.transports.slack.links import build_permalink
from silobuzz.transports.slack.markup import MentionNames, decode_mrkdwn
from silobuzz.transports.slack.messages import (
    build_reaction_removal,
    parse_message,
    parse_message_event,
)

TS, ROOT_TS = "1700000100.000200", "1700000000.000100"
NAMES = MentionNames(
    {ids.build_user_id("UANA"): "Ana <b>"},
    {"C1": Channel("C1", name="general", is_open=True), "C2": Channel("C2", name="layoffs")},
)


def build_message(**fields):
    return {"type": "message", "ts": TS, "user": "UANA", "text": "We ship on Friday"} | fields


def parse_text(**fields):
    return parse_message(build_message(**fields), "C1", NAMES).posted.text


def test_ids_are_reversible_and_never_match_another_transport():
    message = ids.build_message_id("C1", TS)
    assert ids.get_message_ts("C1", message) == TS
    assert message[:16] != ids.build_message_id("C2", TS)[:16]
    assert ids.get_message_ts("C2", message) is ids.get_message_ts("C1", "f" * 64) is None
    assert ids.get_slack_user_id(ids.build_user_id("U012AB3CD")) == "U012AB3CD"
    for other in (ids.build_user_id("name:ana"), "f" * 64, "0" * 64, ""):
        assert ids.get_slack_user_id(other) is None


def test_permalink_of_a_reply_names_its_thread():
    message, root = ids.build_message_id("C1", TS), ids.build_message_id("C1", ROOT_TS)
    assert build_permalink("C1", message, root, "https://acme.slack.com/") == (
        f"https://acme.slack.com/archives/C1/p1700000100000200?thread_ts={ROOT_TS}&cid=C1"
    )


@pytest.mark.parametrize(
    ("mrkdwn", "expected"),
    [
        ("<@UANA> and <@UBEN|ben> and <@UEVE>", "@Ana <b> and @ben and @UEVE"),
        ("<#C1> <#C2|> <#C3|old>", "#general #C2 #old"),
        ("<!channel> <!here|@here> <!subteam^S1|@ops>", "@channel @here @ops"),
        ("<!date^1700000000^{date}|14 Nov>", "14 Nov"),
        ("&lt;@UANA&gt; &amp;lt; a &amp; b", "<@UANA> &lt; a & b"),
        ("<https://a.example/?x=1&amp;y=2|docs>", "[docs](https://a.example/?x=1&y=2)"),
        ("<http://a.example|a.example> <mailto:a@b.example|a@b.example>", "a.example a@b.example"),
        ("<https://files.example/f?t=xoxe-1-2&amp;v=1>", "https://files.example/f?v=1"),
        ("~Friday~ Monday, ~5 or ~6 `~a~` ~/a ~/b", "~~Friday~~ Monday, ~5 or ~6 `~a~` ~/a ~/b"),
        ("&gt;&gt;&gt; one\ntwo", "> one\n> two"),
    ],
)
def test_mrkdwn_is_decoded_once(mrkdwn, expected):
    assert decode_mrkdwn(mrkdwn, NAMES) == expected


def test_text_has_file_names_and_bot_layouts_but_no_copies_or_secrets():
    file = {"name": "plan.pdf", "url_private": "https://files.example/plan.pdf?t=xoxe-1-2"}
    assert parse_text(text="", files=[file, {"mode": "tombstone", "name": "gone"}]) == (
        "Attachment: plan.pdf https://files.example/plan.pdf"
    )
    shared = {"is_share": True, "text": "private text"}
    assert parse_text(attachments=[shared], root={"text": "root"}) == "We ship on Friday"
    section = {"type": "section", "text": {"type": "mrkdwn", "text": "Build failed"}}
    attachments = [shared, {"fields": [{"title": "Branch", "value": "main"}]}]
    text = parse_text(bot_id="B1", text="fallback", blocks=[section], attachments=attachments)
    assert text == "Build failed\nBranch: main"
    assert parse_text(text="the token is xoxb-1234567890-abcdefghij") == "the token is [secret]"


@pytest.mark.parametrize("value", [None, 7, [], [None, {"type": [], "elements": 1}], {"ts": 1}])
def test_fields_of_the_wrong_type_raise_nothing(value):
    keys = "ts user text subtype thread_ts edited reactions files blocks attachments bot_id message"
    for key in keys.split():
        for subtype in ("bot_message", "message_changed", "message_deleted"):
            parse_message_event(build_message(**{"subtype": subtype, key: value}), "C1", NAMES)


def test_live_changes_have_the_ids_that_history_gives():
    edited = build_message(text="We ship on Monday", edited={"ts": "1700000200.000000"})
    change = {"subtype": "message_changed", "ts": "1700000200.000300"}
    edit = parse_message_event(
        change | {"message": edited, "previous_message": build_message()}, "C1", NAMES
    )
    assert isinstance(edit, MessageEdited)
    assert edit == parse_message(edited, "C1", NAMES).edit
    unfurled = edited | {"attachments": [{"from_url": "https://a.example", "text": "A page"}]}
    unfurl = change | {"message": unfurled, "previous_message": edited}
    assert parse_message_event(unfurl, "C1", NAMES) is None
    tombstone = change | {"message": build_message(subtype="tombstone", user="USLACKBOT")}
    deletion = parse_message_event({"subtype": "message_deleted", "deleted_ts": TS}, "C1", NAMES)
    assert isinstance(deletion, MessageDeleted)
    assert deletion == parse_message_event(tombstone, "C1", NAMES)
    assert parse_message(build_message(subtype="channel_join"), "C1", NAMES) is None


def test_every_event_survives_the_inbox():
    message = build_message(
        text="<@UBEN> a &amp;lt; b",
        thread_ts=ROOT_TS,
        edited={"ts": "1700000200.000000"},
        reactions=[
            {"name": "+1::skin-tone-2", "users": ["UBEN"]},
            {"name": "tada", "users": ["U2"]},
        ],
    )
    parsed, codec = parse_message(message, "C1", NAMES), JournalCodec()
    [reaction] = parsed.reactions
    assert reaction.kind is ReactionKind.APPROVE
    for event in (parsed.posted, parsed.edit, reaction, build_reaction_removal(reaction)):
        assert codec.decode_event(encode_event(event), "C1", get_event_author(event)) == event
    assert codec.decode_text(parsed.edit.encoded_text) == "@UBEN a &lt; b"
    assert codec.decode_text("a &lt; b") == "a < b"


def test_guests_strangers_and_unknown_users_are_restricted():
    for user in (None, {"is_restricted": True}, {"is_stranger": True}, {"team_id": "T2"}):
        assert get_role(user, "T1") == RESTRICTED_ROLE
    assert get_role({"team_id": "T2", "is_admin": True}, "T1") == RESTRICTED_ROLE
    assert get_role({"team_id": "T1", "is_admin": True}, "T1") == "admin"
    assert not parse_conversation({"name": "no flags"}).is_open
    assert parse_conversation({"is_private": False, "is_pending_ext_shared": True}).is_external
