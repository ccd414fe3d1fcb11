/* Reading labelled texts, and holding some out. No model is needed yet, so bad data shows before a
 * download does. */
#include "data/text/labelled_texts.h"

#include "base/escape.h"
#include "base/integer.h"
#include "data/messages.h"
#include "data/table/string_table.h"
#include "data/text/text_folders.h"
#include "os/lookup.h"

#include <inttypes.h>
#include <utf8proc.h>

enum {
    MOST_STUDIED_ROWS = 5000 /* for their language */
};

static void release(void *state) {
    keel_labelled_texts *self = state;
    keel_memory *memory = self->all.memory;
    keel_labelled_rows_clear(&self->all);
    for (int split = 0; split < KEEL_SPLITS; split++) {
        keel_free(memory, self->rows[split].items);
        keel_object_release(self->splits[split]);
    }
    keel_free(memory, self);
}

/* Returns whether it was a table. */
static bool read_split(keel_dataset *dataset, keel_data_split split) {
    keel_labelled_texts *self = dataset->state;
    keel_path path = keel_find_labelled_split(dataset, split);
    keel_input_rule rule = {.noun = "text",
                            .choose = keel_choose_texts,
                            .named = dataset->options.text,
                            .may_lack_targets = split == KEEL_SPLIT_TEST && !dataset->options.test};
    int64_t row = self->all.rows.count;
    bool is_folder = keel_finds_folder(dataset->memory, path.text);
    if ((!*path.text && split != KEEL_SPLIT_TRAIN) || !keel_sound(dataset->memory))
        return false;
    if (is_folder)
        keel_read_labelled_folder(dataset, path.text, &self->all);
    else
        keel_read_labelled_table(dataset, path.text, &rule, &self->all);
    while (row < self->all.rows.count && KEEL_PUSH(dataset->memory, &self->rows[split], row))
        row++;
    return !is_folder;
}

/* Texts are the same if only their letter case and their spaces differ. */
static uint64_t hash_row(const void *user, int64_t row) {
    const keel_labelled_rows *all = user;
    uint64_t hash = 0;
    for (int64_t input = 0; input < all->input_count; input++) {
        for (const char *at = keel_input_of(all, row, input); *at;) {
            uint32_t point = keel_read_character(&at);
            if (!keel_is_white_space(point))
                hash = keel_mix_bits(hash + (uint32_t)utf8proc_tolower((utf8proc_int32_t)point));
        }
        hash = keel_mix_bits(~hash);
    }
    return hash;
}

/* Of a split that was given, whose rows all count. */
static void note_on_scored_rows(const keel_labelled_texts *self, keel_data_split split,
                                const int64_t *firsts) {
    const keel_labelled_rows *all = &self->all;
    const keel_row_list *rows = &self->rows[split];
    int64_t repeats = 0, repeat = 0, empties = 0, empty = 0;
    for (int64_t i = rows->count - 1; i >= 0; i--) {
        int64_t row = rows->items[i];
        if (firsts && firsts[row] < self->rows[KEEL_SPLIT_TRAIN].count) {
            repeats++;
            repeat = row;
        }
        if (!*keel_input_of(all, row, 0) && !*keel_input_of(all, row, all->input_count - 1)) {
            empties++;
            empty = row;
        }
    }
    if (empties > 0)
        keel_add_note(all->memory, "%s: the text is empty; %" PRId64 " such row%s scored anyway",
                      keel_place_of_row(all, empty).text, empties, empties == 1 ? " is" : "s are");
    if (repeats > 0)
        keel_add_note(all->memory,
                      "%s: the training data has this text too; %" PRId64 " of these %" PRId64
                      " rows %s such",
                      keel_place_of_row(all, repeat).text, repeats, rows->count,
                      repeats == 1 ? "is" : "are");
}

static void take_list(keel_memory *memory, keel_tensor *rows, keel_row_list *list) {
    list->count = keel_numel(rows);
    if (!KEEL_RESERVE(memory, list, list->count) ||
        !keel_read(rows, list->items, KEEL_I64, list->count))
        list->count = 0;
}

