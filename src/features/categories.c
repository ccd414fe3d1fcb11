#include "features/categories.h"

#include "features/cell.h"
#include "features/spelling.h"

/* An f64 cannot tell longer numbers apart, so they stay words. */
#define LONGEST_NUMBER 1e15

void keel_cell_scratch_clear(keel_memory *memory, keel_cell_scratch *scratch) {
    keel_free(memory, scratch->tidy.items);
    keel_free(memory, scratch->key.items);
}

keel_span keel_spelling_key(keel_memory *memory, keel_span tidy, double number,
                            keel_text *scratch) {
    if (!(fabs(number) < LONGEST_NUMBER)) {
        tidy.length -= tidy.length > 2 && tidy.text[tidy.length - 1] == '.' &&
                       tidy.text[tidy.length - 2] != '.';
        return keel_fold_case(memory, tidy, scratch);
    }
    /* No cell starts with a space. */
    char key[1 + sizeof number] = " ";
    number += 0.0;
    memcpy(key + 1, &number, sizeof number);
    scratch->count = 0;
    return keel_text_add(memory, scratch, key, sizeof key) ? (keel_span){scratch->items, sizeof key}
                                                           : tidy;
}

bool keel_add_category(keel_memory *memory, keel_categories *categories, const char *name,
                       keel_cell_scratch *scratch) {
    int64_t position = keel_vocabulary_count(&categories->names);
    if (keel_vocabulary_add(memory, &categories->names, keel_span_of(name)) != position)
        return false;
    keel_span tidy = keel_tidy(memory, keel_span_of(name), &scratch->tidy);
    double number = keel_number_under(tidy, 0, categories->mark);
    categories->has_words |= isnan(number);
    categories->has_codes |= keel_is_code(tidy);
    int64_t key = keel_vocabulary_add(memory, &categories->keys,
                                      keel_spelling_key(memory, tidy, number, &scratch->key));
    if (key < 0 || key >= categories->positions.count)
        return key == categories->positions.count &&
               KEEL_PUSH(memory, &categories->positions, position);
    categories->positions.items[key] = KEEL_UNSEEN_CATEGORY;
    categories->has_twins = true;
    return true;
}

void keel_categories_clear(keel_memory *memory, keel_categories *categories) {
    keel_vocabulary_free(memory, &categories->names);
    keel_vocabulary_free(memory, &categories->keys);
    keel_free(memory, categories->positions.items);
}

int64_t keel_find_category(keel_memory *memory, const keel_categories *categories, keel_span cell,
                           char mark, keel_cell_scratch *scratch) {
    int64_t position = keel_vocabulary_find(&categories->names, cell);
    if (position >= 0)
        return position;
    keel_span tidy = keel_tidy(memory, cell, &scratch->tidy);
    position = keel_span_equal(tidy, cell) ? -1 : keel_vocabulary_find(&categories->names, tidy);
    if (position >= 0)
        return position;
    /* 7 is not the code 007, and where a and A are two values, b is not B. */
    double number = keel_number_under(tidy, mark, categories->mark);
    bool is_literal =
        isnan(number) ? tidy.length == 1 && categories->has_twins : categories->has_codes;
    int64_t key =
        is_literal ? -1
                   : keel_vocabulary_find(&categories->keys,
                                          keel_spelling_key(memory, tidy, number, &scratch->key));
    if (key >= 0 && key < categories->positions.count)
        return categories->positions.items[key];
    keel_absence absence = keel_cell_absence(tidy);
    return absence == KEEL_MISSING || (absence == KEEL_MAYBE_MISSING && !categories->has_words &&
                                       !categories->has_codes)
               ? KEEL_NO_CATEGORY
               : KEEL_UNSEEN_CATEGORY;
}
