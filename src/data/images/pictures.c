/* Labelled pictures for a pretrained model. The rows of all splits stand in one stream. */
#include "base/integer.h"
#include "data/images/class_folders.h"
#include "data/images/path_table.h"
#include "data/messages.h"
#include "data/table/string_table.h"
#include "os/memory_limit.h"

#include <inttypes.h>

#define MOST_KEPT ((int64_t)4 << 30)

enum {
    SHARES_OF_MEMORY = 8 /* the model's training needs the others */
};

/* What a loader draws from, and the data set's state. */
typedef struct feed {
    keel_picture_stream *stream;
    keel_tensor *targets;
    int64_t augments;
} feed;

typedef struct reading {
    keel_dataset *dataset;
    keel_picture_stream *stream;
    keel_labelled_rows rows;
    int64_t starts[KEEL_SPLITS + 1];
    bool has_table;
} reading;

static void release_feed(void *user) {
    feed *self = user;
    keel_picture_stream *stream = self->stream;
    keel_drop(self->targets);
    keel_free(stream->memory, self);
    keel_picture_stream_release(stream);
}

static feed *copy_feed(feed wanted) {
    feed *self = keel_allocate(wanted.stream->memory, sizeof *self);
    if (self) {
        *self = wanted;
        self->targets = keel_retain(wanted.targets);
        self->stream->references++;
    }
    return self;
}

static void fetch(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                  keel_tensor **batch, void *user) {
    const feed *self = user;
    batch[0] = keel_fetch_pictures(self->stream, count, rows, self->augments, epoch);
    batch[1] =
        keel_index_select(self->targets, 0, keel_from_data(context, rows, KEEL_I64, 1, &count));
}

static keel_loader *loader_of(feed wanted, const keel_loader_options *options) {
    feed *self = keel_sound(wanted.stream->memory) ? copy_feed(wanted) : NULL;
    return self ? keel_loader_from(self->stream->list.context, self->stream->files.count, 2, fetch,
                                   release_feed, self, options)
                : NULL;
}

static void read_folder(reading *self, const char *path, bool trains) {
    keel_dataset *dataset = self->dataset;
    keel_memory *memory = dataset->memory;
    if (trains ? dataset->options.task == KEEL_TASK_REGRESS
               : !keel_described(dataset->description, "outputs", "classes"))
        (void)KEEL_BAD_DATA(memory, "%s: is a folder for each class, but the task is to regress",
                            path);
    keel_class_folders sorted;
    if (keel_list_by_class(dataset, path, &sorted) && trains)
        keel_describe_class_folders(dataset, &sorted, path, "pictures");
    int64_t count = keel_vocabulary_count(&sorted.list.paths),
            *classes = keel_sound(memory)
                           ? keel_allocate_zeroed(memory, (size_t)count, sizeof *classes)
                           : NULL;
    if (classes)
        keel_number_folder_classes(dataset, &sorted, path, classes);
    for (int64_t i = 0; classes && i < count && keel_sound(memory); i++) {
        const char *file = keel_image_path(&sorted.list, i);
        keel_add_labelled_row(&self->rows, &(keel_span){"", 0}, file, 0, (double)classes[i]);
        keel_add_picture_row(self->stream, file);
    }
    keel_free(memory, classes);
    keel_class_folders_clear(memory, &sorted);
}

static void read_split(reading *self, keel_data_split split) {
    keel_dataset *dataset = self->dataset;
    keel_path path = keel_find_labelled_split(dataset, split);
    bool trains = split == KEEL_SPLIT_TRAIN;
    if (!keel_sound(dataset->memory) || (!trains && !*path.text))
        return;
    if (keel_names_pictures(dataset->context, path.text)) {
        if (trains)
            path = keel_find_training_folder(dataset);
        read_folder(self, path.text, trains);
        return;
    }
    keel_input_rule rule = {.noun = "picture",
                            .choose = keel_choose_paths,
                            .named = dataset->options.paths,
                            .may_lack_targets = split == KEEL_SPLIT_TEST && !dataset->options.test};
    self->has_table = true;
    if (keel_sound(dataset->memory) &&
        keel_read_labelled_table(dataset, path.text, &rule, &self->rows) &&
        self->rows.rows.count > self->starts[split])
        keel_add_named_pictures(self->stream, path.text, &self->rows, self->starts[split]);
}

