#include "support/programs.h"

#include "support/steps.h"

enum {
    WEIGHTS = 3,
    STATES = 2,
    INPUTS = 2,
    RESULTS = 3,
    OUTPUTS = RESULTS + WEIGHTS,
    MOST_VALUES = 128,
    RUNS = 3
};

typedef struct program {
    uint64_t seed;
    bool differentiates;
    int64_t shape[3];
    keel_tensor *weights[WEIGHTS], *states[STATES];
    int age; /* of a program that drifts, the runs so far; else 0 */
} program;

typedef struct writer {
    const program *program;
    uint64_t seed;
    int count;
    keel_tensor *values[MOST_VALUES];
    int target_count;
    keel_tensor *targets[MOST_VALUES]; /* what may be assigned to */
} writer;

static int pick(writer *self, int64_t limit) {
    return (int)draw(&self->seed, limit);
}

/* A number that stays 0, or changes on every run, or only on the third. */
static int drift(const writer *self) {
    uint64_t seed = self->seed ^ 1;
    int64_t pace = draw(&seed, 3);
    return pace == 0 ? 0 : self->program->age / (int)pace;
}

/* Mostly recent ones, which makes chains. */
static keel_tensor *any_value(writer *self) {
    return self
        ->values[self->count - 1 - pick(self, pick(self, 3) && self->count > 3 ? 3 : self->count)];
}

static bool broadcasts_to(const keel_tensor *x, const keel_tensor *whole) {
    bool fits = keel_rank(x) <= keel_rank(whole);
    for (int back = 1; fits && back <= keel_rank(x); back++)
        fits = keel_size(x, -back) == 1 || keel_size(x, -back) == keel_size(whole, -back);
    return fits;
}

static keel_tensor *partner(writer *self, keel_tensor *x) {
    for (int attempt = 0; attempt < 8; attempt++) {
        keel_tensor *other = any_value(self);
        if (broadcasts_to(other, x))
            return other;
    }
    return keel_mean(any_value(self), KEEL_ALL_AXES, false);
}

static keel_tensor *any_view(writer *self, keel_tensor *x) {
    int rank = keel_rank(x), axis = pick(self, rank), kind = pick(self, 5);
    if (rank == 0 || kind == 0)
        return rank < 4 ? keel_unsqueeze(x, axis) : x;
    if (kind == 1)
        return keel_transpose(x, axis, pick(self, rank));
    if (kind == 2)
        return keel_flatten(x, axis, -1);
    int64_t start = pick(self, 2);
    start = (start + (kind == 4 ? drift(self) : 0)) % keel_size(x, axis);
    return kind == 3 ? keel_slice(x, axis, start, INT64_MAX, 1 + pick(self, 2))
                     : keel_select(x, axis, start);
}

static keel_tensor *unary(writer *self, keel_tensor *x) {
    static keel_tensor *(*const functions[])(keel_tensor *) = {
        keel_neg, keel_tanh, keel_sigmoid, keel_relu, keel_gelu, keel_sin, keel_clone, keel_abs};
    return functions[pick(self, COUNT(functions))](x);
}

static keel_tensor *binary(writer *self, keel_tensor *x) {
    static keel_tensor *(*const functions[])(keel_tensor *, keel_tensor *) = {
        keel_add, keel_sub, keel_mul, keel_maximum};
    int function = pick(self, COUNT(functions));
    keel_tensor *other = partner(self, x), *result = pick(self, 2) ? functions[function](x, other)
                                                                   : functions[function](other, x);
    return functions[function] == keel_mul ? keel_tanh(result) : result;
}

static keel_tensor *choose(writer *self, keel_tensor *x) {
    keel_tensor *condition = keel_gt(x, keel_scalar(context, 0.123));
    if (pick(self, 2))
        condition = keel_logical_and(condition, keel_bernoulli(context, 0.7 - 0.2 * drift(self),
                                                               keel_rank(x), keel_sizes(x)));
    keel_tensor *scaled = keel_mul_scalar(x, 0.5 + 0.5 * drift(self));
    return keel_where(condition, partner(self, x), scaled);
}

