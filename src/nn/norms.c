/* Batch norm and group norm. */
#include "graph/journal.h"
#include "nn/layers.h"
#include "nn/statistics.h"
#include "ops/sums.h"

/* A module's tensors. */
enum {
    WEIGHT,
    BIAS,
    RUNNING_MEAN,
    RUNNING_VARIANCE,
    BATCHES
};

/* The inputs of both norms, of which only batch norm has the last two. */
enum {
    INPUT,
    INPUT_WEIGHT,
    INPUT_BIAS,
    INPUT_MEAN,
    INPUT_VARIANCE
};

/* What a batch norm that trains saves after its result, and what its gradients share. */
enum {
    MEAN = 1,
    REST,
    SCALE,
    UNITS,
    OUTPUTS
};

enum {
    GRADIENT_SUM,
    GRADIENT_PRODUCT,
    GRADIENT
};

typedef struct norm_settings {
    double epsilon, momentum;
    int64_t groups;
} norm_settings;

typedef struct batch_norm_attributes {
    double epsilon;
    keel_module *trained; /* whose running statistics follow the batch's; NULL in evaluation */
} batch_norm_attributes;

/* One pass over a batch, where two ops would take two. It has no gradient. */
static keel_tensor *multiply_add(keel_tensor *a, keel_tensor *b, keel_tensor *c) {
    static const keel_map_op op =
        KEEL_MAP_OP("batch_norm", MULTIPLY_ADD, KEEL_GIVES_FLOAT, KEEL_WIDEST, NULL);
    return keel_map(&op, a, b, c);
}

/* Replaces the sums of each channel whose unit is not 1. */
static void sum_again(keel_channel_terms terms, keel_tensor **sums) {
    keel_tensor *again[2],
        *stays = keel_eq(terms.units, keel_literal(keel_tensor_context(terms.a), 1));
    keel_sum_channels(terms, again);
    for (int i = 0; i < 2; i++)
        sums[i] = keel_where(stays, sums[i], again[i]);
}

static void share_gradient_sums(const keel_node *node, keel_tensor *gradient) {
    keel_tensor *units = keel_output(node, UNITS), *sums[2];
    keel_channel_terms terms = {keel_contiguous(gradient), keel_input(node, INPUT), NULL,
                                keel_div(keel_output(node, MEAN), units)};
    keel_sum_channels(terms, sums);
    terms.units = keel_shrunk_unless(keel_isfinite(sums[1]), units);
    sum_again(terms, sums);
    keel_tensor *scale = keel_output(node, SCALE);
    keel_tensor *product = keel_mul(keel_mul(sums[1], scale), keel_div(units, terms.units)),
                *excess = keel_mul(sums[0], keel_mul(keel_output(node, REST), scale));
    keel_replace(&node->shared[GRADIENT], terms.a);
    keel_replace(&node->shared[GRADIENT_SUM], sums[0]);
    keel_replace(&node->shared[GRADIENT_PRODUCT], keel_sub(product, excess));
}

/* With s = 1 / deviation and d = x - mean, it is weight s (g - mean(g) - d s^2 mean(g d)). */
static keel_tensor *batch_norm_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor **shared = node->shared;
    if (!shared[GRADIENT])
        share_gradient_sums(node, gradient);
    if (input != INPUT)
        return keel_own(shared[input == INPUT_BIAS ? GRADIENT_SUM : GRADIENT_PRODUCT]);
    keel_tensor *x = keel_input(node, INPUT), *scale = keel_output(node, SCALE),
                *units = keel_output(node, UNITS);
    double rows = (double)keel_size(x, 0);
    keel_tensor *lean = keel_div_scalar(keel_mul(shared[GRADIENT_PRODUCT], scale), rows);
    keel_tensor *shift = keel_sub(keel_div_scalar(shared[GRADIENT_SUM], rows),
                                  keel_mul(keel_output(node, REST), lean));
    keel_tensor *factor = keel_mul(keel_mul(scale, keel_input(node, INPUT_WEIGHT)), units);
    keel_tensor *minus_mean = keel_neg(keel_output(node, MEAN)), *minus_lean = keel_neg(lean);
    keel_tensor *deviation = multiply_add(x, units, minus_mean);
    return keel_mul(multiply_add(deviation, minus_lean, keel_sub(shared[GRADIENT], shift)), factor);
}

static keel_tensor *followed(keel_tensor *running, keel_tensor *value, double momentum) {
    return keel_add(keel_mul_scalar(running, 1 - momentum), keel_mul_scalar(value, momentum));
}

static keel_tensor *finite_or(keel_tensor *next, keel_tensor *otherwise) {
    return keel_where(keel_isfinite(next), next, otherwise);
}

