/* A table's model with every kind of input, and rows for it. */
#ifndef KEEL_TESTS_SUPPORT_TABLE_MODEL_H
#define KEEL_TESTS_SUPPORT_TABLE_MODEL_H

#include "support/harness.h"

#include <keel/models.h>

enum {
    TABLE_FEATURES = 7 /* a number, categories of 2, 3 and 12 values, and three slots of text */
};

#define TABLE_CLASSES "'classes': ['a', 'b', 'c']"
#define TABLE_VALUES "'mean': [1], 'deviation': [2]"
#define TABLE_SIZES(networks, hidden)                                                              \
    "'networks': " #networks ", 'hidden': [" hidden "], 'waves': 16, 'frequency': 0.3"

/* The arguments are JSON with single quotes. */
static inline keel_predictor *new_table_model(const char *outputs, const char *sizes) {
    char text[1024];
    snprintf(text, sizeof text,
             "{'inputs': {'columns': [{'name': 'x', 'kind': 'number', 'median': 1, 'scale': 2}, "
             "{'name': 'flag', 'kind': 'category', 'values': ['n', 'y'], "
             "'ids': {'size': 2, 'other': 0, 'gap': 0}}, "
             "{'name': 'soil', 'kind': 'category', 'values': ['p', 'q'], "
             "'ids': {'size': 3, 'other': 2, 'gap': 2}}, "
             "{'name': 'shop', 'kind': 'category', "
             "'values': ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k'], "
             "'ids': {'size': 12, 'other': 11, 'gap': 11}}, "
             "{'name': 'note', 'kind': 'text', 'text': {'slots': 3, 'buckets': 8}}], "
             "'features': {'numbers': 1, 'categories': [2, 3, 12], "
             "'texts': [{'slots': 3, 'buckets': 8}]}}, "
             "'outputs': {%s}, 'model': {'architecture': 'table', %s}}",
             outputs, sizes);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    return keel_predictor_new(context, text);
}

static inline keel_module *module_of(const keel_predictor *predictor) {
    return predictor ? keel_predictor_describe(predictor)->module : NULL;
}

static inline keel_tensor *table_rows(int64_t count) {
    static const int64_t sizes[TABLE_FEATURES] = {600, 2, 3, 12, 9, 9, 9};
    keel_tensor *rows = keel_zeros(context, KEEL_F32, KEEL_SHAPE(count, TABLE_FEATURES));
    float *values = (float *)keel_data(rows);
    uint64_t seed = 7;
    for (int64_t i = 0; values && i < count * TABLE_FEATURES; i++) {
        int64_t place = i % TABLE_FEATURES;
        float drawn = (float)draw(&seed, sizes[place]);
        values[i] = place == 0 ? drawn / 100 - 3 : place > 3 ? drawn - 1 : drawn;
    }
    return rows;
}

#endif
