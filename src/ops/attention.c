/* Fused attention and rotary embeddings. */
#include "base/options.h"
#include "ops/map.h"
#include "tensor/operands.h"

#include <math.h>

#define OP "attention"

static const keel_attention_options defaults = {0};

void keel_attention_options_init(keel_attention_options *options, size_t size) {
    keel_options_init(options, size, &defaults, sizeof defaults);
}

/* The seed and the stream are kept as they were, since the context's move on. */
static keel_tensor *keep_random_state(keel_tensor *queries, keel_attention_settings *settings) {
    keel_context *context = queries->context;
    if (settings->dropout == 0)
        return NULL;
    settings->stream = context->random.next_stream++ - context->random.first_stream;
    return keel_clone(keel_random_state(context, keel_device_of(queries)));
}

/* One launch gives them all. */
static keel_tensor *attention_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    static const keel_op op = {.name = "attention_gradient",
                               .kernel = KEEL_KERNEL_ATTENTION_GRADIENT};
    static const int sources[] = {ATTENTION_QUERIES, ATTENTION_KEYS, ATTENTION_VALUES,
                                  ATTENTION_BIAS};
    int output = input == ATTENTION_BIAS ? ATTENTION_BIAS_GRADIENT : input;
    if (node->shared[output])
        return keel_own(node->shared[output]);
    const keel_attention_settings *settings = node->attributes;
    keel_tensor *inputs[ATTENTION_RESULT_GRADIENT + 1], *gradients[KEEL_COUNT(sources)];
    keel_tensor_type types[KEEL_COUNT(sources)];
    int count = ATTENTION_BIAS_GRADIENT + node->inputs[ATTENTION_BIAS].tracked;
    for (int i = 0; i < ATTENTION_RESULT_GRADIENT; i++)
        inputs[i] = keel_input(node, i);
    inputs[ATTENTION_RESULT_GRADIENT] = keel_contiguous(gradient);
    for (int i = 0; i < count; i++)
        types[i] = (keel_tensor_type){keel_compute_dtype(settings->precision),
                                      &keel_input_view(node, sources[i])->shape};
    KEEL_APPLY(node->context, &op, .input_count = KEEL_COUNT(inputs), .inputs = inputs,
               KEEL_ATTRIBUTES(*settings), .output_count = count, .types = types,
               .outputs = gradients);
    keel_share_gradients(node, count, gradients);
    return gradients[output];
}

static bool check_pair(const keel_tensor *queries, const keel_tensor *keys,
                       const keel_tensor *values) {
    const keel_shape *q = &queries->view.shape, *k = &keys->view.shape;
    if (!keel_check_float(OP, queries) || !keel_check_float(OP, keys) ||
        !keel_check_float(OP, values) || !keel_check_same_shape(OP, keys, values))
        return false;
    return (q->rank == 4 && k->rank == 4 && q->sizes[0] == k->sizes[0] &&
            q->sizes[3] == k->sizes[3] && q->sizes[2] > 0 && k->sizes[2] > 0 &&
            q->sizes[2] % k->sizes[2] == 0) ||
           KEEL_REFUSE(
               queries->context, KEEL_ERROR_SHAPE,
               OP ": the queries %s and the keys %s must be [batch, time, heads, width], and the "
                  "keys' heads must divide the queries'",
               KEEL_SHOW(q), KEEL_SHOW(k));
}

static bool check_cache(keel_tensor *queries, keel_tensor *keys,
                        const keel_attention_options *given) {
    keel_context *context = keel_check_tensors(
        OP, KEEL_TENSORS(queries, given->past_keys, given->past_values, given->past_length));
    if (!context || !check_pair(queries, given->past_keys, given->past_values))
        return false;
    if (keel_size(given->past_keys, 2) != keel_size(keys, 2) ||
        keel_numel(given->past_length) != 1 || given->past_length->view.dtype != KEEL_I64)
        return KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                           OP ": the cache must have the keys' heads, and one i64 for its length");
    if (!given->causal && (given->window > 0 || given->positions))
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           OP ": with a cache, only causal attention takes a window or positions");
    return (given->dropout == 0 && !given->places && !given->bias && !given->relative_bias) ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                       OP ": takes no dropout with a cache, and no places or bias");
}

