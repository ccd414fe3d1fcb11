#include "tensor/launch.h"

#include <stdio.h>

#define LIST_NAME(code, name, arity) [KEEL_CODE_##code] = #name,

const char *keel_opcode_name(keel_opcode opcode) {
    static const char *const names[KEEL_OPCODE_COUNT] = {KEEL_ARITHMETIC(LIST_NAME)};
    return names[opcode];
}

const char *keel_launch_name(const keel_launch *launch) {
    static const char *const folds[] = {"sum", "max", "min", "argmax", "argmin", "finite check"};
    static const char *const kernels[KEEL_KERNEL_COUNT] = {
        [KEEL_KERNEL_MATMUL] = "matmul",
        [KEEL_KERNEL_PACK] = "pack",
        [KEEL_KERNEL_SOFTMAX] = "softmax",
        [KEEL_KERNEL_SOFTMAX_GRADIENT] = "softmax_gradient",
        [KEEL_KERNEL_NORMALIZE] = "normalize",
        [KEEL_KERNEL_NORMALIZE_GRADIENT] = "normalize_gradient",
        [KEEL_KERNEL_CROSS_ENTROPY] = "cross_entropy",
        [KEEL_KERNEL_CROSS_ENTROPY_GRADIENT] = "cross_entropy_gradient",
        [KEEL_KERNEL_GATHER] = "gather",
        [KEEL_KERNEL_SCATTER_ADD] = "scatter_add",
        [KEEL_KERNEL_CHECK_INDICES] = "check_indices",
        [KEEL_KERNEL_CUMSUM] = "cumsum",
        [KEEL_KERNEL_CONVOLVE] = "convolve",
        [KEEL_KERNEL_CONVOLVE_TRANSPOSED] = "convolve_transposed",
        [KEEL_KERNEL_CONVOLVE_WEIGHTS] = "convolve_weights",
        [KEEL_KERNEL_POOL] = "pool",
        [KEEL_KERNEL_POOL_GRADIENT] = "pool_gradient",
        [KEEL_KERNEL_CHANNEL_SUMS] = "channel_sums",
        [KEEL_KERNEL_RESCALED_SUMS] = "rescaled_sums",
        [KEEL_KERNEL_CRF] = "crf",
        [KEEL_KERNEL_CRF_GRADIENT] = "crf_gradient",
        [KEEL_KERNEL_RECURRENT] = "recurrent",
        [KEEL_KERNEL_RECURRENT_GRADIENT] = "recurrent_gradient",
        [KEEL_KERNEL_ATTENTION] = "attention",
        [KEEL_KERNEL_ATTENTION_GRADIENT] = "attention_gradient",
        [KEEL_KERNEL_SORT] = "sort",
        [KEEL_KERNEL_SEARCH] = "search",
        [KEEL_KERNEL_ISIN] = "isin",
        [KEEL_KERNEL_MEMBERSHIP] = "membership",
        [KEEL_KERNEL_SEQUENCE] = "sequence",
        [KEEL_KERNEL_RANDOM] = "random",
        [KEEL_KERNEL_ADAM] = "adam",
        [KEEL_KERNEL_RAISE] = "stop if diverged",
        [KEEL_KERNEL_HOST] = "host kernel",
        [KEEL_KERNEL_OWN] = "device kernel",
        [KEEL_KERNEL_EXCHANGE] = "sum over the ranks",
    };
    if (launch->kernel == KEEL_KERNEL_REDUCE)
        return folds[launch->attributes.reduce.fold];
    if (launch->kernel != KEEL_KERNEL_MAP)
        return kernels[launch->kernel];
    for (int i = 0; i < launch->program.length; i++)
        if (keel_opcode_name(launch->program.instructions[i].opcode))
            return keel_opcode_name(launch->program.instructions[i].opcode);
    return launch->input_count > 0 ? "copy" : "fill";
}

keel_dtype keel_launch_precision(const keel_launch *launch) {
    if (launch->kernel >= KEEL_KERNEL_CONVOLVE && launch->kernel <= KEEL_KERNEL_CONVOLVE_WEIGHTS)
        return launch->attributes.convolution.precision;
    if (launch->kernel == KEEL_KERNEL_RECURRENT || launch->kernel == KEEL_KERNEL_RECURRENT_GRADIENT)
        return launch->attributes.recurrent.precision;
    if (launch->kernel == KEEL_KERNEL_ATTENTION || launch->kernel == KEEL_KERNEL_ATTENTION_GRADIENT)
        return launch->attributes.attention.precision;
    return launch->kernel == KEEL_KERNEL_MATMUL ? launch->attributes.matmul.precision : KEEL_F32;
}

keel_place_text keel_describe_place(const keel_origin *origin) {
    static const char *const passes[] = {"", ", in the backward pass",
                                         ", in the optimiser's update"};
    const char *owner = origin->pass == KEEL_PASS_UPDATE ? " for \"" : " in module \"";
    bool named = *origin->module;
    keel_place_text place;
    snprintf(place.text, sizeof place.text, "%s%.200s%s%s", named ? owner : "", origin->module,
             named ? "\"" : "", passes[origin->pass]);
    return place;
}

keel_launch keel_copy_launch(keel_view *destination, keel_view *source,
                             keel_instruction program[2]) {
    program[0] =
        (keel_instruction){.opcode = KEEL_CODE_LOAD, .dtype = keel_compute_dtype(source->dtype)};
    program[1] = (keel_instruction){.opcode = KEEL_CODE_STORE, .dtype = destination->dtype};
    return (keel_launch){.kernel = KEEL_KERNEL_MAP,
                         .input_count = 1,
                         .output_count = 1,
                         .inputs = source,
                         .outputs = destination,
                         .domain = source->shape,
                         .program = {2, program},
                         .origin = {"copy", ""}};
}
