/* Losses. */
#include "base/options.h"
#include "ops/composite.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "tensor/operands.h"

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

static keel_tensor *row_losses_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    static const keel_op op = {.name = "cross_entropy_gradient",
                               .kernel = KEEL_KERNEL_CROSS_ENTROPY_GRADIENT};
    const keel_cross_entropy_settings *settings = node->attributes;
    const keel_view *logits = keel_input_view(node, input);
    keel_tensor *inputs[] = {keel_input(node, LOSS_LOGITS), keel_input(node, LOSS_TARGETS),
                             keel_input(node, LOSS_CLASS_WEIGHTS), keel_output(node, LOSS_PAIRS),
                             keel_contiguous(gradient)};
    return KEEL_APPLY(node->context, &op, .input_count = KEEL_COUNT(inputs), .inputs = inputs,
                      KEEL_ATTRIBUTES(*settings), KEEL_RESULT(logits->dtype, &logits->shape));
}

typedef struct cross_entropy_attributes {
    keel_cross_entropy_settings settings;
    int64_t reduction;
} cross_entropy_attributes;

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

static bool check_cross_entropy(const char *op, keel_tensor *logits, keel_tensor *targets,
                                const keel_cross_entropy_options *settings) {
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
static void score_rows(const keel_call *call, keel_tensor **outputs) {
    static const keel_op op = {
        .name = "row_losses", .kernel = KEEL_KERNEL_CROSS_ENTROPY, .gradient = row_losses_gradient};
    const cross_entropy_attributes *attributes = call->attributes;
    keel_tensor *logits = call->inputs[LOSS_LOGITS], *targets = call->inputs[LOSS_TARGETS],
                *weights = call->inputs[LOSS_CLASS_WEIGHTS];
    keel_dtype dtype = keel_compute_dtype(logits->view.dtype);
    weights = weights ? keel_contiguous(keel_cast(keel_detach(weights), dtype)) : NULL;
    keel_tensor *inputs[] = {keel_contiguous(logits), keel_contiguous(keel_cast(targets, KEEL_I64)),
                             weights};
    keel_shape pairs = logits->view.shape;
    pairs.sizes[pairs.rank - 1] = 2;
    keel_tensor_type each_row = {dtype, &targets->view.shape},
                     types[] = {each_row, each_row, {dtype, &pairs}};
    KEEL_APPLY(logits->context, &op, .input_count = KEEL_COUNT(inputs), .inputs = inputs,
               KEEL_ATTRIBUTES(attributes->settings), .output_count = LOSS_OUTPUTS, .types = types,
               .outputs = outputs);
}

static keel_tensor *score_classes(const keel_call *call) {
    const cross_entropy_attributes *attributes = call->attributes;
    keel_tensor *rows[LOSS_OUTPUTS];
    score_rows(call, rows);
    if (attributes->reduction != KEEL_REDUCE_MEAN)
        return reduce(rows[LOSS_LOSSES], attributes->reduction);
    keel_tensor *loss = keel_scaled_sum(rows[LOSS_LOSSES]),
                *total = keel_scaled_sum(keel_detach(rows[LOSS_TARGET_WEIGHTS]));
    keel_tensor *none = keel_logical_not(total);
    return keel_masked_fill(keel_div(loss, keel_masked_fill(total, none, 1)), none, 0);
}

static keel_tensor *score_probabilities(const keel_call *call) {
    const cross_entropy_attributes *attributes = call->attributes;
    keel_tensor *logits = call->inputs[LOSS_LOGITS], *weights = call->inputs[LOSS_CLASS_WEIGHTS];
    keel_tensor *logs = keel_log_softmax(keel_upcast(logits), -1),
                *shares = keel_upcast(call->inputs[LOSS_TARGETS]);
    double smoothing = attributes->settings.smoothing;
    if (smoothing > 0)
        shares = keel_add_scalar(keel_mul_scalar(shares, 1 - smoothing),
                                 smoothing / (double)keel_size(logits, -1));
    if (weights)
        shares = keel_mul(shares, keel_detach(weights));
    keel_tensor *terms = keel_mul(shares, keel_weighable_logs(logs, shares));
    return reduce(keel_neg(keel_sum(terms, KEEL_AXES(-1), false)), attributes->reduction);
}

static keel_tensor *cross_entropy(const keel_call *call) {
    bool is_soft = are_probabilities(call->inputs[LOSS_TARGETS], call->inputs[LOSS_LOGITS]);
    return keel_rounded_for(call, is_soft ? score_probabilities(call) : score_classes(call));
}

keel_tensor *keel_cross_entropy_with(keel_tensor *logits, keel_tensor *targets,
                                     const keel_cross_entropy_options *options) {
    static const keel_op op = {
        .name = "cross_entropy", .precision = KEEL_PRECISE, .forward = cross_entropy};
    keel_cross_entropy_options given = default_options;
    keel_context *context = keel_check_tensors(op.name, KEEL_TENSORS(logits, targets));
    if (!context ||
        !keel_options_read(&context->error, "keel_cross_entropy_options", &given, sizeof given,
                           options) ||
        !check_cross_entropy(op.name, logits, targets, &given))
        return NULL;
    cross_entropy_attributes attributes = {
        .settings = {.ignore_index = given.ignore_index, .smoothing = given.label_smoothing},
        .reduction = given.reduction};
    return KEEL_APPLY(context, &op, KEEL_INPUTS(logits, targets, given.class_weights),
                      KEEL_ATTRIBUTES(attributes));
}

keel_tensor *keel_cross_entropy(keel_tensor *logits, keel_tensor *targets) {
    return keel_cross_entropy_with(logits, targets, NULL);
}

/* Of a loss whose inputs are predictions and targets of one shape. */
typedef struct pairwise_attributes {
    keel_reduction reduction;
    double delta; /* Huber's */
} pairwise_attributes;

static keel_context *check_pairwise(const char *op, keel_tensor *predictions, keel_tensor *targets,
                                    keel_reduction reduction) {
    keel_context *context = keel_check_tensors(op, KEEL_TENSORS(predictions, targets));
    bool sound = context && keel_check_float(op, predictions) &&
                 keel_check_same_shape(op, predictions, targets) &&
                 check_reduction(context, op, reduction);
    return sound ? context : NULL;
}

static keel_tensor *apply_pairwise(const keel_op *op, keel_tensor *predictions,
                                   keel_tensor *targets, pairwise_attributes attributes) {
    keel_context *context = check_pairwise(op->name, predictions, targets, attributes.reduction);
    return KEEL_APPLY(context, op, KEEL_INPUTS(predictions, targets), KEEL_ATTRIBUTES(attributes));
}

/* Reduces losses that were computed in f32 or f64, and rounds once, to what the predictions and
 * `other`, which may be NULL, promote to. */
static keel_tensor *finish(const keel_call *call, keel_tensor *losses, const keel_tensor *other) {
    const pairwise_attributes *attributes = call->attributes;
    const keel_tensor *predictions = call->inputs[0];
    keel_dtype dtype = predictions->view.dtype;
    dtype = other && !other->is_literal ? keel_promote(dtype, other->view.dtype) : dtype;
    return keel_cast(reduce(losses, attributes->reduction),
                     keel_result_dtype(predictions->context, call->op, dtype));
}

static keel_tensor *errors_of(const keel_call *call) {
    return keel_sub(keel_upcast(call->inputs[0]), call->inputs[1]);
}

/* -t log sigmoid(x) - (1 - t) log sigmoid(-x), through softplus, which cannot overflow. */
static keel_tensor *binary_cross_entropy(const keel_call *call) {
    keel_tensor *x = keel_upcast(call->inputs[0]),
                *targets = keel_cast(call->inputs[1], keel_tensor_dtype(x)),
                *weight = call->inputs[2];
    keel_tensor *positive = keel_mul(targets, keel_softplus(keel_neg(x)));
    keel_tensor *negative = keel_mul(keel_rsub_scalar(targets, 1), keel_softplus(x));
    return finish(call, keel_add(weight ? keel_mul(positive, weight) : positive, negative),
                  keel_rank(weight) > 0 ? weight : NULL);
}

keel_tensor *keel_binary_cross_entropy_with(keel_tensor *logits, keel_tensor *targets,
                                            keel_tensor *positive_weight,
                                            keel_reduction reduction) {
    static const keel_op op = {
        .name = "binary_cross_entropy", .precision = KEEL_PRECISE, .forward = binary_cross_entropy};
    keel_context *context = check_pairwise(op.name, logits, targets, reduction);
    if (!context)
        return NULL;
    keel_view weights = positive_weight ? positive_weight->view : logits->view;
    if (!keel_view_expand(&weights, &logits->view.shape))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: the positive weight %s does not broadcast to %s", op.name,
                         KEEL_SHOW(&weights.shape), KEEL_SHOW(&logits->view.shape));
    pairwise_attributes attributes = {.reduction = reduction};
    return KEEL_APPLY(context, &op, KEEL_INPUTS(logits, targets, positive_weight),
                      KEEL_ATTRIBUTES(attributes));
}

