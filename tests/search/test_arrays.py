import numpy as np
import pytest

from silobuzz.search.index.arrays import find_above_cutoff, find_largest
from silobuzz.search.index.vectors import count_sign_matches, pack_signs


@pytest.mark.parametrize("size", [3, 100, 50_000])
@pytest.mark.parametrize("distinct_count", [2, 200, 10**6])
def test_largest_values_are_found_and_of_equals_the_last(size, distinct_count):
    values = np.random.default_rng(size).integers(0, distinct_count, size)
    assert sorted(find_largest(values, 10)) == sorted(values.argsort(kind="stable")[-10:])


def test_sign_matches_are_counted_within_one_part():
    vectors = np.random.default_rng(1).normal(size=(40_000, 192)).astype(np.float32)
    stored, part = np.array(list(map(pack_signs, vectors))), slice(64, None)
    expected = ((vectors > 0) == (vectors[0] > 0))[:, part].sum(axis=1) + 1
    assert np.array_equal(count_sign_matches(stored, vectors[0], part), expected)


@pytest.mark.parametrize(("count", "expected"), [(1, [3]), (2, [1, 3, 4]), (9, [1, 2, 3, 4])])
def test_a_cutoff_keeps_equal_values_and_no_zero(count, expected):
    assert find_above_cutoff(np.array([0, 5, 2, 9, 5], np.int16), count).tolist() == expected
