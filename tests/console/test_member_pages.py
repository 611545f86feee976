"""The member pages over HTTP: who sees what, and who may change what."""

import csv
import html
import itertools
import re
import time

from silobuzz.console.registry import MEMBER_PAGES, OPERATOR_PAGES
from silobuzz.domain.audience import Operator
from silobuzz.journal.tables import channels, feedback
from silobuzz.journal.tables.rows import select_column
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.commands.dispatch import MEMORY_COMMANDS
from silobuzz.services.feedback.report import build_report
from tests.console.client import open_session, start_console
from tests.waiting import wait_until

PUBLIC_TEXTS = (
    "We decided to launch the Kestrel billing service on March 3.",
    "I'll write the Kestrel rollback runbook by Friday.",
    "The Kestrel rollout is blocked: we are waiting for the security review.",
)
PRIVATE_TEXTS = (
    "Update: the Kestrel billing service launch has moved to April 9 because of Zorblax.",
    "We decided to sell Kestrel to Zorblax for 9 million.",
    "I'll send Zorblax the Kestrel contract by Monday.",
    "The Kestrel rollback runbook is done, Zorblax has read it.",
)
ABSENT_ID = "0123456789abcdef"


async def test_no_page_count_or_error_depends_on_what_the_member_may_not_read(workspace):
    alice, bob, start = workspace.alice, workspace.bob, time.time() - 7200
    eng, dm = workspace.create_channel("eng"), workspace.create_dm(bob)
    posted = [
        workspace.post_message(author, eng, text, at=start + index)
        for index, (author, text) in enumerate(zip((alice, alice, bob), PUBLIC_TEXTS, strict=True))
    ]
    await start_console(workspace)
    paths = [
        *("/", "/ask", "/ask?q=when+does+Kestrel+launch", "/ask?q=Zorblax", "/ask?person=alice"),
        *("/topics", "/topics/status?name=Kestrel", "/topics/status?name=Zorblax"),
        *("/decisions", "/decisions?channel=merger", "/decisions?person=Quillon", "/my-data"),
        *(f"/action-items?state={state}" for state in ("open", "blocked", "done")),
        *("/decisions/download?format=md", "/action-items/download?format=csv"),
        *(f"/memories/{event.id[:16]}?replacement=Kestrel+Zorblax" for event in posted),
    ]
    visited = {re.sub(r"\b[0-9a-f]{16}\b", "{id}", path.partition("?")[0]) for path in paths}
    assert visited == {page.path for page in MEMBER_PAGES if page.method == "GET"}

    async with open_session(workspace, bob, dm) as client:

        async def load_pages(hidden_id):
            responses = [await client.get(path) for path in (*paths, f"/memories/{hidden_id}")]
            for name in MEMORY_COMMANDS:
                ids = f"{posted[2].id[:16]} {hidden_id}" if name == "replace" else hidden_id
                responses.append(await client.submit_form(f"/commands/{name}", ids=ids))
            return [(r.status_code, r.text.replace(hidden_id, "ID")) for r in responses]

        expected = await load_pages(ABSENT_ID)
        assert {status for status, _ in expected} == {200, 400, 404}
        assert PUBLIC_TEXTS[0] in expected[2][1]

        non_member = workspace.relay.create_user("Quillon")
        merger = workspace.create_channel("merger", [alice, non_member, bob], private=True)
        await workspace.wait_until_listening()
        hidden = [workspace.post_message(alice, merger, text) for text in PRIVATE_TEXTS]
        workspace.post_message(non_member, merger, "Zorblax wants Kestrel by spring.")
        workspace.post_message(bob, merger, "I'll call Zorblax about Kestrel tomorrow.")
        await workspace.ask_agent(bob, merger, "!watch Zorblax")
        await workspace.wait_until_idle()
        assert "Zorblax" in await client.get_page("/decisions")

        workspace.relay.remove_member(merger, bob.public)
        await wait_until_removed(workspace, merger, bob)
        assert await load_pages(hidden[1].id[:16]) == expected

        not_found = await client.get("/missing")
        for page in OPERATOR_PAGES:
            response = await client.request(
                page.method, page.path, data={"csrf_token": client.csrf_token}
            )
            assert (response.status_code, response.text) == (404, not_found.text), page.path


async def wait_until_removed(workspace, channel, person):
    def is_removed():
        known = workspace.tree.journal.read_blocking(channels.get_channels)
        return person.public not in known[channel].roles

    await wait_until(is_removed)


