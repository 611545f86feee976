"""Vector search in the shared rows: an index selects rows, which are then scored exactly."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from psycopg import Connection, sql

from silobuzz.stores.postgres.search_scope import SearchScope, select_seqs
from silobuzz.stores.postgres.vectors import format_vector

if TYPE_CHECKING:
    from silobuzz.models.vectors import Floats

_RESCORED_COUNT = 2000
_GRAPH_ROW_COUNT = 250
_GRAPH_SEARCH_WIDTH = 1000
_VISITED_ROWS_MAX = 10_000
_AUTHOR_BONUS = 0.15

# An iterative scan continues until enough rows have passed the filter.
_CONFIGURE_SCAN = sql.SQL("""
    SET LOCAL hnsw.iterative_scan = relaxed_order;
    SET LOCAL hnsw.ef_search = {width};
    SET LOCAL hnsw.max_scan_tuples = {visited_count};
    SET LOCAL hnsw.scan_mem_multiplier = 4;
""")
_NEAREST_BY_BUILTIN = """
    SELECT seq FROM memories WHERE {condition} AND embedding IS NOT NULL
    ORDER BY sum_builtin_vectors(embedding)::halfvec(384)
        <#> subvector({vector}::halfvec, 1, 384)
    LIMIT {count}
"""
_NEAREST_BY_EXTRA = """
    SELECT seq FROM memories WHERE {condition} AND vector_dims(embedding) > 768
    ORDER BY quantize_extra_vector(embedding)::bit(1024)
        <~> quantize_extra_vector({vector}::halfvec)::bit(1024)
    LIMIT {count}
"""
# `is_shared` would slow this scan by half, and rarely rejects a row. `_NEAREST` applies it.
_SIGNS = "SELECT seq, signs FROM memories WHERE {partition}"
_NEAREST_BY_SIGNS = """
    SELECT seq FROM ({rows}) AS scanned
    ORDER BY signs <~> quantize_embedding({vector}::halfvec) LIMIT {count}
"""
_NEAREST = """
    SELECT seq FROM memories
    WHERE seq = ANY ({seqs}::bigint[]) AND {condition} AND embedding IS NOT NULL
    ORDER BY (embedding <#> {vector}::halfvec) - {bonus} * (author = ANY ({authors}::text[]))::int
    LIMIT {count}
"""
_LATER_VERSIONS = """
    WITH pool AS MATERIALIZED (
        SELECT seq, created_at, embedding FROM memories WHERE seq = ANY ({pool}::bigint[])
    )
    SELECT later.seq FROM memories AS seed, LATERAL (
        SELECT seq FROM pool WHERE created_at > seed.created_at
        ORDER BY embedding <#> seed.embedding LIMIT {count}
    ) AS later WHERE seed.seq = ANY ({seeds}::bigint[]) AND seed.embedding IS NOT NULL
"""


def find_nearest(
    db: Connection, scope: SearchScope, vector: Floats, authors: Collection[str], count: int
) -> list[int]:
    """Return the `count` rows nearest to a question's `vector`, favouring those of `authors`."""
    literal = format_vector(vector)
    seqs = [] if scope.is_small else _search_graph(db, scope, _NEAREST_BY_BUILTIN, literal)
    if len(seqs) < count:  # If `scope` is large, the graph search ended among rows outside it.
        rows = scope.conditions.build_union(_SIGNS)
        seqs += select_seqs(db, _NEAREST_BY_SIGNS, rows=rows, vector=literal, count=_RESCORED_COUNT)
    else:
        seqs += _search_graph(db, scope, _NEAREST_BY_EXTRA, literal)
    return select_seqs(
        db,
        _NEAREST,
        seqs=seqs,
        condition=scope.conditions.row_filter,
        vector=literal,
        bonus=_AUTHOR_BONUS,
        authors=list(authors),
        count=count,
    )


def _search_graph(db: Connection, scope: SearchScope, query: str, vector: str) -> list[int]:
    db.execute(_CONFIGURE_SCAN.format(width=_GRAPH_SEARCH_WIDTH, visited_count=_VISITED_ROWS_MAX))
    return select_seqs(
        db, query, condition=scope.conditions.row_filter, vector=vector, count=_GRAPH_ROW_COUNT
    )


def find_later_versions(
    db: Connection, seeds: Sequence[int], pool: Sequence[int], count: int
) -> list[int]:
    """Return, for each of `seeds`, the `count` later rows of `pool` that are nearest to it."""
    return select_seqs(db, _LATER_VERSIONS, seeds=list(seeds), pool=list(pool), count=count)
