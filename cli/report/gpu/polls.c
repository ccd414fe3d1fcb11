#include "report/gpu/polls.h"

#include "base/integer.h"

#include <math.h>

enum {
    MOST_IN_A_POLL = 64,
    MOST_IN_A_LONE_POLL = 16
};

#define LONGEST_GAP_IN_A_LONE_POLL 0.03

/* The size of nearly all polls, by the rows' slots; or 0. The last may be cut off. */
static int64_t usual_size(const keel_gpu_row *rows, int64_t count, int64_t *polls) {
    int64_t size = 0, whole = 0;
    *polls = 0;
    for (int64_t i = 0; i < count; i++) {
        size = keel_larger(size, rows[i].slot + 1);
        *polls += rows[i].slot == 0;
    }
    for (int64_t i = 0; i < count; i++)
        whole += rows[i].slot == size - 1 || i == count - 1;
    return size <= MOST_IN_A_POLL && 5 * whole >= 4 * *polls ? size : 0;
}

/* The rows of a poll are stamped within milliseconds, and the next poll comes clearly later. */
static int64_t by_time(keel_gpu_row *rows, int64_t count) {
    static const double longest_gaps[] = {0.3, 0.1, LONGEST_GAP_IN_A_LONE_POLL, 0.01, 0.003, 0};
    for (int way = 0; way < KEEL_COUNT(longest_gaps); way++) {
        double inside = 0, between = INFINITY;
        for (int64_t i = 1; i < count; i++) {
            double gap = fabs(rows[i].seconds - rows[i - 1].seconds);
            rows[i].slot = gap <= longest_gaps[way] ? rows[i - 1].slot + 1 : 0;
            inside = rows[i].slot > 0 ? fmax(inside, gap) : inside;
            between = rows[i].slot > 0 ? between : fmin(between, gap);
        }
        int64_t polls, size = usual_size(rows, count, &polls);
        bool is_clear = polls > 1
                            ? size == 1 || between > 2 * inside
                            : inside <= LONGEST_GAP_IN_A_LONE_POLL && size <= MOST_IN_A_LONE_POLL;
        if (size > 0 && is_clear)
            return size;
    }
    return 0;
}

/* A shell's loop prints the header with each poll. */
static int64_t by_header(keel_gpu_row *rows, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        rows[i].slot = rows[i].header == rows[i - 1].header ? rows[i - 1].slot + 1 : 0;
    int64_t polls, size = usual_size(rows, count, &polls);
    return polls > 2 || (polls == 2 && count == 2 * size) ? size : 0;
}

/* The mean change of memory from a row to the one that far after it; or NaN if names differ. */
static double change_over(const keel_gpu_row *rows, int64_t count, int64_t distance) {
    double sum = 0;
    for (int64_t i = distance; i < count; i++) {
        const keel_gpu_row *before = &rows[i - distance];
        if (rows[i].name != before->name)
            return NAN;
        sum += fmax(fabs(rows[i].figures[KEEL_GPU_MEMORY] - before->figures[KEEL_GPU_MEMORY]), 0);
    }
    return sum / (double)(count - distance);
}

/* Names come round with each poll, and one GPU's memory does not swing back and forth. */
static int64_t by_period(const keel_gpu_row *rows, int64_t count) {
    int64_t period = 0;
    double least = NAN;
    for (int64_t size = 1; size <= MOST_IN_A_POLL && 2 * size <= count; size++) {
        double change = change_over(rows, count, size);
        if (!isnan(change) && (period == 0 || 10 * change < least)) {
            period = size;
            least = change;
        }
    }
    return period > 1 ? period : 0;
}

/* In a lone poll, rows of one name beside those of another are so many GPUs. */
static int64_t by_names(const keel_gpu_row *rows, int64_t count) {
    bool differ = false;
    for (int64_t i = 1; i < count; i++)
        differ |= rows[i].name != rows[0].name;
    return count == 1 || (differ && count <= MOST_IN_A_LONE_POLL) ? count : 0;
}

int64_t keel_find_polls(keel_gpu_row *rows, int64_t count, int64_t told) {
    int64_t size = told > 0 ? 0 : isfinite(rows->seconds) ? by_time(rows, count) : 0;
    size = size > 0 || told > 0 ? size : by_header(rows, count);
    if (size > 0)
        return size;
    size = told > 0 ? told : by_period(rows, count);
    size = size > 0 ? size : by_names(rows, count);
    for (int64_t i = 0; i < count; i++)
        rows[i].slot = size > 0 ? i % size : 0;
    return size;
}
