/* Training on arrays: their targets, and their scaling. */
#include "base/number.h"
#include "data/arrays/files.h"
#include "data/arrays/idx_folder.h"
#include "data/classes.h"
#include "data/messages.h"
#include "data/scaling.h"

#include <inttypes.h>
#include <math.h>

enum {
    MOST_CHANNELS = 4,
    ROWS_PER_CLASS = 10
};

/* Leaves the inputs with two axes or more, and the targets as [rows, values]. */
static bool check_arrays(keel_memory *memory, keel_arrays *arrays) {
    keel_array *inputs = &arrays->inputs, *targets = &arrays->targets;
    const char *source = inputs->source.text;
    if (inputs->rank == 0 || keel_array_count(inputs) == 0)
        return KEEL_BAD_DATA(memory, "%s: holds no rows of data", source);
    int64_t rows = inputs->sizes[0];
    if (!targets->values)
        return KEEL_BAD_DATA(
            memory,
            "%s: has no targets. A lone array needs two axes, and a column of them; "
            "or save an npz with x and y.",
            source);
    if (inputs->rank == 1)
        inputs->sizes[inputs->rank++] = 1;
    if (targets->rank < 1 || targets->rank > 2 || keel_array_count(targets) == 0)
        return KEEL_BAD_DATA(
            memory, "%s: labels must be one value or one list a row, but these have the shape %s",
            targets->source.text, keel_describe_row(targets->rank, targets->sizes).text);
    if (targets->sizes[0] != rows)
        return KEEL_BAD_DATA(memory, "%s has %" PRId64 " rows, but %s has %" PRId64 " labels",
                             source, rows, targets->source.text, targets->sizes[0]);
    *targets =
        keel_array_of(keel_reshape(targets->values, KEEL_SHAPE(rows, -1)), targets->source.text);
    return keel_check_finite(inputs) && keel_check_finite(targets);
}

static void take_targets(keel_arrays *arrays, int64_t column) {
    arrays->targets =
        keel_array_of(keel_take_column(&arrays->inputs, column), arrays->inputs.source.text);
}

static bool holds_everywhere(keel_tensor *condition) {
    return keel_item(keel_min(condition, KEEL_ALL_AXES, false)) == 1;
}

static bool is_one_hot(keel_context *context, keel_tensor *targets) {
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *values = keel_cast(targets, KEEL_F32), *one = keel_scalar(context, 1);
    bool one_hot = keel_size(targets, 1) > 1 &&
                   holds_everywhere(keel_eq(keel_mul(values, values), values)) &&
                   holds_everywhere(keel_eq(keel_sum(values, KEEL_AXES(1), false), one));
    keel_scope_end(scope);
    return one_hot;
}

/* The distinct labels of some targets, as text, and which one each row has. */
typedef struct labelling {
    keel_vocabulary texts;
    keel_tensor *numbers; /* i64; NULL if the targets cannot be classes */
    bool is_whole;
} labelling;

/* With all its digits, but for a run of format 1, which took most for those of an f32. */
static keel_number_text spell_label(const keel_dataset *dataset, double value,
                                    const int64_t *whole) {
    keel_number_text text = keel_shortest((float)value);
    bool is_old = keel_is_of_format_1(dataset);
    if (whole)
        keel_format(text.text, sizeof text.text, "%" PRId64, *whole);
    else if (!is_old && value == floor(value) && fabs(value) < 1e17)
        keel_format(text.text, sizeof text.text, "%.0f", value);
    else if ((float)value != value && is_old)
        keel_format(text.text, sizeof text.text, "%.17g", value);
    else if ((float)value != value)
        text = keel_shortest_double(value);
    return text;
}

