/* Sorting, searching and sets.
 *
 * They take any dtype, and are exact for all of i64. As in NumPy, NaN sorts last and is in no set,
 * and an integer next to a float is compared as f64. Positions are i64. */
#ifndef KEEL_SEARCH_H
#define KEEL_SEARCH_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* Stable, in either direction. A gradient flows through the values. `indices` may be NULL. */
KEEL_API keel_tensor *keel_sort(keel_tensor *x, int axis, bool descending);
KEEL_API keel_tensor *keel_argsort(keel_tensor *x, int axis, bool descending);
KEEL_API keel_tensor *keel_topk(keel_tensor *x, int axis, int64_t k, bool largest,
                                keel_tensor **indices);

/* Where each value would go in `sorted`: before its equals, or with `right` after them. `sorted`
 * has one axis, or else the leading axes of `values`. */
KEEL_API keel_tensor *keel_searchsorted(keel_tensor *sorted, keel_tensor *values, bool right);

/* The interval of each value among two or more breakpoints, which rise or fall, as SciPy's PPoly
 * finds it. Interval i has breakpoint i and not the next, but the last has both. NaN gives -1. So
 * does a value out of range, unless `extrapolate` gives it the nearest interval. */
KEEL_API keel_tensor *keel_find_interval(keel_tensor *breakpoints, keel_tensor *values,
                                         bool extrapolate);

/* Whether each element of `x` is among those of `set`. */
KEEL_API keel_tensor *keel_isin(keel_tensor *x, keel_tensor *set);

/* From `references` [count] and `rows` [..., length], bool [..., count]: whether each reference is
 * in each row. Its working memory follows the count, and not the values' range. */
KEEL_API keel_tensor *keel_row_membership(keel_tensor *references, keel_tensor *rows);

/* The rest flatten their inputs. Their shapes depend on the data, so they cannot be captured. */

/* The positions of the elements that are not zero. */
KEEL_API keel_tensor *keel_flatnonzero(keel_tensor *x);

/* The distinct values, rising, with one NaN for all. `inverse` gets each element's position among
 * them, in the shape of `x`, and `counts` how often each occurs; either may be NULL. */
KEEL_API keel_tensor *keel_unique(keel_tensor *x, keel_tensor **inverse, keel_tensor **counts);

/* For each of `count` tensors of one dtype, its distinct values that `big` has too, rising. It goes
 * through `big` once for all of them. */
KEEL_API bool keel_intersect_each(keel_tensor *big, int count, keel_tensor *const *tensors,
                                  keel_tensor **results);

KEEL_END_DECLARATIONS

#endif
