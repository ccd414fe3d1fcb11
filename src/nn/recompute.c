/* Recomputing a block's activations in the backward pass. */
#include "graph/journal.h"
#include "nn/layers.h"
#include "ops/map.h"

#define OP "recompute"

enum {
    MOST_INPUTS = 16
};

typedef struct block {
    keel_module *module;
    keel_block_function function;
    int count;
    bool training;
    keel_dtype precision;
    uint64_t seed, stream, replacements;
    /* The node's inputs end with two for each write of the block to older state: where it wrote,
     * and what was there before. */
    int writes;
} block;

static keel_tensor *run_block(const block *self, keel_tensor *const *inputs) {
    return self->function ? keel_forward_with(self->module, self->function, self->count, inputs)
                          : keel_forward(self->module, inputs[0]);
}

static keel_tensor *run_again(const keel_node *node) {
    const block *self = node->attributes;
    keel_context *context = node->context;
    /* It comes first, since the module may be the one that was replaced, and have been freed. */
    if (self->replacements != context->replacements)
        return KEEL_FAIL(context, KEEL_ERROR_STATE,
                         OP ": a module has been replaced since the forward pass");
    if (self->training != keel_is_training(self->module) || self->seed != context->random.seed)
        return KEEL_FAIL(context, KEEL_ERROR_STATE,
                         OP ": the module's mode or the seed has changed since the forward pass");
    keel_tensor *inputs[MOST_INPUTS] = {0};
    int first_write = node->input_count - 2 * self->writes;
    for (int i = 0; i < first_write; i++) {
        keel_tensor *input = keel_input(node, i);
        if (i < self->count)
            inputs[i] = input;
    }
    for (int i = node->input_count - 2; i >= first_write; i -= 2)
        keel_copy(node->inputs[i].tensor, node->inputs[i + 1].tensor);
    uint64_t stream = context->random.next_stream;
    context->random.next_stream = self->stream;
    keel_dtype precision = keel_set_precision(context, self->precision);
    keel_tensor *result = keel_usable(context) ? run_block(self, inputs) : NULL;
    keel_set_precision(context, precision);
    context->random.next_stream = stream;
    return result;
}

/* The block has run by now, since what it overwrote is among the inputs. It may have returned one
 * of them, so the result gets a new handle. */
static keel_tensor *take_result(const keel_call *call) {
    return keel_detach(call->outputs[0]);
}

static keel_tensor *record_block(block *self, keel_tensor *const *inputs,
                                 const keel_journal *journal, keel_tensor *result) {
    static const keel_op op = {.name = OP, .forward = take_result, .repeat = run_again};
    keel_context *context = self->module->object.context;
    const keel_members *parameters = keel_module_parameters(self->module);
    KEEL_ARRAY(keel_tensor *) all = {0};
    for (int64_t i = 0; parameters && i < self->count + parameters->count; i++)
        (void)KEEL_PUSH(&context->memory, &all,
                        i >= self->count ? parameters->items[i - self->count].tensor : inputs[i]);
    for (; self->writes < journal->entries.count; self->writes++) {
        const keel_journal_entry *entry = &journal->entries.items[self->writes];
        (void)KEEL_PUSH(&context->memory, &all, keel_tensor_over(context, &entry->original));
        (void)KEEL_PUSH(&context->memory, &all, keel_tensor_over(context, &entry->copy));
    }
    result = KEEL_APPLY(context, &op, .input_count = (int)all.count, .inputs = all.items,
                        KEEL_ATTRIBUTES(*self), KEEL_IN_PLACE(result));
    keel_free(&context->memory, all.items);
    return result;
}

keel_tensor *keel_recompute(keel_module *module, keel_block_function function, int count,
                            keel_tensor *const *inputs) {
    keel_context *context = keel_check_tensors(OP, count > 0, inputs);
    if (!context)
        return NULL;
    if (keel_module_context(module) != context || count > (function ? MOST_INPUTS : 1))
        return KEEL_FAIL(
            context, KEEL_ERROR_ARGUMENT,
            OP
            ": takes a module of the inputs' context, and one input or with a function up to 16");
    block self = {.module = module,
                  .function = function,
                  .count = count,
                  .training = keel_is_training(module),
                  .precision = context->precision,
                  .seed = context->random.seed,
                  .stream = context->random.next_stream,
                  .replacements = context->replacements};
    keel_scope scope = keel_scope_begin(context);
    keel_journal journal;
    keel_journal_open(context, &journal, false);
    bool was_enabled = keel_set_grad_enabled(context, false);
    journal.is_sealed = !was_enabled;
    keel_tensor *result = run_block(&self, inputs);
    keel_set_grad_enabled(context, was_enabled);
    if (keel_tensor_context(result) != context)
        result = KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                           OP ": the function returned no tensor of this context");
    result = record_block(&self, inputs, &journal, result);
    keel_journal_close(&journal, KEEL_KEEP_WRITES);
    return keel_scope_escape(scope, result);
}
