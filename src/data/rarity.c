#include "data/rarity.h"

#include "base/integer.h"
#include "base/sorted.h"
#include "data/messages.h"

#include <float.h>
#include <math.h>

enum {
    MOST_ROWS = 1 << 14,
    MOST_COLUMNS = 1 << 12,
    MOST_VALUES = 1 << 20,
    MOST_DIGITS = 7,
    /* Categories often say the same thing, as a postal code and a town do, so all but the one
     * that tells most count little.
     */
    MOST_BITS_OF_CATEGORY = 4,
    /* A number that more than one row in so many has is a level, whatever its digits. */
    ROWS_PER_LEVEL = 64
};

typedef struct keel_rarity_column {
    int64_t position; /* in a row */
    bool is_category;
    double step; /* of the last digit that its numbers have */
} keel_rarity_column;

static double ordered(double value) {
    return isnan(value) ? INFINITY : value;
}

/* The largest power of ten that all the values' distances are multiples of, as far as an f32 tells.
 */
static double find_step(const double *sorted, int64_t count) {
    while (count > 1 && isinf(sorted[count - 1]))
        count--;
    double range = sorted[count - 1] - sorted[0];
    if (!isnormal(range))
        return INFINITY;
    double step = pow(10, floor(log10(range))), slack = 4 * FLT_EPSILON * range;
    for (int64_t i = 0, digits = 1; i < count && digits < MOST_DIGITS; i++)
        for (; digits < MOST_DIGITS &&
               fabs(remainder(sorted[i] - sorted[0], step)) > fmax(slack, step / 100);
             digits++)
            step /= 10;
    return step;
}

static void take_sample(keel_memory *memory, const keel_row_reader *reader, int64_t rows_at_once,
                        double *scratch, const keel_rarity *rarity) {
    int64_t *rows = keel_allocate_zeroed(memory, (size_t)rarity->rows, sizeof *rows);
    for (int64_t i = 0; rows && i < rarity->rows; i++)
        rows[i] = keel_sampled_row(i, rarity->rows, reader->rows);
    for (int64_t first = 0; first < rarity->rows && keel_sound(memory); first += rows_at_once) {
        int64_t count = keel_smaller(rows_at_once, rarity->rows - first);
        reader->read(reader, rows + first, count, scratch);
        for (int64_t column = 0; column < rarity->column_count; column++)
            for (int64_t i = 0; i < count; i++)
                rarity->values[column * rarity->rows + first + i] =
                    ordered(scratch[i * (reader->inputs + reader->targets) +
                                    rarity->columns[column].position]);
    }
    keel_free(memory, rows);
}

void keel_sample_rarity(keel_memory *memory, const keel_row_reader *reader, int64_t rows_at_once,
                        double *scratch, keel_rarity *rarity) {
    int64_t width = reader->inputs + reader->targets, count = keel_smaller(width, MOST_COLUMNS);
    rarity->column_count = count;
    rarity->rows = keel_smaller(reader->rows, keel_smaller(MOST_ROWS, MOST_VALUES / count));
    rarity->columns = keel_allocate_zeroed(memory, (size_t)count, sizeof *rarity->columns);
    rarity->values =
        keel_allocate_zeroed(memory, (size_t)(count * rarity->rows), sizeof *rarity->values);
    if (!keel_sound(memory))
        return;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = (i + 1) * width / count - 1;
        rarity->columns[i] =
            (keel_rarity_column){.position = position,
                                 .is_category = reader->is_category && position < reader->inputs &&
                                                reader->is_category[position]};
    }
    take_sample(memory, reader, rows_at_once, scratch, rarity);
    for (int64_t i = 0; i < count; i++) {
        double *values = rarity->values + i * rarity->rows;
        keel_sort_doubles(values, rarity->rows);
        rarity->columns[i].step = find_step(values, rarity->rows);
    }
}

void keel_rarity_clear(keel_memory *memory, keel_rarity *rarity) {
    keel_free(memory, rarity->columns);
    keel_free(memory, rarity->values);
}

/* A value's chance is its share of the column, spread over the numbers that lie between it and its
 * neighbours and could as well have stood there. */
static double bits_of(const keel_rarity *rarity, int64_t index, double value) {
    const keel_rarity_column *column = &rarity->columns[index];
    const double *sorted = rarity->values + index * rarity->rows;
    int64_t first = keel_count_below(sorted, rarity->rows, value, false),
            end = keel_count_below(sorted, rarity->rows, value, true);
    double share = (double)keel_larger(end - first, 1) / (double)rarity->rows;
    if (column->is_category || share * ROWS_PER_LEVEL > 1 || isinf(value))
        return -log2(share);
    double below = first > 0 ? sorted[first - 1] : value,
           above = end < rarity->rows && !isinf(sorted[end]) ? sorted[end] : value;
    return log2(fmax((above - below) / 2 / column->step, 1) / share);
}

bool keel_is_rare(const keel_rarity *rarity, const double *row, int64_t count, double bits) {
    double excess = 0; /* of the category that tells most */
    for (int64_t i = 0;
         i < rarity->column_count && rarity->columns[i].position < count && bits > excess; i++) {
        double own = bits_of(rarity, i, ordered(row[rarity->columns[i].position]));
        if (rarity->columns[i].is_category) {
            excess = fmax(excess, own - MOST_BITS_OF_CATEGORY);
            own = fmin(own, MOST_BITS_OF_CATEGORY);
        }
        bits -= own;
    }
    return bits <= excess;
}
