#include "tensor/view.h"

#include "base/integer.h"

#include <inttypes.h>
#include <stdio.h>

keel_shape_text keel_describe_shape(const keel_shape *shape) {
    keel_shape_text result = {"["};
    int length = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        length += snprintf(result.text + length, sizeof result.text - (size_t)length, "%s%" PRId64,
                           axis > 0 ? ", " : "", shape->sizes[axis]);
    result.text[length] = ']';
    return result;
}

bool keel_shape_is_addressable(const keel_shape *shape) {
    int64_t bytes = sizeof(double);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->sizes[axis] < 0 ||
            __builtin_mul_overflow(bytes, keel_larger(shape->sizes[axis], 1), &bytes))
            return false;
    return true;
}

bool keel_shape_equal(const keel_shape *a, const keel_shape *b) {
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->sizes[axis] != b->sizes[axis])
            return false;
    return true;
}

bool keel_shape_broadcast(keel_shape *shape, const keel_shape *other) {
    if (keel_shape_equal(shape, other))
        return true;
    keel_shape result = {.rank = shape->rank > other->rank ? shape->rank : other->rank};
    for (int back = 1; back <= result.rank; back++) {
        int64_t a = back <= shape->rank ? shape->sizes[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->sizes[other->rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return false;
        result.sizes[result.rank - back] = a == 1 ? b : a;
    }
    *shape = result;
    return true;
}

static void set_row_major(keel_view *view, const keel_shape *shape) {
    view->shape = *shape;
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        view->strides[axis] = stride;
        stride *= keel_larger(shape->sizes[axis], 1);
    }
}

keel_view keel_view_row_major(struct keel_storage *storage, keel_dtype dtype,
                              const keel_shape *shape) {
    keel_view view = {.storage = storage, .dtype = dtype};
    set_row_major(&view, shape);
    return view;
}

bool keel_view_is_contiguous(const keel_view *view) {
    int64_t stride = 1;
    for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
        if (view->shape.sizes[axis] != 1 && view->strides[axis] != stride)
            return keel_shape_count(&view->shape) == 0;
        stride *= view->shape.sizes[axis];
    }
    return true;
}

bool keel_view_equal(const keel_view *a, const keel_view *b) {
    if (a->storage != b->storage || a->offset != b->offset || a->dtype != b->dtype ||
        !keel_shape_equal(&a->shape, &b->shape))
        return false;
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->shape.sizes[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    return true;
}

int64_t keel_view_span(const keel_view *view) {
    int64_t span = 1;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->shape.sizes[axis] == 0)
            return 0;
        span += (view->shape.sizes[axis] - 1) * view->strides[axis];
    }
    return span;
}

bool keel_view_overlaps_itself(const keel_view *view) {
    /* Safe if each axis steps past all that the axes with smaller strides can reach. */
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t reach = 0;
        for (int other = 0; other < view->shape.rank; other++)
            if (other != axis && view->strides[other] <= view->strides[axis])
                reach += (view->shape.sizes[other] - 1) * view->strides[other];
        if (view->shape.sizes[axis] > 1 && view->strides[axis] <= reach)
            return keel_shape_count(&view->shape) > 0;
    }
    return false;
}

static void set_layout(keel_view *view, const keel_shape *shape, const int64_t *strides) {
    view->shape = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        view->strides[axis] = strides[axis];
}

bool keel_view_expand(keel_view *view, const keel_shape *shape) {
    if (keel_shape_equal(&view->shape, shape))
        return true;
    int added = shape->rank - view->shape.rank;
    if (added < 0)
        return false;
    int64_t strides[KEEL_MAX_RANK] = {0};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->shape.sizes[axis] == shape->sizes[added + axis])
            strides[added + axis] = view->strides[axis];
        else if (view->shape.sizes[axis] != 1)
            return false;
    }
    set_layout(view, shape, strides);
    return true;
}

bool keel_view_reshape(keel_view *view, const keel_shape *shape) {
    if (keel_shape_count(&view->shape) != keel_shape_count(shape))
        return false;
    if (keel_view_is_contiguous(view)) {
        set_row_major(view, shape);
        return true;
    }
    /* From the last axis, old axes merge into a run of evenly spaced elements, and new axes are cut
     * from the run. A new axis that needs two unevenly joined old ones cannot be a view. */
    int64_t run = 1, stride = 1, strides[KEEL_MAX_RANK];
    int old = view->shape.rank - 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        while (run % shape->sizes[axis] != 0) {
            if (run == 1)
                stride = view->strides[old];
            else if (view->shape.sizes[old] != 1 && view->strides[old] != run * stride)
                return false;
            run *= view->shape.sizes[old--];
        }
        strides[axis] = stride;
        stride *= shape->sizes[axis];
        run /= shape->sizes[axis];
    }
    set_layout(view, shape, strides);
    return true;
}

void keel_view_transpose(keel_view *view, int axis_a, int axis_b) {
    int64_t size = view->shape.sizes[axis_a], stride = view->strides[axis_a];
    view->shape.sizes[axis_a] = view->shape.sizes[axis_b];
    view->strides[axis_a] = view->strides[axis_b];
    view->shape.sizes[axis_b] = size;
    view->strides[axis_b] = stride;
}

void keel_view_narrow(keel_view *view, int axis, int64_t start, int64_t length, int64_t step) {
    if (length > 0)
        view->offset += start * view->strides[axis];
    if (length > 1)
        view->strides[axis] *= step;
    view->shape.sizes[axis] = length;
}

void keel_view_remove_axis(keel_view *view, int axis) {
    view->shape.rank--;
    for (; axis < view->shape.rank; axis++)
        keel_view_transpose(view, axis, axis + 1);
}

void keel_view_insert_axis(keel_view *view, int axis) {
    int last = view->shape.rank++;
    view->shape.sizes[last] = 1;
    view->strides[last] = 1;
    for (; last > axis; last--)
        keel_view_transpose(view, last, last - 1);
}
