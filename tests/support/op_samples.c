/* Random arguments for the table of ops. The layouts are built here with plain loops, so that they
 * do not rest on keel's own views. */
#include "support/op_cases.h"

typedef struct shape {
    int rank;
    int64_t sizes[KEEL_MAX_RANK];
} shape;

typedef struct maker {
    keel_context *context;
    const op_case *op;
    sample_request request;
    op_sample sample;
    keel_tensor **directions;
} maker;

/* What an input holds: the request's dtype, positive values of it, bools, or indices below a limit.
 */
enum {
    NUMBERS = -2,
    POSITIVES = -1,
    BOOLS = 0
};

static int64_t pick(maker *self, int64_t limit) {
    return draw(&self->request.seed, limit);
}

static int64_t count_of(const shape *form) {
    int64_t count = 1;
    for (int axis = 0; axis < form->rank; axis++)
        count *= form->sizes[axis];
    return count;
}

/* Sizes gather around the vector widths and the interpreter's block. */
static int64_t pick_size(maker *self, int64_t most, bool may_be_empty) {
    static const int64_t sizes[] = {1,  1,  2,  3,  4,  5,  7,   8,   9,   15,
                                    16, 17, 33, 63, 64, 65, 100, 257, 513, 1100};
    if (may_be_empty && pick(self, 14) == 0)
        return 0;
    int64_t size = sizes[pick(self, COUNT(sizes))];
    return size <= most ? size : 1 + pick(self, most > 0 ? most : 1);
}

static shape pick_shape(maker *self, int least_rank, int64_t most_elements, bool may_be_empty) {
    shape form = {least_rank + (int)pick(self, 5 - least_rank)};
    for (int i = 0, first = (int)pick(self, 4); i < form.rank; i++) {
        int64_t size = form.sizes[(first + i) % form.rank] =
            pick_size(self, most_elements, may_be_empty);
        most_elements /= size > 0 ? size : 1;
    }
    return form;
}

static shape thinned(maker *self, shape form) {
    int dropped = pick(self, 3) == 0 ? (int)pick(self, form.rank + 1) : 0;
    shape thin = {form.rank - dropped};
    for (int axis = 0; axis < thin.rank; axis++)
        thin.sizes[axis] = pick(self, 4) == 0 ? 1 : form.sizes[axis + dropped];
    return thin;
}

static void pick_order(maker *self, int rank, int64_t *order) {
    for (int i = 0; i < rank; i++) {
        int64_t other = pick(self, i + 1);
        order[i] = other < i ? order[other] : i;
        order[other] = i;
    }
}

/* Returns the elements that the strides span. */
static int64_t pick_strides(maker *self, const shape *form, int64_t *strides) {
    int64_t order[KEEL_MAX_RANK], span = 1;
    pick_order(self, form->rank, order);
    bool permuted = pick(self, 3) == 0;
    for (int i = 0; i < form->rank; i++) {
        int64_t axis = permuted ? order[i] : form->rank - 1 - i, kind = pick(self, 12);
        strides[axis] = kind == 0 ? 0 : kind == 1 ? 2 * span : kind == 2 ? span + 1 : span;
        span += strides[axis] * (form->sizes[axis] > 0 ? form->sizes[axis] - 1 : 0);
    }
    return span;
}

static double pick_value(maker *self, int64_t kind) {
    if (kind >= BOOLS)
        return (double)pick(self, kind == BOOLS ? 2 : kind);
    bool positive = kind == POSITIVES || self->op->positive;
    /* Not near 0, where a finite difference of a remainder would cross its jumps. */
    double value =
        (0.125 + 2.875 * draw_real(&self->request.seed)) * (positive || pick(self, 2) ? 1 : -1);
    if (self->request.dtype == KEEL_I64 || self->request.dtype == KEEL_I32)
        return ceil(value) + (ceil(value) == 0) * 4;
    return self->request.coarse ? round(16 * value) / 16 : value;
}

static keel_tensor *lay_out(const maker *self, const double *values, int64_t span,
                            const shape *form, const int64_t *strides, keel_dtype dtype) {
    int64_t count = count_of(form), stored = self->request.strided ? span : count;
    double *flat = calloc((size_t)stored + 1, sizeof(double));
    for (int64_t i = 0; i < stored; i++) {
        int64_t place = self->request.strided ? i : 0;
        for (int64_t axis = form->rank - 1, rest = i;
             !self->request.strided && axis >= 0 && form->sizes[axis] > 0;
             rest /= form->sizes[axis--])
            place += rest % form->sizes[axis] * strides[axis];
        flat[i] = values[place];
    }
    /* Exactly as large as it must be, so that AddressSanitizer sees any read past it. */
    void *buffer = malloc((size_t)stored * keel_dtype_size(dtype) + (stored == 0));
    keel_read(keel_wrap(self->context, flat, KEEL_F64, 1, &stored, NULL, NULL, NULL), buffer, dtype,
              stored);
    free(flat);
    return keel_wrap(self->context, buffer, dtype, form->rank, form->sizes,
                     self->request.strided ? strides : NULL, free, buffer);
}

