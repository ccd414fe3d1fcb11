/* Listing the distinct texts of a column. */
#include "base/number.h"
#include "data/messages.h"
#include "data/table/table.h"
#include "features/spelling.h"

enum {
    SKETCH_BITS = 1 << 23,
    MOST_BYTES_IN_FORMAT_1 = 1 << 22,
    /* There are few spellings of a gap, but for a spreadsheet's errors. */
    MOST_GAPS = 1 << 10
};

int64_t keel_list_key(const keel_table *table, keel_listing *listing, keel_span key, bool is_gap) {
    int64_t number = keel_vocabulary_find(&listing->keys, key),
            count = keel_vocabulary_count(&listing->keys), bytes = listing->keys.characters.count;
    if (number >= 0)
        return number;
    bool is_full =
        listing->present >= (listing->is_roomy ? KEEL_MOST_LISTED_VALUES : KEEL_MOST_CLASSES) ||
        (table->is_of_format_1 ? bytes > MOST_BYTES_IN_FORMAT_1
                               : bytes - count + (int64_t)key.length > KEEL_MOST_LISTED_BYTES);
    is_gap &= count - listing->present < MOST_GAPS;
    if (is_full && !is_gap) {
        listing->overflowed = true;
        return KEEL_CELL_UNLISTED;
    }
    listing->present += !is_gap;
    return keel_vocabulary_add(table->memory, &listing->keys, key);
}

int64_t keel_list_text(const keel_table *table, keel_column *column, keel_span text, double number,
                       int64_t line) {
    keel_absence absence = isnan(number) ? keel_cell_absence(text) : KEEL_PRESENT;
    if (table->makes_features && column->kind != KEEL_COLUMN_TARGET && keel_is_awaited(text))
        absence = KEEL_MAYBE_MISSING;
    if (!KEEL_RESERVE(table->memory, &column->values, column->values.count + 1))
        return KEEL_CELL_UNLISTED;
    int64_t listed = keel_list_key(table, &column->texts, text, absence != KEEL_PRESENT);
    if (listed == column->values.count)
        column->values.items[column->values.count++] =
            (keel_value){.line = line,
                         .number = number,
                         .absence = (uint8_t)absence,
                         .is_code = !isnan(number) && keel_is_code(text)};
    return listed;
}

void keel_listing_clear(keel_memory *memory, keel_listing *listing) {
    keel_vocabulary_free(memory, &listing->keys);
    keel_free(memory, listing->sketch);
    *listing = (keel_listing){0};
}

void keel_sketch_key(keel_memory *memory, keel_listing *listing, keel_span key) {
    if (!listing->sketch)
        listing->sketch = keel_allocate_zeroed(memory, SKETCH_BITS / 8, 1);
    if (!listing->sketch)
        return;
    uint64_t bit = keel_hash(key) % SKETCH_BITS;
    listing->sketched += !(listing->sketch[bit / 8] >> bit % 8 & 1);
    listing->sketch[bit / 8] |= (uint8_t)(1 << bit % 8);
}

/* Linear counting: n keys leave a bit unset with the chance exp(-n / bits). */
int64_t keel_count_unlisted(const keel_listing *listing) {
    if (listing->sketched == SKETCH_BITS)
        return INT64_MAX / 4;
    int64_t count = (int64_t)ceil(-SKETCH_BITS * log1p(-(double)listing->sketched / SKETCH_BITS));
    return listing->is_closed ? keel_larger(count - keel_vocabulary_count(&listing->keys), 0)
                              : count;
}

void keel_close_listing(keel_memory *memory, keel_listing *listing) {
    for (int64_t i = 0; i < keel_vocabulary_count(&listing->keys); i++)
        keel_sketch_key(memory, listing, keel_vocabulary_span(&listing->keys, i));
    listing->is_closed = true;
}

void keel_list_again(keel_table *table, keel_column *column) {
    const keel_listing *texts = &column->texts;
    bool could_list_more = texts->overflowed && (!texts->is_roomy || texts->is_closed);
    if (!could_list_more && (column->lists_numbers || column->stats.numbers == 0))
        return;
    keel_listing_clear(table->memory, &column->texts);
    column->texts.is_roomy = true;
    column->values.count = 0;
    int64_t row = 0;
    for (keel_cell_cursor at = keel_cells_of(table, column); keel_next_cell(&at); row++) {
        keel_span cell = keel_tidy(table->memory, at.cell, &table->scratch.tidy);
        int64_t text =
            cell.length > 0 ? keel_vocabulary_find(&column->texts.keys, cell) : KEEL_CELL_EMPTY;
        if (text == KEEL_CELL_UNLISTED) {
            double number = keel_number_under(cell, column->mark, 0);
            text = keel_list_text(table, column, cell, isfinite((float)number) ? number : NAN,
                                  at.line);
        }
        if (text == KEEL_CELL_UNLISTED)
            keel_sketch_key(table->memory, &column->texts, cell);
        *keel_cell_at(table, column, row) = keel_box(text);
    }
    column->lists_numbers = true;
    keel_count_cells(table, column);
}

void keel_spell_numbers(keel_table *table, keel_column *column) {
    keel_listing numbers = {0};
    KEEL_ARRAY(int64_t) texts = {0}; /* by number */
    for (int64_t row = 0; row < table->rows && keel_sound(table->memory); row++) {
        keel_cell *cell = keel_cell_at(table, column, row);
        if (keel_is_boxed(*cell))
            continue;
        double value = keel_number_of(column, *cell);
        if (!table->is_of_format_1 &&
            (value != floor(value) || fabsf(cell->offset) >= KEEL_LARGEST_EXACT || value >= 1e15))
            (void)KEEL_BAD_DATA(
                table->memory,
                "%s: column \"%s\" starts as numbers and goes on as codes or words, "
                "and a pipe cannot be read twice. Name it in --categories.",
                table->path, column->name);
        int64_t number =
            keel_list_key(table, &numbers, (keel_span){(const char *)cell, sizeof *cell}, false);
        if (number == texts.count) {
            keel_number_text text =
                table->is_of_format_1 ? keel_shortest((float)value) : keel_shortest_double(value);
            (void)KEEL_PUSH(table->memory, &texts,
                            keel_list_text(table, column, keel_span_of(text.text), value, 0));
        }
        column->texts.overflowed |= numbers.overflowed;
        *cell = keel_box(number >= 0 && number < texts.count ? texts.items[number]
                                                             : KEEL_CELL_UNLISTED);
    }
    keel_listing_clear(table->memory, &numbers);
    keel_free(table->memory, texts.items);
}