/* An optional tensor with a value for each place in time of `like`. */
static bool check_by_time(const char *name, keel_tensor *tensor, keel_dtype dtype,
                          keel_tensor *like) {
    if (!tensor)
        return true;
    keel_shape wanted = {2, {keel_size(like, 0), keel_size(like, 1)}};
    return keel_check_tensors(OP, KEEL_TENSORS(like, tensor)) &&
           ((tensor->view.dtype == dtype && keel_shape_equal(&tensor->view.shape, &wanted)) ||
            KEEL_REFUSE(like->context, KEEL_ERROR_SHAPE, OP ": the %s must be %s %s, not %s %s",
                        name, keel_dtype_name(dtype), KEEL_SHOW(&wanted),
                        keel_dtype_name(tensor->view.dtype), KEEL_SHOW(&tensor->view.shape)));
}

static keel_shape shape_of_scores(const keel_tensor *queries, int64_t columns) {
    const int64_t *sizes = queries->view.shape.sizes;
    return (keel_shape){4, {sizes[AXIS_BATCH], sizes[AXIS_HEADS], sizes[AXIS_TIME], columns}};
}

static bool check_bias(keel_tensor *queries, keel_tensor *keys,
                       const keel_attention_options *given) {
    keel_context *context = queries->context;
    keel_tensor *bias = given->bias ? given->bias : given->relative_bias;
    if (!bias)
        return true;
    if (given->bias && given->relative_bias)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           OP ": takes a bias or a relative bias, and not both");
    if (!keel_check_tensors(OP, KEEL_TENSORS(queries, bias)) ||
        (!(given->bias && bias->view.dtype == KEEL_BOOL) && !keel_check_float(OP, bias)))
        return false;
    const keel_shape *shape = &bias->view.shape;
    keel_shape scores = shape_of_scores(queries, keel_size(keys, 1)), both = scores;
    if (given->bias)
        return (keel_shape_broadcast(&both, shape) && keel_shape_equal(&both, &scores)) ||
               KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                           OP ": the bias %s does not broadcast to [batch, heads, queries, keys], "
                              "which is %s",
                           KEEL_SHOW(shape), KEEL_SHOW(&scores));
    return (shape->rank == 2 && shape->sizes[0] == keel_size(queries, 2) &&
            shape->sizes[1] % 2 == 1) ||
           KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                       OP ": the relative bias %s must have a row for each of %" PRId64
                          " heads, and an odd number of columns",
                       KEEL_SHOW(shape), keel_size(queries, 2));
}

/* Either bias as the kernel takes it. The gradient of the broadcast sums its gradient down. */
static keel_tensor *spread_bias(keel_tensor *queries, keel_tensor *keys,
                                const keel_attention_options *given, keel_dtype dtype) {
    if (!given->bias && !given->relative_bias)
        return NULL;
    keel_tensor *bias = given->bias ? given->bias : keel_unsqueeze(given->relative_bias, 1);
    if (bias && bias->view.dtype == KEEL_BOOL)
        bias = keel_masked_fill(keel_filled(bias, dtype, &(keel_shape){0}, 0),
                                keel_logical_not(bias), -INFINITY);
    bias = keel_cast(bias, dtype);
    if (!bias)
        return NULL;
    keel_shape scores =
                   shape_of_scores(queries, given->bias ? keel_size(keys, 1) : keel_size(bias, -1)),
               rows = {1, {scores.sizes[3]}};
    keel_shape_broadcast(&rows, &bias->view.shape);
    if (keel_rank(bias) == 0 || keel_size(bias, -1) != scores.sizes[3] ||
        bias->view.strides[keel_rank(bias) - 1] != 1)
        bias = keel_contiguous(keel_expand(bias, rows.rank, rows.sizes));
    return keel_expand(bias, scores.rank, scores.sizes);
}

