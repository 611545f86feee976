import json

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.transports.buzz import frames, pagination
from silobuzz.transports.buzz.attestation import create_attestation, get_attested_owner
from silobuzz.transports.buzz.events import Event, parse_event, sign_event
from silobuzz.transports.buzz.http_auth import (
    BadAuthorization,
    build_authorization,
    check_authorization,
)
from silobuzz.transports.buzz.keys import InvalidKey, Keys, encode_npub, parse_public_key
from silobuzz.transports.buzz.signatures import verify_signature
from silobuzz.transports.buzz.threads import parse_thread

OWNER, AGENT = Keys((1).to_bytes(32)), Keys((2).to_bytes(32))
A, B = "a" * 64, "b" * 64
ANY_TEXT = st.text(st.characters(codec=None))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(ANY_TEXT, inner, max_size=3),
    max_leaves=8,
)


def test_verification_accepts_the_first_vector_of_bip_340_and_our_signature():
    """Ours need not equal the vector's: builds of libsecp256k1 differ in their default nonce."""
    keys = Keys((3).to_bytes(32))
    assert keys.public.upper() == "F9308A019258C31049344F85F89D5229B531C845836F99B08601F113BCE036F9"
    published = (
        "e907831f80848d1069a5371b402410364bdf1c5f8307b0084c55f1ce2dca8215"
        "25f66a4a85ea8b71e482a74f382d2ce5ebeee8fdb2172f477df4900d310536c0"
    )
    assert verify_signature(keys.public, "00" * 32, published)
    assert verify_signature(keys.public, "00" * 32, keys.sign_digest(bytes(32)))


def test_a_signature_of_the_wrong_length_never_verifies():
    signature = AGENT.sign_digest(bytes(32))
    assert [
        verify_signature(AGENT.public, "00" * 32, s)
        for s in (signature, signature[:-2], signature + "00")
    ] == [True, False, False]


def test_keys_are_read_in_each_spelling():
    nsec = "nsec1vl029mgpspedva04g90vltkh6fvh240zqtv9k0t9af8935ke9laqsnlfe5"  # NIP-19's example.
    secret = "67dea2ed018072d675f5415ecfaed7d2597555e202d85b3d65ea4e58d2d92ffa"
    assert Keys.parse(nsec).public == Keys.parse(f" {secret.upper()}\n").public
    assert parse_public_key(encode_npub(AGENT.public)) == AGENT.public
    for invalid in (encode_npub(AGENT.public), "0" * 64, secret[:-1]):
        with pytest.raises(InvalidKey):
            Keys.parse(invalid)


@given(st.text(), st.lists(st.lists(st.text(), max_size=3), max_size=3))
def test_an_event_round_trips_and_any_change_invalidates_it(content, tags):
    event = parse_event(from_json(to_json(sign_event(AGENT, 9, content, tags).to_wire())))
    assert event.is_authentic()
    assert not attrs.evolve(event, content=content + " ").is_authentic()


def test_a_lone_surrogate_is_hashed_as_javascript_writes_it():
    assert to_json(["\ud83d é"]) == '["\\ud83d é"]'.encode()


@given(
    st.sampled_from(["EVENT", "OK", "CLOSED", "EOSE", "AUTH", "NOTICE"]) | JSON,
    st.lists(JSON, max_size=3),
)
def test_any_frame_is_a_value_or_nothing(verb, rest):
    assert isinstance(frames.parse_frame(json.dumps([verb, *rest])), frames.Frame | None)


@given(st.sampled_from([field.name for field in attrs.fields(Event)]), JSON)
def test_an_event_with_any_field_replaced_is_refused(field, value):
    wire = sign_event(AGENT, 9, "hello", [["h", "x"]]).to_wire()
    frame = frames.parse_frame(json.dumps(["EVENT", "s", wire | {field: value}]))
    assert frame is None or not frame.event.is_authentic() or value == wire[field]


@pytest.mark.parametrize(
    ("reason", "seconds"),
    [
        ("rate-limited: quota exceeded; retry in 42s", 42),
        ("rate-limited: busy", 1),
        ("error: no", None),
    ],
)
def test_a_refusal_says_how_long_to_wait(reason, seconds):
    assert frames.parse_retry_seconds(reason) == seconds


@pytest.mark.parametrize(
    ("tags", "thread"),
    [
        ([["e", A]], (None, None)),
        ([["e", A, "", "root"]], (None, None)),
        ([["e", A, "", "reply"]], (A, A)),
        ([["e", A, "", "root"], ["e", B, "", "reply"]], (A, B)),
    ],
)
def test_only_a_reply_mark_makes_a_thread(tags, thread):
    assert parse_thread(sign_event(AGENT, 9, tags=tags)) == thread


def test_an_attestation_is_valid_alone_and_within_its_conditions():
    signature = (  # The vector of NIP-OA.
        "8b7df2575caf0a108374f8471722b233c53f9ff827a8b0f91861966c3b9dd5cb"
        "2e189eae9f49d72187674c2f5bd244145e10ff86c9f257ffe65a1ee5f108b369"
    )
    tag = ["auth", OWNER.public, "kind=1&created_at<1713957000", signature]
    assert get_attested_owner(sign_event(AGENT, 1, tags=[tag], at=1713956999)) == OWNER.public
    assert not get_attested_owner(sign_event(AGENT, 1, tags=[tag], at=1713957000))
    assert not get_attested_owner(sign_event(AGENT, 9, tags=[tag], at=1))
    assert not get_attested_owner(sign_event(AGENT, 1, tags=[tag, tag], at=1))
    assert not get_attested_owner(
        sign_event(AGENT, 1, tags=[create_attestation(AGENT, AGENT.public)])
    )


@pytest.mark.parametrize(
    "change", [{"method": "GET"}, {"url": "http://b"}, {"body": b"x"}, {"now": 0}]
)
def test_an_http_signature_fits_one_request(change):
    request = {"method": "POST", "url": "http://a", "body": b"{}"}
    header, now = build_authorization(AGENT, **request), sign_event(AGENT, 0).created_at
    assert check_authorization(header, now=now, **request).pubkey == AGENT.public
    with pytest.raises(BadAuthorization):
        check_authorization(header, **({"now": now} | request | change))


def test_a_backdated_live_event_does_not_move_the_edge_of_a_page():
    page = [sign_event(AGENT, 9, at=at) for at in (100, 99, 98, 5)]
    assert pagination.get_next_position(page, 3, None) == pagination.Position(98)
    assert pagination.get_next_position(page, 5, None) is None
