"""The operator's pages without a browser, which is also how they work without JavaScript."""

import datetime
import html
import re
import time
import zipfile
import zoneinfo

from silobuzz.console.registry import OPERATOR_PAGES
from silobuzz.domain.memory import Kind, Memory
from silobuzz.journal import backup, erasure
from silobuzz.journal.tables import audit, memories, rows
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.search.topics import merges
from silobuzz.services.lifecycle.review import OPERATOR
from silobuzz.services.monitoring.activity import load_activity
from tests.console.client import open_session, start_console
from tests.console.operator_workspace import (
    MARKUP,
    PRIVATE_TEXT,
    add_dead_letter,
    start_populated_console,
)
from tests.shell import Shell


async def read_all_pages(client, path):
    """Return the text of `path` and of each page that follows it."""
    texts = [await client.get_page(path)]
    while link := re.search(r'rel="next" href="/console([^"]+)"', texts[-1]):
        texts.append(await client.get_page(html.unescape(link[1])))
    return "".join(texts)


def test_message_counts_follow_local_days_and_erasure(journal):
    zone = zoneinfo.ZoneInfo("Asia/Kathmandu")
    midnight = int(datetime.datetime(2027, 1, 7, tzinfo=zone).timestamp())
    entries = [
        MemoryEntry(
            Memory(
                id=f"{index:016}",
                kind=Kind.TALK,
                text="Hi.",
                channel="c",
                author="a",
                created_at=at,
            )
        )
        for index, at in enumerate([midnight - 3 * 86400, midnight - 1, midnight, midnight + 60])
    ]

    def get_counts():
        return journal.read_blocking(load_activity, 3, midnight + 100, zone).message_counts

    journal.write_blocking(memories.add_memories, entries * 2)
    assert get_counts() == [0, 1, 2]
    journal.write_blocking(erasure.forget_person, "a", midnight, midnight)
    assert get_counts() == [0, 0, 1]


async def test_pages_exist_only_for_the_operator(workspace):
    populated = await start_populated_console(workspace)
    async with (
        open_session(workspace) as operator,
        open_session(workspace, workspace.alice, populated.dm) as member,
    ):
        absent = {"GET": await member.get("/absent"), "POST": await member.submit_form("/absent")}
        for page in OPERATOR_PAGES:
            responses = {
                "GET": await member.get(page.path),
                "POST": await member.submit_form(page.path, id=populated.proposals[0].id),
            }
            for method, response in responses.items():
                assert (response.status_code, response.text) == (404, absent[method].text)
                assert response.headers.keys() == absent[method].headers.keys()
            if page.method == "GET":
                assert MARKUP not in await operator.get_page(page.path)
                invalid = await operator.get(page.path, params={"offset": "9" * 30, "days": "-1"})
                assert invalid.status_code in (200, 400)
            elif not page.path.startswith("/health/"):
                assert (await operator.submit_form(page.path)).status_code in (200, 400)
        assert (await operator.post("/health/backup")).status_code == 403

        overview = await operator.get_page("/overview")
        assert "50%" in overview and "1 disliked" in overview and "launch" not in overview
        assert re.search(r"Only <bdi>bob</bdi>, <bdi>olga</bdi>", overview)
        await member.get_page("/ask", q="when is the launch?")
        assert "67%" in await operator.get_page("/overview")
        assert re.search(r"alice \(\w+\).*console", await operator.get_page("/access/usage"))
        feedback = await operator.get_page("/review/feedback")
        assert "office plants" in feedback and "when is the launch" in feedback


