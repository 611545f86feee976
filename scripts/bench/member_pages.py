"""Times the member pages."""

import re

import httpx

from scripts.bench.harness import open_harness, report_value
from scripts.bench.large_journal import fill_journal
from scripts.bench.live_timing import REQUEST_COUNT, print_header, time_page
from tests.process import find_free_port


async def benchmark_member_pages(message_count, seed):
    address = f"127.0.0.1:{find_free_port()}"
    async with open_harness(20, seed) as harness:
        member = harness.users[0]
        dm = harness.workspace.create_dm(member)
        await fill_journal(harness, message_count)
        harness.workspace.settings["SILOBUZZ_LISTEN"] = address
        async with (
            harness.run_agent(),
            httpx.AsyncClient(
                base_url=f"http://{address}/console", trust_env=False, timeout=120
            ) as client,
        ):
            await harness.wait_until_cpu_idle()
            reply, _ = await harness.ask_agent("!console", dm, member)
            await client.post("/sign-in", data={"token": re.search(r"token=(\w+)", reply)[1]})
            await _time_pages(harness, client)


async def _time_pages(harness, client):
    async def list_links(path, pattern):
        links = re.findall(f'href="/console({pattern}[^"#]*)"', (await client.get(path)).text)
        return [link.replace("&amp;", "&") for link in dict.fromkeys(links)]

    print_header()
    questions = [f"/ask?q={harness.generator.generate_question()}" for _ in range(REQUEST_COUNT)]
    await time_page(harness, client, *questions, name="/ask, a new question each time")
    for path in (
        "/ask",
        "/my-data",
        "/decisions",
        "/topics",
        "/action-items",
        "/action-items?state=blocked",
        "/action-items?state=done",
    ):
        await time_page(harness, client, path)
    days = range(30, 30 + REQUEST_COUNT)
    people = [user.public for user in harness.users]
    for name, paths in {
        "decisions, another period": [f"/decisions?channel=room-3&until={day}d" for day in days],
        "a memory, another": await list_links("/decisions", "/memories/"),
        "an old memory, another": await list_links("/decisions?until=45d", "/memories/"),
        "a topic, another": await list_links("/topics", r"/topics/status\?"),
        "open items, another owner": [f"/action-items?person={key}" for key in people],
        "done items, another owner": [f"/action-items?state=done&person={key}" for key in people],
    }.items():
        await time_page(harness, client, *paths, name=f"{name} each time")
    report_value("memory", harness.get_rss_megabytes(), "MB")
