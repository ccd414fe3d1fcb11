/* The drivers for checks, gather, scatter-add, running sums and sequences. */
#include "devices/gpu/drivers.h"

enum {
    ENOUGH_THREADS = 1 << 16,
    MOST_SHARES = 256
};

static void check(keel_gpu *gpu, keel_status code, const keel_view *values, const keel_view *steps,
                  const int64_t details[4]) {
    static const char *const names[] = {"limit", "allowed", "noun", "unit"};
    unsigned varying = 0;
    for (int axis = 0; axis < values->shape.rank; axis++)
        varying |= (unsigned)(values->strides[axis] != 0 || values->shape.sizes[axis] == 0) << axis;
    keel_gpu_axes axes = keel_gpu_merge_axes(&values->shape, varying, 1, values);
    gpu->may_halt = true;
    keel_dispatch_begin(gpu, "check", KEEL_F32);
    keel_give_tensor(gpu, "values", values);
    keel_give_tensor(gpu, "steps", steps);
    for (int i = 0; i < KEEL_COUNT(names); i++)
        keel_give_integer(gpu, names[i], details[i]);
    keel_give_integer(gpu, "code", code);
    keel_give_integer(gpu, "op", (intptr_t)gpu->origin->op);
    keel_give_size(gpu, "count", axes.count);
    keel_give_layout(gpu, 1, &axes);
    keel_dispatch_each(gpu, axes.count);
}

void keel_gpu_check_indices(keel_gpu *gpu, const keel_view *indices, int64_t limit, int64_t allowed,
                            const char *noun, const char *unit) {
    check(gpu, KEEL_ERROR_INDEX, indices, NULL,
          (int64_t[]){limit, allowed, (intptr_t)noun, (intptr_t)unit});
}

void keel_gpu_raise(keel_gpu *gpu, const keel_launch *launch) {
    check(gpu, KEEL_ERROR_DIVERGED, &launch->inputs[0], &launch->inputs[1],
          (int64_t[]){1, 0, 0, 0});
}

/* With no entries, no index is allowed. */
static void check_entries(keel_gpu *gpu, const keel_view *indices, int64_t entries) {
    keel_gpu_check_indices(gpu, indices, entries, entries > 0 ? 0 : INT64_MIN, "index", "entries");
}

void keel_gpu_check_alone(keel_gpu *gpu, const keel_launch *launch) {
    check_entries(gpu, &launch->inputs[1], launch->inputs->shape.sizes[launch->attributes.axis]);
}

void keel_gpu_index(keel_gpu *gpu, const keel_launch *launch) {
    static const keel_dtype of_size[] = {
        [1] = KEEL_U8, [2] = KEEL_F16, [4] = KEEL_I32, [8] = KEEL_I64};
    bool gathers = launch->kernel == KEEL_KERNEL_GATHER;
    int axis = launch->attributes.axis;
    keel_view views[] = {gathers ? *launch->outputs : *launch->inputs, launch->inputs[1],
                         gathers ? *launch->inputs : *launch->outputs};
    int64_t entries = views[2].shape.sizes[axis], jump = views[2].strides[axis],
            length = views->shape.sizes[axis];
    check_entries(gpu, &views[1], entries);
    if (gathers)
        views[0].dtype = views[2].dtype = of_size[keel_element_bytes(views->dtype)];
    keel_dispatch_begin(gpu, "index", KEEL_F32);
    keel_define_variant(gpu, keel_launch_name(launch));
    keel_give_tensor(gpu, "values", &views[0]);
    keel_give_tensor(gpu, "indices", &views[1]);
    keel_give_tensor(gpu, "table", &views[2]);
    views[2].strides[axis] = 0;
    keel_gpu_axes lines =
        keel_gpu_merge_axes(&views->shape, gathers ? ~0u : ~(1u << axis), 3, views);
    int64_t shares =
        gathers ? 1
                : keel_power_of_two(
                      keel_smaller(ENOUGH_THREADS / keel_larger(lines.count, 1), length / 4),
                      MOST_SHARES);
    keel_give_size(gpu, "jump", jump);
    keel_give_size(gpu, "lines", lines.count);
    keel_give_size(gpu, "shares", shares);
    keel_give_size(gpu, "length", length);
    keel_give_size(gpu, "value_step", views[0].strides[axis]);
    keel_give_size(gpu, "index_step", views[1].strides[axis]);
    keel_give_layout(gpu, 1, &lines);
    keel_dispatch_each(gpu, entries > 0 ? lines.count * shares : 0);
}

void keel_gpu_cumsum(keel_gpu *gpu, const keel_launch *launch) {
    keel_view views[] = {*launch->inputs, *launch->outputs};
    int axis = launch->attributes.cumsum.axis;
    keel_gpu_axes lines = keel_gpu_merge_axes(&views->shape, ~(1u << axis), 2, views);
    keel_dispatch_begin(gpu, "scan", views->dtype);
    keel_give_operands(gpu, launch);
    keel_give_size(gpu, "x_step", views[0].strides[axis]);
    keel_give_size(gpu, "y_step", views[1].strides[axis]);
    keel_give_size(gpu, "length", views->shape.sizes[axis]);
    keel_give_size(gpu, "reverse", launch->attributes.cumsum.reverse);
    int64_t groups = keel_give_rows(
        gpu, lines.count, lines.count >= ENOUGH_THREADS ? 0 : views->shape.sizes[axis] / 2);
    keel_give_layout(gpu, 1, &lines);
    keel_dispatch_groups(gpu, groups);
}

void keel_gpu_sequence(keel_gpu *gpu, const keel_launch *launch) {
    int64_t count = keel_shape_count(&launch->outputs->shape);
    keel_dispatch_begin(gpu, "sequence", KEEL_I64);
    keel_give_operands(gpu, launch);
    keel_give_integer(gpu, "first", launch->attributes.sequence.first);
    keel_give_integer(gpu, "increment", launch->attributes.sequence.step);
    keel_give_size(gpu, "count", count);
    keel_dispatch_each(gpu, count);
}
