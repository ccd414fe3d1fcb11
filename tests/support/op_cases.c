#include "support/op_cases.h"

#define X (sample->inputs[0])
#define Y (sample->inputs[1])
#define Z (sample->inputs[2])
#define FIRST_AXIS ((int)sample->axes[0])
#define SOME_AXES sample->axis_count, sample->axes
#define CALL(name, expression)                                                                     \
    static keel_tensor *call_##name(const op_sample *sample) {                                     \
        return (expression);                                                                       \
    }

static keel_tensor *swap_split_parts(const op_sample *sample) {
    keel_tensor *parts[3];
    int64_t size = keel_size(X, FIRST_AXIS);
    keel_split(X, FIRST_AXIS, 3, (int64_t[]){size / 2, size / 4, size - size / 2 - size / 4},
               parts);
    return keel_concat(2, (keel_tensor *[]){parts[2], parts[0]}, FIRST_AXIS);
}

static keel_tensor *convolve(const op_sample *sample, int64_t stride) {
    keel_window_options options;
    keel_window_options_init(&options, sizeof options);
    options.padding[0] = options.padding[1] = 1;
    options.stride[1] = stride;
    options.groups = keel_size(X, 3) / keel_size(Y, 1);
    return keel_apply_conv(X, Y, Z, &options);
}

static keel_tensor *classify_as(const op_sample *sample, keel_tensor *targets,
                                keel_reduction reduction, double smoothing) {
    keel_cross_entropy_options options;
    keel_cross_entropy_options_init(&options, sizeof options);
    options.ignore_index = 1;
    options.class_weights = Z;
    options.label_smoothing = smoothing;
    options.reduction = reduction;
    return keel_cross_entropy_with(X, targets, &options);
}

static keel_tensor *classify(const op_sample *sample, keel_reduction reduction, double smoothing) {
    return classify_as(sample, Y, reduction, smoothing);
}

static keel_tensor *some_probabilities(const op_sample *sample) {
    return keel_softmax(keel_sin(X), -1);
}

/* The first rows of X are the tokens of one head, in packed sequences of 5. */
static keel_tensor *attend(const op_sample *sample, bool is_relative) {
    int64_t width = keel_size(X, -1), rows = keel_numel(X) / width;
    keel_tensor *x = keel_slice(keel_reshape(X, KEEL_SHAPE(1, rows, 1, width)), 1, 0, 40, 1),
                *first = keel_slice(Y, 0, 0, width < 3 ? 1 : 3, 1);
    keel_context *where = keel_tensor_context(x);
    keel_attention_options options;
    keel_attention_options_init(&options, sizeof options);
    options.positions = keel_unsqueeze(
        keel_remainder(keel_arange(where, 0, keel_size(x, 1), 1, KEEL_I64), keel_integer(where, 5)),
        0);
    options.window = is_relative ? 0 : 3;
    options.relative_bias = is_relative ? keel_unsqueeze(first, 0) : NULL;
    options.bias = is_relative ? NULL : keel_select(keel_select(x, 3, 0), 2, 0);
    return keel_attention(keel_mul_scalar(x, 0.125), keel_flip(x, 3), x, &options);
}

/* Each row of X gives two sequences a place in time, with two heads that are twice as wide. */
static keel_tensor *rotate(const op_sample *sample) {
    int64_t width = keel_size(X, -1), rows = keel_numel(X) / width;
    keel_tensor *x = keel_reshape(X, KEEL_SHAPE(1, rows, 1, width)),
                *head = keel_concat(2, (keel_tensor *[]){x, keel_flip(x, 1)}, 3),
                *heads = keel_concat(2, (keel_tensor *[]){head, keel_flip(head, 3)}, 2),
                *angles = keel_cast(
                    keel_reshape(keel_arange(keel_tensor_context(X), 0, keel_numel(X), 1, KEEL_I64),
                                 KEEL_SHAPE(rows, width)),
                    keel_tensor_dtype(X) == KEEL_F64 ? KEEL_F64 : KEEL_F32);
    return keel_apply_rotary(keel_concat(2, (keel_tensor *[]){heads, keel_flip(heads, 2)}, 0),
                             keel_cast(keel_cos(angles), keel_tensor_dtype(X)),
                             keel_cast(keel_sin(angles), keel_tensor_dtype(X)));
}