static void add_input(maker *self, shape form, int64_t kind) {
    int index = self->sample.count++;
    bool nudged = kind < BOOLS && !(self->op->constant_inputs >> index & 1);
    int64_t strides[KEEL_MAX_RANK], span = pick_strides(self, &form, strides);
    double *values = calloc(2 * (size_t)span, sizeof(double)), *directions = values + span;
    for (int64_t i = 0; i < span; i++) {
        directions[i] = 2 * draw_real(&self->request.seed) - 1;
        values[i] = pick_value(self, kind) + (nudged ? self->request.nudge * directions[i] : 0);
    }
    self->sample.inputs[index] = lay_out(self, values, span, &form, strides,
                                         kind < BOOLS    ? self->request.dtype
                                         : kind == BOOLS ? KEEL_BOOL
                                                         : KEEL_I64);
    if (self->directions)
        self->directions[index] =
            nudged ? lay_out(self, directions, span, &form, strides, KEEL_F64) : NULL;
    free(values);
}

static void make_broadcast(maker *self, shape form) {
    if (self->op->form == CHOICE)
        add_input(self, thinned(self, form), BOOLS);
    for (int i = 0; i < (self->op->form == ONE ? 1 : 2); i++)
        add_input(self,
                  self->op->form == ONE || self->op->form == TWO_EQUAL ? form : thinned(self, form),
                  NUMBERS);
}

static void make_with_axes(maker *self, shape form) {
    op_sample *sample = &self->sample;
    pick_order(self, form.rank, sample->axes);
    sample->axis_count = self->op->form == ORDER ? form.rank : (int)pick(self, form.rank + 1);
    sample->keep = pick(self, 2);
    for (int i = 0; i < sample->axis_count; i++)
        sample->axes[i] -= pick(self, 2) * form.rank;
    add_input(self, form, NUMBERS);
}

static void make_with_axis(maker *self, shape form) {
    op_form kind = self->op->form;
    int64_t axis = pick(self, form.rank), size = form.sizes[axis] += form.sizes[axis] == 0;
    self->sample.axis_count = 1;
    self->sample.axes[0] = axis - pick(self, 2) * form.rank;
    add_input(self, form, NUMBERS);
    if (kind == AXIS)
        return;
    for (int other = 0; kind == PICKED && other < form.rank; other++)
        form.sizes[other] -= form.sizes[other] > 1 && pick(self, 3) == 0;
    form.sizes[axis] = pick_size(self, 2 * size, true);
    if (kind != JOINED)
        add_input(self, kind == LISTED ? (shape){1, {form.sizes[axis]}} : form, size);
    add_input(self, form, NUMBERS);
}

static shape followed_by(shape form, int64_t size) {
    form.sizes[form.rank++] = size;
    return form;
}

static void make_product(maker *self) {
    int64_t side = (int64_t)sqrt((double)self->request.most_elements);
    int64_t m = pick_size(self, side, true), n = pick_size(self, side, true),
            k = pick_size(self, side, true);
    shape batch = pick_shape(self, 0, 6, true);
    batch.rank /= 2;
    add_input(self,
              pick(self, 8) == 0 ? (shape){1, {k}}
                                 : followed_by(followed_by(thinned(self, batch), m), k),
              NUMBERS);
    if (self->op->form == PRODUCT) {
        add_input(self,
                  pick(self, 8) == 0 ? (shape){1, {k}}
                                     : followed_by(followed_by(thinned(self, batch), k), n),
                  NUMBERS);
    } else {
        add_input(self, (shape){2, {n, k}}, NUMBERS);
        add_input(self, (shape){1, {n}}, NUMBERS);
    }
}

static void make_rows(maker *self) {
    int64_t width = pick_size(self, self->request.most_elements, false);
    shape rows = pick_shape(self, 0, self->request.most_elements / width, true),
          vector = {1, {width}};
    if (self->op->form == TABLE) {
        int64_t count = pick_size(self, 20, false);
        add_input(self, rows, count);
        add_input(self, (shape){2, {count, width}}, NUMBERS);
        return;
    }
    add_input(self, followed_by(rows, width), NUMBERS);
    add_input(self, self->op->form == CLASSIFIED ? rows : vector,
              self->op->form == CLASSIFIED ? width : NUMBERS);
    add_input(self, vector, POSITIVES);
}

/* Large samples have channels enough for Winograd's method. */
static void make_images(maker *self) {
    bool is_large = self->request.most_elements >= 2000;
    int64_t group = (int64_t)1 << pick(self, is_large ? 5 : 2), least = is_large ? 27 : 1;
    int64_t inputs = least + pick(self, least + 3), outputs = least + pick(self, least + 3);
    if (self->op->form == GROUPED)
        inputs = outputs = group * (2 + pick(self, 4));
    else
        group = inputs;
    add_input(self,
              (shape){4, {1 + pick(self, 2), 3 + 4 * pick(self, 2), 7 + pick(self, 2), inputs}},
              NUMBERS);
    add_input(self, (shape){4, {outputs, group, 3, 3}}, NUMBERS);
    add_input(self, (shape){1, {outputs}}, NUMBERS);
}

op_sample make_sample(keel_context *where, const op_case *op, sample_request request,
                      keel_tensor **directions) {
    maker self = {where, op, request, .directions = directions};
    if (op->form <= CHOICE)
        make_broadcast(&self, pick_shape(&self, 0, request.most_elements, true));
    else if (op->form == AXES || op->form == FULL_AXES || op->form == ORDER)
        make_with_axes(&self, pick_shape(&self, 0, request.most_elements, op->form != FULL_AXES));
    else if (op->form <= LISTED)
        make_with_axis(&self, pick_shape(&self, 1, request.most_elements, true));
    else if (op->form <= LINEAR)
        make_product(&self);
    else if (op->form >= FILTERED)
        make_images(&self);
    else
        make_rows(&self);
    return self.sample;
}
