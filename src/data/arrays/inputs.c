/* Arrays as new rows for a predictor. */
#include "data/arrays/files.h"
#include "data/messages.h"

static void shape_for_model(const keel_inputs *inputs, keel_array *array) {
    const keel_predictor_info *model = inputs->model;
    int64_t column =
        json_integer_value(keel_described(inputs->description, "inputs", "target_column"));
    if (column > 0 && array->rank == 2 && array->sizes[1] == model->shape[0] + 1 &&
        column <= array->sizes[1])
        keel_take_column(array, column);
    /* One row may come without its axis of rows. */
    if (array->rank == 0 ||
        (array->rank == model->rank &&
         memcmp(array->sizes, model->shape, (size_t)model->rank * sizeof *model->shape) == 0))
        *array = keel_array_of(
            keel_unsqueeze(array->rank ? keel_array_rows(array, 0, array->sizes[0]) : array->values,
                           0),
            array->source.text);
}

/* The predictor knows which shapes it takes, and has no work to do for no rows. */
static bool check_shape(const keel_inputs *inputs, const keel_array *array) {
    if (keel_predict(inputs->predictor, keel_array_rows(array, 0, 0)) ||
        keel_error_code(inputs->context) != KEEL_ERROR_SHAPE)
        return keel_ok(inputs->context);
    keel_clear_error(inputs->context);
    return KEEL_BAD_DATA(inputs->memory, "%s: its rows are %s, but the model takes rows of %s",
                         array->source.text,
                         keel_describe_row(array->rank - 1, array->sizes + 1).text,
                         keel_describe_row(inputs->model->rank, inputs->model->shape).text);
}

void keel_open_array_inputs(keel_inputs *inputs, const keel_dataset_options *options) {
    keel_arrays arrays;
    if (keel_read_arrays(inputs->context, inputs->path.text, options->kind, KEEL_FOR_TEST, false,
                         &arrays))
        shape_for_model(inputs, &arrays.inputs);
    if (keel_ok(inputs->context) && keel_check_finite(&arrays.inputs) &&
        check_shape(inputs, &arrays.inputs))
        inputs->loader = keel_array_loader(&arrays.inputs, NULL);
    keel_arrays_clear(&arrays);
}
