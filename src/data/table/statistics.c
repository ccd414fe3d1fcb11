/* Counting what a column holds. */
#include "base/integer.h"
#include "data/messages.h"
#include "data/table/table.h"

/* Every f32 from here on is whole. */
#define ALL_WHOLE 0x1p23f

/* Below the first, a square is beyond an f64. Numbers below the second keep their digits only as
 * listed texts. */
#define SMALLEST_SCALED 1e-140
#define SMALLEST_UNLISTED 1e-30

enum {
    /* A number with a needless zero that is rarer than this may be a slip. */
    NUMBERS_PER_CODE = 100,
    NARROWEST_EVEN_CODES = 3
};

/* Of the cells that are not boxed. */
static void count_offsets(const keel_table *table, keel_column *column, int64_t *unlisted) {
    keel_column_stats *stats = &column->stats;
    float least = INFINITY, most = -INFINITY;
    bool is_whole = true;
    for (int64_t row = 0; row < table->rows; row += keel_stretch(table, row)) {
        const keel_cell *cell = keel_cell_at(table, column, row),
                        *end = cell + keel_stretch(table, row);
        for (; cell < end; cell++) {
            if (keel_is_boxed(*cell)) {
                int64_t text = keel_unbox(*cell);
                ++*(text >= 0                 ? &column->values.items[text].count
                    : text == KEEL_CELL_EMPTY ? &stats->missing
                                              : unlisted);
                continue;
            }
            float offset = cell->offset;
            least = offset < least ? offset : least;
            most = offset > most ? offset : most;
            if (is_whole)
                is_whole = fabsf(offset) >= ALL_WHOLE || offset == (float)(int32_t)offset;
        }
    }
    double origin = least > most ? 0 : column->origin;
    stats->least = origin + least;
    stats->most = origin + most;
    stats->is_whole = is_whole && origin == floor(origin);
}

void keel_count_cells(const keel_table *table, keel_column *column) {
    keel_column_stats *stats = &column->stats;
    *stats = (keel_column_stats){0};
    for (int64_t i = 0; i < column->values.count; i++)
        column->values.items[i].count = 0;
    count_offsets(table, column, &stats->texts);
    stats->distinct_texts = table->is_of_format_1
                                ? stats->texts
                                : keel_smaller(stats->texts, keel_count_unlisted(&column->texts));
    double least_unpadded = stats->least, width = 0;
    for (int64_t i = 0; i < column->values.count; i++) {
        const keel_value *value = &column->values.items[i];
        stats->missing += value->absence != KEEL_PRESENT ? value->count : 0;
        stats->texts += keel_is_word(value) ? value->count : 0;
        stats->distinct_texts += keel_is_word(value) && value->count > 0;
        if (isnan(value->number) || value->count == 0)
            continue;
        stats->least = fmin(stats->least, value->number);
        stats->most = fmax(stats->most, value->number);
        stats->is_whole &= value->number == floor(value->number);
        if (value->is_code) {
            stats->codes += value->count;
            width = (double)strcspn(keel_text_of(column, value).text, ".,");
        } else {
            least_unpadded = fmin(least_unpadded, value->number);
        }
    }
    stats->has_one_width = width >= NARROWEST_EVEN_CODES && least_unpadded >= pow(10, width - 1) &&
                           stats->most < pow(10, width);
    stats->numbers = table->rows - stats->texts - stats->missing;
}

int64_t keel_count_numbers(const keel_table *table, const keel_column *column, int64_t rows) {
    keel_listing numbers = {0};
    for (int64_t row = 0; row < keel_smaller(rows, table->rows) && keel_sound(table->memory);
         row++) {
        double number = keel_number_of(column, *keel_cell_at(table, column, row));
        keel_span key = {(const char *)&number, sizeof number};
        if (!isnan(number) && (numbers.overflowed ? keel_vocabulary_find(&numbers.keys, key)
                                                  : keel_list_key(table, &numbers, key, false)) < 0)
            keel_sketch_key(table->memory, &numbers, key);
    }
    int64_t distinct = numbers.overflowed && table->is_of_format_1
                           ? column->stats.numbers
                           : numbers.present + keel_count_unlisted(&numbers);
    keel_listing_clear(table->memory, &numbers);
    return keel_smaller(distinct, column->stats.numbers);
}

bool keel_holds_codes(const keel_table *table, const keel_column *column) {
    const keel_column_stats *stats = &column->stats;
    if (table->is_of_format_1 || stats->codes == 0 || stats->least < 0)
        return false;
    int64_t distinct = keel_count_numbers(table, column, table->rows);
    /* Fractions that seldom recur are measurements, written to one width. */
    if (!stats->is_whole && distinct > KEEL_FEW_VALUES && 2 * distinct > stats->numbers)
        return false;
    return stats->has_one_width || (stats->codes * NUMBERS_PER_CODE >= stats->numbers &&
                                    (stats->codes > 1 || distinct <= KEEL_FEW_VALUES));
}

bool keel_check_size(const keel_table *table, const keel_column *column) {
    double largest = fmax(column->stats.most, -column->stats.least),
           limit = column->texts.overflowed ? SMALLEST_UNLISTED : SMALLEST_SCALED;
    bool is_zero = largest <= 0 && !column->texts.overflowed;
    return table->is_of_format_1 || is_zero || largest >= limit ||
           KEEL_BAD_DATA(table->memory,
                         "%s: column \"%s\": its numbers are too small: none reaches the limit of "
                         "%g. Give them a smaller unit.",
                         table->path, column->name, limit);
}