static bool check_options(keel_tensor *queries, keel_tensor *keys,
                          const keel_attention_options *given) {
    keel_context *context = queries->context;
    if (!(given->dropout >= 0 && given->dropout < 1) || !isfinite(given->scale))
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           OP ": the dropout must be from 0 to below 1, and the scale finite");
    if (given->window < 0 || (given->causal && given->places))
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           OP ": the window must be 0 or more, and causal attention takes no "
                              "places");
    if (!given->causal && (given->window > 0 || given->positions) && !given->places &&
        keel_size(queries, 1) != keel_size(keys, 1))
        return KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                           OP ": a window or positions on both sides need a query for each key, "
                              "or the queries' places");
    bool has_cache = given->past_keys || given->past_values || given->past_length;
    return check_by_time("mask", given->mask, KEEL_BOOL, keys) &&
           check_by_time("positions", given->positions, KEEL_I64, given->causal ? queries : keys) &&
           check_by_time("places", given->places, KEEL_I64, queries) &&
           check_bias(queries, keys, given) && (!has_cache || check_cache(queries, keys, given));
}

keel_tensor *keel_attention(keel_tensor *queries, keel_tensor *keys, keel_tensor *values,
                            const keel_attention_options *options) {
    static const keel_op op = {.name = OP,
                               .precision = KEEL_FAST,
                               .kernel = KEEL_KERNEL_ATTENTION,
                               .gradient = attention_gradient};
    static const keel_op cached_op = {
        .name = OP, .precision = KEEL_FAST, .kernel = KEEL_KERNEL_ATTENTION};
    keel_attention_options given = defaults;
    keel_context *context = keel_check_tensors(OP, KEEL_TENSORS(queries, keys, values));
    if (!context ||
        !keel_options_read(&context->error, "keel_attention_options", &given, sizeof given,
                           options) ||
        !check_pair(queries, keys, values) || !check_options(queries, keys, &given))
        return NULL;
    keel_dtype dtype = keel_result_dtype(
        context, &op,
        keel_promote(queries->view.dtype, keel_promote(keys->view.dtype, values->view.dtype)));
    int64_t most_keys = keel_size(keys, 1) + (given.past_keys ? keel_size(given.past_keys, 1) : 0);
    keel_attention_settings settings = {
        .causal = given.causal != 0,
        .precision = dtype,
        .scale = given.scale != 0 ? given.scale : 1 / sqrt((double)keel_size(queries, 3)),
        .dropout = given.dropout,
        .window = given.window < most_keys ? given.window : 0,
        .is_relative = given.relative_bias != NULL};
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *inputs[] = {queries,
                             keys,
                             values,
                             given.mask ? keel_contiguous(given.mask) : NULL,
                             keep_random_state(queries, &settings),
                             given.positions ? keel_contiguous(given.positions) : NULL,
                             given.places ? keel_contiguous(given.places) : NULL,
                             spread_bias(queries, keys, &given, keel_compute_dtype(dtype)),
                             given.past_keys,
                             given.past_values,
                             given.past_length};
    for (int i = 0; i < KEEL_COUNT(inputs); i++)
        if (inputs[i] && keel_is_float(inputs[i]->view.dtype) &&
            (dtype == KEEL_F64) != (inputs[i]->view.dtype == KEEL_F64))
            inputs[i] = keel_cast(inputs[i], dtype);
    return keel_scope_escape(scope, KEEL_APPLY(context, given.past_keys ? &cached_op : &op,
                                               .input_count = KEEL_COUNT(inputs), .inputs = inputs,
                                               KEEL_ATTRIBUTES(settings),
                                               KEEL_RESULT(dtype, &queries->view.shape)));
}

