/* Losses. */
#include "base/options.h"
#include "ops/composite.h"
#include "ops/index.h"
#include "ops/reduce.h"

enum {
    LOGITS,
    TARGETS,
    WEIGHTS
};
enum {
    LOSSES,
    TARGET_WEIGHTS,
    PAIRS
};

static const keel_cross_entropy_options default_options = {.ignore_index = -100};

void keel_cross_entropy_options_init(keel_cross_entropy_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

static bool check_reduction(keel_context *context, const char *op, int64_t reduction) {
    return (reduction >= KEEL_REDUCE_MEAN && reduction <= KEEL_REDUCE_NONE) ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s: %" PRId64 " is not a keel_reduction", op,
                       reduction);
}

static keel_tensor *reduce(keel_tensor *losses, int64_t reduction) {
    if (reduction == KEEL_REDUCE_NONE)
        return losses;
    return reduction == KEEL_REDUCE_SUM ? keel_sum(losses, KEEL_ALL_AXES, false)
                                        : keel_mean(losses, KEEL_ALL_AXES, false);
}

static keel_tensor *cross_entropy_gradient(const keel_node *node, int input,
                                           keel_tensor *gradient) {
    const keel_view *logits = keel_input_view(node, input);
    keel_tensor *inputs[] = {keel_input(node, LOGITS), keel_input(node, TARGETS),
                             node->input_count > WEIGHTS ? keel_input(node, WEIGHTS) : NULL,
                             keel_output(node, PAIRS), keel_contiguous(gradient)};
    keel_tensor *result =
        keel_tensor_new(node->context, logits->storage->device, logits->dtype, &logits->shape);
    return keel_submit_tensors(node->op->name, KEEL_KERNEL_CROSS_ENTROPY_GRADIENT,
                               *(const keel_attributes *)node->saved, KEEL_COUNT(inputs), inputs, 1,
                               &result)
               ? result
               : NULL;
}

static const keel_op cross_entropy_op = {"cross_entropy", cross_entropy_gradient, KEEL_PRECISE};

static bool are_probabilities(const keel_tensor *targets, const keel_tensor *logits) {
    return keel_is_float(targets->view.dtype) && keel_rank(logits) > 0 &&
           keel_shape_equal(&targets->view.shape, &logits->view.shape);
}

static bool check_class_numbers(const char *op, const keel_tensor *logits,
                                const keel_tensor *targets) {
    if (!keel_is_integer(targets->view.dtype))
        return KEEL_REFUSE(
            logits->context, KEEL_ERROR_DTYPE,
            "%s: the targets must be i64, i32 or u8, not %s %s. Use keel_cast on class "
            "numbers; probabilities need the logits' shape, %s",
            op, keel_dtype_name(targets->view.dtype), KEEL_SHOW(&targets->view.shape),
            KEEL_SHOW(&logits->view.shape));
    keel_shape rows = logits->view.shape;
    return (rows.rank-- > 0 && keel_shape_equal(&rows, &targets->view.shape)) ||
           KEEL_REFUSE(logits->context, KEEL_ERROR_SHAPE,
                       "%s: the logits %s and the targets %s must be [..., classes] and [...], "
                       "with the classes last",
                       op, KEEL_SHOW(&logits->view.shape), KEEL_SHOW(&targets->view.shape));
}

static bool check_cross_entropy(keel_tensor *logits, keel_tensor *targets,
                                const keel_cross_entropy_options *settings) {
    const char *op = cross_entropy_op.name;
    keel_tensor *weights = settings->class_weights;
    keel_context *context =
        keel_check_tensors(op, weights ? 3 : 2, (keel_tensor *[]){logits, targets, weights});
    if (!context || !keel_check_float(op, logits) ||
        !(are_probabilities(targets, logits) || check_class_numbers(op, logits, targets)) ||
        !check_reduction(context, op, settings->reduction))
        return false;
    if (weights && (keel_rank(weights) != 1 || keel_size(weights, 0) != keel_size(logits, -1)))
        return KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                           "%s: the class weights %s do not fit the logits %s", op,
                           KEEL_SHOW(&weights->view.shape), KEEL_SHOW(&logits->view.shape));
    return (settings->label_smoothing >= 0 && settings->label_smoothing <= 1) ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                       "%s: the label smoothing %g is not between 0 and 1", op,
                       settings->label_smoothing);
}

