/* The driver for a recurrent layer: at each step of time, a product and a kernel for the cells. */
#include "devices/gpu/drivers.h"
#include "tensor/operands.h"

/* The rows of one step. Going backward, the first two are the gradients that it writes. The last,
 * if it is there, gets the left operand of the next product. */
typedef struct step_views {
    keel_view projected, sums, state, cell, gates, output, next_state, next_cell, rounded;
} step_views;

static keel_view at_step(keel_view view, int64_t step) {
    if (view.storage && view.shape.rank == 3) {
        view = keel_narrowed(view, 1, step, 1);
        keel_view_remove_axis(&view, 1);
    }
    return view;
}

static void give_rows(keel_gpu *gpu, const char *name, const keel_view *view) {
    keel_give_tensor(gpu, name, view);
    keel_give_stride(gpu, name, "_step", view->strides[0]);
}

static void run_cells(keel_gpu *gpu, const keel_launch *launch, int64_t step,
                      const step_views *views) {
    int64_t count = keel_shape_count(&views->state.shape);
    keel_dispatch_begin(gpu, "cell", views->state.dtype);
    keel_define_variant(gpu, keel_launch_name(launch));
    KEEL_DEFINE(gpu, "IS_LSTM", launch->attributes.recurrent.is_lstm ? "1" : "0");
    give_rows(gpu, "projected", &views->projected);
    give_rows(gpu, "sums", &views->sums);
    give_rows(gpu, "state", &views->state);
    give_rows(gpu, "cell", &views->cell);
    give_rows(gpu, "gates", &views->gates);
    give_rows(gpu, "output", &views->output);
    give_rows(gpu, "next_state", &views->next_state);
    give_rows(gpu, "next_cell", &views->next_cell);
    give_rows(gpu, "rounded", &views->rounded);
    keel_give_tensor(gpu, "bias",
                     launch->kernel == KEEL_KERNEL_RECURRENT ? &launch->inputs[RNN_BIAS] : NULL);
    keel_give_tensor(gpu, "lengths", &launch->inputs[RNN_LENGTHS]);
    keel_give_size(gpu, "time", step);
    keel_give_size(gpu, "hidden", views->state.shape.sizes[1]);
    keel_give_size(gpu, "count", count);
    keel_dispatch_each(gpu, count);
}

static int64_t step_at(const keel_launch *launch, int64_t position) {
    return launch->attributes.recurrent.reverse ? launch->outputs->shape.sizes[1] - 1 - position
                                                : position;
}

/* The state, or with `cell` the cell, before that position of the forward order. */
static keel_view state_before(const keel_launch *launch, int cell, int64_t position) {
    return position < launch->outputs->shape.sizes[1]
               ? at_step(launch->outputs[RNN_STATES + cell], step_at(launch, position))
               : launch->outputs[RNN_LAST_STATE + cell];
}

/* Tensor cores want both sides of the weight in whole units, so in half precision all three
 * matrices of a step's product are filled up with zeros. */
static keel_view filled_up(keel_gpu *gpu, keel_dtype dtype, int64_t rows, int64_t columns,
                           const keel_view *source) {
    keel_view padded = keel_gpu_scratch(gpu, dtype, (keel_shape){2, {rows, columns}}),
              corner = padded;
    bool has_source = source && source->storage;
    if (!has_source || !keel_shape_equal(&source->shape, &padded.shape))
        keel_gpu_copy(gpu, padded, NULL);
    if (has_source) {
        corner.shape = source->shape;
        keel_gpu_copy(gpu, corner, source);
    }
    return padded;
}

/* Absent unless the weight is in half precision. */
static keel_view scratch_for_rounded(keel_gpu *gpu, const keel_view *weight, int64_t rows, int axis,
                                     const keel_view *source) {
    return keel_is_half(weight->dtype)
               ? filled_up(gpu, weight->dtype, rows, weight->shape.sizes[axis], source)
               : (keel_view){0};
}

