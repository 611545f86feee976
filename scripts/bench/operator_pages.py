"""Times the operator's pages."""

import secrets
import time

import httpx

from scripts.bench.harness import open_harness
from scripts.bench.large_journal import HISTORY_SECONDS, fill_journal
from scripts.bench.live_timing import print_header, time_page
from silobuzz.console.registry import OPERATOR_PAGES
from silobuzz.domain.memory import Kind
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import audit, console_credentials, feedback
from silobuzz.journal.tables.feedback import Feedback, FeedbackKind, RatedRequest
from silobuzz.models.token_usage import TokenUsage
from silobuzz.services.access.usage import record_usage
from silobuzz.services.lifecycle import review
from tests.process import find_free_port


async def benchmark_operator_pages(message_count, seed):
    address = f"127.0.0.1:{find_free_port()}"
    async with open_harness(20, seed) as harness:
        workspace, now = harness.workspace, int(time.time())
        await fill_journal(harness, message_count)
        with Journal(workspace.directory / ".silo/journal.db") as journal:
            await journal.write(_fill_operator_tables, harness, now)
            link = await journal.write(
                console_credentials.issue_link, f"http://{address}", time.time()
            )
        workspace.settings["SILOBUZZ_LISTEN"] = address
        async with (
            harness.run_agent(),
            httpx.AsyncClient(
                base_url=f"http://{address}/console", trust_env=False, timeout=120
            ) as client,
        ):
            await client.post("/sign-in", data={"token": httpx.URL(link).params["token"]})
            await harness.wait_until_cpu_idle()
            print_header()
            for path in [
                *(page.path for page in OPERATOR_PAGES if page.method == "GET"),
                "/overview?days=90",
                "/review?offset=975",
                f"/review/replacements?before={now - HISTORY_SECONDS // 2}",
                "/review/feedback?offset=1975",
                "/access/usage?days=90",
                "/access/audit?offset=99000",
                "/access/audit?caller=absent",
            ]:
                await time_page(harness, client, path)


def _fill_operator_tables(db, harness, now):
    """Fill the audit log, the proposals and the feedback to their limits."""
    callers = [
        review.Principal(user.public, f"person{index}", audit.Interface.API)
        for index, user in enumerate(harness.users)
    ]
    for index in range(audit.CALL_RECORDS_MAX):
        caller, channel = callers[index % len(callers)], harness.channels[index % 20]
        at = now - index * HISTORY_SECONDS // audit.CALL_RECORDS_MAX
        audit.add_record(db, caller.build_audit_record("silo_ask", at))
        record_usage(db, caller, TokenUsage(1000, 50), at)
        if index < review.PROPOSALS_MAX:
            text = harness.generator.generate_message()
            review.add_proposal(db, review.build_submission(caller, Kind.FACT, text, channel, at))
        if index < 2000:
            question = harness.generator.generate_question()
            request = RatedRequest(channel, secrets.token_hex(32), None, caller.key, question)
            entry = Feedback(request.id[:16], FeedbackKind.DISLIKED, caller.key, at, request)
            feedback.add_feedback(db, entry, now)
