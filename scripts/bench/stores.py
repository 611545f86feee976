"""Benchmarks with a remote store or a model. All but PostgreSQL are fakes."""

import os
import time

from scripts.bench.harness import open_harness, report_latencies, report_value
from silobuzz.testing.model import serve_model
from silobuzz.testing.node import serve_node
from silobuzz.testing.onesilo import serve_one_silo


async def benchmark_replication(message_count, seed):
    async with serve_node() as node, serve_one_silo() as silo:
        modes = {
            "node": {
                "SILO_MODE": "node",
                "DISTILL_MODE": "rules",
                "NODE_URL": node.admin_url,
                "NODE_LAN_URL": node.lan_url,
                "NODE_ADMIN_TOKEN": node.admin_token,
                "NODE_KEY": node.node_key,
            },
            "One Silo": {
                "MEMORY_MODE": "cloud",
                "SILO_SERVER_URL": silo.url,
                "SILO_API_KEY": silo.api_key,
            },
        }
        if url := os.environ.get("SILOBUZZ_TEST_DATABASE_URL"):
            modes["PostgreSQL"] = {"SILO_DATABASE_URL": url, "SILO_ID": f"bench-{time.time_ns()}"}
        for name, settings in modes.items():
            async with open_harness(20, seed) as harness:
                harness.workspace.settings |= settings
                async with harness.run_agent():
                    await harness.wait_until_cpu_idle()
                    start_time = time.perf_counter()
                    await harness.ingest_messages(message_count)
                    await harness.workspace.wait_until_idle(3600)
                    report_value(
                        f"{name}: ingested and replicated",
                        message_count / (time.perf_counter() - start_time),
                        "messages/s",
                    )
                    await harness.wait_until_cpu_idle()
                    report_latencies(f"{name}: question", await harness.time_questions(30))


async def benchmark_slow_model(message_count, seed):
    async with serve_model(lambda _: "NONE") as model, open_harness(20, seed) as harness:
        model.delay_seconds = 30
        harness.workspace.settings["LLM_BASE_URL"] = model.url
        async with harness.run_agent():
            await harness.ingest_messages(message_count)
            await harness.wait_until_cpu_idle()
            seconds = await harness.time_questions()
            report_latencies("question, while the model takes 30 s a call", seconds)
