"""Reads the journal's memories, encodings and labels for the checker."""

import collections
import functools
import operator
import struct

import attrs

from silobuzz.journal.tables.encodings import PROGRESS_LABEL_MINIMUMS
from silobuzz.models.builtin import load_models
from silobuzz.nlp.protocols import Turn
from silobuzz.search.index.vectors import pack_encoding
from tests.chaos.checker import Encoding, ModelLabel, Row


def read_snapshot(db):
    """Return the rows, the encodings and the model labels of `db`, read in one transaction."""
    db.execute("BEGIN")
    query = "SELECT seq, channel, origin = 'statement', text, kind FROM memories ORDER BY seq"
    rows = [Row(*row) for row in db.execute(query)]
    # Nearest first, which is the order of a context outside threads.
    texts = dict(db.execute("SELECT seq, text FROM memories ORDER BY created_at DESC, seq DESC"))
    vectors = dict(db.execute("SELECT seq, vectors FROM encodings"))
    signs = dict(db.execute("SELECT seq, signs FROM encoding_signs"))
    token_signs = dict(db.execute("SELECT seq, token_signs FROM encodings"))
    labels = dict(db.execute("SELECT seq, labels FROM encodings"))
    query = f"SELECT seq, {', '.join(PROGRESS_LABEL_MINIMUMS)} FROM progress_labels"
    progress_labels = {seq: tuple(values) for seq, *values in db.execute(query)}
    query = "SELECT seq, topic FROM model_labels LEFT JOIN memories ON id = memory"
    model_labels = [ModelLabel(*row) for row in db.execute(query)]
    sources = collections.defaultdict(set)
    for seq, source_seq in db.execute("SELECT seq, source FROM encoding_sources"):
        sources[seq].add(source_seq)
    db.rollback()

    def build_encoding(seq):
        stored = vectors.get(seq), signs.get(seq), token_signs.get(seq), labels.get(seq)
        context = tuple(text for source_seq, text in texts.items() if source_seq in sources[seq])
        return Encoding(
            seq,
            frozenset(sources[seq]),
            is_complete=None not in stored,
            is_reproducible=seq in texts
            and (*stored, progress_labels.get(seq)) == _encode_turn(Turn(texts[seq], context)),
        )

    seqs = sorted({*vectors, *signs, *sources, *progress_labels})
    return rows, [build_encoding(seq) for seq in seqs], model_labels


@functools.lru_cache(maxsize=4096)
def _encode_turn(turn):
    packed = pack_encoding(None, (), load_models().encoder.encode_turn(turn))
    labels = attrs.astuple(packed.labels)
    progress = tuple(getattr(packed.labels, name) for name in PROGRESS_LABEL_MINIMUMS)
    has_progress = any(map(operator.ge, progress, PROGRESS_LABEL_MINIMUMS.values(), strict=True))
    return (
        *(packed.vectors, packed.signs, packed.token_signs),
        struct.pack(f"<{len(labels)}e", *labels),
        progress if has_progress else None,
    )
