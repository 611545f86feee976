"""What the index needs of arrays, beyond numpy."""

import bisect
from typing import Any

import numpy as np
from numpy.typing import NDArray

from silobuzz.models.vectors import Indices

_SAMPLE_STRIDE = 32


def grow_array(array: NDArray[Any], index: int) -> NDArray[Any]:
    """Return `array` with room for row `index`. Column-major, since a search scans by column."""
    if index < len(array):
        return array
    grown = np.zeros((index + index // 4 + 1, *array.shape[1:]), array.dtype, order="F")
    grown[: len(array)] = array
    return grown


def find_largest(values: NDArray[np.number], count: int) -> Indices:
    """Return the indices of the `count` largest `values`, unordered. Of equals, the last win."""
    if len(values) <= count:
        return np.arange(len(values))
    if len(values) <= count * _SAMPLE_STRIDE:
        return _partition_largest(values, count)
    # A value below the top of a sample cannot be in the top of the whole.
    (indices,) = (values >= np.partition(values[::_SAMPLE_STRIDE], -count)[-count]).nonzero()
    return np.asarray(indices[_partition_largest(values[indices], count)])


def find_above_cutoff(values: NDArray[np.int16], count: int) -> Indices:
    """Return, in order, the indices of the `count` largest positive `values` and of their equals.

    For a large `count` of small integers, this is much faster than `find_largest`.
    """
    cutoffs = range(1, int(values.max()) + 1)
    cutoff = bisect.bisect_right(cutoffs, -count, key=lambda c: -int(np.count_nonzero(values >= c)))
    return np.flatnonzero(values >= max(cutoff, 1))


def _partition_largest(values: NDArray[np.number], count: int) -> Indices:
    cutoff = np.partition(values, -count)[-count]
    above, equal = (values > cutoff).nonzero()[0], (values == cutoff).nonzero()[0]
    return np.append(above, equal[len(above) - count :])
