/* A user's own ops and kernels. */
#include "ops/map.h"

#include <keel/device.h>

enum {
    MAX_INPUTS = 16
};

typedef struct custom_op {
    keel_custom_forward forward;
    keel_custom_gradient gradient;
    void *user;
    keel_dtype precision; /* of the forward pass, for any products in the gradient */
} custom_op;

/* Returns the name, interned, or NULL if the call cannot go on. */
static const char *check_call(const char *call, const char *name, bool has_function, int count,
                              keel_tensor *const *inputs) {
    keel_context *context = keel_check_tensors(name ? name : call, count, inputs);
    if (!context)
        return NULL;
    if (!name || !has_function)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: the %s is NULL", call,
                         name ? "function" : "name");
    if (count > MAX_INPUTS)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: %d inputs is more than %d", name, count,
                         MAX_INPUTS);
    return keel_intern(&context->memory, &context->names, name);
}

static keel_tensor *call_forward(const keel_call *call) {
    const custom_op *custom = call->attributes;
    keel_context *context = call->inputs[0]->context;
    keel_tensor *result = custom->forward(call->inputs, custom->user);
    if (keel_tensor_context(result) != context)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: the forward function returned no tensor of this context", call->name);
    /* A new handle, since the function may have returned one of its inputs. */
    return keel_detach(result);
}

static keel_tensor *call_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const custom_op *custom = node->attributes;
    keel_tensor *inputs[MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = keel_input(node, i);
    keel_tensor *output = keel_output(node, 0);
    keel_dtype outer = keel_set_precision(node->context, custom->precision);
    keel_tensor *result =
        output ? custom->gradient(input, inputs, output, gradient, custom->user) : NULL;
    keel_set_precision(node->context, outer);
    if (result && result->context != node->context)
        return KEEL_FAIL(node->context, KEEL_ERROR_ARGUMENT,
                         "%s: the gradient belongs to another context", node->origin.op);
    const keel_shape *shape = &keel_input_view(node, input)->shape;
    if (result && !keel_shape_equal(&result->view.shape, shape))
        return KEEL_FAIL(node->context, KEEL_ERROR_SHAPE,
                         "%s: the gradient for input %d is %s, but the input is %s",
                         node->origin.op, input, KEEL_SHOW(&result->view.shape), KEEL_SHOW(shape));
    return keel_detach(result);
}

keel_tensor *keel_custom_op(const char *name, keel_custom_forward forward,
                            keel_custom_gradient gradient, void *user, int count,
                            keel_tensor *const *inputs) {
    static const keel_op op = {
        .name = "custom_op", .forward = call_forward, .gradient = call_gradient};
    name = check_call(op.name, name, forward && gradient, count, inputs);
    if (!name)
        return NULL;
    keel_context *context = inputs[0]->context;
    custom_op custom = {
        .forward = forward, .gradient = gradient, .user = user, .precision = context->precision};
    return KEEL_APPLY(context, &op, .name = name, .input_count = count, .inputs = inputs,
                      KEEL_ATTRIBUTES(custom));
}

static keel_tensor *run_own(const keel_op *op, const char *name, keel_attributes attributes,
                            int count, keel_tensor *const *inputs, keel_dtype dtype,
                            const keel_shape *shape) {
    keel_context *context = inputs[0]->context;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *dense[MAX_INPUTS];
    for (int i = 0; i < count; i++)
        dense[i] = keel_contiguous(keel_detach(inputs[i]));
    return keel_scope_escape(scope, KEEL_APPLY(context, op, .name = name, .input_count = count,
                                               .inputs = dense, KEEL_ATTRIBUTES(attributes),
                                               KEEL_RESULT(dtype, shape)));
}

keel_tensor *keel_run_kernel(const char *name, keel_host_kernel kernel, void *user, int count,
                             keel_tensor *const *inputs, keel_dtype dtype, int rank,
                             const int64_t *shape) {
    static const keel_op op = {.name = "run_kernel", .kernel = KEEL_KERNEL_HOST};
    keel_shape checked;
    name = check_call(op.name, name, kernel != NULL, count, inputs);
    if (!name || !keel_check_layout(inputs[0]->context, name, dtype, rank, shape, &checked))
        return NULL;
    return run_own(&op, name, (keel_attributes){.host = {kernel, user}}, count, inputs, dtype,
                   &checked);
}

keel_tensor *keel_run_device_kernel(const char *name, const char *body, int count,
                                    keel_tensor *const *inputs, keel_dtype dtype, int rank,
                                    const int64_t *shape) {
    static const keel_op op = {.name = "run_device_kernel", .kernel = KEEL_KERNEL_OWN};
    keel_shape checked;
    name = check_call(op.name, name, body != NULL, count, inputs);
    if (!name || !keel_check_layout(inputs[0]->context, name, dtype, rank, shape, &checked))
        return NULL;
    keel_context *context = inputs[0]->context;
    if (keel_device_of(inputs[0]) == context->cpu)
        return KEEL_FAIL(
            context, KEEL_ERROR_DEVICE,
            "%s: a device kernel needs tensors on a GPU; on the cpu, use keel_run_kernel", name);
    return run_own(
        &op, name,
        (keel_attributes){.source = keel_intern(&context->memory, &context->names, body)}, count,
        inputs, dtype, &checked);
}
