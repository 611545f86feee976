"""The rows that one search may return, as SQL conditions that determine its query plans."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import attrs
from psycopg import Connection, sql

from silobuzz.domain.audience import get_bucket_channel
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Bucket

SMALL_ROWS_MAX = 230_000
"""Up to this many rows, scanning `memories_by_channel` is as fast as HNSW, with better recall."""
_COUNTED_ROWS_MAX = 20_000
_SAMPLED_PAGE_COUNT = 300
_SELECTIVE_SHARE_MAX = 0.4
"""With a larger share of the table in scope, fetching the others costs less than skipping them."""
_SCOPE_KEYS_MAX = 64
"""A GIN scan compares each match with each key, so more keys cost more than they save."""

# `enable_seqscan`: with a LIMIT, a sequential scan looks cheap to the planner.
# `work_mem`: the bitmap of a common term stays exact, so no row is fetched in vain.
# `max_parallel_workers_per_gather`: starting a worker takes about as long as the scans here.
_CONFIGURE_PLANNER = """
    SET LOCAL enable_seqscan = off;
    SET LOCAL work_mem = '32MB';
    SET LOCAL max_parallel_workers_per_gather = 0;
"""
# One index lookup for each distinct value, of which there are about as many as agents.
_JOURNAL_LISTS = """
    WITH RECURSIVE lists AS (
        (SELECT journals FROM memories WHERE bucket = %(bucket)s ORDER BY journals LIMIT 1)
        UNION ALL
        SELECT (
            SELECT journals FROM memories WHERE bucket = %(bucket)s AND journals > lists.journals
            ORDER BY journals LIMIT 1
        ) FROM lists WHERE journals IS NOT NULL
    )
    SELECT journals FROM lists WHERE %(journal)s <> ALL (journals)
"""
_SHARED_CHANNELS = """
    SELECT workspace, array_agg(channel) FROM shared_channels
    WHERE bucket = %s AND coalesce(channel = ANY (%s::text[]), true) GROUP BY workspace
"""
_COUNT = sql.SQL("SELECT count(*) FROM ({rows} LIMIT {limit}) AS counted")
_SAMPLE = sql.SQL("""
    WITH sample AS (
        SELECT least(100, 100.0 * {page_count} * 8192 / pg_relation_size('memories')) AS percent
    )
    SELECT count(*) FILTER (WHERE {condition}) * 100 / (SELECT percent FROM sample),
        coalesce(avg({condition}::int), 0)
    FROM memories TABLESAMPLE SYSTEM ((SELECT percent FROM sample)) REPEATABLE (0)
""")
# Only `memories_by_channel` has this order. With `channel = name`, the planner may scan another.
_SCOPE_KEYS = """
    SELECT compute_scope_key(bucket, journals, channel)
    FROM unnest({channels}::text[]) AS name, LATERAL (
        SELECT bucket, journals, channel FROM memories WHERE {whole_partition} AND channel >= name
        ORDER BY channel, created_at LIMIT 1
    ) AS first_row WHERE channel = name