static keel_tensor *convert(writer *self, keel_tensor *x) {
    keel_dtype dtype = (keel_dtype)pick(self, KEEL_BOOL + 1);
    keel_tensor *rounded = keel_cast(keel_add_scalar(x, 0.37 + drift(self)), dtype);
    return dtype <= KEEL_F64 ? rounded : keel_add(x, keel_clamp(keel_add(rounded, rounded), 0, 2));
}

static keel_tensor *reduce(writer *self, keel_tensor *x) {
    static keel_tensor *(*const functions[])(keel_tensor *, int, const int64_t *, bool) = {
        keel_mean, keel_max, keel_logsumexp, keel_argmin};
    int64_t axis = pick(self, keel_rank(x));
    int count = keel_rank(x) > 0 && pick(self, 4), function = pick(self, COUNT(functions));
    keel_tensor *result = functions[function](x, count, &axis, pick(self, 2));
    return functions[function] == keel_argmin ? keel_cos(result) : result;
}

static keel_tensor *multiply(writer *self, keel_tensor *x) {
    keel_tensor *matrix = self->program->weights[0];
    if (keel_rank(x) == 0 || keel_size(x, -1) != keel_size(matrix, 0))
        x = self->values[0];
    return pick(self, 2) ? keel_matmul(x, matrix)
                         : keel_apply_linear(x, matrix, self->program->weights[1]);
}

static keel_tensor *rearrange(writer *self, keel_tensor *x) {
    int axis = pick(self, keel_rank(x)), kind = pick(self, 4);
    if (keel_rank(x) == 0)
        return keel_expand(x, KEEL_SHAPE(2));
    int64_t start = (1 + drift(self)) % 2;
    if (kind == 0)
        return keel_slice(keel_concat(2, (keel_tensor *[]){keel_neg(x), x}, axis), axis, start,
                          keel_size(x, axis) + start, 1);
    if (kind == 1)
        return keel_index_select(
            x, axis, keel_randint(context, 0, keel_size(x, axis), KEEL_SHAPE(keel_size(x, axis))));
    return kind == 2 ? keel_softmax(x, axis) : keel_tanh(keel_cumsum(x, axis));
}

/* A backward pass may not need what is overwritten, so with gradients a target is read through a
 * copy. */
static keel_tensor *read_target(writer *self, keel_tensor *x) {
    keel_tensor *target = self->targets[pick(self, self->target_count)];
    return self->program->differentiates ? keel_clone(target) : target;
}

static keel_tensor *assign(writer *self, keel_tensor *x) {
    if (pick(self, 4) == 0)
        self->targets[self->target_count++] = keel_clone(keel_detach(x));
    keel_tensor *target = self->targets[pick(self, self->target_count)];
    if (pick(self, 2))
        target = any_view(self, target);
    keel_tensor *value = partner(self, target);
    keel_assign(target, pick(self, 2) ? value : keel_mul_scalar(keel_add(target, value), 0.5));
    return read_target(self, x);
}

