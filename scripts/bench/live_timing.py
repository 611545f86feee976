"""Times requests as a live workspace receives them: each right after a new message."""

import statistics
import time

REQUEST_COUNT = 11


def print_header():
    columns = "first", "p50", "p95", "CPU p50", "CPU p95"
    print(f"{'ms':46}", *(f"{column:>8}" for column in columns), flush=True)


async def time_requests(harness, name, send_request, arguments):
    """Print the latency of `send_request` over `arguments`, and the agent's CPU time.

    The first request is reported apart, since it loads code and fills the per-message caches.
    """
    latencies, cpu_times = [], []
    for argument in arguments:
        await harness.ingest_messages(1)
        await harness.workspace.wait_until_idle(600)
        start_time, start_cpu_seconds = time.perf_counter(), harness.get_cpu_seconds()
        await send_request(argument)
        latencies.append(time.perf_counter() - start_time)
        cpu_times.append(harness.get_cpu_seconds() - start_cpu_seconds)
    figures = latencies[:1]
    for seconds in (latencies[1:], cpu_times[1:]):
        quantiles = statistics.quantiles(seconds, n=20, method="inclusive")
        figures += quantiles[9], quantiles[18]
    print(f"{name[:46]:46}", *(f"{1000 * figure:>8,.0f}" for figure in figures), flush=True)


async def time_page(harness, client, *paths, name=None):
    """Send `REQUEST_COUNT` requests, for each of `paths` in turn."""

    async def get_page(path):
        (await client.get(path)).raise_for_status()

    if not paths:
        print(f"{name[:46]:46} skipped: the journal has too few messages")
        return
    repeated = (paths * REQUEST_COUNT)[:REQUEST_COUNT]
    await time_requests(harness, name or paths[0], get_page, repeated)
