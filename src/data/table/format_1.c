/* The decisions about a table that a run of format 1 was trained with, and goes on with. */
#include "base/integer.h"
#include "data/messages.h"
#include "data/table/table.h"

#include <stdlib.h>

enum {
    MOST_CATEGORIES = 1000
};

keel_column *keel_last_unflagged_column(const keel_table *table) {
    for (int64_t i = table->width - 1; i >= 0; i--)
        if (table->columns[i].kind == KEEL_COLUMN_UNDECIDED)
            return &table->columns[i];
    return NULL;
}

/* NA is always a gap, and "none" is one among numbers. */
int keel_absence_of_target_in_format_1(const keel_column *target) {
    return target->stats.texts < target->stats.numbers ? KEEL_MAYBE_MISSING : KEEL_MISSING;
}

/* Numbers that an f32 does not tell apart are counted by their spellings, the gaps' too. */
bool keel_has_few_numbers_in_format_1(const keel_table *table) {
    const keel_column *target = table->target;
    const keel_column_stats *stats = &target->stats;
    if (fmax(stats->most, -stats->least) < KEEL_LARGEST_EXACT)
        return stats->is_whole && keel_count_numbers(table, target, table->rows) <= KEEL_FEW_VALUES;
    int64_t empty = stats->missing;
    for (int64_t i = 0; i < target->values.count; i++)
        empty -=
            target->values.items[i].absence != KEEL_PRESENT ? target->values.items[i].count : 0;
    return target->values.count + (empty > 0) <= KEEL_FEW_VALUES;
}

static int commonest_first(const void *first, const void *second) {
    const keel_label *a = first, *b = second;
    return a->count != b->count ? (a->count > b->count ? -1 : 1) : strcmp(a->text, b->text);
}

json_t *keel_list_values_of_format_1(keel_table *table, keel_column *column) {
    keel_memory *memory = table->memory;
    bool is_target = column == table->target;
    KEEL_ARRAY(keel_label) labels = {0};
    for (int64_t i = 0; i < column->values.count; i++) {
        const keel_value *value = &column->values.items[i];
        if (value->trained > 0 && (is_target || value->absence == KEEL_PRESENT))
            (void)KEEL_PUSH(
                memory, &labels,
                (keel_label){.text = keel_text_of(column, value).text, .count = value->trained});
    }
    if (labels.count > MOST_CATEGORIES && !is_target) {
        qsort(labels.items, (size_t)labels.count, sizeof *labels.items, commonest_first);
        labels.count = MOST_CATEGORIES;
    }
    json_t *names = keel_list_classes_of_format_1(memory, labels.items, labels.count);
    keel_free(memory, labels.items);
    keel_class_finder finder = {.memory = memory, .classes = names, .is_of_format_1 = true};
    for (int64_t i = 0; i < column->values.count; i++) {
        keel_value *value = &column->values.items[i];
        value->code =
            value->absence != KEEL_PRESENT && !is_target
                ? NAN
                : (float)keel_larger(keel_find_class(&finder, keel_text_of(column, value)), -1);
    }
    keel_class_finder_clear(&finder);
    return names;
}