static void run_program(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    static keel_tensor *(*const statements[])(writer *, keel_tensor *) = {
        unary,  unary,   unary,  binary,   binary,   binary,    binary,      any_view, any_view,
        choose, convert, reduce, multiply, multiply, rearrange, read_target, assign};
    const program *source = user;
    writer self = {source, source->seed,
                   4,      {inputs[0], source->weights[1], source->weights[2], inputs[1]},
                   STATES, {source->states[0], source->states[1]}};
    if (!source->differentiates)
        self.targets[self.target_count++] = inputs[1];
    for (int length = 4 + pick(&self, source->seed % 8 == 0 ? MOST_VALUES - 8 : 30);
         length > 0 && keel_ok(context); length--) {
        /* Some are one long chain, which meets the limits of a fused program. */
        int statement = pick(&self, source->seed % 16 == 0 ? 7 : COUNT(statements));
        keel_tensor *value = statements[statement](&self, any_value(&self));
        self.values[self.count++] = value;
    }
    keel_tensor *loss = keel_mean(source->weights[1], KEEL_ALL_AXES, false);
    for (int i = 0; i < RESULTS && keel_ok(context); i++) {
        outputs[i] = any_value(&self);
        loss = keel_add(loss, keel_sum(keel_sin(any_value(&self)), KEEL_ALL_AXES, false));
    }
    if (source->differentiates)
        keel_backward(loss);
    for (int i = 0; i < WEIGHTS; i++) {
        outputs[RESULTS + i] = keel_grad(source->weights[i]);
        keel_zero_grad(source->weights[i]);
    }
}

static program make_program(uint64_t seed) {
    static const int64_t sizes[] = {1, 2, 3, 5, 8, 17, 70, 600};
    program made = {seed, seed % 2 == 0 || seed % 3 == 0};
    keel_seed(context, seed);
    for (int axis = 0; axis < 3; axis++)
        made.shape[axis] = sizes[draw(&seed, axis == 0             ? 4
                                             : axis == 1           ? 7
                                             : made.seed % 10 == 0 ? 8
                                                                   : 7)];
    int64_t width = made.shape[2];
    made.weights[0] =
        keel_normal(context, 0, 1 / sqrt((double)width), KEEL_F32, KEEL_SHAPE(width, width));
    for (int i = 1; i < WEIGHTS; i++)
        made.weights[i] = keel_normal(context, 0, 1, KEEL_F32, i, made.shape + 3 - i);
    for (int i = 0; i < WEIGHTS; i++)
        keel_set_requires_grad(made.weights[i], made.differentiates);
    for (int i = 0; i < STATES; i++)
        made.states[i] = keel_normal(context, 0, 1, KEEL_F32, 3 - i, made.shape + i);
    return made;
}

keel_tensor *program_history(uint64_t seed, bool eager, bool drifts, program_counts *counts) {
    program made = make_program(seed);
    keel_step *step = drifts && !eager
                          ? keel_step_new(context, run_program, &made, INPUTS, OUTPUTS, NULL)
                          : new_step(run_program, &made, INPUTS, OUTPUTS, eager);
    keel_tensor *parts[RUNS * (OUTPUTS + INPUTS + STATES)];
    int count = 0;
    for (int run = 0; run < RUNS; run++) {
        if (drifts && (made.age = run) == 1)
            made.states[1] = keel_cos(made.states[1]);
        keel_tensor *all[OUTPUTS + INPUTS + STATES], **inputs = all + OUTPUTS;
        inputs[0] =
            keel_select(keel_normal(context, 0, 1, KEEL_F32,
                                    KEEL_SHAPE(RUNS, made.shape[0], made.shape[1], made.shape[2])),
                        0, run);
        /* On the last run, the second input may share memory with the first, or with a state. */
        inputs[1] = run < 2 || made.differentiates ? keel_sin(inputs[0])
                    : seed % 4 == 1                ? inputs[0]
                                                   : made.states[0];
        memcpy(inputs + INPUTS, made.states, sizeof made.states);
        if (!keel_step_run(step, inputs, all))
            fail_msg("program %d, %s: %s", (int)seed, eager ? "eager" : "captured",
                     keel_error_message(context));
        for (int i = 0; i < COUNT(all); i++)
            if (all[i])
                parts[count++] = keel_flatten(keel_clone(keel_detach(all[i])), 0, -1);
    }
    counts->traced_kernels += keel_step_describe(step)->traced_kernels;
    counts->kernels += keel_step_describe(step)->kernels;
    counts->plans += keel_step_describe(step)->plans_made;
    keel_step_free(step);
    return keel_concat(count, parts, 0);
}