keel_tensor *keel_binary_cross_entropy(keel_tensor *logits, keel_tensor *targets) {
    return keel_binary_cross_entropy_with(logits, targets, NULL, KEEL_REDUCE_MEAN);
}

static keel_tensor *mse_loss(const keel_call *call) {
    return finish(call, keel_square(errors_of(call)), call->inputs[1]);
}

keel_tensor *keel_mse_loss_with(keel_tensor *predictions, keel_tensor *targets,
                                keel_reduction reduction) {
    static const keel_op op = {.name = "mse_loss", .precision = KEEL_PRECISE, .forward = mse_loss};
    return apply_pairwise(&op, predictions, targets, (pairwise_attributes){.reduction = reduction});
}

keel_tensor *keel_mse_loss(keel_tensor *predictions, keel_tensor *targets) {
    return keel_mse_loss_with(predictions, targets, KEEL_REDUCE_MEAN);
}

static keel_tensor *l1_loss(const keel_call *call) {
    return finish(call, keel_abs(errors_of(call)), call->inputs[1]);
}

keel_tensor *keel_l1_loss_with(keel_tensor *predictions, keel_tensor *targets,
                               keel_reduction reduction) {
    static const keel_op op = {.name = "l1_loss", .precision = KEEL_PRECISE, .forward = l1_loss};
    return apply_pairwise(&op, predictions, targets, (pairwise_attributes){.reduction = reduction});
}