async def test_actions_have_the_permissions_of_chat_and_erase_from_the_files(workspace):
    alice, bob, eng = workspace.alice, workspace.bob, workspace.create_channel("eng")
    alice_dm, bob_dm = workspace.create_dm(alice), workspace.create_dm(bob)
    await start_console(workspace)
    decision, item = (workspace.post_message(alice, eng, t).id[:16] for t in PUBLIC_TEXTS[:2])
    await workspace.wait_until_idle()
    journal = workspace.tree.journal
    async with (
        open_session(workspace, alice, alice_dm) as author,
        open_session(workspace, bob, bob_dm) as reader,
    ):
        assert "/commands/forget" not in await reader.get_page("/decisions")
        for name, ids in (
            ("forget", decision),
            ("keep", decision),
            ("replace", f"{decision} {item}"),
        ):
            response = await reader.submit_form(f"/commands/{name}", ids=ids)
            assert (response.status_code, "Only its author" in response.text) == (400, True)
        response = await reader.submit_form("/commands/done", ids=item, next="https://other.test/")
        assert response.url.path == "/console/decisions"
        assert "no open action items" in await workspace.ask_agent(bob, eng, "!todos")

        for rating in ("liked", "disliked"):
            await reader.submit_form(
                "/ask/rating", rating=rating, question="go-live date?", cited=decision
            )
        service = RecallService(journal, workspace.tree.memory_writer)
        (entry,) = (await build_report(service, Operator(), 5)).entries
        assert (entry.disliked_by, entry.liked_by) == ([bob.public], [])
        assert [memory.id for memory in entry.cited] == [decision]

        assert "Forgotten" in (await author.submit_form("/commands/forget", ids=decision)).text
        assert not re.search(b"billing service|go-live", workspace.read_stored_bytes())
        assert (await author.submit_form("/my-data/forget")).status_code == 400
        await author.submit_form("/my-data/forget", confirm="yes")
        assert b"rollback runbook" not in workspace.read_stored_bytes()
        await reader.submit_form("/my-data/forget", confirm="yes")
        assert not await journal.read(feedback.list_feedback, [bob_dm])

        await author.submit_form("/my-data/opt-out")
        assert "opted out" in await workspace.ask_agent(alice, eng, "!status")
        await author.submit_form("/my-data/opt-in")
        assert "opted out" not in await workspace.ask_agent(alice, eng, "!status")


async def test_rating_stores_only_its_latest_citations_until_it_is_pruned(workspace):
    bob, eng, dm = (
        workspace.bob,
        workspace.create_channel("eng"),
        workspace.create_dm(workspace.bob),
    )
    ids = [workspace.post_message(workspace.alice, eng, text).id[:16] for text in PUBLIC_TEXTS[:2]]
    await start_console(workspace)
    journal, query = workspace.tree.journal, "SELECT memory FROM quotes"
    async with open_session(workspace, bob, dm) as client:
        for cited in ids:
            await client.submit_form("/ask/rating", rating="liked", question="when?", cited=cited)
    assert await journal.read(select_column, query) == ids[1:]
    await journal.write(feedback.prune_feedback, time.time() + 365 * 86400)
    assert await journal.read(select_column, query) == []


async def test_lists_are_paged_and_bad_input_gets_an_error(workspace):
    eng, start = workspace.create_channel("eng"), time.time() - 7200
    texts = [f"We decided to buy {count} licences for office {count}." for count in range(20, 32)]
    for index, text in enumerate(texts):
        workspace.post_message(workspace.alice, eng, text, at=start + index)
    await start_console(workspace)
    async with open_session(workspace) as client:
        first_page = await client.get_page("/decisions")
        next_url = html.unescape(re.search(r'rel="next" href="/console([^"]+)"', first_page)[1])
        pages = first_page + await client.get_page(next_url)
        assert re.findall('class="message-text" dir="auto">([^<]+)', pages) == texts[::-1]
        download = await client.get_page("/decisions/download", format="csv")
        assert [row["Text"] for row in csv.DictReader(download.splitlines())] == texts[::-1]

        for path in (
            *("/decisions?cursor=x", "/decisions?since=never", "/decisions/download?format=xls"),
            *("/action-items?state=%00", "/topics?days=-1", "/topics?page=0", "/ask?channel=%ff"),
        ):
            assert (await client.get(path)).status_code == 400, path
        assert (await client.submit_form("/commands/replace", ids="")).status_code == 400
        assert (await client.submit_form("/my-data/forget", confirm="yes")).status_code == 403
        assert (await client.get("/static/%00")).status_code == 404
        assert (await client.get("/decisions", params={"path": "x", "self": "y"})).is_success


async def test_a_long_chain_of_changes_links_to_its_further_versions(workspace):
    eng, start = workspace.create_channel("eng"), time.time() - 7200
    ids = [
        workspace.post_message(workspace.alice, eng, f"Cabinet {name}.", at=start + index).id[:16]
        for index, name in enumerate("ABCDEFG")
    ]
    await start_console(workspace)
    async with open_session(workspace) as client:
        for old, new in itertools.pairwise(ids):
            await client.submit_form("/commands/replace", ids=f"{old} {new}")

        page = await client.get_page(f"/memories/{ids[3]}")
        assert f'{ids[6]}">Later versions' in page and f'{ids[0]}">Earlier versions' in page
        assert 'class="current"' not in page
        page = await client.get_page(f"/memories/{ids[6]}")
        assert 'class="current"' in page and "Later versions" not in page