/* Fills `outputs` with the kernel's results for each row. */
static void score_rows(keel_tensor *logits, keel_tensor *targets,
                       const keel_cross_entropy_options *settings, keel_tensor **outputs) {
    keel_context *context = logits->context;
    keel_dtype dtype = keel_compute_dtype(logits->view.dtype);
    keel_tensor *weights =
        settings->class_weights
            ? keel_contiguous(keel_cast(keel_detach(settings->class_weights), dtype))
            : NULL;
    keel_tensor *inputs[] = {keel_contiguous(logits), keel_contiguous(keel_cast(targets, KEEL_I64)),
                             weights};
    keel_shape pairs = logits->view.shape;
    pairs.sizes[pairs.rank - 1] = 2;
    outputs[LOSSES] = keel_tensor_new(context, keel_device_of(logits), dtype, &targets->view.shape);
    outputs[TARGET_WEIGHTS] =
        keel_tensor_new(context, keel_device_of(logits), dtype, &targets->view.shape);
    outputs[PAIRS] = keel_tensor_new(context, keel_device_of(logits), dtype, &pairs);
    keel_attributes attributes = {
        .cross_entropy = {settings->ignore_index, settings->label_smoothing}};
    keel_submit_tensors(cross_entropy_op.name, KEEL_KERNEL_CROSS_ENTROPY, attributes, 3, inputs, 3,
                        outputs);
    keel_record_many(&cross_entropy_op, weights ? 3 : 2, inputs, 3, outputs, &attributes,
                     sizeof attributes);
}

static keel_tensor *score_probabilities(keel_tensor *logits, keel_tensor *targets,
                                        const keel_cross_entropy_options *settings) {
    keel_composite call = keel_begin_composite(logits->context, cross_entropy_op.name);
    keel_tensor *logs = keel_log_softmax(keel_widened(logits), -1), *shares = keel_widened(targets);
    double smoothing = settings->label_smoothing;
    if (smoothing > 0)
        shares = keel_add_scalar(keel_mul_scalar(shares, 1 - smoothing),
                                 smoothing / (double)keel_size(logits, -1));
    if (settings->class_weights)
        shares = keel_mul(shares, keel_detach(settings->class_weights));
    keel_tensor *terms = keel_mul(shares, keel_weighable_logs(logs, shares));
    keel_tensor *loss =
        reduce(keel_neg(keel_sum(terms, KEEL_AXES(-1), false)), settings->reduction);
    return keel_end_composite(logits->context, call,
                              keel_rounded_for(&cross_entropy_op, logits, loss));
}

keel_tensor *keel_cross_entropy_with(keel_tensor *logits, keel_tensor *targets,
                                     const keel_cross_entropy_options *options) {
    keel_cross_entropy_options settings = default_options;
    keel_context *context =
        keel_check_tensors(cross_entropy_op.name, KEEL_TENSORS(logits, targets));
    if (!context ||
        !keel_options_read(&context->error, "keel_cross_entropy_options", &settings,
                           sizeof settings, options) ||
        !check_cross_entropy(logits, targets, &settings))
        return NULL;
    if (are_probabilities(targets, logits))
        return score_probabilities(logits, targets, &settings);
    keel_composite call = keel_begin_composite(context, cross_entropy_op.name);
    keel_tensor *rows[3];
    score_rows(logits, targets, &settings, rows);
    keel_tensor *loss = settings.reduction == KEEL_REDUCE_MEAN
                            ? keel_shrunken_sum(rows[LOSSES])
                            : reduce(rows[LOSSES], settings.reduction);
    if (settings.reduction == KEEL_REDUCE_MEAN) {
        keel_tensor *total = keel_shrunken_sum(keel_detach(rows[TARGET_WEIGHTS]));
        keel_tensor *none = keel_logical_not(total);
        loss = keel_masked_fill(keel_div(loss, keel_masked_fill(total, none, 1)), none, 0);
    }
    loss = keel_cast(loss, keel_result_dtype(context, &cross_entropy_op, logits->view.dtype));
    return keel_end_composite(context, call, loss);
}

keel_tensor *keel_cross_entropy(keel_tensor *logits, keel_tensor *targets) {
    return keel_cross_entropy_with(logits, targets, NULL);
}

static keel_context *check_pairwise(const char *op, keel_tensor *predictions, keel_tensor *targets,
                                    keel_reduction reduction) {
    keel_context *context = keel_check_tensors(op, KEEL_TENSORS(predictions, targets));
    bool sound = context && keel_check_float(op, predictions) &&
                 keel_check_same_shape(op, predictions, targets) &&
                 check_reduction(context, op, reduction);
    return sound ? context : NULL;
}

/* Reduces losses that were computed in f32 or f64, and rounds once, to what `other` and the
 * predictions promote to. */
static keel_tensor *finish(const keel_op *op, keel_tensor *losses, keel_reduction reduction,
                           const keel_tensor *predictions, const keel_tensor *other) {
    keel_dtype dtype = predictions->view.dtype;
    dtype = other && !other->is_literal ? keel_promote(dtype, other->view.dtype) : dtype;
    return keel_cast(reduce(losses, reduction), keel_result_dtype(predictions->context, op, dtype));
}

