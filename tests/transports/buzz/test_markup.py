"""Decoding the desktop's escapes, and quoting text for both clients."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silobuzz.transports.buzz import markup
from tests.chat import extract_prose
from tests.shell import Shell

FRAGMENTS = [*"ab1 .,:!()[]`*_~|\\@#<>“”\n", "http://a", "www.a", ":a:", "&lt;", "![a](b)"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS)).map("".join)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("p99 &lt; 200ms, Redis -&gt; Valkey", "p99 < 200ms, Redis -> Valkey"),
        ("`&lt;` &lt; ```\n&gt;\n``` &gt;", "`&lt;` < ```\n&gt;\n``` >"),
        ("&amp;lt; R&D", "&amp;lt; R&D"),
        ("\\- one\n2\\. two\n\\# C:\\-x", "- one\n2. two\n# C:\\-x"),
    ],
)
def test_escapes_are_decoded_outside_code(content, expected):
    assert markup.decode_escapes(content) == expected


@given(TEXTS)
def test_decoding_is_idempotent(content):
    decoded = markup.decode_escapes(content)
    assert markup.decode_escapes(decoded) == decoded


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Ship at 10:30 (p99 < 200ms), it's $5 & up!",
            "Ship at 10:30 (p99 < 200ms), it's $5 & up!",
        ),
        ("ask @carol in #eng", "ask `@carol` in `#eng`"),
        ("run `make test`, see https://a.example", "run `make test`, see `https://a.example`"),
        ("![x](u) :100: <b>", "`![x] (u)` `:100:` `<b>`"),
    ],
)
def test_only_possible_markup_is_put_in_code_spans(text, expected):
    assert markup.quote_prose(text) == f"“{expected}”"


@given(TEXTS)
def test_quoted_prose_is_inert(text):
    quoted = markup.quote_prose(text)
    assert not re.search(r"``|\]\(|\n", quoted)
    assert not re.search(
        r"[`*_~|\\\[\]@#“”]|://|www\.|:\w+:|<[a-z]|&lt;", extract_prose(quoted)[1:-1]
    )


async def test_desktop_text_is_decoded_in_answers_edits_and_exports(workspace):
    author = workspace.relay.create_user("dana [ops]")
    eng, shell = workspace.create_channel("eng", [author, workspace.bob]), Shell(workspace.settings)
    await workspace.start_agent()
    workspace.post_message(author, eng, "we decided latency must be &lt; 200ms")
    workspace.post_message(author, eng, "!remember quota &gt; 5GB")
    workspace.edit_message(
        author,
        workspace.post_message(author, eng, "the cache is Redis"),
        "the cache goes Redis -&gt; Valkey",
    )
    await workspace.wait_until_idle()
    answer = await workspace.ask_agent(workspace.bob, eng, "!recall latency")
    assert "1. Decision: “we decided latency must be < 200ms”" in answer
    # Mobile drops text from a line's first `[` unless that opens a link.
    assert set(re.findall(r"\[\w+", answer)) == {"[event"}
    assert "Redis -> Valkey" in await workspace.ask_agent(workspace.bob, eng, "!recall cache")

    await shell.get_output("export", workspace.directory / "all.silo")
    target = Shell.for_directory(workspace.directory / "target")
    await target.get_output("import", workspace.directory / "all.silo")
    origins = {memory["text"]: memory["origin"] for memory in await target.get_json("memories")}
    assert origins["we decided latency must be < 200ms"] == origins["quota > 5GB"] == "message"