/* The training file's rows are the first of all. */
static void settle_splits(keel_dataset *dataset) {
    keel_labelled_texts *self = dataset->state;
    keel_memory *memory = dataset->memory;
    int64_t *firsts = keel_find_first_rows(&self->all, hash_row, &self->all);
    bool has_valid = self->rows[KEEL_SPLIT_VALID].count > 0;
    note_on_scored_rows(self, KEEL_SPLIT_VALID, firsts);
    note_on_scored_rows(self, KEEL_SPLIT_TEST, firsts);
    keel_hold_out_labelled(dataset, &self->all, self->rows[KEEL_SPLIT_TRAIN].count, has_valid,
                           firsts);
    if (!has_valid && keel_sound(memory)) {
        take_list(memory, dataset->training_rows, &self->rows[KEEL_SPLIT_TRAIN]);
        take_list(memory, dataset->held_out_rows, &self->rows[KEEL_SPLIT_VALID]);
    }
    keel_free(memory, firsts);
}

/* The rows that were held out count too, so that the seed does not choose the model. */
static double find_foreign_share(const keel_labelled_rows *all, int64_t rows) {
    int64_t studied = keel_smaller(rows, MOST_STUDIED_ROWS), foreign = 0;
    for (int64_t i = 0; i < studied; i++) {
        int64_t row = i * rows / studied;
        foreign += keel_is_foreign(keel_input_of(all, row, 0)) ||
                   (all->input_count > 1 && keel_is_foreign(keel_input_of(all, row, 1)));
    }
    return (double)foreign / (double)studied;
}

static void load(keel_dataset *dataset) {
    keel_memory *memory = dataset->memory;
    const keel_dataset_options *options = &dataset->options;
    keel_dataset_info *info = &dataset->info;
    keel_labelled_texts *self = keel_allocate_zeroed(memory, 1, sizeof *self);
    if (!self)
        return;
    self->all.memory = memory;
    dataset->state = self;
    dataset->release = release;
    bool has_table = false;
    for (keel_data_split split = 0; split < KEEL_SPLITS && keel_sound(memory); split++)
        has_table |= read_split(dataset, split);
    if (!has_table && (options->text || options->target || options->ignore))
        (void)KEEL_BAD_DATA(memory, "%s: is a folder of text files, to which %s does not apply",
                            dataset->path,
                            options->text     ? "--text"
                            : options->target ? "--target"
                                              : "--ignore");
    if (!keel_sound(memory))
        return;
    info->rows_before_split = self->rows[KEEL_SPLIT_TRAIN].count;
    info->texts_per_row = self->all.input_count;
    info->foreign_share = find_foreign_share(&self->all, info->rows_before_split);
    keel_json_set(memory->error, json_object_get(dataset->description, "inputs"), "texts",
                  json_integer(info->texts_per_row));
    settle_splits(dataset);
    for (int split = 0; split < KEEL_SPLITS; split++)
        info->rows[split] = self->rows[split].count;
}

static keel_loader *make_loader(const keel_dataset *dataset, keel_data_split split,
                                keel_loader_options options) {
    const keel_labelled_texts *self = dataset->state;
    if (!self->splits[split])
        keel_set_error(dataset->context, KEEL_ERROR_STATE,
                       "dataset_loader: labelled texts need keel_dataset_encode_texts first");
    return keel_encoded_text_loader(self->splits[split], &options);
}

const char *keel_dataset_text(const keel_dataset *dataset, keel_data_split split, int64_t row,
                              int64_t part) {
    const keel_labelled_texts *self =
        dataset && dataset->reader == &keel_labelled_text_reader ? dataset->state : NULL;
    return self && (unsigned)split < KEEL_SPLITS && row >= 0 && row < self->rows[split].count &&
                   part >= 0 && part < self->all.input_count
               ? keel_input_of(&self->all, self->rows[split].items[row], part)
               : NULL;
}

const keel_data_reader keel_labelled_text_reader = {
    .kind = KEEL_DATA_LABELLED_TEXTS,
    .name = "labelled texts",
    .options = KEEL_OPTION_ENCODING | KEEL_OPTION_TARGET | KEEL_OPTION_LABELS | KEEL_OPTION_TEXT,
    .load = load,
    .make_loader = make_loader,
};
