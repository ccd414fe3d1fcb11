#include "tensor/context.h"

#include "tensor/tensor.h"

#define TEXT(number) #number
#define VERSION(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *keel_version(void) {
    return VERSION(KEEL_VERSION_MAJOR, KEEL_VERSION_MINOR, KEEL_VERSION_PATCH);
}

const char *keel_context_isa(const keel_context *context) {
    return context && context->cpu ? context->cpu->isa : NULL;
}

int keel_context_threads(const keel_context *context) {
    return context && context->pool ? keel_pool_threads(context->pool) : 0;
}

keel_memory *keel_context_memory(keel_context *context) {
    return &context->memory;
}

void keel_publish_random_state(keel_context *context) {
    context->random.first_stream = context->random.next_stream;
    uint64_t state[2] = {context->random.seed + context->ranks.seed_offset,
                         context->random.first_stream};
    keel_tensor_write(context->random.cpu_state, state);
    keel_tensor_write(context->random.gpu_state, state);
}

void keel_seed(keel_context *context, uint64_t seed) {
    if (!keel_check_not_tracing(context, "seed", "Call it before the step."))
        return;
    context->random.seed = seed;
    context->random.next_stream = 0;
    keel_publish_random_state(context);
}
