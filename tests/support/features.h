/* Opening a table in the scratch folder as rows of features. */
#ifndef KEEL_TESTS_SUPPORT_FEATURES_H
#define KEEL_TESTS_SUPPORT_FEATURES_H

#include "support/files.h"

#include <keel/dataset.h>

#define NOTES_SIZE 8192
#define assert_row(tensor, row, ...) assert_values(keel_select(tensor, 0, row), __VA_ARGS__)
#define assert_column(tensor, column, ...)                                                         \
    assert_values(keel_select(tensor, 1, column), __VA_ARGS__)
#define STRINGS(...) ((const char *const[]){__VA_ARGS__})
#define ENCODE(predictor, name, ...)                                                               \
    keel_encode_rows(predictor, 1, STRINGS(name), COUNT(STRINGS(__VA_ARGS__)),                     \
                     STRINGS(__VA_ARGS__), NULL)

static char notes[NOTES_SIZE];

static inline void keep_note(const char *text, void *user) {
    snprintf(notes + strlen(notes), NOTES_SIZE - strlen(notes), "%s\n", text);
}

static inline void assert_has(const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_msg("no \"%s\" in: %.2000s", part, text ? text : keel_error_message(context));
}

static inline keel_dataset_options defaults(void) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.features = 1;
    return options;
}

static inline keel_dataset *open_with(keel_dataset_options options) {
    *notes = '\0';
    keel_on_note(context, keep_note, NULL);
    return keel_open_dataset(context, scratch_path("t.csv"), &options);
}

static inline keel_dataset *open_table(const char *text) {
    write_text("t.csv", text);
    return open_with(defaults());
}

static inline FILE *begin_table(const char *header) {
    FILE *file = fopen(scratch_path("t.csv"), "w");
    fprintf(file, "%s\n", header);
    return file;
}

static inline keel_dataset *end_table(FILE *file) {
    fclose(file);
    return open_with(defaults());
}

static inline keel_module *no_model(keel_context *where, const keel_predictor_info *info,
                                    void *user) {
    return keel_sequential(where);
}

static inline keel_predictor *predictor_for(const keel_dataset *data) {
    return keel_predictor_new_with(context, keel_dataset_transforms(data), no_model, NULL);
}

static inline keel_predictor *predictor_of(const char *columns, const char *features) {
    char text[2048];
    snprintf(text, sizeof text,
             "{'inputs': {'columns': [%s], 'features': {%s}}, 'outputs': {'classes': ['a', 'b']}}",
             columns, features);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    return keel_predictor_new_with(context, text, no_model, NULL);
}

static inline keel_tensor *rows_of(keel_dataset *data, keel_data_split split) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = 1 << 20;
    options.shuffle = false;
    keel_loader *loader = keel_dataset_loader(data, split, &options);
    keel_tensor *batch[2], *all = keel_loader_next(loader, batch) ? keel_clone(batch[0]) : NULL;
    keel_loader_free(loader);
    return all;
}

static inline double value_at(keel_tensor *rows, int64_t row, int64_t column) {
    return keel_item(keel_select(keel_select(rows, 0, row), 0, column));
}

#endif