static keel_tensor *is_root(keel_tensor *kept) {
    return keel_lt(kept, keel_literal(keel_tensor_context(kept), 0));
}

/* All are computed before any is written, so that a failure moves none. */
void keel_follow_statistics(keel_module *self, keel_tensor *mean, keel_tensor *variance,
                            keel_tensor *deviation, keel_tensor *batches) {
    double momentum = ((const norm_settings *)keel_module_state(self))->momentum;
    keel_tensor *old_mean = keel_own_tensor(self, RUNNING_MEAN),
                *old_variance = keel_own_tensor(self, RUNNING_VARIANCE);
    keel_tensor *next_mean = finite_or(followed(old_mean, mean, momentum), old_mean);
    keel_tensor *far =
        finite_or(keel_follow_square(old_variance, deviation, momentum), old_variance);
    keel_tensor *next_variance = keel_where(
        is_root(old_variance), far, finite_or(followed(old_variance, variance, momentum), far));
    batches = keel_add(keel_own_tensor(self, BATCHES), batches);
    keel_assign(keel_own_tensor(self, RUNNING_MEAN), next_mean);
    keel_assign(keel_own_tensor(self, RUNNING_VARIANCE), next_variance);
    keel_assign(keel_own_tensor(self, BATCHES), batches);
}

/* `variance` is biased, and in the channels' units. */
static void note_statistics(keel_module *self, keel_tensor *mean, keel_tensor *variance,
                            keel_tensor *units, double rows) {
    keel_context *context = keel_module_context(self);
    bool pools = keel_pools_statistics(context);
    variance = pools ? variance : keel_mul_scalar(variance, rows / (rows - 1));
    keel_tensor *deviation = keel_div(keel_sqrt(variance), units);
    if (pools)
        keel_pool_statistics(self, mean, deviation, rows);
    else
        keel_follow_statistics(self, mean, keel_div(keel_div(variance, units), units), deviation,
                               keel_integer_literal(context, 1));
}

/* 1 for each channel whose squares fit their dtype. The smallest matter only beside no epsilon. */
static keel_tensor *choose_units(keel_tensor *origin, keel_tensor *squares, double rows,
                                 double epsilon) {
    keel_context *context = keel_tensor_context(origin);
    keel_dtype dtype = keel_tensor_dtype(origin);
    keel_tensor *units = keel_shrunk_unless(keel_isfinite(squares), keel_ones_like(origin));
    if (epsilon >= keel_least_square(dtype))
        return units;
    keel_tensor *is_small =
        keel_logical_and(keel_lt(squares, keel_literal(context, rows * keel_least_square(dtype))),
                         keel_lt(keel_abs(origin), keel_literal(context, 1)));
    return keel_masked_fill(units, is_small, 1 / keel_shrinking_unit(dtype));
}

/* Sums around a row of the batch itself keep their digits, however far it lies from 0. The mean
 * cannot, so what its rounding leaves goes into the bias, wherever it would show. All three are in
 * the channel's unit. */
static keel_tensor *normalize_batch(const keel_call *call) {
    const batch_norm_attributes *settings = call->attributes;
    keel_tensor *x = call->inputs[INPUT];
    keel_context *context = x->context;
    double rows = (double)keel_size(x, 0);
    keel_dtype dtype = keel_compute_dtype(x->view.dtype);
    keel_tensor *origin = keel_cast(keel_select(x, 0, keel_size(x, 0) / 2), dtype), *sums[2];
    keel_channel_terms terms = {x, x, origin, origin};
    keel_sum_channels(terms, sums);
    keel_tensor *units = terms.units = choose_units(origin, sums[1], rows, settings->epsilon);
    sum_again(terms, sums);
    origin = keel_mul(origin, units);
    keel_tensor *shift = keel_div_scalar(sums[0], rows), *mean = keel_add(origin, shift);
    keel_tensor *variance = keel_relu(keel_sub(keel_div_scalar(sums[1], rows), keel_square(shift)));
    keel_tensor *scale =
        keel_rsqrt(keel_add(variance, keel_mul(keel_mul_scalar(units, settings->epsilon), units)));
    keel_tensor *rest = keel_sub(shift, keel_sub(mean, origin)),
                *unseen = keel_literal(context, dtype == KEEL_F64 ? 0x1p-48 : 0x1p-19);
    rest = keel_masked_fill(rest, keel_lt(keel_abs(keel_mul(rest, scale)), unseen), 0);
    note_statistics(settings->trained, keel_div(mean, units), variance, units, rows);
    keel_tensor *factor = keel_mul(scale, call->inputs[INPUT_WEIGHT]),
                *offset = keel_sub(call->inputs[INPUT_BIAS], keel_mul(rest, factor));
    call->outputs[MEAN] = mean;
    call->outputs[REST] = rest;
    call->outputs[SCALE] = scale;
    call->outputs[UNITS] = units;
    return keel_cast(multiply_add(multiply_add(x, units, keel_neg(mean)), factor, offset),
                     x->view.dtype);
}

