/* The drivers for sorting, searching and membership. */
#include "devices/gpu/drivers.h"

static int64_t last_size(const keel_view *view) {
    return view->shape.rank > 0 ? view->shape.sizes[view->shape.rank - 1] : 1;
}

static void begin(keel_gpu *gpu, const char *variant, const keel_view *values,
                  const keel_view *result, int64_t length) {
    keel_dispatch_begin(gpu, "search", values->dtype);
    keel_define_variant(gpu, variant);
    keel_give_tensor(gpu, "values", values);
    keel_give_tensor(gpu, "result", result);
    keel_give_size(gpu, "count", keel_shape_count(&values->shape));
    keel_give_size(gpu, "length", length);
}

/* Rounds of merging, from one list of positions to another. */
static void sort(keel_gpu *gpu, const keel_view *values, const keel_view *result, bool descending) {
    int64_t length = last_size(values);
    keel_view orders[] = {keel_gpu_scratch(gpu, KEEL_I64, values->shape),
                          keel_gpu_scratch(gpu, KEEL_I64, values->shape)};
    for (int64_t round = 0, width = 1; round == 0 || width < length; round++, width *= 2) {
        const keel_view *target = 2 * width >= length ? result : &orders[round % 2];
        begin(gpu, "sort", values, target, length);
        keel_give_tensor(gpu, "order", round > 0 ? &orders[1 - round % 2] : NULL);
        keel_give_size(gpu, "width", width);
        keel_give_size(gpu, "kept", last_size(target));
        keel_give_size(gpu, "descending", descending);
        keel_dispatch_each(gpu, keel_shape_count(&values->shape));
    }
}

void keel_gpu_sort(keel_gpu *gpu, const keel_launch *launch) {
    sort(gpu, launch->inputs, launch->outputs, launch->attributes.descending);
}

/* `order` sorts the set; it is absent if the set is sorted already. */
static void look_up(keel_gpu *gpu, const keel_launch *launch, const keel_view *set,
                    const keel_view *order, int64_t rows, bool right) {
    const keel_view *values = &launch->inputs[1];
    int64_t count = keel_shape_count(&values->shape);
    begin(gpu, keel_launch_name(launch), values, launch->outputs, count / rows);
    keel_give_tensor(gpu, "set", set);
    keel_give_tensor(gpu, "order", order);
    keel_give_size(gpu, "size", last_size(set));
    keel_give_size(gpu, "right", right);
    keel_dispatch_each(gpu, count);
}

void keel_gpu_search(keel_gpu *gpu, const keel_launch *launch) {
    const keel_view *sorted = &launch->inputs[0], *values = &launch->inputs[1];
    int64_t rows =
        sorted->shape.rank > 1 ? keel_shape_count(&values->shape) / last_size(values) : 1;
    look_up(gpu, launch, sorted, NULL, rows, launch->attributes.right);
}

void keel_gpu_member(keel_gpu *gpu, const keel_launch *launch) {
    keel_view set = keel_reshaped(*launch->inputs,
                                  (keel_shape){1, {keel_shape_count(&launch->inputs->shape)}}),
              order = keel_gpu_scratch(gpu, KEEL_I64, set.shape);
    sort(gpu, &set, &order, false);
    int64_t rows = 1;
    if (launch->kernel == KEEL_KERNEL_MEMBERSHIP) {
        rows = keel_shape_count(&launch->outputs->shape) / last_size(&set);
        keel_gpu_copy(gpu, *launch->outputs, NULL);
    }
    look_up(gpu, launch, &set, &order, rows, false);
}
