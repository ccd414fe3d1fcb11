"""Sorting, searching and sets against NumPy and SciPy."""

import ctypes
import itertools
import unittest

import numpy as np
from library import LibraryCase, slot
from scipy.interpolate import PPoly

RANDOM = np.random.default_rng(0)
LIMITS = np.iinfo(np.int64)
POOLS = [
    np.array([LIMITS.min, LIMITS.max, LIMITS.max - 1, 0, -1, 2**53, 2**53 + 1]),
    RANDOM.integers(LIMITS.min, LIMITS.max, 3000),
    np.arange(-20, 900, dtype=np.int32),
    np.arange(256, dtype=np.uint8),
    np.array([False, True]),
    np.r_[RANDOM.normal(size=500), np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0],
    np.r_[RANDOM.normal(size=9), np.nan, np.inf, -np.inf, 0.0, -0.0].astype(np.float32),
    np.r_[RANDOM.normal(size=50), np.nan].astype(np.float16),
]
SIZES = [0, 1, 7, 300, 90000]


def stable_order(x, axis, descending):
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def widened(x):
    """NumPy 2.4's default sort leaves float16 out of order on some processors with AVX-512."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


class Search(LibraryCase):
    def check(self, tensor, expected):
        np.testing.assert_array_equal(self.copy(tensor).numpy(), expected, strict=True)

    def test_sort_argsort_and_topk(self):
        shapes = [((size,), 0) for size in SIZES] + [((40, 700), 1), ((70, 3, 5), 0)]
        for pool, (shape, axis), descending in itertools.product(POOLS, shapes, (0, 1)):
            x = RANDOM.choice(pool, shape)
            order, ours = stable_order(x, axis, descending), self.to_keel(x)
            self.check(self.call("argsort", ours, axis, descending), order)
            self.check(
                self.call("sort", ours, axis, descending), np.take_along_axis(x, order, axis)
            )
            for k in {0, min(1, shape[axis]), shape[axis] // 9, shape[axis]}:
                places, first = slot(), np.take(order, np.arange(k), axis)
                values = self.call("topk", ours, axis, k, descending, places)
                self.check(values, np.take_along_axis(x, first, axis))
                self.check(places[0], first)

    def test_unique_and_flatnonzero(self):
        for pool, size in itertools.product(POOLS, SIZES):
            x, inverse, counts = RANDOM.choice(pool, size), slot(), slot()
            expected = np.unique(widened(x), return_inverse=True, return_counts=True)
            self.check(
                self.call("unique", self.to_keel(x), inverse, counts), expected[0].astype(x.dtype)
            )
            self.check(inverse[0], expected[1])
            self.check(counts[0], expected[2])
            self.check(self.call("flatnonzero", self.to_keel(x)), np.flatnonzero(x))

    def test_searchsorted_and_isin(self):
        pairs = [(pool, pool) for pool in POOLS] + [(POOLS[2], POOLS[3]), (POOLS[6], POOLS[0])]
        for (first, second), count, size in itertools.product(pairs, SIZES, SIZES):
            x, y = np.sort(RANDOM.choice(first, count), kind="stable"), RANDOM.choice(second, size)
            ours = self.to_keel(x), self.to_keel(y)
            for right, side in enumerate(("left", "right")):
                self.check(self.call("searchsorted", *ours, right), np.searchsorted(x, y, side))
            self.check(self.call("isin", *ours), np.isin(widened(x), widened(y)))
        x, y = np.sort(RANDOM.normal(size=(5, 9))), RANDOM.normal(size=(5, 21))
        expected = np.array([np.searchsorted(*row) for row in zip(x, y, strict=True)])
        self.check(self.call("searchsorted", self.to_keel(x), self.to_keel(y), 0), expected)

    def test_row_membership_and_intersections(self):
        for pool, count in itertools.product(POOLS, (1, 50, 2000)):
            x, rows = RANDOM.choice(pool, count), RANDOM.choice(pool, (300, 90))
            mask = self.call("row_membership", self.to_keel(x), self.to_keel(rows))
            self.check(mask, np.array([np.isin(widened(x), widened(row)) for row in rows]))
            smalls = [RANDOM.choice(pool, size) for size in (5, 0, 40, 1)]
            tensors = (ctypes.c_void_p * 4)(*map(self.to_keel, smalls))
            results = (ctypes.c_void_p * 4)()
            self.call("intersect_each", self.to_keel(x), 4, tensors, results)
            for result, small in zip(results, smalls, strict=True):
                self.check(result, np.intersect1d(widened(small), widened(x)).astype(x.dtype))

    def test_intervals_are_those_of_ppoly(self):
        for count, way, extrapolate in itertools.product((2, 3, 40), (1, -1), (0, 1)):
            points = np.sort(RANDOM.choice(60, count, replace=False))[::way].astype(float)
            points[count // 2] = points[count // 2 - (count > 3)]
            values = np.r_[np.arange(-2, 62, 0.5), np.nan, np.inf, -np.inf]
            # The polynomial of each interval is that interval's number.
            numbers = PPoly(np.arange(count - 1.0)[None], points, bool(extrapolate))
            expected = np.nan_to_num(numbers(values), nan=-1).astype(np.int64)
            ours = self.to_keel(points), self.to_keel(values)
            self.check(self.call("find_interval", *ours, extrapolate), expected)
        points = self.to_keel(np.array([LIMITS.max, 2**53 + 1, 2**53, LIMITS.min]))
        values = self.to_keel(np.array([LIMITS.max, 2**53 + 2, 2**53 + 1, 2**53, LIMITS.min]))
        self.check(self.call("find_interval", points, values, 0), np.array([0, 0, 1, 2, 2]))


if __name__ == "__main__":
    unittest.main()