static keel_tensor *pool_sequences(const op_sample *sample, keel_sequence_pooling pooling) {
    keel_tensor *owners = keel_sub(keel_flatten(Y, 0, -1), keel_integer(keel_tensor_context(Y), 1));
    return keel_pool_sequences(keel_reshape(X, KEEL_SHAPE(keel_numel(Y), keel_size(X, -1))), owners,
                               3, pooling);
}

/* X is a picture of one channel, as wide as its last axis. */
static keel_tensor *resize(const op_sample *sample, keel_interpolation mode, bool align_corners,
                           bool antialias) {
    keel_interpolate_options options;
    keel_interpolate_options_init(&options, sizeof options);
    options.mode = mode;
    options.align_corners = align_corners;
    options.antialias = antialias;
    return keel_interpolate(
        keel_reshape(X, KEEL_SHAPE(1, -1, keel_rank(X) > 0 ? keel_size(X, -1) : 1, 1)),
        KEEL_SHAPE(3, 7), &options);
}

CALL(add_scalar, keel_add_scalar(X, 0.1))
CALL(mul_scalar, keel_mul_scalar(X, -0.3))
CALL(div_scalar, keel_div_scalar(X, 0.7))
CALL(pow_scalar, keel_pow_scalar(X, 1.7))
CALL(cube, keel_pow_scalar(X, 3))
CALL(scalar_pow, keel_pow(keel_scalar(keel_tensor_context(X), 1.3), X))
CALL(leaky_relu, keel_leaky_relu(X, 0.1))
CALL(clamp, keel_clamp(X, -1, 2))
CALL(where, keel_where(X, Y, Z))
CALL(masked_fill, keel_masked_fill(Y, X, 3))
CALL(cast, keel_cast(X, KEEL_I32))
CALL(variance, keel_variance(X, SOME_AXES, sample->keep, 0))
CALL(sample_variance, keel_variance(keel_pad(X, FIRST_AXIS, 1, 0, 1), 1, sample->axes, false, 1))
CALL(reshape, keel_reshape(X, KEEL_SHAPE(keel_size(X, FIRST_AXIS), 1,
                                         keel_numel(X) / keel_size(X, FIRST_AXIS))))
CALL(flatten, keel_flatten(X, FIRST_AXIS, -1))
CALL(squeeze, keel_squeeze(keel_slice(X, FIRST_AXIS, 0, 1, 1), FIRST_AXIS))
CALL(permute, keel_permute(X, SOME_AXES))
CALL(transpose, keel_transpose(X, FIRST_AXIS, -1))
CALL(expand, keel_expand(keel_unsqueeze(keel_flatten(X, 0, -1), 1), KEEL_SHAPE(2, -1, 3)))
CALL(slice, keel_slice(X, FIRST_AXIS, 1, -1, 2))
CALL(select, keel_select(X, FIRST_AXIS, -1))
CALL(concat, keel_concat(3, (keel_tensor *[]){X, Y, X}, FIRST_AXIS))
CALL(stack, keel_stack(2, (keel_tensor *[]){X, Y}, -1))
CALL(pad, keel_pad(X, FIRST_AXIS, 2, 1, -2))
CALL(gather, keel_gather(X, FIRST_AXIS, Y))
CALL(scatter_add, keel_scatter_add(X, FIRST_AXIS, Y, Z))
CALL(index_select, keel_index_select(X, FIRST_AXIS, Y))
CALL(index_add, keel_index_add(X, FIRST_AXIS, Y, Z))
CALL(linear, keel_apply_linear(X, Y, Z))
CALL(layer_norm, keel_apply_layer_norm(X, Y, Z, 0.01))
CALL(cross_entropy, keel_cross_entropy(X, Y))
CALL(weighted_cross_entropy, classify(sample, KEEL_REDUCE_MEAN, 0))
CALL(smoothed_cross_entropy, classify(sample, KEEL_REDUCE_MEAN, 0.2))
CALL(summed_cross_entropy, classify(sample, KEEL_REDUCE_SUM, 0.2))
CALL(each_cross_entropy, classify(sample, KEEL_REDUCE_NONE, 0.2))
CALL(binary_cross_entropy, keel_binary_cross_entropy(X, keel_sigmoid(Y)))
CALL(weighted_binary_cross_entropy,
     keel_binary_cross_entropy_with(X, keel_sigmoid(Y), keel_scalar(keel_tensor_context(X), 2.5),
                                    KEEL_REDUCE_NONE))
