"""Embedders and language-model clients."""

import os

# Both libraries report usage to their makers, unless they are told otherwise before they load.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
