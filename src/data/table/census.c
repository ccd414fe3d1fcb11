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
    keel_census *census = &column->census;
    float least = INFINITY, most = -INFINITY;
    bool is_whole = true;
    for (int64_t row = 0; row < table->rows; row += keel_stretch(table, row)) {
        const keel_cell *cell = keel_cell_at(table, column, row),
                        *end = cell + keel_stretch(table, row);
        for (; cell < end; cell++) {
            if (keel_is_boxed(*cell)) {
                int64_t text = keel_unbox(*cell);
                ++*(text >= 0                 ? &column->values.items[text].count
                    : text == KEEL_CELL_EMPTY ? &census->missing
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
    census->least = origin + least;
    census->most = origin + most;
    census->is_whole = is_whole && origin == floor(origin);
}

void keel_take_census(const keel_table *table, keel_column *column) {
    keel_census *census = &column->census;
    *census = (keel_census){0};
    for (int64_t i = 0; i < column->values.count; i++)
        column->values.items[i].count = 0;
    count_offsets(table, column, &census->texts);
    census->distinct_texts = table->is_of_format_1
                                 ? census->texts
                                 : keel_smaller(census->texts, keel_count_unlisted(&column->texts));
    double least_unpadded = census->least, width = 0;
    for (int64_t i = 0; i < column->values.count; i++) {
        const keel_value *value = &column->values.items[i];
        census->missing += value->absence != KEEL_PRESENT ? value->count : 0;
        census->texts += keel_is_word(value) ? value->count : 0;
        census->distinct_texts += keel_is_word(value) && value->count > 0;
        if (isnan(value->number) || value->count == 0)
            continue;
        census->least = fmin(census->least, value->number);
        census->most = fmax(census->most, value->number);
        census->is_whole &= value->number == floor(value->number);
        if (value->is_code) {
            census->codes += value->count;
            width = (double)strcspn(keel_text_of(column, value).text, ".,");
        } else {
            least_unpadded = fmin(least_unpadded, value->number);
        }
    }
    census->has_one_width = width >= NARROWEST_EVEN_CODES && least_unpadded >= pow(10, width - 1) &&
                            census->most < pow(10, width);
    census->numbers = table->rows - census->texts - census->missing;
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
                           ? column->census.numbers
                           : numbers.present + keel_count_unlisted(&numbers);
    keel_listing_clear(table->memory, &numbers);
    return keel_smaller(distinct, column->census.numbers);
}

bool keel_holds_codes(const keel_table *table, const keel_column *column) {
    const keel_census *census = &column->census;
    if (table->is_of_format_1 || census->codes == 0 || census->least < 0)
        return false;
    int64_t distinct = keel_count_numbers(table, column, table->rows);
    /* Fractions that seldom recur are measurements, written to one width. */
    if (!census->is_whole && distinct > KEEL_FEW_VALUES && 2 * distinct > census->numbers)
        return false;
    return census->has_one_width || (census->codes * NUMBERS_PER_CODE >= census->numbers &&
                                     (census->codes > 1 || distinct <= KEEL_FEW_VALUES));
}

bool keel_check_size(const keel_table *table, const keel_column *column) {
    double largest = fmax(column->census.most, -column->census.least),
           limit = column->texts.overflowed ? SMALLEST_UNLISTED : SMALLEST_SCALED;
    bool is_zero = largest <= 0 && !column->texts.overflowed;
    return table->is_of_format_1 || is_zero || largest >= limit ||
           KEEL_BAD_DATA(table->memory,
                         "%s: column \"%s\": its numbers are too small: none reaches the limit of "
                         "%g. Give them a smaller unit.",
                         table->path, column->name, limit);
}