/* One row cannot be normalised by its own statistics, but it counts in those of its batch. The
 * running ones that it takes instead will move before any recomputing, which needs them as now. */
static void pool_row(keel_module *self, keel_tensor *x) {
    keel_journal_note_view(x->context, &keel_own_tensor(self, RUNNING_MEAN)->view);
    keel_journal_note_view(x->context, &keel_own_tensor(self, RUNNING_VARIANCE)->view);
    keel_tensor *row =
        keel_cast(keel_flatten(keel_detach(x), 0, -1), keel_compute_dtype(x->view.dtype));
    keel_pool_statistics(self, row, keel_zeros_like(row), 1);
}

static keel_tensor *running_factor(keel_tensor *kept, keel_tensor *weight, double epsilon) {
    keel_tensor *scale = keel_where(is_root(kept), keel_reciprocal(keel_neg(kept)),
                                    keel_rsqrt(keel_add_scalar(kept, epsilon)));
    return keel_mul(scale, weight);
}

keel_tensor *keel_norm_of_constant(keel_module *norm, keel_tensor *x, keel_tensor **factor) {
    keel_tensor *mean = keel_own_tensor(norm, RUNNING_MEAN);
    *factor = running_factor(keel_own_tensor(norm, RUNNING_VARIANCE), keel_own_tensor(norm, WEIGHT),
                             ((const norm_settings *)keel_module_state(norm))->epsilon);
    return keel_add(keel_mul(x ? keel_sub(x, mean) : keel_neg(mean), *factor),
                    keel_own_tensor(norm, BIAS));
}

/* The result has the dtype of the input, as in PyTorch. */
static keel_tensor *apply_running_statistics(keel_tensor *const *inputs, double epsilon) {
    keel_tensor *x = inputs[INPUT], *mean = keel_clone(inputs[INPUT_MEAN]),
                *factor = running_factor(inputs[INPUT_VARIANCE], inputs[INPUT_WEIGHT], epsilon);
    return keel_cast(keel_add(keel_mul(keel_sub(x, mean), factor), inputs[INPUT_BIAS]),
                     x->view.dtype);
}

static keel_tensor *batch_norm(const keel_call *call) {
    static const keel_op op = {
        .name = "normalize_batch", .forward = normalize_batch, .gradient = batch_norm_gradient};
    const batch_norm_attributes *settings = call->attributes;
    keel_tensor *const *inputs = call->inputs, *x = inputs[INPUT];
    if (settings->trained && keel_numel(x) > keel_numel(inputs[INPUT_MEAN])) {
        keel_tensor *rows = keel_contiguous(keel_flatten(x, 0, -2)), *outputs[OUTPUTS] = {0};
        rows =
            KEEL_APPLY(x->context, &op, KEEL_INPUTS(rows, inputs[INPUT_WEIGHT], inputs[INPUT_BIAS]),
                       KEEL_ATTRIBUTES(*settings), .output_count = OUTPUTS, .outputs = outputs);
        return keel_reshape(rows, keel_rank(x), keel_sizes(x));
    }
    if (settings->trained && keel_numel(x) > 0 && keel_pools_statistics(x->context))
        pool_row(settings->trained, x);
    return apply_running_statistics(inputs, settings->epsilon);
}

static bool check_channels(const char *op, keel_tensor *x, int64_t channels) {
    return keel_check_tensors(op, 1, &x) && keel_check_float(op, x) &&
           ((keel_rank(x) >= 2 && keel_size(x, -1) == channels) ||
            KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE,
                        "%s: the input %s must be [batch, ..., %" PRId64
                        "], with its channels last",
                        op, KEEL_SHOW(&x->view.shape), channels));
}

static keel_tensor *run_batch_norm(keel_module *self, keel_tensor *x) {
    static const keel_op op = {.name = "batch_norm", .forward = batch_norm};
    const norm_settings *settings = keel_module_state(self);
    keel_tensor *mean = keel_own_tensor(self, RUNNING_MEAN);
    if (!check_channels(op.name, x, keel_numel(mean)))
        return NULL;
    batch_norm_attributes attributes = {.epsilon = settings->epsilon,
                                        .trained = keel_is_training(self) ? self : NULL};
    return KEEL_APPLY(x->context, &op,
                      KEEL_INPUTS(x, keel_own_tensor(self, WEIGHT), keel_own_tensor(self, BIAS),
                                  mean, keel_own_tensor(self, RUNNING_VARIANCE)),
                      KEEL_ATTRIBUTES(attributes));
}

