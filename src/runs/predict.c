/* Predicting. */
#include "base/options.h"
#include "nn/module.h"
#include "runs/predictor.h"

enum {
    MOST_ROWS = 256
};

static const keel_rows_options default_options = {0};

void keel_rows_options_init(keel_rows_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

/* The shape must be [rows, shape...], but for axes of size 1, or with each row flat. */
static keel_tensor *shaped_inputs(const keel_predictor *predictor, keel_tensor *inputs) {
    keel_context *context = keel_usable_predictor(predictor);
    if (!context || keel_tensor_context(inputs) != context)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "predict: the inputs are NULL, or belong to another context");
    if (!keel_takes_rows(predictor->input_kind))
        return KEEL_FAIL(context, KEEL_ERROR_STATE,
                         "predict: a run of %s takes no rows; call its module",
                         predictor->info.architecture);
    const keel_shape *row = &predictor->inputs.shape, *given = &inputs->view.shape;
    int axis = 1;
    bool fits = given->rank > 0;
    for (int own = 0; fits && own <= row->rank; own++) {
        while (axis < given->rank && given->sizes[axis] == 1)
            axis++;
        if (own == row->rank)
            fits = axis == given->rank;
        else if (row->sizes[own] != 1)
            fits = axis < given->rank && given->sizes[axis++] == row->sizes[own];
    }
    if (!fits && (given->rank != 2 || given->sizes[1] != keel_shape_count(row)))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "predict: the model takes rows of the shape %s, but the inputs are %s",
                         KEEL_SHOW(row), KEEL_SHOW(given));
    int64_t sizes[KEEL_MAX_RANK] = {given->sizes[0]};
    memcpy(sizes + 1, row->sizes, (size_t)row->rank * sizeof *sizes);
    return keel_reshape(inputs, row->rank + 1, sizes);
}

keel_tensor *keel_prepare_inputs(keel_predictor *predictor, keel_tensor *inputs) {
    if (!keel_usable_predictor(predictor))
        return NULL;
    keel_scope scope = keel_scope_begin(predictor->object.context);
    inputs = shaped_inputs(predictor, inputs);
    keel_tensor *features = inputs ? keel_apply_transform(&predictor->inputs, inputs) : NULL;
    return keel_scope_escape(scope, predictor->input_kind == KEEL_TAKES_FLAT_ROWS
                                        ? keel_flatten(features, 1, -1)
                                        : features);
}

keel_tensor *keel_prepare_targets(keel_predictor *predictor, keel_tensor *targets) {
    keel_context *context = keel_usable_predictor(predictor);
    if (!context || !predictor->targets.mean)
        return KEEL_FAIL(context, KEEL_ERROR_STATE,
                         "prepare_targets: the model classifies, so its targets have no scale");
    if (keel_tensor_context(targets) != context)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "prepare_targets: the targets are NULL, or belong to another context");
    int64_t values = keel_rank(targets) > 1 ? keel_size(targets, -1) : 1;
    if (values != predictor->info.output_count)
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "prepare_targets: takes [rows, %" PRId64 "], not %s",
                         predictor->info.output_count, KEEL_SHOW(&targets->view.shape));
    return keel_apply_scaling(&predictor->targets, targets);
}

/* Any other shape might broadcast, and so give a wrong result. */
static keel_tensor *run_model(const keel_predictor *predictor, keel_tensor *features) {
    keel_module *model = predictor->info.module;
    keel_tensor *outputs = keel_forward(model, keel_to_device(features, keel_module_device(model)));
    keel_shape wanted = {.rank = 2,
                         .sizes = {keel_size(features, 0), predictor->info.output_count}};
    if (outputs && !keel_shape_equal(&outputs->view.shape, &wanted))
        return KEEL_FAIL(
            outputs->context, KEEL_ERROR_SHAPE,
            "predict: the model must give [rows, output_count], which is %s, but gave %s",
            KEEL_SHOW(&wanted), KEEL_SHOW(&outputs->view.shape));
    return keel_cast(outputs, KEEL_F32);
}

/* The transforms stay on the device that they were made on, though the model may have moved. */
static keel_tensor *predict_some(keel_predictor *predictor, keel_tensor *inputs) {
    const char *device = predictor->inputs.device;
    int64_t rows = keel_size(inputs, 0);
    inputs = keel_to_device(inputs, device);
    if (rows < KEEL_FEWEST_ROWS && !predictor->pads_rows)
        inputs = keel_pad(inputs, 0, 0, KEEL_FEWEST_ROWS - rows, 0);
    keel_tensor *outputs =
        keel_to_device(run_model(predictor, keel_prepare_inputs(predictor, inputs)), device);
    const keel_scaling *scaling = &predictor->targets;
    outputs = scaling->mean ? keel_undo_scaling(scaling, outputs) : keel_softmax(outputs, -1);
    return keel_to_device(keel_slice(outputs, 0, 0, rows, 1), NULL);
}

