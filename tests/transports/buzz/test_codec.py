"""`BuzzCodec`: the facts in each `MessageEvent`, and the format of the stored blobs."""

import json

import attrs
import pytest

from silobuzz.domain.events import DeletionAuthority, DocumentSaved, MessageDeleted, MessageEdited
from silobuzz.domain.memory import Kind, Memory
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.attestation import create_attestation
from silobuzz.transports.buzz.codec import BuzzCodec, encode_event, rebuild_event
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.buzz.threads import build_reply_tags

CODEC, SENDER = BuzzCodec(), Keys.generate()
ROOT, PARENT, AGENT, AUTHOR = "a" * 64, "b" * 64, "c" * 64, "d" * 64


def decode_event(event, author=SENDER.public):
    return CODEC.decode_event(encode_event(event), "eng", author)


def build_memory(message):
    return Memory(
        id=message.id[:16],
        kind=Kind.TALK,
        text=message.text,
        channel=message.channel,
        author=message.author,
        created_at=message.created_at,
        event=message.id,
    )


def test_stored_blobs_keep_the_released_format():
    event = sign_event(SENDER, kinds.MESSAGE, "hello", [["h", "eng"]], at=100)
    expected = [event.id, SENDER.public, 100, 9, [["h", "eng"]], "hello", event.sig]
    assert json.loads(encode_event(event)) == expected
    assert json.loads(decode_event(event).proof) == [9, [["h", "eng"]], event.sig, None, None]


def test_message_has_decoded_text_thread_and_addressees():
    tags = [*build_reply_tags(ROOT, PARENT), ["p", AGENT], ["mention", AGENT, "agent-address"]]
    message = decode_event(sign_event(SENDER, kinds.FORUM_COMMENT, "a &lt; b", tags))
    assert (message.text, message.thread, message.parent) == ("a < b", ROOT, PARENT)
    assert message.tagged_users == message.pinned_agents == [AGENT]
    assert message.in_forum


def test_author_tag_of_relay_signed_message_is_not_an_addressee():
    event = sign_event(SENDER, kinds.MESSAGE, "deployed", [["p", AUTHOR], ["p", AGENT]])
    message = decode_event(event, AUTHOR)
    assert (message.author, message.sender) == (AUTHOR, SENDER.public)
    assert message.tagged_users == [AGENT]
    assert rebuild_event(build_memory(message), message.proof) == event


def test_canvas_is_a_document():
    assert isinstance(decode_event(sign_event(SENDER, kinds.CANVAS, "# Plan")), DocumentSaved)


@pytest.mark.parametrize(("targets", "expected"), [([ROOT], ROOT), ([ROOT, PARENT], None)])
def test_edit_requires_exactly_one_target(targets, expected):
    event = sign_event(SENDER, kinds.EDIT, "&gt; 5", [["e", id_] for id_ in targets], at=100)
    assert decode_event(event) == MessageEdited(
        event.id, "eng", SENDER.public, 100, expected, "> 5", "&gt; 5"
    )


@pytest.mark.parametrize(
    ("kind", "authority"),
    [
        (kinds.DELETION, DeletionAuthority.AUTHOR),
        (kinds.MODERATED_DELETION, DeletionAuthority.MODERATOR),
        (kinds.SYSTEM, DeletionAuthority.SERVER),
    ],
)
def test_kind_determines_deletion_authority(kind, authority):
    notice = json.dumps({"type": "message_deleted", "target_event_id": ROOT})
    event = sign_event(SENDER, kind, notice, [["e", ROOT]], at=100)
    expected = MessageDeleted(event.id, "eng", SENDER.public, 100, ROOT, authority)
    assert decode_event(event) == expected


def test_rebased_proof_still_verifies():
    message = decode_event(sign_event(SENDER, kinds.MESSAGE, "!remember the code is blue"))
    memory = build_memory(message)
    note = attrs.evolve(memory, text="the code is blue")
    assert rebuild_event(note, CODEC.rebase_proof(message.proof, memory, note)).is_authentic()


def test_redacted_proof_keeps_owner_and_drops_text_and_attachments():
    owner = Keys.generate()
    tags = [create_attestation(owner, SENDER.public), ["imeta", "alt zanzibar"]]
    message = decode_event(sign_event(SENDER, kinds.MESSAGE, "&gt; zanzibar", tags))
    memory = build_memory(message)
    proof = CODEC.redact_proof(message.proof, memory)
    assert b"zanzibar" not in proof
    assert CODEC.get_proof_owner(proof, memory) == owner.public
