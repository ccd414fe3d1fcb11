/* Categorical distributions. */
#include "ops/composite.h"
#include "ops/index.h"

#include <float.h>

static keel_tensor *log_probabilities(keel_tensor *logits) {
    return keel_log_softmax(keel_upcast(logits), -1);
}

/* The Gumbel trick: the largest of logit - log(-log u) is a sample. Holding u off 0 and 1 keeps the
 * noise finite, so that a class that is ruled out never ties with one that is not. */
static keel_tensor *sample(const keel_call *call) {
    keel_tensor *logits = call->inputs[0];
    keel_context *context = logits->context;
    keel_device *device = keel_work_on(context, keel_device_of(logits));
    keel_tensor *uniform =
        keel_uniform(context, 0, 1, KEEL_F32, keel_rank(logits), keel_sizes(logits));
    context->device = device;
    keel_tensor *noise =
        keel_log(keel_neg(keel_log(keel_clamp(uniform, FLT_MIN, 1 - FLT_EPSILON))));
    /* Large logits would round the noise away. */
    keel_tensor *wide = keel_upcast(keel_detach(logits)),
                *largest = keel_finite_or_zero(keel_max(wide, KEEL_AXES(-1), true));
    return keel_argmax(keel_sub(keel_sub(wide, largest), noise), KEEL_AXES(-1), false);
}

keel_tensor *keel_categorical_sample(keel_tensor *logits) {
    static const keel_op op = {.name = "categorical_sample", .forward = sample};
    keel_context *context = keel_check_rows(op.name, logits, "classes");
    if (context && keel_size(logits, -1) == 0)
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE, "%s: the logits %s have no class", op.name,
                         KEEL_SHOW(&logits->view.shape));
    return KEEL_APPLY(context, &op, KEEL_INPUTS(logits));
}

static keel_tensor *log_probability(const keel_call *call) {
    keel_tensor *logs = log_probabilities(call->inputs[0]),
                *index = keel_unsqueeze(call->inputs[1], -1);
    return keel_rounded_for(call, keel_squeeze(keel_gather(logs, -1, index), -1));
}

keel_tensor *keel_categorical_log_probability(keel_tensor *logits, keel_tensor *classes) {
    static const keel_op op = {.name = "categorical_log_probability",
                               .precision = KEEL_PRECISE,
                               .forward = log_probability};
    keel_context *context = keel_check_tensors(op.name, KEEL_TENSORS(logits, classes));
    if (!context || !keel_check_rows(op.name, logits, "classes") ||
        !keel_check_indices(op.name, "classes", classes))
        return NULL;
    keel_shape rows = logits->view.shape;
    rows.rank--;
    if (!keel_shape_equal(&rows, &classes->view.shape))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: the logits %s need classes of the shape %s, not %s", op.name,
                         KEEL_SHOW(&logits->view.shape), KEEL_SHOW(&rows),
                         KEEL_SHOW(&classes->view.shape));
    return KEEL_APPLY(context, &op, KEEL_INPUTS(logits, classes));
}

static keel_tensor *entropy(const keel_call *call) {
    keel_tensor *logs = log_probabilities(call->inputs[0]), *probabilities = keel_exp(logs);
    keel_tensor *terms =
        keel_mul(probabilities, keel_masked_fill(logs, keel_logical_not(probabilities), 0));
    return keel_rounded_for(call, keel_neg(keel_sum(terms, KEEL_AXES(-1), false)));
}

keel_tensor *keel_categorical_entropy(keel_tensor *logits) {
    static const keel_op op = {
        .name = "categorical_entropy", .precision = KEEL_PRECISE, .forward = entropy};
    return KEEL_APPLY(keel_check_rows(op.name, logits, "classes"), &op, KEEL_INPUTS(logits));
}
