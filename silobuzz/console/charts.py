"""The geometry of SVG charts. Horizontal values are percentages, so text never scales."""

import collections
import datetime
import itertools
import math
from collections.abc import Mapping, Sequence

import attrs

from silobuzz.console.presentation import format_calendar_date

_PLOT_TOP = 20
_PLOT_HEIGHT = 120
_BAR_FRACTION = 0.7
_INTERVALS_MAX = 24
_DAYS_MIN = 14


@attrs.frozen
class Bar:
    x_percent: float
    width_percent: float
    y: float
    height: float
    series_index: int
    title: str


@attrs.frozen
class BarChart:
    bars: list[Bar]
    gridlines: list[tuple[float, int]]
    """The y coordinate and the value of each."""
    height: int = _PLOT_TOP + _PLOT_HEIGHT + 22


def build_bar_chart(labels: Sequence[str], series: Mapping[str, Sequence[int]]) -> BarChart:
    """Return one stack of bars for each of `labels`. Each of `series` has a value per label."""
    columns = list(zip(*series.values(), strict=True))
    axis_max = _round_up_axis(max(map(sum, columns), default=0))
    scale, slot_percent = _PLOT_HEIGHT / axis_max, 100 / max(len(labels), 1)
    baseline = _PLOT_TOP + _PLOT_HEIGHT
    bars = [
        Bar(
            round((index + (1 - _BAR_FRACTION) / 2) * slot_percent, 2),
            round(_BAR_FRACTION * slot_percent, 2),
            round(baseline - total * scale, 1),
            round(value * scale, 1),
            series_index,
            f"{label}: {value:,} {name.lower()}",
        )
        for index, (label, values) in enumerate(zip(labels, columns, strict=True))
        for series_index, (name, value, total) in enumerate(
            zip(series, values, itertools.accumulate(values), strict=True)
        )
        if value
    ]
    return BarChart(bars, [(baseline - v * scale, v) for v in (0, axis_max // 2, axis_max)])


def _round_up_axis(value: int) -> int:
    """Return the least of 2, 4, 6, 10, 20, 40, 60, 100, … that is at least `value`."""
    steps = (step * 10**exponent for exponent in itertools.count() for step in (2, 4, 6, 10))
    return int(next(step for step in steps if step >= value))


@attrs.frozen
class Histogram:
    labels: list[str]
    """The first day of each interval."""
    counts: list[int]


def build_histogram(timestamps: Sequence[int], now: float, zone: datetime.tzinfo) -> Histogram:
    """Count the dated `timestamps` in at most `_INTERVALS_MAX` equal intervals that end today."""
    days = [datetime.datetime.fromtimestamp(t, zone).toordinal() for t in timestamps if t]
    last_day = max([datetime.datetime.fromtimestamp(now, zone).toordinal(), *days])
    day_count = max(last_day - min(days, default=last_day) + 1, _DAYS_MIN)
    interval_days = math.ceil(day_count / _INTERVALS_MAX)
    counts = collections.Counter((last_day - day) // interval_days for day in days)
    ages = range(math.ceil(day_count / interval_days) - 1, -1, -1)
    starts = [datetime.date.fromordinal(last_day + 1 - (age + 1) * interval_days) for age in ages]
    return Histogram(list(map(format_calendar_date, starts)), [counts[age] for age in ages])


def compute_star_layout(node_count: int) -> list[tuple[float, float]]:
    """Return the x and y percentages of `node_count` nodes, in rows above and below the center."""
    upper_count = node_count if node_count <= 2 else math.ceil(node_count / 2)
    return [
        (round(100 * (index + 0.5) / count, 1), y)
        for count, y in ((upper_count, 18), (node_count - upper_count, 84))
        for index in range(count)
    ]
