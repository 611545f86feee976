"""A password is masked if a neighbouring message asks for it or announces it."""

import itertools

import pytest

from silobuzz.domain.memory import Kind, Memory, derive_id
from silobuzz.journal.tables import rows
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.nlp.text.secret_replies import Prompt, mask_reply, parse_prompt
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.codec import JournalCodec
from silobuzz.transports.slack.codec import build_proof


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("what's the password?", Prompt.QUESTION),
        ("anyone have the pw for the staging db", Prompt.QUESTION),
        ("wifi password pls", Prompt.QUESTION),
        ("wie lautet das Passwort?", Prompt.QUESTION),
        ("the wifi password is:", Prompt.ANNOUNCEMENT),
        ("the password for grafana is", Prompt.ANNOUNCEMENT),
        ("here's the new password 👇", Prompt.ANNOUNCEMENT),
        ("what password manager is everyone on?", None),
        ("when does the password expire?", None),
        ("the password is on the fridge", None),
        ("the password is [secret]", None),
    ],
)
def test_prompt_is_recognized(text, expected):
    assert parse_prompt(text) is parse_prompt(text.replace(" ", "\N{NBSP}")) is expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hunter2", "[secret]"),
        ("swordfish", "[secret]"),
        ("tiger", "[secret]"),
        ("it's\N{NBSP}tiger", "it's [secret]"),
        ("it's spring, all lowercase", "it's [secret], all lowercase"),
        ("482913", "[secret]"),
        ("correct-horse-battery", "[secret]"),
        ("purple monkey dishwasher staple", "[secret]"),
        ("```\nopen sesame\n```", "```\n[secret]\n```"),
        ("@bob it's tr0ub4dor, all lower case", "@bob it's [secret], all lower case"),
        ("we changed it to Winter2026! last week", "we changed it to [secret] last week"),
        ("admin / hunter22", "admin / [secret]"),
    ],
)
def test_password_reply_is_masked(text, expected):
    assert mask_reply(text, Prompt.QUESTION) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("ask Priya", "it's in the vault", "it's in 1Password", "bitwarden", "Priyanka", "dunno"),
        *(
            "checking",
            "thanks!",
            "nope",
            "same as before",
            "see OPS-1234",
            "https://wiki.example/x1",
            "10mins",
            "コンテナは600mmです",
            "$75/seat",
        ),
    ],
)
@pytest.mark.parametrize("prompt", [Prompt.QUESTION, None])
def test_ordinary_reply_is_unchanged(text, prompt):
    assert mask_reply(text, prompt, {"priyanka"}) == text


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
async def test_arrival_order_is_irrelevant(journal, order, in_thread):
    texts = ("what's the wifi password?", "ask Priya", "Winter2026!")
    events = [derive_id(text) * 4 for text in texts]
    for index in order:
        memory = Memory(
            id=events[index][:16],
            kind=Kind.TALK,
            text=texts[index],
            channel="C1",
            author="a" * 64,
            created_at=1 + index * (86400 if in_thread else 10),
            event=events[index],
            thread=events[0] if in_thread and index else None,
        )
        writer = MemoryWriter(codec=JournalCodec())
        await journal.write(writer.add_memories, [MemoryEntry(memory, build_proof([]))], 0)
    stored = await journal.read(rows.select_memories, "TRUE ORDER BY created_at")
    assert [memory.text for memory in stored] == [*texts[:2], "[secret]"]


async def test_password_reaches_no_file(workspace, eng):
    workspace.post_message(workspace.alice, eng, "the wifi password is:")
    message = workspace.post_message(workspace.alice, eng, "zanzibarquux")
    workspace.edit_message(workspace.alice, message, "zanzibarquux77")
    question = workspace.post_message(workspace.bob, eng, "@silo what is the kiln password?")
    await workspace.wait_for_answer(question)
    await workspace.ask_agent(workspace.carol, eng, "!remember zanzibar2026")
    await workspace.wait_until_idle()
    assert "zanzibar" not in await workspace.ask_agent(workspace.bob, eng, "!recall wifi password")
    assert b"zanzibar" not in workspace.read_stored_bytes()
