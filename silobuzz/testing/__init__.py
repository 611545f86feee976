"""Fake servers on real sockets, shared by the demo, the tests and the benchmarks."""

WAIT_SECONDS = 60
"""The default timeout, long enough that a loaded machine does not cause a failure."""
