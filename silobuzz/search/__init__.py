"""Retrieval and ranking."""

import os

# Read when numpy loads. Our matrices are small, and idle BLAS threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