static labelling read_labels(const keel_dataset *dataset, keel_tensor *targets) {
    keel_context *context = dataset->context;
    keel_memory *memory = dataset->memory;
    if (is_one_hot(context, targets))
        targets = keel_argmax(targets, KEEL_AXES(1), true);
    labelling labels = {.is_whole = true};
    int64_t rows = keel_size(targets, 0), row = 0;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *numbers = keel_zeros(context, KEEL_I64, 1, &rows);
    int64_t *number = (int64_t *)keel_data(numbers);
    const double *values = keel_size(targets, 1) == 1
                               ? keel_data(keel_contiguous(keel_cast(targets, KEEL_F64)))
                               : NULL;
    const int64_t *wholes =
        values && keel_tensor_dtype(targets) == KEEL_I64 && !keel_is_of_format_1(dataset)
            ? keel_data(keel_contiguous(targets))
            : NULL;
    keel_vocabulary seen = {0};
    for (; values && number && row < rows && keel_sound(memory); row++) {
        double value = values[row] + 0.0;
        const void *key = wholes ? (const void *)&wholes[row] : &value;
        number[row] = keel_vocabulary_add(memory, &seen, (keel_span){key, sizeof value});
        if (number[row] < keel_vocabulary_count(&labels.texts))
            continue;
        if (number[row] == KEEL_MOST_CLASSES)
            break;
        keel_vocabulary_add(memory, &labels.texts,
                            keel_span_of(spell_label(dataset, value, wholes ? key : NULL).text));
        labels.is_whole &= value == floor(value);
    }
    keel_vocabulary_free(memory, &seen);
    labels.numbers = keel_scope_escape(scope, row == rows ? numbers : NULL);
    return labels;
}

/* Integers can be many classes, as CIFAR-100's are, where each has enough rows. */
static bool is_classified(const keel_dataset *dataset, const keel_arrays *arrays,
                          const labelling *labels) {
    if (dataset->options.task != KEEL_TASK_AUTO)
        return dataset->options.task == KEEL_TASK_CLASSIFY;
    int64_t count = keel_vocabulary_count(&labels->texts);
    bool are_integers = arrays->targets.dtype >= KEEL_I64;
    return labels->numbers && labels->is_whole &&
           (arrays->is_idx || count <= KEEL_FEW_VALUES || arrays->targets.sizes[1] > 1 ||
            (are_integers && count * ROWS_PER_CLASS <= keel_numel(labels->numbers)));
}

static json_t *list_classes(keel_memory *memory, const labelling *labels) {
    KEEL_ARRAY(keel_label) list = {0};
    for (int64_t i = 0; i < keel_vocabulary_count(&labels->texts); i++)
        (void)KEEL_PUSH(memory, &list,
                        (keel_label){.text = keel_vocabulary_text(&labels->texts, i)});
    json_t *classes = keel_list_classes(memory, list.items, list.count);
    keel_free(memory, list.items);
    return classes;
}

static keel_loader *open_loader(const keel_dataset *dataset, const keel_arrays *arrays,
                                const labelling *labels) {
    const json_t *classes = keel_described(dataset->description, "outputs", "classes");
    const char *source = arrays->targets.source.text;
    if (!classes)
        return keel_array_loader(&arrays->inputs,
                                 keel_regressed_values(dataset, arrays->targets.values));
    int64_t *numbers = (int64_t *)keel_data(labels->numbers), rows = keel_numel(labels->numbers);
    if (!numbers) {
        (void)KEEL_BAD_DATA(dataset->memory,
                            "%s: classes must be one label a row or one-hot, and at most %d",
                            source, KEEL_MOST_CLASSES);
        return NULL;
    }
    keel_class_finder finder = {
        .memory = dataset->memory, .classes = classes, .unknown_labels = dataset->unknown_labels};
    for (int64_t row = 0; row < rows && labels->texts.starts.items; row++)
        numbers[row] = keel_find_class(
            &finder, keel_span_of(keel_vocabulary_text(&labels->texts, numbers[row])));
    keel_class_finder_clear(&finder);
    keel_check_unknown_classes(dataset->memory, source, numbers, rows);
    keel_count_classes(dataset->memory, dataset->description, numbers, rows);
    return keel_array_loader(&arrays->inputs, labels->numbers);
}

