#include "devices/cpu/totals.h"

#include <math.h>
#include <string.h>

static bool is_sum(keel_fold fold) {
    return fold == KEEL_FOLD_SUM || fold == KEEL_FOLD_NONFINITE;
}

static bool seeks_largest(keel_fold fold) {
    return fold == KEEL_FOLD_MAX || fold == KEEL_FOLD_ARGMAX;
}

static bool seeks_position(keel_fold fold) {
    return fold == KEEL_FOLD_ARGMAX || fold == KEEL_FOLD_ARGMIN;
}

static double real_at(const keel_folder *folder, const void *values, int64_t index) {
    return folder->dtype == KEEL_F32 ? ((const float *)values)[index]
                                     : ((const double *)values)[index];
}

/* Each returns whether the value became the new extreme. On a tie the earlier one stays. */
static bool fold_real(keel_fold fold, double *total, double value) {
    bool wins = !is_sum(fold) && !isnan(*total) &&
                (isnan(value) || (seeks_largest(fold) ? value > *total : value < *total));
    *total = is_sum(fold) ? *total + value : wins ? value : *total;
    return wins;
}

static bool fold_integer(keel_fold fold, int64_t *total, int64_t value) {
    bool wins = !is_sum(fold) && (seeks_largest(fold) ? value > *total : value < *total);
    *total = is_sum(fold) ? (int64_t)((uint64_t)*total + (uint64_t)value) : wins ? value : *total;
    return wins;
}

void keel_totals_start(const keel_folder *folder, keel_totals *totals, int64_t count,
                       int64_t position) {
    bool largest = seeks_largest(folder->fold);
    if (is_sum(folder->fold)) {
        memset(totals->reals, 0, (size_t)count * sizeof(double));
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        if (folder->dtype == KEEL_I64)
            totals->integers[i] = largest ? INT64_MIN : INT64_MAX;
        else
            totals->reals[i] = largest ? -INFINITY : INFINITY;
        totals->positions[i] = position;
    }
}

void keel_totals_fold_run(const keel_folder *folder, keel_totals *totals, int64_t index,
                          const void *values, int64_t count, int64_t position) {
    keel_fold fold = folder->fold;
    if (folder->dtype == KEEL_I64) {
        for (int64_t i = 0; i < count; i++)
            if (fold_integer(fold, &totals->integers[index], ((const int64_t *)values)[i]))
                totals->positions[index] = position + i;
        return;
    }
    keel_fold plain = !seeks_position(fold) ? fold
                      : seeks_largest(fold) ? KEEL_FOLD_MAX
                                            : KEEL_FOLD_MIN;
    double folded = folder->kernels->fold(plain, values, count);
    if (!fold_real(fold, &totals->reals[index], folded) || !seeks_position(fold))
        return;
    /* Only a run that holds a new extreme is searched for it. */
    int64_t found = 0;
    while (found + 1 < count && real_at(folder, values, found) != folded &&
           !isnan(real_at(folder, values, found)))
        found++;
    totals->positions[index] = position + found;
}

void keel_totals_fold_each(const keel_folder *folder, keel_totals *totals, const void *values,
                           int64_t count, int64_t position) {
    if (folder->dtype != KEEL_I64 && !seeks_position(folder->fold)) {
        folder->kernels->fold_each(folder->fold, totals->reals, values, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        bool wins =
            folder->dtype == KEEL_I64
                ? fold_integer(folder->fold, &totals->integers[i], ((const int64_t *)values)[i])
                : fold_real(folder->fold, &totals->reals[i], real_at(folder, values, i));
        if (wins)
            totals->positions[i] = position;
    }
}

void keel_totals_merge(const keel_folder *folder, keel_totals *totals, const keel_totals *later,
                       int64_t count) {
    if (is_sum(folder->fold) && folder->dtype != KEEL_I64) {
        keel_kernels_f64.fold_each(KEEL_FOLD_SUM, totals->reals, later->reals, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        bool wins = folder->dtype == KEEL_I64
                        ? fold_integer(folder->fold, &totals->integers[i], later->integers[i])
                        : fold_real(folder->fold, &totals->reals[i], later->reals[i]);
        if (wins)
            totals->positions[i] = later->positions[i];
    }
}

void keel_totals_write(const keel_folder *folder, keel_totals *totals, int64_t count,
                       double divisor, void *destination, keel_dtype dtype, int64_t stride) {
    if (seeks_position(folder->fold) || folder->dtype == KEEL_I64) {
        keel_convert(destination, dtype, stride,
                     seeks_position(folder->fold) ? totals->positions : totals->integers, KEEL_I64,
                     1, count);
        return;
    }
    for (int64_t i = 0; divisor != 1 && i < count; i++)
        totals->reals[i] /= divisor;
    keel_convert(destination, dtype, stride, totals->reals, KEEL_F64, 1, count);
}