async def test_actions_work_while_viewing_as_another_channel(workspace, tmp_path):
    populated, shell = await start_populated_console(workspace), Shell(workspace.settings)
    async with open_session(workspace) as operator:
        page = (await operator.submit_form("/view-as", channel=populated.eng)).text
        assert "#board" in page.partition("Memory that is hidden")[2]
        approved, rejected = populated.proposals
        await operator.submit_form("/review/approve", id=approved.id)
        await operator.submit_form("/review/reject", id=rejected.id)
        assert await shell.get_json("pending") == []
        assert await workspace.tree.journal.read(rows.load_memories, [approved.id])

        pages = await read_all_pages(operator, "/review/replacements")
        assert "March 3" in pages and "March 10" in pages
        old_id = re.search(r'name="old" value="(\w+)"', pages)[1]
        await operator.submit_form("/review/replacements/overrule", old=old_id)
        assert "March 3" not in await read_all_pages(operator, "/review/replacements")

        fields = {"name": "ci", "bucket": "default", "access": "read", "rate": "5", "expiry": "1d"}
        refused = await operator.submit_form("/access", channel=populated.board, **fields)
        assert refused.status_code == 400 and "is private" in refused.text
        created = await operator.submit_form("/access", channel=populated.eng, **fields)
        token = re.search(r'id="token">(sbz_\w+)<', created.text)[1]
        assert token not in await operator.get_page("/access")
        [grant] = await shell.get_json("grant")
        assert (grant["channels"], grant["requests_per_minute"]) == ([populated.eng], 5)

        await add_dead_letter(workspace, populated.eng, "The okapi cluster has two nodes.")
        assert "Requeued 1 job" in (await operator.submit_form("/health/dead-letters/retry")).text
        await workspace.wait_until_idle()
        assert "okapi" in (await shell.recall_texts("okapi cluster"))[0]

        path = tmp_path / "download"
        for fields, has_private_text in (({}, False), ({"private": "on"}, True)):
            path.write_bytes((await operator.submit_form("/health/export", **fields)).content)
            with zipfile.ZipFile(path) as package:
                contents = b"".join(map(package.read, package.namelist())).decode()
            assert "March 10" in contents and (PRIVATE_TEXT in contents) == has_private_text
        path.write_bytes((await operator.submit_form("/health/backup")).content)
        assert backup.find_corruption(path) is None
        assert not list((workspace.directory / ".silo").glob("*download*"))

        def add_records(db):
            for index in range(60):
                audit.add_record(db, OPERATOR.build_audit_record(f"call-{index}", time.time()))

        await workspace.tree.journal.write(add_records)
        log = await read_all_pages(operator, "/access/audit")
        assert re.findall(r"call-(\d+)", log) == [str(index) for index in reversed(range(60))]
        assert "export with private" in log and "approve" in log


async def test_merges_are_suggested_from_open_channels_until_a_verdict(workspace, monkeypatch):
    alice, bob, now = workspace.alice, workspace.bob, int(time.time())
    names = ("Nordvik", "Nordvik SSO", "Zorblax", "Zorblax merger")
    texts = (
        ("We decided to offer {} a discount on the invoice.", "{} signed the contract today."),
        ("The {} login fails with a SAML error.", "We decided to rotate the {} certificate."),
    )
    for index, name in enumerate(names):
        channel = workspace.create_channel(f"team-{index}", private=index > 1)
        for offset, text in enumerate(texts[index % 2]):
            at = now - (1 + index) * 20 * 86400 + offset
            workspace.post_message((alice, bob)[index % 2], channel, text.format(name), at=at)
    await start_console(workspace)

    async with open_session(workspace) as operator:
        # A shared word does not make one topic of a contract and a login failure.
        assert "No merges to suggest" in await operator.get_page("/review/merges")
        monkeypatch.setattr(merges, "_NEAREST_LOGIT_MIN", -10)
        monkeypatch.setattr(merges, "_CENTROID_COSINE_MIN", 0)
        page = await operator.get_page("/review/merges")
        assert "Zorblax" not in page
        fields = dict(re.findall(r'name="(name|target|channel|next)" value="([^"]*)"', page))
        assert "Nordvik" in fields["name"] and "Nordvik" in fields["target"]
        for action in ("split", "merge"):
            response = await operator.submit_form("/review/topics/add", action=action, **fields)
            assert "No merges to suggest" in response.text
        assert (await operator.get("/review/merges?bucket=absent")).status_code == 400
