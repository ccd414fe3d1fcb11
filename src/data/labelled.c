#include "data/labelled.h"

#include "base/number.h"
#include "data/images/list.h"
#include "data/messages.h"
#include "data/scaling.h"
#include "data/table/string_table.h"
#include "data/text/text_dataset.h"
#include "os/lookup.h"

#include <inttypes.h>

bool keel_add_labelled_row(keel_labelled_rows *rows, const keel_span *inputs, const char *path,
                           int64_t line, double target) {
    keel_labelled_row row = {
        .source = keel_vocabulary_add(rows->memory, &rows->sources, keel_span_of(path)),
        .line = line,
        .target = target};
    for (int64_t i = 0; i < rows->input_count; i++) {
        row.starts[i] = rows->characters.count;
        if (!keel_text_add(rows->memory, &rows->characters, inputs[i].text, inputs[i].length))
            return false;
        rows->characters.count++;
    }
    return row.source >= 0 && KEEL_PUSH(rows->memory, &rows->rows, row);
}

void keel_labelled_rows_clear(keel_labelled_rows *rows) {
    keel_free(rows->memory, rows->characters.items);
    keel_vocabulary_free(rows->memory, &rows->sources);
    keel_free(rows->memory, rows->rows.items);
    *rows = (keel_labelled_rows){.memory = rows->memory};
}

int64_t *keel_classes_of_rows(const keel_labelled_rows *rows, int64_t first) {
    int64_t *classes =
        keel_allocate_zeroed(rows->memory, (size_t)(rows->rows.count - first), sizeof *classes);
    for (int64_t row = first; classes && row < rows->rows.count; row++)
        classes[row - first] = (int64_t)rows->rows.items[row].target;
    return classes;
}

keel_row_place keel_place_of_row(const keel_labelled_rows *rows, int64_t row) {
    const keel_labelled_row *own = &rows->rows.items[row];
    keel_row_place place;
    keel_format(place.text, sizeof place.text, own->line > 0 ? "%s:%" PRId64 : "%s",
                keel_vocabulary_text(&rows->sources, own->source), own->line);
    return place;
}

static bool has_tables(keel_memory *memory, const char *path) {
    keel_folder_listing listing = {0};
    bool has = false;
    if (keel_finds_folder(memory, path) && keel_list_folder(memory, path, &listing))
        for (int64_t i = 0; i < keel_vocabulary_count(&listing.files); i++) {
            const char *name = keel_vocabulary_text(&listing.files, i);
            has |= keel_has_table_name(name) && keel_names_split(name, KEEL_SPLIT_TRAIN);
        }
    keel_folder_listing_free(memory, &listing);
    return has;
}

keel_path keel_find_labelled_split(const keel_dataset *dataset, keel_data_split split) {
    const char *given = (const char *[]){dataset->path, dataset->options.valid,
                                         dataset->options.test}[split],
               *path = given ? given : dataset->path;
    keel_purpose purpose =
        given ? (keel_purpose[]){KEEL_FOR_TRAINING, KEEL_FOR_VALID, KEEL_FOR_TEST}[split]
        : split == KEEL_SPLIT_VALID ? KEEL_FOR_OWN_VALID
                                    : KEEL_FOR_OWN_TEST;
    return (has_tables(dataset->memory, path) ? keel_file_of_split : keel_folder_of_split)(
        dataset->memory, path, purpose);
}

int64_t *keel_find_first_rows(const keel_labelled_rows *all,
                              uint64_t (*hash)(const void *user, int64_t row), const void *user) {
    uint64_t *hashes = keel_allocate_zeroed(all->memory, (size_t)all->rows.count, sizeof *hashes);
    for (int64_t row = 0; hashes && row < all->rows.count; row++)
        hashes[row] = hash(user, row);
    int64_t *firsts = hashes ? keel_find_firsts(all->memory, hashes, all->rows.count) : NULL;
    keel_free(all->memory, hashes);
    return firsts;
}

/* To those rows, or with no list to the first ones. */
static void fit_targets(keel_dataset *dataset, const keel_labelled_rows *all, const int64_t *rows,
                        int64_t count) {
    json_t *outputs = json_object_get(dataset->description, "outputs");
    double mean = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = all->rows.items[rows ? rows[i] : i].target, step = value - mean;
        mean += step / (double)(i + 1);
        squares += step * (value - mean);
    }
    keel_json_set(dataset->memory->error, outputs, "mean",
                  json_pack("[o]", keel_describe_mean(dataset, mean)));
    keel_json_set(dataset->memory->error, outputs, "deviation",
                  json_pack("[o]", keel_describe_deviation(dataset, squares / (double)count)));
}

void keel_hold_out_labelled(keel_dataset *dataset, const keel_labelled_rows *all, int64_t rows,
                            bool has_valid, const int64_t *firsts) {
    bool classifies = keel_described(dataset->description, "outputs", "classes");
    int64_t *classes = classifies ? keel_classes_of_rows(all, 0) : NULL;
    if (!has_valid && keel_sound(dataset->memory))
        keel_hold_out_by_class(dataset, rows, classes, firsts);
    else if (classes)
        keel_note_on_lone_classes(dataset, rows, classes);
    keel_tensor *trained = dataset->training_rows;
    if (!classifies && keel_sound(dataset->memory))
        fit_targets(dataset, all, trained ? keel_data(trained) : NULL,
                    trained ? keel_numel(trained) : rows);
    keel_free(dataset->memory, classes);
}