"""
_HAS_SCOPE_KEY = sql.SQL("ARRAY[compute_scope_key(bucket, journals, channel)] && {}::bigint[]")


@attrs.frozen
class RowConditions:
    """The rows of a bucket's open channels, except those that the reader's journal has itself."""

    partitions: Sequence[sql.Composed]
    """A condition for each value of `journals` that such rows have."""
    channels: list[ChannelId]
    is_shared: sql.Composed
    """Tells apart the `channels` of different workspaces."""
    filters: Sequence[sql.Composed]
    """The conditions for an author and a period."""

    @property
    def indexed(self) -> sql.Composed:
        """The planner may use it to find the rows."""
        partitions = self._restrict_partition(_join_conditions("OR", self.partitions))
        return _join_conditions("AND", [partitions, _hide_from_planner(self.is_shared)])

    @property
    def row_filter(self) -> sql.Composed:
        """The same as `indexed`, but no index serves it: the query must use another one."""
        conditions = [_join_conditions("OR", self.partitions), self.is_shared, *self.filters]
        return _hide_from_planner(_join_conditions("AND", conditions))

    def build_union(self, query: str, **values: object) -> sql.Composed:
        """Return the union of `query` for each partition. Each can be an index-only scan.

        `{partition} AND {is_shared}` selects its rows in scope.
        """
        return sql.SQL(" UNION ALL ").join(
            sql.SQL(f"({query})").format(
                whole_partition=partition,
                partition=self._restrict_partition(partition),
                is_shared=_hide_from_planner(self.is_shared),
                **values,
            )
            for partition in self.partitions
        )

    def _restrict_partition(self, partition: sql.Composed) -> sql.Composed:
        in_channels = sql.SQL("channel = ANY ({}::text[])").format(self.channels)
        return _join_conditions("AND", [partition, in_channels, *self.filters])


@attrs.frozen
class SearchScope:
    conditions: RowConditions
    row_count: int
    """Counted only until it exceeds `_COUNTED_ROWS_MAX`."""
    is_small: bool
    """Whether there are at most about `SMALL_ROWS_MAX` rows."""
    term_filter: sql.SQL
    """For a query by `terms`. It adds scope keys to `row_filter`, if those save time."""
    term_condition: sql.SQL
    """The same, or `indexed` if a second index saves time. Each scan then reads that one too."""


def load_conditions(
    db: Connection, bucket: Bucket, journal: str, memory_filter: MemoryFilter = NO_FILTER
) -> RowConditions | None:
    """Return None if no other journal has written to `bucket`."""
    db.execute(_CONFIGURE_PLANNER)
    partitions = [
        sql.SQL("(bucket = {} AND journals = {}::text[])").format(bucket, journals)
        for (journals,) in db.execute(_JOURNAL_LISTS, {"bucket": bucket, "journal": journal})
    ]
    if not partitions:
        return None
    # To the reader, each channel that it does not know is the bucket's channel.
    bucket_channel, selected = get_bucket_channel(bucket), memory_filter.channels
    only = None if selected is None or bucket_channel in selected else list(selected)
    found = db.execute(_SHARED_CHANNELS, [bucket, only])
    by_workspace: dict[str, list[ChannelId]] = dict(found.fetchall())
    in_every_workspace = [bucket_channel] if only is None else []
    return RowConditions(
        partitions,
        sorted({*in_every_workspace, *itertools.chain(*by_workspace.values())}),
        _match_channels(in_every_workspace, by_workspace),
        _convert_filter(memory_filter),
    )


def measure_scope(db: Connection, conditions: RowConditions) -> SearchScope:
    """A sample, which includes hidden rows, selects only the plans: no score depends on it."""
    rows = conditions.build_union("SELECT FROM memories WHERE {partition} AND {is_shared}")
    [(row_count,)] = db.execute(_COUNT.format(rows=rows, limit=_COUNTED_ROWS_MAX + 1))
    estimated_count, share = row_count, 0
    if row_count > _COUNTED_ROWS_MAX:
        query = _SAMPLE.format(condition=conditions.row_filter, page_count=_SAMPLED_PAGE_COUNT)
        [(estimated_count, share)] = db.execute(query)
    term_filter = term_condition = conditions.row_filter
    if share <= _SELECTIVE_SHARE_MAX:
        keys = _load_scope_keys(db, conditions)
        if has_keys := len(keys) <= _SCOPE_KEYS_MAX:
            term_filter = _join_conditions("AND", [_HAS_SCOPE_KEY.format(keys), term_filter])
        term_condition = term_filter if has_keys and not conditions.filters else conditions.indexed
    is_small = estimated_count <= SMALL_ROWS_MAX
    # Quoted once: a search uses them dozens of times, and they list every channel.
    quoted = (sql.SQL(condition.as_string(db)) for condition in (term_filter, term_condition))
    return SearchScope(conditions, row_count, is_small, *quoted)


def select_seqs(db: Connection, query: str, **values: object) -> list[int]:
    """Run `query` with each `{name}` replaced by a quoted value or a fragment from `values`."""
    return [seq for (seq,) in db.execute(sql.SQL(query).format(**values)).fetchall()]


def _load_scope_keys(db: Connection, conditions: RowConditions) -> list[int]:
    """Return the values of `compute_scope_key` in scope, until they exceed `_SCOPE_KEYS_MAX`."""
    union = conditions.build_union(_SCOPE_KEYS, channels=conditions.channels)
    query = sql.SQL("SELECT * FROM ({}) AS keys LIMIT {}").format(union, _SCOPE_KEYS_MAX + 1)
    return [key for (key,) in db.execute(query)]


def _match_channels(
    in_every_workspace: list[ChannelId], by_workspace: Mapping[str, list[ChannelId]]
) -> sql.Composed:
    in_workspace = sql.SQL("(workspace = {} AND channel = ANY ({}::text[]))")
    conditions = [in_workspace.format(*item) for item in by_workspace.items()]
    conditions.append(sql.SQL("channel = ANY ({}::text[])").format(in_every_workspace))
    return _join_conditions("OR", conditions)


def _convert_filter(memory_filter: MemoryFilter) -> list[sql.Composed]:
    conditions = []
    if (memory_filter.start, memory_filter.end) != (NO_FILTER.start, NO_FILTER.end):
        in_period = sql.SQL("created_at >= {} AND created_at < {}")
        conditions.append(in_period.format(memory_filter.start, memory_filter.end))
    if memory_filter.author is not None:
        conditions.append(sql.SQL("author = {}").format(memory_filter.author))
    return conditions


def _join_conditions(operator: str, conditions: Iterable[sql.Composed]) -> sql.Composed:
    return sql.SQL("({})").format(sql.SQL(f" {operator} ").join(conditions))


def _hide_from_planner(condition: sql.Composed) -> sql.Composed:
    return sql.SQL("coalesce({}, false)").format(condition)