static keel_tensor *turn_rows(keel_tensor *x, keel_tensor *cosines, keel_tensor *sines,
                              bool turns_back, keel_dtype dtype);

static keel_tensor *turn_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const keel_rotary_settings *settings = node->attributes;
    return turn_rows(gradient, keel_input(node, 1), keel_input(node, 2), !settings->turns_back,
                     keel_input_view(node, input)->dtype);
}

static keel_tensor *turn_rows(keel_tensor *x, keel_tensor *cosines, keel_tensor *sines,
                              bool turns_back, keel_dtype dtype) {
    static const keel_op op = {
        .name = "rotary", .kernel = KEEL_KERNEL_ROTATE, .gradient = turn_gradient};
    keel_rotary_settings settings = {.pairs = keel_size(sines, -1), .turns_back = turns_back};
    x = keel_contiguous(x);
    return x ? KEEL_APPLY(x->context, &op, KEEL_INPUTS(x, cosines, sines),
                          KEEL_ATTRIBUTES(settings), KEEL_RESULT(dtype, &x->view.shape))
             : NULL;
}

/* One kernel takes fixed angles, unless it would have to change their precision or that of x. */
static bool suits_kernel(keel_tensor *x, keel_tensor *angles, const keel_tensor *other) {
    return keel_is_float(x->view.dtype) && keel_numel(x) > 0 && !angles->requires_grad &&
           angles->view.dtype == other->view.dtype && keel_is_float(angles->view.dtype) &&
           keel_compute_dtype(angles->view.dtype) == keel_compute_dtype(x->view.dtype) &&
           (keel_rank(angles) == 2 || keel_size(angles, 0) == 1 ||
            keel_size(angles, 0) == keel_size(x, AXIS_BATCH));
}

static keel_tensor *rotate(const keel_call *call) {
    keel_tensor *x = call->inputs[0], *const *tables = call->inputs + 1;
    if (suits_kernel(x, tables[0], tables[1]) && suits_kernel(x, tables[1], tables[0])) {
        keel_tensor *rows =
            turn_rows(keel_flatten(x, 2, 3), keel_contiguous(tables[0]), keel_contiguous(tables[1]),
                      false, keel_promote(x->view.dtype, tables[0]->view.dtype));
        return keel_reshape(rows, 4, keel_sizes(x));
    }
    keel_tensor *cosine = keel_unsqueeze(call->inputs[1], -2),
                *sine = keel_unsqueeze(call->inputs[2], -2), *halves[2];
    keel_split(call->inputs[0], 3, 2, NULL, halves);
    keel_tensor *turned[] = {keel_sub(keel_mul(halves[0], cosine), keel_mul(halves[1], sine)),
                             keel_add(keel_mul(halves[1], cosine), keel_mul(halves[0], sine))};
    return keel_concat(2, turned, 3);
}

keel_tensor *keel_apply_rotary(keel_tensor *x, keel_tensor *cosines, keel_tensor *sines) {
    static const keel_op op = {.name = "rotary", .forward = rotate};
    keel_context *context = keel_check_tensors("rotary", KEEL_TENSORS(x, cosines, sines));
    if (!context || !keel_check_same_shape("rotary", cosines, sines))
        return NULL;
    if (keel_rank(x) != 4 || keel_rank(sines) < 2 || keel_rank(sines) > 3 ||
        keel_size(sines, -2) != keel_size(x, 1) || 2 * keel_size(sines, -1) != keel_size(x, 3))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "rotary: %s and the sines %s must be [batch, time, heads, width] and "
                         "[..., time, width / 2]",
                         KEEL_SHOW(&x->view.shape), KEEL_SHOW(&sines->view.shape));
    return KEEL_APPLY(context, &op, KEEL_INPUTS(x, cosines, sines));
}