keel_tensor *keel_l1_loss(keel_tensor *predictions, keel_tensor *targets) {
    return keel_l1_loss_with(predictions, targets, KEEL_REDUCE_MEAN);
}

/* With the error e clamped to c, both pieces are c (e - c / 2). */
static keel_tensor *huber_loss(const keel_call *call) {
    double delta = ((const pairwise_attributes *)call->attributes)->delta;
    if (!(delta > 0))
        return KEEL_FAIL(call->inputs[0]->context, KEEL_ERROR_ARGUMENT,
                         "%s: the delta %g is not positive", call->op->name, delta);
    keel_tensor *errors = errors_of(call), *clamped = keel_clamp(errors, -delta, delta);
    return finish(call, keel_mul(clamped, keel_sub(errors, keel_mul_scalar(clamped, 0.5))), NULL);
}

keel_tensor *keel_huber_loss_with(keel_tensor *predictions, keel_tensor *targets, double delta,
                                  keel_reduction reduction) {
    static const keel_op op = {
        .name = "huber_loss", .precision = KEEL_PRECISE, .forward = huber_loss};
    return apply_pairwise(&op, predictions, targets,
                          (pairwise_attributes){.reduction = reduction, .delta = delta});
}

keel_tensor *keel_huber_loss(keel_tensor *predictions, keel_tensor *targets) {
    return keel_huber_loss_with(predictions, targets, 1, KEEL_REDUCE_MEAN);
}

static keel_tensor *kl_div(const keel_call *call) {
    if (!keel_check_rows(call->op->name, call->inputs[0], "classes"))
        return NULL;
    keel_tensor *shares = keel_upcast(call->inputs[1]);
    keel_tensor *own_logs = keel_log(keel_masked_fill(shares, keel_logical_not(shares), 1));
    keel_tensor *logs = keel_weighable_logs(keel_upcast(call->inputs[0]), shares);
    return finish(call, keel_sum(keel_mul(shares, keel_sub(own_logs, logs)), KEEL_AXES(-1), false),
                  NULL);
}

keel_tensor *keel_kl_div_with(keel_tensor *log_probabilities, keel_tensor *targets,
                              keel_reduction reduction) {
    static const keel_op op = {.name = "kl_div", .precision = KEEL_PRECISE, .forward = kl_div};
    return apply_pairwise(&op, log_probabilities, targets,
                          (pairwise_attributes){.reduction = reduction});
}

keel_tensor *keel_kl_div(keel_tensor *log_probabilities, keel_tensor *targets) {
    return keel_kl_div_with(log_probabilities, targets, KEEL_REDUCE_MEAN);
}
