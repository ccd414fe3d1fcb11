/* Shapes, and views: a dtype, a shape and strides over some storage. */
#ifndef KEEL_TENSOR_VIEW_H
#define KEEL_TENSOR_VIEW_H

#include "tensor/dtype.h"

typedef struct keel_shape {
    int rank;
    int64_t sizes[KEEL_MAX_RANK];
} keel_shape;

/* The offset and the strides count elements, and none is negative. */
typedef struct keel_view {
    struct keel_storage *storage;
    int64_t offset;
    keel_dtype dtype;
    keel_shape shape;
    int64_t strides[KEEL_MAX_RANK];
} keel_view;

typedef struct keel_shape_text {
    char text[KEEL_MAX_RANK * 22 + 3];
} keel_shape_text;

/* As in "[32, 784]". KEEL_SHOW's string lasts to the end of the full expression. */
keel_shape_text keel_describe_shape(const keel_shape *shape);
#define KEEL_SHOW(shape) (keel_describe_shape(shape).text)

static inline int64_t keel_shape_count(const keel_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->sizes[axis];
    return count;
}

/* Whether the sizes, with 0 counted as 1, multiply to something whose bytes fit in 63 bits. */
bool keel_shape_is_addressable(const keel_shape *shape);
bool keel_shape_equal(const keel_shape *a, const keel_shape *b);

/* Widens `shape` so that `other` broadcasts to it too. False if no such shape exists. */
bool keel_shape_broadcast(keel_shape *shape, const keel_shape *other);

keel_view keel_view_row_major(struct keel_storage *storage, keel_dtype dtype,
                              const keel_shape *shape);
bool keel_view_is_contiguous(const keel_view *view);

/* Whether the two address the same elements of the same storage in the same order. */
bool keel_view_equal(const keel_view *a, const keel_view *b);

/* Elements from the first that the view addresses to the last, both included. */
int64_t keel_view_span(const keel_view *view);

/* Whether two positions may share an element, as in a broadcast. */
bool keel_view_overlaps_itself(const keel_view *view);

/* These change the view in place, or return false and leave it as it was. */
bool keel_view_expand(keel_view *view, const keel_shape *shape);
bool keel_view_reshape(keel_view *view, const keel_shape *shape);

void keel_view_transpose(keel_view *view, int axis_a, int axis_b);
void keel_view_narrow(keel_view *view, int axis, int64_t start, int64_t length, int64_t step);
void keel_view_remove_axis(keel_view *view, int axis);
void keel_view_insert_axis(keel_view *view, int axis);

#endif