bool keel_is_batch_norm(const keel_module *module) {
    return module && module->forward == run_batch_norm;
}

static keel_module *new_norm(keel_context *context, const char *op, keel_forward_function forward,
                             int64_t channels, norm_settings settings) {
    if (channels < 1 || settings.groups < 1 || channels % settings.groups != 0 ||
        !(settings.epsilon >= 0) || !(settings.momentum >= 0 && settings.momentum <= 1))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: needs channels that divide into any groups, an epsilon of 0 or more, "
                         "and any momentum from 0 to 1",
                         op);
    keel_scope scope = keel_scope_begin(context);
    keel_module *module = keel_layer_new(context, forward, &settings, sizeof settings);
    keel_add_parameter(module, "weight", keel_ones(context, KEEL_F32, 1, &channels));
    keel_add_parameter(module, "bias", keel_zeros(context, KEEL_F32, 1, &channels));
    if (forward == run_batch_norm) {
        keel_add_buffer(module, "running_mean", keel_zeros(context, KEEL_F32, 1, &channels));
        keel_add_buffer(module, "running_var", keel_ones(context, KEEL_F32, 1, &channels));
        keel_add_buffer(module, "num_batches_tracked",
                        keel_zeros(context, KEEL_I64, KEEL_SCALAR_SHAPE));
    }
    return keel_finish_layer(scope, module);
}

keel_module *keel_batch_norm(keel_context *context, int64_t channels, double epsilon,
                             double momentum) {
    return new_norm(context, "batch_norm", run_batch_norm, channels,
                    (norm_settings){epsilon, momentum, 1});
}

static keel_tensor *group_norm(const keel_call *call) {
    const norm_settings *settings = call->attributes;
    keel_tensor *x = call->inputs[INPUT], *weight = call->inputs[INPUT_WEIGHT],
                *bias = call->inputs[INPUT_BIAS];
    int64_t channels = keel_size(x, -1), groups = settings->groups;
    int64_t positions = 1;
    for (int axis = 1; axis < keel_rank(x) - 1; axis++)
        positions *= keel_size(x, axis);
    keel_tensor *parts =
        keel_reshape(keel_cast(x, keel_compute_dtype(x->view.dtype)),
                     KEEL_SHAPE(keel_size(x, 0), positions, groups, channels / groups));
    /* Each group becomes a row, for layer norm's kernel. */
    keel_tensor *grouped = keel_transpose(parts, 1, 2),
                *rows = keel_apply_layer_norm(keel_flatten(grouped, 2, 3), NULL, NULL,
                                              settings->epsilon);
    keel_tensor *y = keel_transpose(keel_reshape(rows, 4, keel_sizes(grouped)), 1, 2);
    y = keel_reshape(keel_contiguous(y), keel_rank(x), keel_sizes(x));
    y = weight ? keel_mul(y, weight) : y;
    return keel_cast(bias ? keel_add(y, bias) : y, x->view.dtype);
}

keel_tensor *keel_apply_group_norm(keel_tensor *x, int64_t groups, keel_tensor *weight,
                                   keel_tensor *bias, double epsilon) {
    static const keel_op descriptor = {.name = "group_norm", .forward = group_norm};
    const char *op = descriptor.name;
    int64_t channels = weight || bias     ? keel_numel(weight ? weight : bias)
                       : keel_rank(x) > 0 ? keel_size(x, -1)
                                          : 0;
    if (!check_channels(op, x, channels) ||
        (weight && bias && !keel_check_same_shape(op, weight, bias)))
        return NULL;
    keel_context *context = x->context;
    if (groups < 1 || channels < 1 || channels % groups != 0 || !(epsilon >= 0))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: %" PRId64 " channels do not divide into %" PRId64
                         " groups, or the epsilon is negative",
                         op, channels, groups);
    norm_settings settings = {.epsilon = epsilon, .groups = groups};
    return KEEL_APPLY(context, &descriptor, KEEL_INPUTS(x, weight, bias),
                      KEEL_ATTRIBUTES(settings));
}

static keel_tensor *run_group_norm(keel_module *self, keel_tensor *x) {
    const norm_settings *settings = keel_module_state(self);
    return keel_apply_group_norm(x, settings->groups, keel_own_tensor(self, WEIGHT),
                                 keel_own_tensor(self, BIAS), settings->epsilon);
}

keel_module *keel_group_norm(keel_context *context, int64_t groups, int64_t channels,
                             double epsilon) {
    return new_norm(context, "group_norm", run_group_norm, channels,
                    (norm_settings){epsilon, 0, groups});
}