static keel_tensor *predict_from_rows(keel_predictor *predictor, keel_tensor *inputs) {
    keel_context *context = predictor->object.context;
    inputs = shaped_inputs(predictor, inputs);
    int64_t rows = keel_size(inputs, 0);
    keel_dtype dtype =
        predictor->targets.mean ? keel_tensor_dtype(predictor->targets.mean) : KEEL_F32;
    keel_tensor *results =
        keel_zeros(context, dtype, KEEL_SHAPE(rows, predictor->info.output_count));
    for (int64_t first = 0; first < rows && keel_usable(context); first += MOST_ROWS) {
        keel_scope scope = keel_scope_begin(context);
        keel_assign(keel_slice(results, 0, first, first + MOST_ROWS, 1),
                    predict_some(predictor, keel_slice(inputs, 0, first, first + MOST_ROWS, 1)));
        keel_scope_end(scope);
    }
    return results;
}

static keel_tensor *predict_from_ids(keel_module *model, keel_tensor *ids) {
    keel_context *context = keel_module_context(model);
    if (keel_tensor_context(ids) != context)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "predict: the inputs are NULL, or belong to another context");
    if (keel_rank(ids) != 3)
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "predict: the model takes [rows, sentences, words], but the inputs are %s",
                         KEEL_SHOW(&ids->view.shape));
    return keel_softmax(keel_forward(model, keel_to_device(ids, keel_module_device(model))), 1);
}

keel_tensor *keel_predict(keel_predictor *predictor, keel_tensor *inputs) {
    keel_context *context = keel_usable_predictor(predictor);
    if (!context)
        return NULL;
    if (predictor->info.encoder)
        return keel_answer_for_pictures("predict", predictor, KEEL_ANSWER_OUTPUTS, inputs);
    keel_scope scope = keel_scope_begin(context);
    bool was_enabled = keel_set_grad_enabled(context, false);
    keel_suspend_training(predictor->info.module, true);
    keel_tensor *results = predictor->input_kind == KEEL_TAKES_WORD_IDS
                               ? predict_from_ids(predictor->info.module, inputs)
                               : predict_from_rows(predictor, inputs);
    keel_suspend_training(predictor->info.module, false);
    keel_set_grad_enabled(context, was_enabled);
    return keel_scope_escape(scope, results);
}

keel_tensor *keel_encode_rows(keel_predictor *predictor, int64_t column_count,
                              const char *const *names, int64_t row_count, const char *const *cells,
                              const keel_rows_options *options) {
    keel_context *context = keel_usable_predictor(predictor);
    keel_rows rows = {.column_count = column_count,
                      .row_count = row_count,
                      .names = names,
                      .cells = cells,
                      .settings = default_options};
    if (!keel_check_not_tracing(context, "encode_rows",
                                "Pass its result to the step as an input.") ||
        !keel_options_read(&context->error, "keel_rows_options", &rows.settings,
                           sizeof rows.settings, options))
        return NULL;
    if (predictor->info.encoder)
        return KEEL_FAIL(context, KEEL_ERROR_STATE,
                         "predict_rows: the model is an encoder; use keel_predict_texts or "
                         "keel_predict_pixels");
    if (predictor->inputs.used.count == 0)
        return KEEL_FAIL(context, KEEL_ERROR_STATE,
                         "predict_rows: the model was trained on arrays; use keel_predict");
    bool sound = names && column_count > 0 && row_count >= 0 && (cells || row_count == 0);
    for (int64_t i = 0; sound && i < column_count; i++)
        sound = names[i] != NULL;
    if (!sound)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "predict_rows: needs the cells, and a name for each column");
    return keel_encode_cells(context, &predictor->inputs, &rows);
}

keel_tensor *keel_predict_rows(keel_predictor *predictor, int64_t column_count,
                               const char *const *names, int64_t row_count,
                               const char *const *cells, const keel_rows_options *options) {
    keel_scope scope = keel_scope_begin(keel_usable_predictor(predictor));
    return keel_scope_escape(
        scope, keel_predict(predictor, keel_encode_rows(predictor, column_count, names, row_count,
                                                        cells, options)));
}