CALL(summed_mse, keel_mse_loss_with(X, Y, KEEL_REDUCE_SUM))
CALL(sub_scalar, keel_sub_scalar(X, 0.1))
CALL(rsub_scalar, keel_rsub_scalar(X, 0.1))
CALL(isinf, keel_isinf(keel_reciprocal(keel_relu(X))))
CALL(elu, keel_elu(X, 0.7))
CALL(any, keel_any(keel_relu(X), SOME_AXES, sample->keep))
CALL(all, keel_all(keel_relu(X), SOME_AXES, sample->keep))
CALL(standard_deviation,
     keel_standard_deviation(keel_pad(X, FIRST_AXIS, 1, 0, 5), 1, sample->axes, false, 1))
CALL(roll, keel_roll(X, FIRST_AXIS, 8))
CALL(roll_back, keel_roll(X, FIRST_AXIS, -1))
CALL(tile, keel_tile(X, FIRST_AXIS, 2))
CALL(repeat_interleave, keel_repeat_interleave(X, FIRST_AXIS, 2))
CALL(tril, keel_tril(keel_unsqueeze(X, FIRST_AXIS), -1))
CALL(triu, keel_triu(keel_unsqueeze(X, FIRST_AXIS), 1))
CALL(one_hot, keel_one_hot(Y, keel_size(X, -1), KEEL_I64))
CALL(normalize, keel_normalize(X, 1e-12))
CALL(cosine_similarity, keel_cosine_similarity(X, Y, 1e-8))
CALL(soft_cross_entropy, keel_cross_entropy(X, some_probabilities(sample)))
CALL(smoothed_soft_cross_entropy,
     classify_as(sample, some_probabilities(sample), KEEL_REDUCE_MEAN, 0.2))
CALL(kl_div, keel_kl_div(keel_log_softmax(X, -1), some_probabilities(sample)))
CALL(each_huber_loss, keel_huber_loss_with(X, Y, 1.5, KEEL_REDUCE_NONE))
CALL(biased_attention, attend(sample, false))
CALL(relative_attention, attend(sample, true))
CALL(rotary, rotate(sample))
CALL(mean_of_sequences, pool_sequences(sample, KEEL_POOL_MEAN))
CALL(max_of_sequences, pool_sequences(sample, KEEL_POOL_MAX))
CALL(bilinear, resize(sample, KEEL_BILINEAR, true, false))
CALL(bicubic, resize(sample, KEEL_BICUBIC, false, true))
CALL(conv, convolve(sample, 1))
CALL(grouped_conv, convolve(sample, 2))

#define UNARY(name) #name, ONE, .unary = keel_##name
#define BINARY(name) #name, TWO, .binary = keel_##name
#define REDUCTION(name, form) #name, form, .reduction = keel_##name
#define ALONG(name) #name, AXIS, .along = keel_##name
#define OTHER(name, form) #name, form, .other = call_##name

