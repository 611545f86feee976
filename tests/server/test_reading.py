"""Visibility and content of recall results and briefs."""

import time

from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.memory import Kind, Memory, ResultItem
from silobuzz.server.results import format_attribution
from silobuzz.transports.rendering import MarkdownRenderer
from tests.chat import DAY
from tests.waiting import wait_for_result

OPEN, PRIVATE, APART = (
    "The launch is on 4 March.",
    "The launch budget is 90000 euros.",
    "The launch of the outlet is in Lyon.",
)


async def test_a_caller_reads_only_what_its_channels_or_its_token_allow(workspace, api):
    eng = workspace.create_channel("eng", [workspace.alice, workspace.bob])
    board = workspace.create_channel("board", [workspace.alice], private=True)
    sales = workspace.create_channel("sales", [workspace.carol])
    for channel, text in ((eng, OPEN), (board, PRIVATE), (sales, APART)):
        workspace.post_message(workspace.olga, channel, text)
    await api.start_agent(SILO_CHANNEL_MAP="sales=shop")
    token = await api.issue_token("read")

    for caller in (workspace.alice, workspace.bob, token):
        assert await api.recall_texts(caller, "launch") == [OPEN]
    assert await api.recall_texts(workspace.carol, "launch") == [APART]
    assert await api.recall_texts(workspace.olga, "launch", silo_id="shop") == [APART]
    for named in ("#Board", board):
        assert await api.recall_texts(workspace.alice, "launch", channel=named) == [PRIVATE]
    texts = await api.recall_texts(
        workspace.alice, "launch", channel=board, include_open_channels=True
    )
    assert set(texts) == {OPEN, PRIVATE}

    for caller in (workspace.bob, token):
        assert "board" not in (await api.post_operation(caller, "scope")).text
        for field, hidden in (("channel", board), ("channel", "sales"), ("silo_id", "shop")):
            refusals = [
                await api.post_operation(caller, "recall", query="launch", **{field: name})
                for name in (hidden, "nonesuch", '"quoted"')
            ]
            assert {(r.status_code, r.text) for r in refusals} == {(404, refusals[0].text)}
        for operation, arguments in (("brief", {}), ("ask", {"question": "launch budget?"})):
            assert "euros" not in (await api.post_operation(caller, operation, **arguments)).text
    assert await api.get_error(workspace.relay.create_user("mallory"), "scope") == (
        403,
        "forbidden",
    )

    workspace.relay.remove_member(eng, workspace.bob.public)
    await wait_for_result(
        lambda: api.get_error(workspace.bob, "scope"), lambda seen: seen == (403, "forbidden")
    )


async def test_a_brief_is_current_relevant_and_within_its_budget(workspace, api):
    eng, now = workspace.create_channel("eng"), time.time()
    workspace.post_message(
        workspace.alice, eng, "We decided to deploy the billing service on Friday.", at=now - 90
    )
    workspace.post_message(
        workspace.alice,
        eng,
        "Change of plan: we deploy the billing service on Monday.",
        at=now - 60,
    )
    workspace.post_message(workspace.bob, eng, "We decided to paint the office green.", at=now - 50)
    workspace.post_message(workspace.bob, eng, "TODO: write the billing runbook.", at=now - 40)
    done = workspace.post_message(
        workspace.bob, eng, "TODO: renew the billing certificate.", at=now - 30
    )
    await api.start_agent()
    await workspace.ask_agent(workspace.bob, eng, f"!done {done.id}")
    token = await api.issue_token("write")
    await api.propose_memory(token, "Billing must never log card numbers.", kind="preference")
    await api.call_operation(token, "handoff", task="Billing deploy", state="Halfway")
    await api.call_operation(
        token, "handoff", task="billing deploy", next_steps=["Smoke test " * 150]
    )
    await api.call_operation(
        token, "handoff", task="Garden", state="The billing of tulips is unpaid"
    )

    whole = await api.call_operation(token, "brief", task="Deploy billing")
    for current in ("Monday", "runbook", "card numbers", "Smoke test"):
        assert current in whole["brief"]
    for excluded in ("Halfway", "green", "Friday", "certificate"):
        assert excluded not in whole["brief"]
    small = await api.call_operation(token, "brief", task="Deploy billing", max_characters=500)
    assert len(small["brief"]) <= 500 and "Next steps" in small["brief"]
    assert small["left_out"] == len(whole["citations"]) - len(small["citations"]) > 0
    assert small["attribution"].startswith(f"{small['brief'].count(', id ')} memories")
    assert "green" in (await api.call_operation(token, "brief"))["brief"]

    unknown = await api.call_operation(token, "ask", question="Who feeds the giraffe?")
    assert unknown["answer"].startswith("I don't know")
    assert unknown["attribution"] == "No memories used."


async def test_a_brief_includes_a_warning_that_was_plain_talk(workspace, api):
    eng, now = workspace.create_channel("eng"), time.time()
    conversation = [
        (workspace.bob, "We decided to paint the office green.", 2 * DAY),
        (workspace.alice, "anyone know what the shipment_events_old table is? looks unused", 90),
        (workspace.carol, "dont drop it", 60),
    ]
    for author, text, age_seconds in conversation:
        workspace.post_message(author, eng, text, at=now - age_seconds)
    await api.start_agent()

    task = "drop the unused shipment_events_old table"
    brief = (await api.call_operation(workspace.bob, "brief", task=task))["brief"]

    assert "dont drop it" in brief.partition("Also said:")[2]
    assert "green" not in brief


async def test_a_handoff_hides_neither_a_decision_nor_the_handoff_of_another_task(workspace, api):
    workspace.create_channel("eng")
    await api.start_agent()
    token = await api.issue_token("write")
    await api.propose_memory(token, "We decided the auth cache limit is 40 entries.")
    for task, limit in (("Port the auth service", 20), ("Port the mail service", 30)):
        state = f"We changed the auth cache limit to {limit} entries instead."
        await api.call_operation(token, "handoff", task=task, state=state)
    assert len((await api.call_operation(token, "brief"))["citations"]) == 3


async def test_a_brief_leaves_out_what_a_person_has_marked_as_replaced_by_a_handoff(workspace, api):
    eng = workspace.create_channel("eng")
    await api.start_agent()
    item = workspace.post_message(workspace.bob, eng, "TODO: fix the cache eviction.")
    token = await api.issue_token("write")
    handoff = await api.call_operation(token, "handoff", task="Cache", state="Repaired")
    assert "Marked" in await workspace.ask_agent(
        workspace.bob, eng, f"!replace {item.id} {handoff['id']}"
    )
    brief = (await api.call_operation(token, "brief"))["brief"]
    assert "Repaired" in brief and "eviction" not in brief


def test_attribution_counts_memories_and_gives_their_sources_and_ages():
    def build_item(author, created_at):
        fields = {"id": "", "kind": Kind.FACT, "text": "", "channel": ""}
        return ResultItem(Memory(author=author, created_at=created_at, **fields))

    items = [build_item("a", 999_880), build_item("a", 700_000), build_item("", 0)]
    assert format_attribution(
        MarkdownRenderer(), items, DisplayNames({"a": "Ann"}, {}), 1_000_000
    ) == ("3 memories from Ann; an unknown source. Age: 2 minutes to 3 days, and some unknown.")
