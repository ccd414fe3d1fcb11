/* Opening a data set through its reader, and handing out what that made. */
#include "data/dataset.h"

#include "base/options.h"
#include "data/messages.h"
#include "os/lookup.h"

enum {
    /* Indented, it must still fit in a run.json that can be opened. */
    MOST_DESCRIBED_BYTES = KEEL_MOST_JSON_BYTES / 4
};

static void clear_dataset(keel_object *object) {
    keel_dataset *dataset = (keel_dataset *)object;
    for (int split = 0; split < KEEL_SPLITS; split++)
        keel_object_release(dataset->splits[split]);
    if (dataset->release)
        dataset->release(dataset->state);
    json_decref(dataset->description);
    keel_free(dataset->memory, dataset->firsts);
    keel_free(dataset->memory, dataset->transforms.items);
    keel_free(dataset->memory, dataset->class_names.items);
    keel_free(dataset->memory, dataset->means.items);
    keel_free(dataset->memory, dataset->deviations.items);
}

void keel_dataset_free(keel_dataset *dataset) {
    keel_object_disown(dataset);
}

static keel_dataset *new_dataset(keel_context *context, const char *path,
                                 const keel_dataset_options *given) {
    keel_dataset_options options;
    keel_dataset *dataset = keel_read_dataset_options(context, given, &options)
                                ? keel_object_new(context, sizeof *dataset, clear_dataset)
                                : NULL;
    if (!dataset)
        return NULL;
    dataset->context = context;
    dataset->memory = keel_context_memory(context);
    dataset->path = path;
    dataset->options = options;
    dataset->decoding = (keel_decoding){
        .encoding = options.encoding, .sheet = options.sheet, .format_version = options.run_format};
    dataset->description = json_object();
    if (!dataset->description)
        keel_set_error(context, KEEL_ERROR_MEMORY, "out of memory for a data set's description");
    return dataset;
}

static void write_transforms(keel_dataset *dataset) {
    keel_memory *memory = dataset->memory;
    if (keel_sound(memory) &&
        keel_store_decoding(memory, &dataset->decoding, dataset->description) &&
        keel_json_append_exactly(memory, &dataset->transforms, dataset->description, false) &&
        dataset->transforms.count > MOST_DESCRIBED_BYTES &&
        keel_described(dataset->description, "inputs", "columns"))
        (void)KEEL_BAD_DATA(memory,
                            "%s: its categories have too many values for a run to store: the limit "
                            "is %d bytes in all. Name some in --ignore.",
                            dataset->path, MOST_DESCRIBED_BYTES);
}

static void load_split(keel_dataset *dataset, keel_data_split split, const char *path,
                       keel_purpose purpose) {
    const keel_data_reader *reader =
        path && dataset->reader->load_more && keel_sound(dataset->memory)
            ? keel_find_reader_for(dataset->memory, dataset->description, path,
                                   dataset->options.kind)
            : NULL;
    if (reader)
        dataset->splits[split] = reader->load_more(dataset, path, purpose);
}

static void cut_validation_split(keel_dataset *dataset) {
    if (dataset->reader->make_loader)
        return;
    keel_loader *all = dataset->splits[KEEL_SPLIT_TRAIN];
    dataset->info.rows_before_split = keel_loader_row_count(all);
    if (!keel_sound(dataset->memory) || dataset->splits[KEEL_SPLIT_VALID] ||
        dataset->options.features)
        return;
    if (!dataset->training_rows)
        keel_hold_out_tenth(dataset, keel_loader_row_count(all));
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.lengths = keel_loader_lengths(all);
    options.rows = dataset->training_rows;
    dataset->splits[KEEL_SPLIT_TRAIN] = keel_loader_over(all, &options);
    options.rows = dataset->held_out_rows;
    dataset->splits[KEEL_SPLIT_VALID] = keel_loader_over(all, &options);
    keel_loader_free(all);
}

static void fill_info(keel_dataset *dataset) {
    keel_dataset_info *info = &dataset->info;
    const json_t *shape = keel_described(dataset->description, "inputs", "shape"),
                 *classes = keel_described(dataset->description, "outputs", "classes"),
                 *means = keel_described(dataset->description, "outputs", "mean"),
                 *deviations = keel_described(dataset->description, "outputs", "deviation");
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        info->shape[info->rank++] = json_integer_value(json_array_get(shape, axis));
    for (size_t i = 0; i < json_array_size(classes); i++)
        (void)KEEL_PUSH(dataset->memory, &dataset->class_names,
                        json_string_value(json_array_get(classes, i)));
    for (size_t i = 0; i < json_array_size(means); i++)
        (void)KEEL_PUSH(dataset->memory, &dataset->means,
                        json_number_value(json_array_get(means, i)));
    for (size_t i = 0; i < json_array_size(deviations); i++)
        (void)KEEL_PUSH(dataset->memory, &dataset->deviations,
                        json_number_value(json_array_get(deviations, i)));
    for (int split = 0; split < KEEL_SPLITS && !dataset->reader->make_loader; split++)
        info->rows[split] = keel_loader_row_count(dataset->splits[split]);
    info->kind = dataset->reader->kind;
    info->class_count = dataset->class_names.count;
    info->class_names = dataset->class_names.items;
    info->output_count = info->class_count + dataset->deviations.count;
    info->means = dataset->means.items;
    info->deviations = dataset->deviations.items;
}