bool keel_read_test_pictures(keel_dataset *dataset, keel_picture_stream *stream,
                             keel_labelled_rows *rows) {
    reading self = {.dataset = dataset, .stream = stream, .rows = *rows};
    read_split(&self, KEEL_SPLIT_TEST);
    *rows = self.rows;
    return keel_sound(dataset->memory);
}

static uint64_t hash_pixels(const void *user, int64_t row) {
    const keel_picture_stream *stream = user;
    return stream->facts[stream->files.items[row]].hash;
}

static void note_on_copies(const reading *self, keel_data_split split, const int64_t *firsts) {
    const keel_picture_stream *stream = self->stream;
    int64_t copies = 0, copy = 0;
    for (int64_t row = self->starts[split]; firsts && row < self->starts[split + 1]; row++)
        if (firsts[row] < self->starts[KEEL_SPLIT_VALID] && copies++ == 0)
            copy = row;
    if (copies > 0)
        keel_add_note(stream->memory,
                      "%s: the training data has this picture too, as %s; so it is with %" PRId64
                      " of the %" PRId64 " pictures of this split",
                      keel_image_path(&stream->list, stream->files.items[copy]),
                      keel_image_path(&stream->list, stream->files.items[firsts[copy]]), copies,
                      self->starts[split + 1] - self->starts[split]);
}

static void settle_splits(const reading *self) {
    int64_t rows = self->starts[KEEL_SPLIT_VALID],
            *firsts = keel_find_first_rows(&self->rows, hash_pixels, self->stream);
    note_on_copies(self, KEEL_SPLIT_VALID, firsts);
    note_on_copies(self, KEEL_SPLIT_TEST, firsts);
    keel_hold_out_labelled(self->dataset, &self->rows, rows, self->starts[KEEL_SPLIT_TEST] > rows,
                           firsts);
    keel_free(self->dataset->memory, firsts);
}

static keel_tensor *gather_targets(const reading *self) {
    int64_t rows = self->rows.rows.count;
    keel_tensor *targets = keel_zeros(self->dataset->context, KEEL_F64, KEEL_SHAPE(rows, 1));
    double *values = (double *)keel_data(targets);
    for (int64_t row = 0; values && row < rows; row++)
        values[row] = self->rows.rows.items[row].target;
    return keel_described(self->dataset->description, "outputs", "classes")
               ? keel_cast(keel_reshape(targets, 1, &rows), KEEL_I64)
               : keel_cast(targets, KEEL_F32);
}

static void add_to_digest(const reading *self, keel_data_split split, int64_t row) {
    uint64_t *digest = &self->dataset->info.digests[split], target;
    memcpy(&target, &self->rows.rows.items[row].target, sizeof target);
    *digest = keel_hash_value(*digest ^ hash_pixels(self->stream, row), 0);
    *digest = keel_hash_value(*digest ^ target, 1);
}

/* The rows that were held out rise. */
static void digest_splits(const reading *self) {
    keel_tensor *held_out = self->dataset->held_out_rows;
    const int64_t *held = held_out ? keel_data(held_out) : NULL;
    int64_t taken = 0, count = held ? keel_numel(held_out) : 0;
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++) {
        for (int64_t row = self->starts[split]; row < self->starts[split + 1]; row++) {
            bool is_held = taken < count && held[taken] == row;
            add_to_digest(self, is_held ? KEEL_SPLIT_VALID : split, row);
            taken += is_held;
        }
    }
}

