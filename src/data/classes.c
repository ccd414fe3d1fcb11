#include "data/classes.h"

#include "base/ascii.h"
#include "data/messages.h"
#include "features/cell.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    MOST_NAMED = 6
};

/* A double cannot tell longer identifiers apart, so they stay words. */
double keel_label_value(const char *text) {
    double value = keel_any_number(keel_span_of(text));
    return fabs(value) < 1e15 ? value : NAN;
}

static int compare_labels(const void *first, const void *second) {
    const keel_label *a = first, *b = second;
    if (!isnan(a->value) != !isnan(b->value))
        return isnan(a->value) ? 1 : -1;
    if (!isnan(a->value) && a->value != b->value)
        return a->value < b->value ? -1 : 1;
    int order = keel_strcasecmp(a->text, b->text);
    return order != 0 ? order : strcmp(a->text, b->text);
}

void keel_sort_labels(keel_label *labels, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        labels[i].value = keel_label_value(labels[i].text);
    if (count > 0)
        qsort(labels, (size_t)count, sizeof *labels, compare_labels);
}

json_t *keel_list_classes(keel_memory *memory, keel_label *labels, int64_t count) {
    keel_sort_labels(labels, count);
    json_t *classes = json_array();
    for (int64_t i = 0; i < count; i++)
        keel_json_push(memory->error, classes, keel_json_string(labels[i].text));
    return classes;
}

static const char *class_name(const json_t *classes, size_t index) {
    return json_string_value(json_array_get(classes, index));
}

static int64_t search(keel_class_finder *finder, const char *text) {
    keel_categories *categories = &finder->categories;
    if (finder->is_of_format_1)
        return keel_search_class_in_format_1(finder->classes, text);
    for (size_t i = (size_t)keel_vocabulary_count(&categories->names);
         i < json_array_size(finder->classes); i++)
        if (!keel_add_category(finder->memory, categories, class_name(finder->classes, i),
                               &finder->scratch))
            (void)KEEL_BAD_DATA(finder->memory, "two classes have the name \"%.200s\"",
                                class_name(finder->classes, i));
    int64_t position =
        keel_find_category(finder->memory, categories, keel_span_of(text), 0, &finder->scratch);
    return position < 0 ? KEEL_UNKNOWN_CLASS : position;
}

int64_t keel_unknown_class(keel_memory *memory, keel_vocabulary *labels, keel_span label) {
    return labels ? KEEL_UNKNOWN_CLASS - 1 - keel_vocabulary_add(memory, labels, label)
                  : KEEL_UNKNOWN_CLASS;
}

int64_t keel_find_class(keel_class_finder *finder, keel_span label) {
    keel_memory *memory = finder->memory;
    for (size_t i = (size_t)finder->numbers.count;
         i < json_array_size(finder->classes) && keel_sound(memory); i++)
        if (keel_vocabulary_add(memory, &finder->seen,
                                keel_span_of(class_name(finder->classes, i))) ==
            finder->numbers.count)
            (void)KEEL_PUSH(memory, &finder->numbers, (int64_t)i);
    int64_t number = keel_vocabulary_add(memory, &finder->seen, label);
    if (number == finder->numbers.count) {
        int64_t class = search(finder, keel_vocabulary_text(&finder->seen, number));
        (void)KEEL_PUSH(
            memory, &finder->numbers,
            class >= 0 ? class : keel_unknown_class(memory, finder->unknown_labels, label));
    }
    return keel_sound(memory) ? finder->numbers.items[number] : KEEL_UNKNOWN_CLASS;
}

void keel_class_finder_clear(keel_class_finder *finder) {
    keel_categories_clear(finder->memory, &finder->categories);
    keel_cell_scratch_clear(finder->memory, &finder->scratch);
    keel_vocabulary_free(finder->memory, &finder->seen);
    keel_free(finder->memory, finder->numbers.items);
    keel_free(finder->memory, finder->label.items);
}

bool keel_check_unknown_classes(keel_memory *memory, const char *source, const int64_t *classes,
                                int64_t count) {
    int64_t unknown = 0;
    for (int64_t i = 0; i < count; i++)
        unknown += classes[i] == KEEL_UNKNOWN_CLASS;
    if (unknown == count)
        return KEEL_BAD_DATA(memory, "%s: no row has one of the training data's classes", source);
    if (unknown > 0)
        keel_add_note(memory,
                      "%s: %" PRId64 " of %" PRId64 " rows have a class that the training data "
                      "lacks, and count as wrong",
                      source, unknown, count);
    return keel_sound(memory);
}

json_t *keel_start_class_counts(keel_memory *memory, json_t *outputs) {
    size_t count = json_array_size(json_object_get(outputs, "classes"));
    if (count == 0 || json_object_get(outputs, "counts"))
        return NULL;
    json_t *counts = json_array();
    for (size_t i = 0; i < count; i++)
        keel_json_push(memory->error, counts, json_integer(0));
    return keel_json_set(memory->error, outputs, "counts", counts) ? counts : NULL;
}

void keel_count_class(json_t *counts, int64_t class, int64_t rows) {
    json_t *count = json_array_get(counts, (size_t) class);
    json_integer_set(count, json_integer_value(count) + rows);
}

void keel_count_classes(keel_memory *memory, json_t *description, const int64_t *classes,
                        int64_t rows) {
    json_t *counts = keel_start_class_counts(memory, json_object_get(description, "outputs"));
    for (int64_t row = 0; counts && classes && row < rows; row++)
        keel_count_class(counts, classes[row], 1);
}

void keel_note_on_classes(keel_memory *memory, const char *lead, const json_t *classes,
                          const char *tail) {
    size_t count = json_array_size(classes);
    keel_text list = {0};
    for (size_t i = 0; i < count && i < MOST_NAMED; i++)
        keel_text_append(memory, &list, "%s%.40s", i ? ", " : ": ", class_name(classes, i));
    keel_add_note(memory, "%s, %zu value%s%s%s%s", lead, count, keel_plural((int64_t)count),
                  list.items ? list.items : "", count > MOST_NAMED ? ", ..." : "", tail);
    keel_free(memory, list.items);
}
