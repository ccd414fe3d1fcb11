/* A user's own ops and kernels. */
#include "ops/composite.h"

#include <keel/device.h>

enum {
    MAX_INPUTS = 16
};

typedef struct custom_gradient {
    keel_custom_gradient function;
    void *user;
    keel_dtype precision; /* of the forward pass, for any products in the gradient */
} custom_gradient;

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

static keel_tensor *call_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const custom_gradient *custom = node->saved;
    keel_tensor *inputs[MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = keel_input(node, i);
    keel_tensor *output = keel_output(node, 0);
    keel_dtype outer = keel_set_precision(node->context, custom->precision);
    keel_tensor *result =
        output ? custom->function(input, inputs, output, gradient, custom->user) : NULL;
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
    static const keel_op op = {"custom_op", call_gradient, KEEL_WIDEST};
    name = check_call(op.name, name, forward && gradient, count, inputs);
    if (!name)
        return NULL;
    keel_context *context = inputs[0]->context;
    keel_composite composite = keel_begin_composite(context, name);

    bool was_enabled = keel_set_grad_enabled(context, false);
    keel_tensor *result = keel_usable(context) ? forward(inputs, user) : NULL;
    keel_set_grad_enabled(context, was_enabled);
    if (keel_tensor_context(result) != context)
        result = KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                           "%s: the forward function returned no tensor of this context", name);
    /* A new handle, since the function may have returned one of its inputs. */
    result = keel_record(&op, count, inputs, keel_detach(result),
                         &(custom_gradient){gradient, user, context->precision},
                         sizeof(custom_gradient));

    return keel_end_composite(context, composite, result);
}

static keel_tensor *run_own(const char *name, keel_kernel kernel, keel_attributes attributes,
                            int count, keel_tensor *const *inputs, keel_dtype dtype,
                            const keel_shape *shape) {
    keel_context *context = inputs[0]->context;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *dense[MAX_INPUTS];
    for (int i = 0; i < count; i++)
        dense[i] = keel_contiguous(keel_detach(inputs[i]));
    keel_tensor *result = keel_tensor_new(context, keel_device_of(inputs[0]), dtype, shape);
    keel_submit_tensors(name, kernel, attributes, count, dense, 1, &result);
    return keel_scope_escape(scope, result);
}

keel_tensor *keel_run_kernel(const char *name, keel_host_kernel kernel, void *user, int count,
                             keel_tensor *const *inputs, keel_dtype dtype, int rank,
                             const int64_t *shape) {
    keel_shape checked;
    name = check_call("run_kernel", name, kernel != NULL, count, inputs);
    if (!name || !keel_check_layout(inputs[0]->context, name, dtype, rank, shape, &checked))
        return NULL;
    return run_own(name, KEEL_KERNEL_HOST, (keel_attributes){.host = {kernel, user}}, count, inputs,
                   dtype, &checked);
}

keel_tensor *keel_run_device_kernel(const char *name, const char *body, int count,
                                    keel_tensor *const *inputs, keel_dtype dtype, int rank,
                                    const int64_t *shape) {
    keel_shape checked;
    name = check_call("run_device_kernel", name, body != NULL, count, inputs);
    if (!name || !keel_check_layout(inputs[0]->context, name, dtype, rank, shape, &checked))
        return NULL;
    keel_context *context = inputs[0]->context;
    if (keel_device_of(inputs[0]) == context->cpu)
        return KEEL_FAIL(
            context, KEEL_ERROR_DEVICE,
            "%s: a device kernel needs tensors on a GPU; on the cpu, use keel_run_kernel", name);
    return run_own(
        name, KEEL_KERNEL_OWN,
        (keel_attributes){.source = keel_intern(&context->memory, &context->names, body)}, count,
        inputs, dtype, &checked);
}
