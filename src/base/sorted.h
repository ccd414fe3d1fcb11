/* Sorted samples of a column's values, none of which is NaN. */
#ifndef KEEL_BASE_SORTED_H
#define KEEL_BASE_SORTED_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

static inline int keel_compare_doubles(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static inline void keel_sort_doubles(double *values, int64_t count) {
    qsort(values, (size_t)count, sizeof *values, keel_compare_doubles);
}

/* How many of the values are below that one, or with `or_equal` not above it. */
static inline int64_t keel_count_below(const double *sorted, int64_t count, double value,
                                       bool or_equal) {
    int64_t low = 0;
    while (low < count) {
        int64_t middle = (low + count) / 2;
        if (sorted[middle] < value || (or_equal && sorted[middle] == value))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* The row that stands for stretch `index` of `count`. Its place in the stretch differs, since rows
 * may come in a cycle. */
static inline int64_t keel_sampled_row(int64_t index, int64_t count, int64_t rows) {
    int64_t start = index * rows / count, end = (index + 1) * rows / count;
    return start +
           (int64_t)(((uint64_t)index * 0x9E3779B97F4A7C15u >> 32) % (uint64_t)(end - start));
}

#endif