static void make_splits(const reading *self) {
    keel_dataset *dataset = self->dataset;
    feed plain = {.stream = self->stream, .targets = gather_targets(self)};
    dataset->state = copy_feed(plain);
    dataset->release = dataset->state ? release_feed : NULL;
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    for (int split = 0; split < KEEL_SPLITS; split++) {
        if (self->starts[split] == self->starts[split + 1])
            continue;
        options.rows = keel_arange(dataset->context, self->starts[split], self->starts[split + 1],
                                   1, KEEL_I64);
        dataset->splits[split] = loader_of(plain, &options);
    }
}

static void load(keel_dataset *dataset) {
    const keel_dataset_options *options = &dataset->options;
    reading self = {.dataset = dataset,
                    .stream = keel_picture_stream_new(dataset->context),
                    .rows = {.memory = dataset->memory, .input_count = 1}};
    if (!self.stream)
        return;
    self.stream->seed = options->seed;
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++) {
        read_split(&self, split);
        self.starts[split + 1] = self.rows.rows.count;
    }
    if (!self.has_table && (options->paths || options->target || options->ignore))
        (void)KEEL_BAD_DATA(dataset->memory,
                            "%s: is a folder of pictures, to which %s does not apply",
                            dataset->path,
                            options->paths    ? "--paths"
                            : options->target ? "--target"
                                              : "--ignore");
    if (keel_sound(dataset->memory) && keel_check_stream(self.stream)) {
        settle_splits(&self);
        digest_splits(&self);
        make_splits(&self);
    }
    keel_labelled_rows_clear(&self.rows);
    keel_picture_stream_release(self.stream);
}

static const feed *feed_of(keel_dataset *dataset, const char *function) {
    if (dataset && dataset->reader != &keel_picture_reader)
        keel_set_errorf(dataset->context, KEEL_ERROR_ARGUMENT,
                        "%s: the data set is not of KEEL_DATA_PICTURES", function);
    return dataset && keel_ok(dataset->context) ? dataset->state : NULL;
}

bool keel_dataset_prepare_pictures(keel_dataset *dataset, const keel_picture_rules *rules,
                                   int64_t most_kept) {
    const feed *self = feed_of(dataset, "dataset_prepare_pictures");
    if (!self)
        return false;
    if (!rules || most_kept < -1)
        return keel_set_errorf(dataset->context, KEEL_ERROR_ARGUMENT,
                               "dataset_prepare_pictures: takes the rules of a model of pictures, "
                               "and a limit of -1 or more");
    if (self->stream->rules.height > 0)
        return keel_set_errorf(dataset->context, KEEL_ERROR_STATE,
                               "dataset_prepare_pictures: the data set has its rules already");
    self->stream->rules = *rules;
    self->stream->room =
        most_kept >= 0
            ? most_kept
            : keel_smaller(keel_memory_room(keel_rank_count(dataset->context)) / SHARES_OF_MEMORY,
                           MOST_KEPT);
    return true;
}

keel_loader *keel_dataset_augmented_loader(keel_dataset *dataset, int64_t augments,
                                           const keel_loader_options *options) {
    const feed *self = feed_of(dataset, "dataset_augmented_loader");
    if (self && (augments & ~(KEEL_AUGMENT_CROP | KEEL_AUGMENT_FLIP)))
        keel_set_error(dataset->context, KEEL_ERROR_ARGUMENT,
                       "dataset_augmented_loader: `augments` takes KEEL_AUGMENT bits");
    keel_loader_options own;
    return self && keel_options_of_split(dataset, KEEL_SPLIT_TRAIN, options, &own)
               ? loader_of((feed){self->stream, self->targets, augments}, &own)
               : NULL;
}

const keel_data_reader keel_picture_reader = {
    .kind = KEEL_DATA_PICTURES,
    .name = "pictures",
    .options = KEEL_OPTION_ENCODING | KEEL_OPTION_TARGET | KEEL_OPTION_LABELS | KEEL_OPTION_PATHS,
    .load = load,
};
