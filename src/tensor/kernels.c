/* The table of kernels. */
#include "tensor/launch.h"

#include <string.h>

#define FIELD(member)                                                                              \
    { offsetof(keel_attributes, member), sizeof(((keel_attributes *)0)->member) }

#define NORMALIZE_FIELDS FIELD(normalize.epsilon), FIELD(normalize.about_zero)
#define CONVOLUTION_FIELDS                                                                         \
    FIELD(convolution.window), FIELD(convolution.groups), FIELD(convolution.precision)
#define POOL_FIELDS FIELD(pool.window), FIELD(pool.takes_maximum), FIELD(pool.adaptive)
#define RECURRENT_FIELDS                                                                           \
    FIELD(recurrent.is_lstm), FIELD(recurrent.reverse), FIELD(recurrent.precision)
#define ATTENTION_FIELDS                                                                           \
    FIELD(attention.causal), FIELD(attention.precision), FIELD(attention.scale),                   \
        FIELD(attention.dropout), FIELD(attention.stream)

const keel_kernel_info keel_kernel_table[KEEL_KERNEL_COUNT] = {
    [KEEL_KERNEL_MAP] = {"map"},
    [KEEL_KERNEL_REDUCE] = {"reduce",
                            {FIELD(reduce.fold), FIELD(reduce.axes), FIELD(reduce.divisor)},
                            .shapes_plan = true},
    [KEEL_KERNEL_MATMUL] = {"matmul", {FIELD(matmul.precision)}, .shapes_plan = true},
    [KEEL_KERNEL_PACK] = {"pack", {FIELD(matmul.precision)}},
    [KEEL_KERNEL_SOFTMAX] = {"softmax", {FIELD(logarithm)}},
    [KEEL_KERNEL_SOFTMAX_GRADIENT] = {"softmax_gradient", {FIELD(logarithm)}},
    [KEEL_KERNEL_NORMALIZE] = {"normalize", {NORMALIZE_FIELDS}},
    [KEEL_KERNEL_NORMALIZE_GRADIENT] = {"normalize_gradient", {NORMALIZE_FIELDS}},
    [KEEL_KERNEL_CROSS_ENTROPY] = {"cross_entropy", {FIELD(cross_entropy)}, .can_fail = true},
    [KEEL_KERNEL_CROSS_ENTROPY_GRADIENT] = {"cross_entropy_gradient",
                                            {FIELD(cross_entropy)},
                                            .can_fail = true},
    [KEEL_KERNEL_GATHER] = {"gather", {FIELD(axis)}, .can_fail = true},
    [KEEL_KERNEL_SCATTER_ADD] = {"scatter_add", {FIELD(axis)}, .can_fail = true},
    [KEEL_KERNEL_CHECK_INDICES] = {"check_indices", {FIELD(axis)}, .can_fail = true},
    [KEEL_KERNEL_CUMSUM] = {"cumsum", {FIELD(cumsum.axis), FIELD(cumsum.reverse)}},
    [KEEL_KERNEL_CONVOLVE] = {"convolve", {CONVOLUTION_FIELDS}},
    [KEEL_KERNEL_CONVOLVE_TRANSPOSED] = {"convolve_transposed", {CONVOLUTION_FIELDS}},
    [KEEL_KERNEL_CONVOLVE_WEIGHTS] = {"convolve_weights", {CONVOLUTION_FIELDS}},
    [KEEL_KERNEL_POOL] = {"pool", {POOL_FIELDS}},
    [KEEL_KERNEL_POOL_GRADIENT] = {"pool_gradient", {POOL_FIELDS}},
    [KEEL_KERNEL_CHANNEL_SUMS] = {"channel_sums"},
    [KEEL_KERNEL_RESCALED_SUMS] = {"rescaled_sums"},
    [KEEL_KERNEL_CRF] = {"crf"},
    [KEEL_KERNEL_CRF_GRADIENT] = {"crf_gradient"},
    [KEEL_KERNEL_RECURRENT] = {"recurrent", {RECURRENT_FIELDS}, .can_fail = true},
    [KEEL_KERNEL_RECURRENT_GRADIENT] = {"recurrent_gradient", {RECURRENT_FIELDS}, .can_fail = true},
    [KEEL_KERNEL_ATTENTION] = {"attention", {ATTENTION_FIELDS}, .can_fail = true},
    [KEEL_KERNEL_ATTENTION_GRADIENT] = {"attention_gradient", {ATTENTION_FIELDS}},
    [KEEL_KERNEL_SORT] = {"sort", {FIELD(descending)}},
    [KEEL_KERNEL_SEARCH] = {"search", {FIELD(right)}},
    [KEEL_KERNEL_ISIN] = {"isin"},
    [KEEL_KERNEL_MEMBERSHIP] = {"membership"},
    [KEEL_KERNEL_SEQUENCE] = {"sequence", {FIELD(sequence)}},
    [KEEL_KERNEL_RANDOM] = {"random",
                            {FIELD(random.distribution), FIELD(random.stream), FIELD(random.shift),
                             FIELD(random.scale), FIELD(random.low), FIELD(random.range)}},
    [KEEL_KERNEL_ADAM] = {"adam", {FIELD(adam)}},
    [KEEL_KERNEL_RAISE] = {"stop if diverged", .can_fail = true},
    [KEEL_KERNEL_HOST] = {"host kernel", {FIELD(host)}, .can_fail = true},
    [KEEL_KERNEL_OWN] = {"device kernel", {FIELD(source)}},
    [KEEL_KERNEL_EXCHANGE] = {"sum over the ranks", {FIELD(exchange)}, .can_fail = true},
};

bool keel_attributes_equal(keel_kernel kernel, const keel_attributes *a, const keel_attributes *b) {
    for (const keel_attribute_field *field = keel_kernel_table[kernel].fields; field->size; field++)
        if (memcmp((const char *)a + field->offset, (const char *)b + field->offset, field->size) !=
            0)
            return false;
    return true;
}