static json_t *describe_inputs(const keel_dataset *dataset, keel_arrays *arrays) {
    keel_memory *memory = dataset->memory;
    const char *target = dataset->options.target;
    json_t *inputs = json_pack("{ss s[]}", "dtype", keel_dtype_name(arrays->inputs.dtype), "shape");
    int64_t width =
                arrays->inputs.rank == 2 && !arrays->targets.values ? arrays->inputs.sizes[1] : 0,
            column = width;
    if (target && (!keel_parse_integer(target, &column) || column < 1 || column > width))
        (void)KEEL_BAD_DATA(memory,
                            "%s: there is no column \"%s\": --target takes a number from 1, for a "
                            "lone array with two axes",
                            arrays->inputs.source.text, target);
    if (width > 1 && keel_sound(memory)) {
        take_targets(arrays, column);
        keel_json_set(memory->error, inputs, "target_column", json_integer(column));
        keel_add_note(memory, "%s: column %" PRId64 " is the target", arrays->inputs.source.text,
                      column);
    }
    if (keel_sound(memory) && check_arrays(memory, arrays))
        for (int axis = 1; axis < arrays->inputs.rank; axis++)
            keel_json_push(memory->error, json_object_get(inputs, "shape"),
                           json_integer(arrays->inputs.sizes[axis]));
    return inputs;
}

static void describe_outputs(keel_dataset *dataset, const keel_arrays *arrays,
                             const labelling *labels) {
    keel_memory *memory = dataset->memory;
    char lead[PATH_MAX + 512];
    int length =
        keel_format(lead, sizeof lead, "%s: %" PRId64 " rows of %s %s; the target is to ",
                    dataset->path, arrays->inputs.sizes[0],
                    keel_describe_row(arrays->inputs.rank - 1, arrays->inputs.sizes + 1).text,
                    keel_dtype_name(arrays->inputs.dtype));
    json_t *classes = is_classified(dataset, arrays, labels) ? list_classes(memory, labels) : NULL;
    keel_json_set(memory->error, dataset->description, "outputs",
                  json_pack("{so*}", "classes", classes));
    dataset->regressed_values = classes ? 0 : arrays->targets.sizes[1];
    if (json_array_size(classes) == 1)
        (void)KEEL_BAD_DATA(memory, "%s: every row has the same label",
                            arrays->targets.source.text);
    if ((size_t)length < sizeof lead)
        keel_format(lead + length, sizeof lead - (size_t)length, classes ? "classify" : "regress");
    if (classes && labels->numbers)
        keel_note_on_classes(memory, lead, classes, "");
    else if (!classes)
        keel_add_note(memory, "%s", lead);
}

/* The columns of a table of floats have units of their own. Pixels share one, but for colours. */
static bool scales_each_position(const keel_array *inputs) {
    return inputs->rank == 2 ? inputs->dtype != KEEL_U8
                             : inputs->rank == 4 && inputs->sizes[3] <= MOST_CHANNELS;
}

static bool check_shapes(const keel_dataset *dataset, const keel_arrays *arrays) {
    const json_t *sizes = keel_described(dataset->description, "inputs", "shape");
    int64_t shape[KEEL_MAX_RANK] = {0}, rank = (int64_t)json_array_size(sizes);
    for (int64_t axis = 0; axis < rank; axis++)
        shape[axis] = json_integer_value(json_array_get(sizes, (size_t)axis));
    keel_row_text own = keel_describe_row(arrays->inputs.rank - 1, arrays->inputs.sizes + 1),
                  expected = keel_describe_row(rank, shape);
    int64_t values = dataset->regressed_values;
    if (values > 0 && values != arrays->targets.sizes[1])
        return KEEL_BAD_DATA(dataset->memory,
                             "%s: has %" PRId64
                             " targets a row, but the training data has %" PRId64,
                             arrays->targets.source.text, arrays->targets.sizes[1], values);
    return strcmp(own.text, expected.text) == 0 ||
           KEEL_BAD_DATA(dataset->memory, "%s: its rows are %s, but those of %s are %s",
                         arrays->inputs.source.text, own.text, dataset->path, expected.text);
}

