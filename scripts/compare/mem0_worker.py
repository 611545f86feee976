"""Runs Mem0 with MiniLM, hybrid search in its local Qdrant store, and no language model.

It runs in Mem0's virtual environment. Its argument is the directory of the model.
"""

import functools
import itertools
import logging
import operator
import sys
import tempfile
from pathlib import Path
from unittest import mock

from fastembed import SparseTextEmbedding, TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from mem0 import Memory

from scripts.compare.measurements import RESULT_COUNT, serve_worker

_MODEL_NAME = "local/all-MiniLM-L6-v2"
_DIMENSIONS = 384
_USER_ID = "workspace"
_STOP_WORDS = """
a about after again all am an and any are as at be because been before being between both but by
can d did do does doing don down during each few for from had has have having he her here him his
how i if in into is it its just ll m me more most my no nor not now of off on once only or other
our out over own re s same she should so some such t than that the their them then there these they
this those through to too under until up ve very was we were what when where which while who whom
why will with you your
"""


@functools.cache
def load_encoders(model_directory):
    """Return fastembed's dense and BM25 encoders, which Mem0 would otherwise download."""
    source = ModelSource(hf=_MODEL_NAME)
    TextEmbedding.add_custom_model(_MODEL_NAME, PoolingType.MEAN, True, source, _DIMENSIONS)
    # Mem0 embeds one text at a time, for which further threads only add CPU time.
    dense = TextEmbedding(_MODEL_NAME, specific_model_path=model_directory, threads=1)
    # The BM25 "model" consists of stop word lists.
    sparse = SparseTextEmbedding(
        "Qdrant/bm25", specific_model_path=model_directory, stopwords=set(_STOP_WORDS.split())
    )
    return dense, sparse


def open_memory(directory, model_directory):
    dense, sparse = load_encoders(model_directory)
    store = {"path": str(directory / "qdrant"), "embedding_model_dims": _DIMENSIONS}
    config = {
        "embedder": {"provider": "fastembed", "config": {"embedding_dims": _DIMENSIONS}},
        "vector_store": {"provider": "qdrant", "config": store},
        # Mem0 always constructs a client. With `infer=False` it is never called.
        "llm": {"provider": "openai", "config": {"api_key": "unused"}},
        "history_db_path": str(directory / "history.db"),
    }
    # Mem0 has no option for a model's directory.
    with mock.patch("mem0.embeddings.fastembed.TextEmbedding", return_value=dense):
        memory = Memory.from_config(config)
    memory.vector_store._bm25_encoder = sparse
    return memory


def add_messages(memory, messages):
    """Add each channel's `messages` in one call, and return their keys by memory id."""
    keys, get_channel = {}, operator.itemgetter("channel")
    for channel, group in itertools.groupby(sorted(messages, key=get_channel), get_channel):
        batch = list(group)
        added = memory.add(
            # It scored lower on the validation workspaces with the author in `content`.
            [{"role": "user", "name": m["author"], "content": m["text"]} for m in batch],
            user_id=_USER_ID,
            metadata={"channel": channel},
            infer=False,
        )
        keys |= {item["id"]: m["key"] for item, m in zip(added["results"], batch, strict=True)}
    return keys


def run_workspace(workspace, measurements):
    with tempfile.TemporaryDirectory() as directory:
        memory = open_memory(Path(directory), sys.argv[1])
        with measurements.time_indexing():
            keys = add_messages(memory, workspace["messages"])
        for question in workspace["questions"]:
            readable = [*workspace["open_channels"], question["channel"]]
            filters = {"user_id": _USER_ID, "channel": {"in": readable}}
            with measurements.time_answer():
                found = memory.search(question["text"], filters=filters, top_k=RESULT_COUNT)
            measurements.answers.append([keys[item["id"]] for item in found["results"]])
        measurements.record_memory()
        memory.vector_store.client.close()


if __name__ == "__main__":
    logging.getLogger("mem0.utils.spacy_models").setLevel(logging.ERROR)  # spaCy is optional.
    serve_worker(run_workspace)
