#include "devices/cpu/walk.h"

void keel_walk_init(keel_walk *walk, const keel_shape *shape, unsigned axes, int count,
                    const keel_view *const *views) {
    walk->rank = 0;
    walk->operand_count = count;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->sizes[axis];
        if (!(axes >> axis & 1) || size == 1)
            continue;
        int64_t strides[KEEL_MAX_OPERANDS];
        bool merges = walk->rank > 0;
        for (int i = 0; i < count; i++) {
            const keel_view *view = views[i];
            strides[i] = view->shape.sizes[axis] == 1
                             ? 0
                             : view->strides[axis] * keel_element_bytes(view->dtype);
            merges = merges && walk->strides[walk->rank - 1][i] == strides[i] * size;
        }
        if (!merges)
            walk->sizes[walk->rank++] = 1;
        walk->sizes[walk->rank - 1] *= size;
        for (int i = 0; i < count; i++)
            walk->strides[walk->rank - 1][i] = strides[i];
    }
}

void keel_walk_pop(keel_walk *walk, keel_axis *axis) {
    bool empty = walk->rank == 0;
    walk->rank -= !empty;
    axis->size = empty ? 1 : walk->sizes[walk->rank];
    for (int i = 0; i < walk->operand_count; i++)
        axis->strides[i] = empty ? 0 : walk->strides[walk->rank][i];
}

int64_t keel_walk_count(const keel_walk *walk) {
    int64_t count = 1;
    for (int axis = 0; axis < walk->rank; axis++)
        count *= walk->sizes[axis];
    return count;
}

void keel_walk_seek(const keel_walk *walk, int64_t index, char *const *bases, char **moved) {
    for (int i = 0; i < walk->operand_count; i++)
        moved[i] = bases[i];
    for (int axis = walk->rank - 1; axis >= 0 && index > 0; axis--) {
        int64_t position = axis > 0 ? index % walk->sizes[axis] : index;
        index = axis > 0 ? index / walk->sizes[axis] : 0;
        for (int i = 0; i < walk->operand_count; i++)
            moved[i] += position * walk->strides[axis][i];
    }
}
