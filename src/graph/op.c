#include "graph/op.h"

#include "graph/submit.h"
#include "graph/tape.h"

#include <string.h>

/* A C number goes to any device, so it decides only if there is no other input. */
static keel_device *device_for(const keel_context *context, const keel_call *call) {
    if (call->device)
        return call->device;
    const keel_tensor *chosen = NULL;
    for (int i = 0; i < call->input_count && (!chosen || chosen->is_literal); i++)
        if (call->inputs[i] && (!chosen || !call->inputs[i]->is_literal))
            chosen = call->inputs[i];
    return chosen ? keel_device_of(chosen) : context->device;
}

static void lower_as_given(const keel_call *call, keel_launch *launch) {
    launch->input_count = call->input_count;
    for (int i = 0; i < call->input_count; i++)
        launch->inputs[i] = call->inputs[i] ? call->inputs[i]->view : (keel_view){0};
    if (call->attributes)
        memcpy(&launch->attributes, call->attributes, call->attribute_size);
}

static void run_kernel(keel_context *context, const keel_call *call, keel_tensor **outputs) {
    keel_view views[KEEL_MAX_OPERANDS];
    keel_instruction instructions[KEEL_MAX_ARITY + 2];
    keel_launch launch = {.kernel = call->op->kernel,
                          .output_count = call->output_count,
                          .inputs = views,
                          .outputs = views + call->input_count,
                          .program.instructions = instructions};
    for (int i = 0; i < call->output_count; i++) {
        if (call->types)
            outputs[i] = keel_tensor_new(context, device_for(context, call), call->types[i].dtype,
                                         call->types[i].shape);
        if (!outputs[i])
            return;
        launch.outputs[i] = outputs[i]->view;
    }
    (call->op->lower ? call->op->lower : lower_as_given)(call, &launch);
    keel_submit(context, NULL, &launch);
}

/* Leaves only the outputs of all that the innermost scope has got from `first` on. A view has made
 * nothing else, and so pays for no scope of its own. */
static void release_temporaries(keel_context *context, int64_t first, int count,
                                keel_tensor **outputs) {
    bool has_none = context->scopes.count == first + count;
    for (int i = 0; has_none && i < count; i++)
        has_none = context->scopes.items[first + i].tensor == outputs[i];
    if (has_none)
        return;
    for (int i = 0; i < count; i++)
        keel_hold(outputs[i]);
    keel_scopes_unwind(context, first);
    for (int i = 0; i < count; i++) {
        keel_own(outputs[i]);
        keel_release(outputs[i]);
    }
}

static bool has_gradient(const keel_op *op) {
    return op->gradient || op->repeat;
}

static void run_forward(keel_context *context, const keel_call *call, int count,
                        keel_tensor **outputs) {
    int64_t first = context->scopes.count;
    bool was_enabled = context->grad_enabled;
    context->grad_enabled = was_enabled && !has_gradient(call->op);
    outputs[0] = call->op->forward(call);
    context->grad_enabled = was_enabled;
    release_temporaries(context, first, count, outputs);
}

keel_tensor *keel_apply(keel_context *context, const keel_call *call) {
    const keel_op *op = call->op;
    keel_tensor *result = NULL, **outputs = call->outputs ? call->outputs : &result;
    int count = call->outputs ? call->output_count : 1;
    if (keel_usable(context)) {
        const char *outer = context->origin.op;
        context->origin.op = outer ? outer : call->name ? call->name : op->name;
        if (op->forward)
            run_forward(context, call, count, outputs);
        else
            run_kernel(context, call, outputs);
        if (context->grad_enabled && has_gradient(op) && keel_usable(context))
            keel_record(call, count, outputs);
        context->origin.op = outer;
    }
    if (keel_usable(context))
        return outputs[0];
    for (int i = 0; (op->forward || call->types) && i < count; i++)
        outputs[i] = NULL;
    return NULL;
}