const op_case op_cases[] = {
    {UNARY(neg), .integers = true},
    {UNARY(abs), .integers = true},
    {UNARY(sign), .integers = true},
    {UNARY(square), .integers = true},
    {UNARY(sqrt), .positive = true},
    {UNARY(rsqrt), .positive = true},
    {UNARY(reciprocal), .positive = true},
    {UNARY(exp)},
    {UNARY(expm1)},
    {UNARY(log), .positive = true},
    {UNARY(log1p), .positive = true},
    {UNARY(sin)},
    {UNARY(cos)},
    {UNARY(erf)},
    {UNARY(floor), .integers = true},
    {UNARY(ceil), .integers = true},
    {UNARY(round), .integers = true},
    {UNARY(trunc), .integers = true},
    {UNARY(isnan), .integers = true},
    {UNARY(isfinite), .integers = true},
    {UNARY(logical_not), .integers = true},
    {UNARY(relu), .integers = true},
    {UNARY(gelu)},
    {UNARY(gelu_tanh)},
    {UNARY(silu)},
    {UNARY(sigmoid)},
    {UNARY(tanh)},
    {UNARY(softplus)},
    {UNARY(clone), .integers = true},
    {BINARY(add), .integers = true},
    {BINARY(sub), .integers = true},
    {BINARY(mul), .integers = true},
    {BINARY(div), .positive = true},
    {BINARY(pow), .positive = true, .integers = true},
    {BINARY(floor_divide), .integers = true},
    {BINARY(remainder), .integers = true},
    {BINARY(maximum), .integers = true},
    {BINARY(minimum), .integers = true},
    {BINARY(eq), .integers = true},
    {BINARY(ne), .integers = true},
    {BINARY(lt), .integers = true},
    {BINARY(le), .integers = true},
    {BINARY(gt), .integers = true},
    {BINARY(ge), .integers = true},
    {BINARY(logical_and), .integers = true},
    {BINARY(logical_or), .integers = true},
    {OTHER(add_scalar, ONE)},
    {OTHER(mul_scalar, ONE)},
    {OTHER(div_scalar, ONE)},
    {OTHER(pow_scalar, ONE), .positive = true},
    {OTHER(cube, ONE)},
    {OTHER(scalar_pow, ONE)},
    {OTHER(leaky_relu, ONE)},
    {OTHER(clamp, ONE), .integers = true},
    {OTHER(cast, ONE), .integers = true},
    {OTHER(where, CHOICE), .integers = true},
    {OTHER(masked_fill, CHOICE), .integers = true},
    {REDUCTION(sum, AXES), .integers = true},
    {REDUCTION(mean, AXES)},
    {REDUCTION(logsumexp, AXES)},
    {REDUCTION(max, FULL_AXES), .integers = true},
    {REDUCTION(min, FULL_AXES), .integers = true},
    {REDUCTION(argmax, FULL_AXES), .integers = true},
    {REDUCTION(argmin, FULL_AXES), .integers = true},
    {OTHER(variance, FULL_AXES)},
    {OTHER(sample_variance, AXIS)},
    {ALONG(cumsum), .integers = true},
    {ALONG(softmax)},
    {ALONG(log_softmax)},
    {ALONG(unsqueeze), .integers = true},
    {OTHER(reshape, AXIS), .integers = true},
    {OTHER(flatten, AXIS), .integers = true},
    {OTHER(squeeze, AXIS), .integers = true},
    {OTHER(permute, ORDER), .integers = true},
    {OTHER(transpose, AXIS), .integers = true},
    {OTHER(expand, ONE), .integers = true},
    {OTHER(slice, AXIS), .integers = true},
    {OTHER(select, AXIS), .integers = true},
    {"split", AXIS, .other = swap_split_parts, .integers = true},
    {OTHER(concat, JOINED), .integers = true},
    {OTHER(stack, TWO_EQUAL), .integers = true},
    {OTHER(pad, AXIS), .integers = true},
    {OTHER(gather, PICKED), .integers = true},
    {OTHER(scatter_add, PICKED), .integers = true},
    {OTHER(index_select, LISTED), .integers = true},
    {OTHER(index_add, LISTED), .integers = true},
    {"matmul", PRODUCT, .binary = keel_matmul},
    {"embedding", TABLE, .binary = keel_apply_embedding},
    {OTHER(linear, LINEAR)},
    {OTHER(layer_norm, NORMALIZED)},
    {OTHER(cross_entropy, CLASSIFIED)},
    {OTHER(weighted_cross_entropy, CLASSIFIED), .constant_inputs = 4},
    {OTHER(smoothed_cross_entropy, CLASSIFIED), .constant_inputs = 4},
    {OTHER(summed_cross_entropy, CLASSIFIED), .constant_inputs = 4},
    {OTHER(each_cross_entropy, CLASSIFIED), .constant_inputs = 4},
    {OTHER(binary_cross_entropy, TWO_EQUAL)},
    {OTHER(weighted_binary_cross_entropy, TWO_EQUAL)},
    {"mse", TWO_EQUAL, .binary = keel_mse_loss},
    {OTHER(summed_mse, TWO_EQUAL)},
    {OTHER(sub_scalar, ONE)},
    {OTHER(rsub_scalar, ONE)},
    {OTHER(isinf, ONE), .integers = true},
    {OTHER(elu, ONE)},
    {UNARY(log_sigmoid)},
    {OTHER(any, AXES), .integers = true},
    {OTHER(all, AXES), .integers = true},
    {OTHER(standard_deviation, AXIS)},
    {REDUCTION(l2_norm, AXES)},
    {ALONG(flip), .integers = true},
    {OTHER(roll, AXIS), .integers = true},
    {OTHER(roll_back, AXIS), .integers = true},
    {OTHER(tile, AXIS), .integers = true},
    {OTHER(repeat_interleave, AXIS), .integers = true},
    {OTHER(tril, AXIS), .integers = true},
    {OTHER(triu, AXIS), .integers = true},
    {OTHER(one_hot, CLASSIFIED)},
    {OTHER(normalize, NORMALIZED)},
    {OTHER(cosine_similarity, NORMALIZED)},
    {"categorical_log_probability", CLASSIFIED, .binary = keel_categorical_log_probability},
    {"categorical_entropy", CLASSIFIED, .unary = keel_categorical_entropy},
    {OTHER(soft_cross_entropy, CLASSIFIED)},
    {OTHER(smoothed_soft_cross_entropy, CLASSIFIED), .constant_inputs = 4},
    {OTHER(kl_div, CLASSIFIED)},
    {"l1_loss", TWO_EQUAL, .binary = keel_l1_loss},
    {"huber_loss", TWO_EQUAL, .binary = keel_huber_loss},
    {OTHER(each_huber_loss, TWO_EQUAL)},
    {OTHER(biased_attention, NORMALIZED)},
    {OTHER(relative_attention, NORMALIZED)},
    {OTHER(rotary, NORMALIZED)},
    {OTHER(mean_of_sequences, CLASSIFIED)},
    {OTHER(max_of_sequences, CLASSIFIED)},
    {OTHER(bilinear, FULL_AXES)},
    {OTHER(bicubic, FULL_AXES)},
    {OTHER(conv, FILTERED)},
    {OTHER(grouped_conv, GROUPED)},
};

const int op_case_count = COUNT(op_cases);

keel_tensor *apply_case(const op_case *op, const op_sample *sample) {
    if (op->unary)
        return op->unary(X);
    if (op->binary)
        return op->binary(X, Y);
    if (op->reduction)
        return op->reduction(X, SOME_AXES, sample->keep);
    return op->along ? op->along(X, FIRST_AXIS) : op->other(sample);
}