/* -t log sigmoid(x) - (1 - t) log sigmoid(-x), through softplus, which cannot overflow. */
keel_tensor *keel_binary_cross_entropy_with(keel_tensor *logits, keel_tensor *targets,
                                            keel_tensor *positive_weight,
                                            keel_reduction reduction) {
    static const keel_op op = {"binary_cross_entropy", NULL, KEEL_PRECISE};
    keel_context *context = check_pairwise(op.name, logits, targets, reduction);
    if (!context)
        return NULL;
    keel_view weights = positive_weight ? positive_weight->view : logits->view;
    if (!keel_view_expand(&weights, &logits->view.shape))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: the positive weight %s does not broadcast to %s", op.name,
                         KEEL_SHOW(&weights.shape), KEEL_SHOW(&logits->view.shape));
    keel_composite call = keel_begin_composite(context, op.name);
    keel_tensor *x = keel_widened(logits);
    targets = keel_cast(targets, keel_tensor_dtype(x));
    keel_tensor *positive = keel_mul(targets, keel_softplus(keel_neg(x)));
    keel_tensor *negative = keel_mul(keel_sub(keel_literal(context, 1), targets), keel_softplus(x));
    keel_tensor *loss = finish(
        &op, keel_add(positive_weight ? keel_mul(positive, positive_weight) : positive, negative),
        reduction, logits, keel_rank(positive_weight) > 0 ? positive_weight : NULL);
    return keel_end_composite(context, call, loss);
}

keel_tensor *keel_binary_cross_entropy(keel_tensor *logits, keel_tensor *targets) {
    return keel_binary_cross_entropy_with(logits, targets, NULL, KEEL_REDUCE_MEAN);
}

keel_tensor *keel_mse_loss_with(keel_tensor *predictions, keel_tensor *targets,
                                keel_reduction reduction) {
    static const keel_op op = {"mse_loss", NULL, KEEL_PRECISE};
    keel_context *context = check_pairwise(op.name, predictions, targets, reduction);
    if (!context)
        return NULL;
    keel_composite call = keel_begin_composite(context, op.name);
    keel_tensor *losses = keel_square(keel_sub(keel_widened(predictions), targets));
    return keel_end_composite(context, call, finish(&op, losses, reduction, predictions, targets));
}

keel_tensor *keel_mse_loss(keel_tensor *predictions, keel_tensor *targets) {
    return keel_mse_loss_with(predictions, targets, KEEL_REDUCE_MEAN);
}

keel_tensor *keel_l1_loss_with(keel_tensor *predictions, keel_tensor *targets,
                               keel_reduction reduction) {
    static const keel_op op = {"l1_loss", NULL, KEEL_PRECISE};
    keel_context *context = check_pairwise(op.name, predictions, targets, reduction);
    if (!context)
        return NULL;
    keel_composite call = keel_begin_composite(context, op.name);
    keel_tensor *losses = keel_abs(keel_sub(keel_widened(predictions), targets));
    return keel_end_composite(context, call, finish(&op, losses, reduction, predictions, targets));
}

keel_tensor *keel_l1_loss(keel_tensor *predictions, keel_tensor *targets) {
    return keel_l1_loss_with(predictions, targets, KEEL_REDUCE_MEAN);
}

/* With the error e clamped to c, both pieces are c (e - c / 2). */
keel_tensor *keel_huber_loss_with(keel_tensor *predictions, keel_tensor *targets, double delta,
                                  keel_reduction reduction) {
    static const keel_op op = {"huber_loss", NULL, KEEL_PRECISE};
    keel_context *context = check_pairwise(op.name, predictions, targets, reduction);
    if (!context)
        return NULL;
    if (!(delta > 0))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: the delta %g is not positive", op.name,
                         delta);
    keel_composite call = keel_begin_composite(context, op.name);
    keel_tensor *errors = keel_sub(keel_widened(predictions), targets),
                *clamped = keel_clamp(errors, -delta, delta);
    keel_tensor *losses = keel_mul(clamped, keel_sub(errors, keel_mul_scalar(clamped, 0.5)));
    return keel_end_composite(context, call,
                              keel_rounded_for(&op, predictions, reduce(losses, reduction)));
}

keel_tensor *keel_huber_loss(keel_tensor *predictions, keel_tensor *targets) {
    return keel_huber_loss_with(predictions, targets, 1, KEEL_REDUCE_MEAN);
}

keel_tensor *keel_kl_div_with(keel_tensor *log_probabilities, keel_tensor *targets,
                              keel_reduction reduction) {
    static const keel_op op = {"kl_div", NULL, KEEL_PRECISE};
    keel_context *context = check_pairwise(op.name, log_probabilities, targets, reduction);
    if (!context || !keel_check_rows(op.name, log_probabilities, "classes"))
        return NULL;
    keel_composite call = keel_begin_composite(context, op.name);
    keel_tensor *shares = keel_widened(targets);
    keel_tensor *own_logs = keel_log(keel_masked_fill(shares, keel_logical_not(shares), 1));
    keel_tensor *logs = keel_weighable_logs(keel_widened(log_probabilities), shares);
    keel_tensor *rows = keel_sum(keel_mul(shares, keel_sub(own_logs, logs)), KEEL_AXES(-1), false);
    return keel_end_composite(context, call,
                              keel_rounded_for(&op, log_probabilities, reduce(rows, reduction)));
}

keel_tensor *keel_kl_div(keel_tensor *log_probabilities, keel_tensor *targets) {
    return keel_kl_div_with(log_probabilities, targets, KEEL_REDUCE_MEAN);
}
