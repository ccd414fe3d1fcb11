/* The classes of a target, and the values of a category. */
#ifndef KEEL_DATA_CLASSES_H
#define KEEL_DATA_CLASSES_H

#include "base/json.h"
#include "features/categories.h"

enum {
    KEEL_MOST_CLASSES = 1 << 16,
    /* A target of whole numbers with more values than this is regressed. */
    KEEL_FEW_VALUES = 20,
    /* The target of a held-out row whose class the model lacks. Cross-entropy ignores it. */
    KEEL_UNKNOWN_CLASS = -100
};

typedef struct keel_label {
    const char *text;
    int64_t count;
    double value; /* set by keel_sort_labels; NaN for one that is no number */
} keel_label;

/* The second puts numbers first, rising, and then words. */
double keel_label_value(const char *text);
void keel_sort_labels(keel_label *labels, int64_t count);

/* The labels, which must differ, in that order. It sorts them too. */
json_t *keel_list_classes(keel_memory *memory, keel_label *labels, int64_t count);

/* The same for a run of format 1, to which all spellings of one number, and of one word in ASCII's
 * letter cases, are one class that the commonest names. */
json_t *keel_list_classes_of_format_1(keel_memory *memory, keel_label *labels, int64_t count);
int64_t keel_search_class_in_format_1(const json_t *classes, const char *text);

typedef struct keel_class_finder {
    keel_memory *memory;
    const json_t *classes;
    bool is_of_format_1;
    keel_vocabulary *unknown_labels; /* to tell those apart in; or NULL */

    keel_categories categories;
    keel_cell_scratch scratch;
    keel_text label; /* for its caller to tidy one in */
    /* Each label that was looked for, and its class. */
    keel_vocabulary seen;
    KEEL_ARRAY(int64_t) numbers;
} keel_class_finder;

/* KEEL_UNKNOWN_CLASS; or with a list, to which it adds the label, a lower number of the label's
 * own. The second gives its place in that list. */
int64_t keel_unknown_class(keel_memory *memory, keel_vocabulary *labels, keel_span label);

static inline int64_t keel_unknown_label(int64_t class) {
    return KEEL_UNKNOWN_CLASS - 1 - class;
}

/* The position of a label's class in the list, or what keel_unknown_class gives. */
int64_t keel_find_class(keel_class_finder *finder, keel_span label);
void keel_class_finder_clear(keel_class_finder *finder);

/* Says how many of a file's rows have a class that the model lacks. It is an error if all do. */
bool keel_check_unknown_classes(keel_memory *memory, const char *source, const int64_t *classes,
                                int64_t count);

/* Gives a description's "outputs" the "counts" of its classes' rows, all 0. It is NULL if it has no
 * classes, or has those of the training data already. The second does nothing with NULL. */
json_t *keel_start_class_counts(keel_memory *memory, json_t *outputs);
void keel_count_class(json_t *counts, int64_t class, int64_t rows);

/* Both, for the class of each row. */
void keel_count_classes(keel_memory *memory, json_t *description, const int64_t *classes,
                        int64_t rows);

/* Says how many there are and the first few, between two texts. */
void keel_note_on_classes(keel_memory *memory, const char *lead, const json_t *classes,
                          const char *tail);

#endif