/* From its path, unless it is given tensors. */
static keel_dataset *load(keel_dataset *dataset, keel_tensor *inputs, keel_tensor *targets) {
    keel_context *context = dataset->context;
    keel_scope scope = keel_scope_begin(context);
    const char *device = keel_set_default_device(context, "cpu");
    if (keel_ok(context) && inputs)
        keel_load_tensors(dataset, inputs, targets);
    else if (keel_ok(context))
        dataset->reader->load(dataset);
    write_transforms(dataset);
    if (keel_ok(context)) {
        load_split(dataset, KEEL_SPLIT_VALID, dataset->options.valid, KEEL_FOR_VALID);
        load_split(dataset, KEEL_SPLIT_TEST, dataset->options.test, KEEL_FOR_TEST);
        cut_validation_split(dataset);
        fill_info(dataset);
    }
    keel_set_default_device(context, device);
    keel_scope_end(scope);
    for (int split = 0; split < KEEL_SPLITS; split++)
        keel_take_over(dataset->splits[split]);
    if (keel_ok(context))
        return dataset;
    keel_dataset_free(dataset);
    return NULL;
}

keel_dataset *keel_open_dataset(keel_context *context, const char *path,
                                const keel_dataset_options *options) {
    if (!path)
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "open_dataset: the path is NULL");
    keel_dataset *dataset = path ? new_dataset(context, path, options) : NULL;
    if (!dataset)
        return NULL;
    dataset->reader = keel_find_reader(dataset->memory, path, dataset->options.kind);
    if (!dataset->reader) {
        keel_dataset_free(dataset);
        return NULL;
    }
    /* That a path is missing is the better thing to say. */
    if (keel_finds(dataset->memory, path))
        keel_check_options_apply(dataset);
    return load(dataset, NULL, NULL);
}

keel_dataset *keel_dataset_new(keel_tensor *inputs, keel_tensor *targets,
                               const keel_dataset_options *options) {
    keel_context *context = keel_tensor_context(inputs ? inputs : targets);
    if (keel_tensor_context(inputs) != keel_tensor_context(targets))
        keel_set_error(context, KEEL_ERROR_ARGUMENT,
                       "dataset_new: needs inputs and targets, of one context");
    keel_dataset *dataset = new_dataset(context, "the tensors", options);
    if (!dataset)
        return NULL;
    dataset->reader = &keel_numpy_reader;
    if (dataset->options.kind != KEEL_DATA_AUTO && dataset->options.kind != KEEL_DATA_ARRAYS)
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "dataset_new: tensors are KEEL_DATA_ARRAYS");
    keel_check_options_apply(dataset);
    return load(dataset, inputs, targets);
}

const keel_dataset_info *keel_dataset_describe(const keel_dataset *dataset) {
    return dataset ? &dataset->info : NULL;
}

const char *keel_dataset_transforms(const keel_dataset *dataset) {
    return dataset ? dataset->transforms.items : NULL;
}

bool keel_options_of_split(const keel_dataset *dataset, keel_data_split split,
                           const keel_loader_options *given, keel_loader_options *options) {
    keel_loader_options_init(options, sizeof *options);
    if (!keel_options_read(dataset->memory->error, "keel_loader_options", options, sizeof *options,
                           given))
        return false;
    if ((unsigned)split >= KEEL_SPLITS || options->rows || options->lengths) {
        keel_set_error(dataset->context, KEEL_ERROR_ARGUMENT,
                       "dataset_loader: takes a keel_data_split, and no `rows` or `lengths`");
        return false;
    }
    options->size = sizeof *options;
    options->rows = keel_loader_rows(dataset->splits[split]);
    options->lengths = keel_loader_lengths(dataset->splits[split]);
    if (split != KEEL_SPLIT_TRAIN)
        options->shuffle = options->drop_last = false;
    return true;
}

keel_loader *keel_dataset_loader(keel_dataset *dataset, keel_data_split split,
                                 const keel_loader_options *options) {
    keel_loader_options own;
    if (!dataset || !keel_options_of_split(dataset, split, options, &own))
        return NULL;
    return dataset->reader->make_loader ? dataset->reader->make_loader(dataset, split, own)
                                        : keel_loader_over(dataset->splits[split], &own);
}