static void run_forward(keel_gpu *gpu, const keel_launch *launch, keel_view weight) {
    const keel_view *outputs = launch->outputs;
    const keel_recurrent_settings *settings = &launch->attributes.recurrent;
    for (int cell = 0; cell <= settings->is_lstm; cell++)
        keel_gpu_copy(gpu, state_before(launch, cell, 0), &launch->inputs[RNN_STATE + cell]);
    keel_view sums = keel_gpu_scratch(
        gpu, outputs->dtype, (keel_shape){2, {outputs->shape.sizes[0], weight.shape.sizes[0]}});
    keel_view rounded =
        scratch_for_rounded(gpu, &weight, outputs->shape.sizes[0], 1, &launch->inputs[RNN_STATE]);
    for (int64_t position = 0; position < outputs->shape.sizes[1]; position++) {
        int64_t step = step_at(launch, position);
        step_views views = {at_step(launch->inputs[RNN_PROJECTED], step),
                            sums,
                            state_before(launch, 0, position),
                            state_before(launch, 1, position),
                            at_step(outputs[RNN_GATES], step),
                            at_step(outputs[RNN_OUTPUT], step),
                            state_before(launch, 0, position + 1),
                            state_before(launch, 1, position + 1),
                            rounded};
        keel_gpu_multiply(gpu, rounded.storage ? rounded : views.state, keel_transposed(weight),
                          sums, settings->precision, false);
        run_cells(gpu, launch, step, &views);
    }
}

static void run_backward(keel_gpu *gpu, const keel_launch *launch, keel_view weight) {
    const keel_view *inputs = launch->inputs, *outputs = launch->outputs;
    const keel_recurrent_settings *settings = &launch->attributes.recurrent;
    keel_view rounded = scratch_for_rounded(gpu, &weight, outputs->shape.sizes[0], 0, NULL),
              carried = filled_up(gpu, outputs->dtype, outputs->shape.sizes[0],
                                  weight.shape.sizes[1], &inputs[RNN_LAST_STATE_GRADIENT]);
    if (settings->is_lstm)
        keel_gpu_copy(gpu, outputs[RNN_CELL_GRADIENT], &inputs[RNN_LAST_CELL_GRADIENT]);
    for (int64_t position = outputs->shape.sizes[1] - 1; position >= 0; position--) {
        int64_t step = step_at(launch, position);
        step_views views = {
            at_step(outputs[RNN_PROJECTED_GRADIENT], step),
            at_step(outputs[settings->is_lstm ? RNN_PROJECTED_GRADIENT : RNN_SUMS_GRADIENT], step),
            at_step(inputs[RNN_SAVED_STATES], step),
            at_step(inputs[RNN_SAVED_CELLS], step),
            at_step(inputs[RNN_SAVED_GATES], step),
            at_step(inputs[RNN_OUTPUT_GRADIENT], step),
            carried,
            outputs[RNN_CELL_GRADIENT],
            rounded};
        run_cells(gpu, launch, step, &views);
        keel_gpu_multiply(gpu, rounded.storage ? rounded : views.sums, weight, carried,
                          settings->precision, true);
    }
    carried.shape = outputs[RNN_STATE_GRADIENT].shape;
    keel_gpu_copy(gpu, outputs[RNN_STATE_GRADIENT], &carried);
}

void keel_gpu_recurrent(keel_gpu *gpu, const keel_launch *launch) {
    keel_view weight = launch->inputs[RNN_WEIGHT];
    keel_dtype precision = launch->attributes.recurrent.precision;
    int64_t time = launch->outputs->shape.sizes[1];
    if (launch->kernel == KEEL_KERNEL_RECURRENT && launch->inputs[RNN_LENGTHS].storage)
        keel_gpu_check_indices(gpu, &launch->inputs[RNN_LENGTHS], time, time, "length", "steps");
    int64_t unit = keel_is_half(precision) ? KEEL_ROW_UNIT : 1;
    if (unit > 1 || weight.dtype != precision)
        weight = filled_up(gpu, precision, keel_round_up(weight.shape.sizes[0], unit),
                           keel_round_up(weight.shape.sizes[1], unit), &launch->inputs[RNN_WEIGHT]);
    (launch->kernel == KEEL_KERNEL_RECURRENT ? run_forward : run_backward)(gpu, launch, weight);
}