static keel_loader *open_more(const keel_dataset *dataset, keel_arrays *arrays) {
    int64_t column =
        json_integer_value(keel_described(dataset->description, "inputs", "target_column"));
    if (!arrays->targets.values && column > 0 && arrays->inputs.rank == 2 &&
        column <= arrays->inputs.sizes[1])
        take_targets(arrays, column);
    if (!check_arrays(dataset->memory, arrays) || !check_shapes(dataset, arrays))
        return NULL;
    labelling labels = read_labels(dataset, arrays->targets.values);
    keel_loader *loader = open_loader(dataset, arrays, &labels);
    keel_vocabulary_free(dataset->memory, &labels.texts);
    return loader;
}

static keel_loader *load_more(const keel_dataset *dataset, const char *path, keel_purpose purpose) {
    keel_arrays arrays;
    keel_loader *loader =
        keel_read_arrays(dataset->context, path, dataset->options.kind, purpose, true, &arrays) &&
                arrays.inputs.context
            ? open_more(dataset, &arrays)
            : NULL;
    keel_arrays_clear(&arrays);
    return loader;
}

static void fit(keel_dataset *dataset, keel_arrays *arrays, keel_more_function *load_own_splits) {
    json_t *inputs = describe_inputs(dataset, arrays);
    if (!keel_json_set(dataset->memory->error, dataset->description, "inputs", inputs) ||
        !keel_ok(dataset->context))
        return;
    labelling labels = read_labels(dataset, arrays->targets.values);
    describe_outputs(dataset, arrays, &labels);
    dataset->splits[KEEL_SPLIT_TRAIN] = open_loader(dataset, arrays, &labels);
    keel_vocabulary_free(dataset->memory, &labels.texts);
    if (!keel_is_of_format_1(dataset) && keel_check_resolution(&arrays->inputs) &&
        dataset->regressed_values > 0)
        keel_check_resolution(&arrays->targets);
    if (keel_hold_out(dataset, load_own_splits, NULL) &&
        keel_fit_scaling(dataset, 0, scales_each_position(&arrays->inputs),
                         arrays->inputs.source.text, inputs) &&
        dataset->regressed_values > 0)
        keel_fit_scaling(dataset, 1, true, arrays->targets.source.text,
                         json_object_get(dataset->description, "outputs"));
}

static void load(keel_dataset *dataset) {
    keel_arrays arrays;
    if (keel_read_arrays(dataset->context, dataset->path, dataset->reader->kind, KEEL_FOR_TRAINING,
                         true, &arrays))
        fit(dataset, &arrays, load_more);
    keel_arrays_clear(&arrays);
}

void keel_load_tensors(keel_dataset *dataset, keel_tensor *inputs, keel_tensor *targets) {
    keel_arrays arrays = {
        .inputs = keel_array_of(keel_to_device(keel_detach(inputs), "cpu"), "the inputs"),
        .targets = keel_array_of(keel_to_device(keel_detach(targets), "cpu"), "the targets")};
    if (keel_ok(dataset->context))
        fit(dataset, &arrays, NULL);
}

static bool is_numpy(const keel_data_probe *probe) {
    if (probe->is_folder)
        return probe->has_npy_files && !probe->has_idx_files;
    if (probe->is_spreadsheet)
        return false;
    return memcmp(probe->start, "\x93NUMPY", 6) == 0 || memcmp(probe->start, "PK\3\4", 4) == 0 ||
           keel_has_ending(probe->path, ".npy") || keel_has_ending(probe->path, ".npz");
}

static bool is_idx(const keel_data_probe *probe) {
    const uint8_t *start = probe->start;
    if (probe->is_folder)
        return probe->has_idx_files;
    return (start[0] == 0 && start[1] == 0 && start[2] >= 0x08 && start[2] <= 0x0E) ||
           keel_is_idx_name(keel_name_of(probe->path));
}

const keel_data_reader keel_numpy_reader = {
    .kind = KEEL_DATA_ARRAYS,
    .name = "NumPy arrays",
    .options = KEEL_OPTION_TARGET,
    .recognises = is_numpy,
    .load = load,
    .load_more = load_more,
    .open_inputs = keel_open_array_inputs,
};

const keel_data_reader keel_idx_reader = {
    .kind = KEEL_DATA_IDX,
    .name = "IDX files",
    .recognises = is_idx,
    .load = load,
    .load_more = load_more,
    .open_inputs = keel_open_array_inputs,
};
