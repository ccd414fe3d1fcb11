#include "graph/cost.h"

#include "graph/graph.h"

static double count_of(const keel_view *view) {
    return (double)keel_shape_count(&view->shape);
}

static double program_flops(const keel_launch *launch) {
    int operations = launch->kernel == KEEL_KERNEL_REDUCE;
    for (int i = 0; i < launch->program.length; i++)
        operations += launch->program.instructions[i].opcode > KEEL_CODE_STORE;
    return operations * (double)keel_shape_count(&launch->domain);
}

/* Each element of `result` is a sum over one slice of the weight's first axis. */
static double weighted_flops(const keel_view *result, const keel_view *weight) {
    return 2 * count_of(result) * count_of(weight) / (double)keel_larger(weight->shape.sizes[0], 1);
}

/* The forward pass has two products. The backward pass repeats the first, and has four more. */
static double attention_flops(const keel_launch *launch) {
    double one = 2 * count_of(&launch->inputs[0]) * (double)launch->inputs[1].shape.sizes[1];
    return (launch->kernel == KEEL_KERNEL_ATTENTION ? 2 : 5) *
           (launch->attributes.attention.causal ? one / 2 : one);
}

double keel_launch_flops(const keel_launch *launch) {
    static const int for_each_element[KEEL_KERNEL_COUNT] = {
        [KEEL_KERNEL_SOFTMAX] = 5,       [KEEL_KERNEL_SOFTMAX_GRADIENT] = 4,
        [KEEL_KERNEL_NORMALIZE] = 5,     [KEEL_KERNEL_NORMALIZE_GRADIENT] = 7,
        [KEEL_KERNEL_CROSS_ENTROPY] = 4, [KEEL_KERNEL_CROSS_ENTROPY_GRADIENT] = 3,
        [KEEL_KERNEL_SCATTER_ADD] = 1,   [KEEL_KERNEL_CUMSUM] = 1,
        [KEEL_KERNEL_POOL] = 1,          [KEEL_KERNEL_POOL_GRADIENT] = 1,
        [KEEL_KERNEL_CHANNEL_SUMS] = 5,  [KEEL_KERNEL_ADAM] = 14};
    const keel_view *inputs = launch->inputs, *outputs = launch->outputs;
    switch (launch->kernel) {
    case KEEL_KERNEL_MAP:
    case KEEL_KERNEL_REDUCE:
        return program_flops(launch);
    case KEEL_KERNEL_MATMUL:
        return program_flops(launch) + 2 * (double)keel_shape_count(&launch->domain) *
                                           (double)inputs->shape.sizes[inputs->shape.rank - 1];
    case KEEL_KERNEL_CONVOLVE:
        return weighted_flops(&outputs[0], &inputs[1]);
    case KEEL_KERNEL_CONVOLVE_TRANSPOSED:
        return weighted_flops(&inputs[0], &inputs[1]);
    case KEEL_KERNEL_CONVOLVE_WEIGHTS:
        return weighted_flops(&inputs[1], &outputs[0]);
    case KEEL_KERNEL_RECURRENT:
        return weighted_flops(&inputs[2], &inputs[0]);
    case KEEL_KERNEL_RECURRENT_GRADIENT:
        return weighted_flops(&outputs[0], &inputs[0]);
    case KEEL_KERNEL_ATTENTION:
    case KEEL_KERNEL_ATTENTION_GRADIENT:
        return attention_flops(launch);
    default:
        return launch->input_count > 0 ? for_each_element[launch->kernel] * count_of(inputs) : 0;
    }
}

/* An axis that is broadcast holds one element. */
static int64_t view_bytes(const keel_view *view) {
    int64_t bytes = view->storage ? keel_element_bytes(view->dtype) : 0;
    for (int axis = 0; axis < view->shape.rank; axis++)
        bytes *= view->strides[axis] != 0 ? view->shape.sizes[axis] : 1;
    return bytes;
}

int64_t keel_launch_bytes(const keel_launch *launch) {
    int64_t read = 0, written = 0;
    for (int i = 0; i < launch->input_count; i++)
        read += view_bytes(&launch->inputs[i]);
    for (int i = 0; i < launch->output_count; i++)
        written += view_bytes(&launch->outputs[i]);
    /* These read next to nothing where the values are ordinary. */
    if (launch->kernel >= KEEL_KERNEL_RESCALED_SUMS && launch->kernel <= KEEL_KERNEL_CRF_GRADIENT)
        return written;
    /* These two touch only the part of their table that the indices name. */
    if (launch->kernel == KEEL_KERNEL_GATHER)
        return view_bytes(&launch->inputs[1]) + 2 * written;
    if (launch->kernel == KEEL_KERNEL_SCATTER_ADD)
        return read + 2 * view_bytes(&launch->inputs[0]);
    return read + (keel_updates_in_place(launch) ? 2 : 1) * written;
}
