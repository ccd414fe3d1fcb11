/* How a run of format 1 finds a cell's category. */
#include "features/cell.h"
#include "features/transform.h"

static keel_span in_lower_case(keel_memory *memory, keel_span text, keel_text *scratch) {
    text = keel_trim(text);
    scratch->count = 0;
    if (!keel_text_add(memory, scratch, text.text, text.length))
        return text;
    keel_lower_case(scratch->items);
    return (keel_span){scratch->items, text.length};
}

bool keel_add_category_of_format_1(keel_memory *memory, keel_categories *categories,
                                   const char *name, keel_cell_scratch *scratch) {
    int64_t position = keel_vocabulary_count(&categories->names);
    if (keel_vocabulary_add(memory, &categories->names, keel_span_of(name)) != position)
        return false;
    int64_t key = keel_vocabulary_add(memory, &categories->keys,
                                      in_lower_case(memory, keel_span_of(name), &scratch->key));
    return key >= 0 && (key < categories->positions.count ||
                        KEEL_PUSH(memory, &categories->positions, position));
}

/* A number is listed under its shortest spelling, unless it is too long for an f32. A word is the
 * first name that differs at most in letter case. */
int64_t keel_find_category_of_format_1(keel_memory *memory, const keel_categories *categories,
                                       keel_span cell, char mark, keel_cell_scratch *scratch) {
    cell = keel_trim(cell);
    if (keel_cell_absence(cell) != KEEL_PRESENT)
        return KEEL_NO_CATEGORY;
    double number = keel_number_under(cell, mark, categories->mark);
    int64_t position = fabs(number) < 0x1p24 ? -1 : keel_vocabulary_find(&categories->names, cell);
    if (position >= 0)
        return position;
    if (!isnan(number))
        return keel_vocabulary_find(&categories->names,
                                    keel_span_of(keel_shortest((float)number).text));
    int64_t key =
        keel_vocabulary_find(&categories->keys, in_lower_case(memory, cell, &scratch->key));
    return key >= 0 && key < categories->positions.count ? categories->positions.items[key]
                                                         : KEEL_UNSEEN_CATEGORY;
}
